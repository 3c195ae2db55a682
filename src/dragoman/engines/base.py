"""The interface of an engine, which is all that the layers above know of a kind of model."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, NoReturn

from dragoman.core.budget import Budget
from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.outputs import OutputFile
from dragoman.core.scorer import Scorer
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import Translator
from dragoman.data.dataset import Dataset
from dragoman.data.settings import CleaningSettings
from dragoman.formats.languages import Direction
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.overrides import Overrides
from dragoman.store.manifest import Header, Run
from dragoman.text.pipeline import Pipeline
from dragoman.text.token_lines import TokenLines

ExportFormat = Literal["ctranslate2", "moses", "arpa", "dragoman", "tmx", "lean"]


@dataclass(frozen=True)
class ModelKind:
    """An entry of the registry: an architecture, and the engine that runs it."""

    architecture: str
    """The name in a manifest, and for a translator also after `--arch`."""
    description: str
    """A noun phrase for messages, such as "a Transformer"."""
    provider: "Engine | str"
    """The engine, or its place as "module:Class", so that it is imported only when it is needed."""
    translates: bool = True

    @cached_property
    def engine(self) -> "Engine":
        return pkgutil.resolve_name(self.provider)() if isinstance(self.provider, str) else self.provider


@dataclass(frozen=True)
class ModelRef:
    """The name of a model, resolved once to its kind and the header of its manifest."""

    path: Path
    kind: ModelKind
    header: Header | None = None
    """None for another tool's model: a pretrained one, a moses.ini or an ARPA file."""

    def __str__(self) -> str:
        return str(self.path)

    @property
    def engine(self) -> "Engine":
        return self.kind.engine

    @property
    def run(self) -> Run | None:
        """The run that trained it, if it is a translator of ours."""
        return self.header.run if self.header else None

    def refuse(self, problem: str) -> NoReturn:
        """Raise an error that says what the model is, and goes on with `problem`."""
        raise DragomanError(f"{self.path} holds {self.kind.description}{problem}")


class Offer(NamedTuple):
    """A direction that a model translates, as far as the model says."""

    source: str | None = None
    target: str | None = None
    is_zero_shot: bool = False


@dataclass(frozen=True)
class NeuralOptions:
    """The options that only a neural translator has."""

    members: Sequence[ModelRef] = ()
    """The translators of an ensemble, and the language models for shallow fusion."""
    search: Sampling | Exact | None = None
    """Beam search, if None."""
    length_penalty: float | None = None
    unknown: str | None = None
    """What a model of whole words writes for an out-of-vocabulary word: dictionary, copy or mark."""
    shortlist: bool | None = None

    @property
    def flags(self) -> list[str]:
        """The flags of those that were given."""
        values = {
            "--with": self.members or None,
            "--search": self.search,
            "--length-penalty": self.length_penalty,
            "--unknown": self.unknown,
            "--shortlist": self.shortlist or None,
        }
        return [flag for flag, value in values.items() if value is not None]


@dataclass(frozen=True)
class LoadOptions:
    """How a model is to run. The languages choose among its directions, and are a check if it has only one."""

    hardware: Hardware
    source: str | None = None
    target: str | None = None
    precision: str = "auto"
    batch_size: int | None = None
    takes_glossaries: bool = False
    """Whether segments will come with terms, which a shortlist might lack the subwords for."""
    protect: tuple[str, ...] = ()
    """Regular expressions for further spans to copy."""
    neural: NeuralOptions = NeuralOptions()


@dataclass(frozen=True)
class TrainingPlan:
    """The kind of model to train, and what it begins from."""

    kind: ModelKind
    requested: str
    """The architecture that the user named, which may be "auto"."""
    init: ModelRef | None = None
    seeks_base: bool = False
    """Whether to look for a pretrained model to be `init`."""


@dataclass(frozen=True)
class TrainingSpec:
    """What an engine accepts when it trains by some plan."""

    settings: type[CleaningSettings] = CleaningSettings
    foreign_settings: Collection[str] = ()
    """The names among `settings` that mean nothing to this architecture."""
    takes_init: bool = False
    takes_several_directions: bool = False
    takes_synthetic_pairs: bool = False
    """Whether it has a network to learn from back-translations. Any engine may read `Dataset.mono` itself."""
    takes_source_mono: bool = False


@dataclass(frozen=True)
class TrainingJob:
    """All that an engine needs to train a model. The folder is locked, and is empty or holds this same run."""

    folder: Path
    plan: TrainingPlan
    run: Run
    data: Dataset
    budget: Budget
    hardware: Hardware
    reports_quality: bool = True
    """False for a model that is only a means to another."""
    until: float = 1.0
    """The share of the schedule to stop at, for a later job to go on from."""


@dataclass(frozen=True)
class TuningJob:
    """A request to fit a model's log-linear weights to new pairs, in place or in a copy at `output`."""

    read_corpora: Callable[[Direction], list[Corpus]]
    output: Path | None
    overrides: Overrides
    budget: Budget
    seed: int
    options: LoadOptions


class Rescorer(NamedTuple):
    """A model as a set of features of translations that were made elsewhere."""

    score: Callable[[Sequence[str], Array, Sequence[str]], dict[str, Array]]
    """From the sources, each candidate's source index and the candidates, to [candidates, values] by feature."""
    pretokenized: bool
    direction: Direction | None = None
    """The direction that it takes the n-best lists to have."""


class Engine(ABC):
    """An engine owns the settings, the training, the files and the translator of its kinds of model.

    Only `describe` must be written. Whatever else an engine leaves out is refused with a clear message.
    """

    export_formats: Mapping[str, Sequence[ExportFormat]] = MappingProxyType({})
    """The formats that `export` writes, by architecture."""

    @abstractmethod
    def describe(self, model: ModelRef) -> dict[str, Any]:
        """Return what `dragoman info` shows. The whole model is loaded, so this also checks it."""

    def training_spec(self, plan: TrainingPlan) -> TrainingSpec:
        """Say which settings and which kinds of data training takes."""
        return TrainingSpec()

    def validate(self, plan: TrainingPlan, run: Run, hardware: Hardware) -> None:  # noqa: B027
        """Refuse a run that cannot work, before any corpus is read."""

    def require_resumable(self, folder: Path, budget: Budget) -> None:  # noqa: B027
        """Refuse a folder whose training cannot go on, before anything is written."""

    def train(self, job: TrainingJob) -> None:
        """Train a model into the job's folder, or go on with the training that is there."""
        raise DragomanError(f"`train` cannot make {job.plan.kind.description}.")

    def train_as_worker(self, group: Any, job: bytes, hardware: Hardware) -> None:
        """Take a worker's part in a job that this engine shares out from rank 0 of a process `group`."""
        raise NotImplementedError

    def load(self, model: ModelRef, options: LoadOptions) -> Translator:
        """Return the model's translator. Only a `SegmentTranslator` can be given a glossary."""
        model.refuse(", which cannot translate.")

    def offers(self, model: ModelRef) -> list[Offer]:
        """List the model's directions without loading it."""
        run = model.run
        if not run or not run.corpus:  # one that was converted from another tool's has only the labels it was given
            return [Offer()]
        return [Offer(direction.source, direction.target, direction in run.zero_shot) for direction in run.offered]

    def network(self, model: ModelRef) -> ModelRef:
        """Return the part of the model that is a neural translator, for work that needs one. By default, all of it."""
        return model

    def tune(self, model: ModelRef, job: TuningJob) -> None:
        """Fit the model's log-linear weights to new pairs."""
        model.refuse(", which has no weights to tune.")

    def export(self, model: ModelRef, form: ExportFormat, output: OutputFile, options: LoadOptions) -> None:
        """Write the model in one of its `export_formats`, as a file or a new folder."""
        raise NotImplementedError

    def adopt(self, model: ModelRef, folder: Path, options: LoadOptions) -> None:
        """Write another tool's model into an empty `folder` as one of ours, in the direction of `options`."""
        model.refuse(", which cannot be stored as a model of ours.")

    def token_lines(self, model: ModelRef, options: LoadOptions) -> TokenLines:
        """Return the text pipeline that goes around the model once it is exported."""
        model.refuse(", which has no tokens to export. Give a translator.")

    def rescorer(self, model: ModelRef, options: LoadOptions) -> Rescorer:
        """Return the model's features for rescoring n-best lists, whose languages are those of `options`."""
        model.refuse(", which cannot rescore n-best lists.")

    def fusion_scorer(self, model: ModelRef, translator: Path, pipeline: Pipeline, device: str) -> Scorer[Any]:
        """Return a language model as a scorer of the subwords of `translator`, for shallow fusion."""
        model.refuse(". --with takes neural translators and language models.")

    def weights_by_order(self, model: ModelRef) -> tuple[Array, Array]:
        """Return the weights of the n-gram model and of the recurrent one, by the length of the n-gram that matched."""
        model.refuse(", with no weights by order. Train one with --set rnn=decoder --set split_by_order=true.")
