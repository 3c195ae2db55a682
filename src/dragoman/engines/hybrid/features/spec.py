"""The interface of a kind of feature, and the training context that features are learnt from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.spool import sample
from dragoman.core.vocabulary import SPECIALS
from dragoman.engines.base import TrainingJob
from dragoman.engines.hybrid.features.aligned_corpus import read_corpus
from dragoman.engines.hybrid.folder import PHRASES
from dragoman.engines.hybrid.settings import HybridSettings, implies_hybrid
from dragoman.engines.phrase.model import PhraseModel, PhraseSettings, read_phrase_model
from dragoman.engines.phrase.tuning import encode_tuning_pairs
from dragoman.features.adequacy import score_with_lexicon
from dragoman.nn.packed.tile import HAS_FAST_INT8
from dragoman.phrase.features import PhraseFeature
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.runtime.hardware import Hardware
from dragoman.store.manifest import Run

if TYPE_CHECKING:
    from dragoman.runtime.machine import Machine

_MAX_EPOCHS = 10
_WORDS_FOR_MAX_EPOCHS = 60_000
_MAX_MONO_LINES_PER_PAIR = 8
_MAX_VALIDATION_PAIRS = 500


@dataclass(eq=False)
class TrainingContext:
    """All that a hybrid's features are learnt from. It reads the phrase-based model once that is trained."""

    job: TrainingJob
    settings: HybridSettings
    machine: "Machine"
    """The machine that the translators train on, which may have a GPU."""
    decoded: Any = None
    """The decoder's n-best lists of the corpus, while features that learn from those are being trained."""

    @cached_property
    def cpu(self) -> "Machine":
        """The machine that all other features train on, and that every feature runs on."""
        from dragoman.runtime.machine import measure_machine

        is_cpu = self.machine.device.type == "cpu"
        return self.machine if is_cpu else measure_machine(Hardware(self.machine.threads, "cpu"))

    @cached_property
    def phrases(self) -> PhraseModel:
        """The phrase-based model that the features are added to."""
        return read_phrase_model(self.job.folder / PHRASES)

    @cached_property
    def _texts(self) -> tuple[AlignedCorpus, Ragged]:
        return read_corpus(self.job.folder)

    @property
    def corpus(self) -> AlignedCorpus:
        """The aligned training pairs."""
        return self._texts[0]

    @property
    def mono(self) -> Ragged:
        """The monolingual text in the target language."""
        return self._texts[1]

    @cached_property
    def spellings(self) -> Sequence[str]:
        """The word of each id."""
        return [""] * SPECIALS + self.phrases.pipeline.vocabulary.tokens

    @cached_property
    def held_out(self) -> AlignedCorpus:
        """The development pairs. Their links are the lexicon's guess, which is good enough to tell when to stop."""
        pairs = sample(self.job.data.development, _MAX_VALIDATION_PAIRS)
        sentences, references, _ = zip(*encode_tuning_pairs(self.phrases, pairs), strict=True)
        sources = Ragged.from_rows([sentence.ids for sentence in sentences])
        targets = Ragged.from_rows(references)
        assert self.phrases.lexicon
        _, links = score_with_lexicon(self.phrases.lexicon, sources, np.arange(len(references)), targets)
        return AlignedCorpus(sources, targets, links)

    @cached_property
    def epochs(self) -> float:
        """The maximum number of passes over the corpus that a recurrent feature is trained for."""
        default = _MAX_EPOCHS * min(_WORDS_FOR_MAX_EPOCHS / len(self.corpus.targets.values), 1) ** 0.3
        return self.settings.feature_epochs or default


@dataclass(frozen=True)
class FeatureSpec(ABC):
    """A kind of feature: how it is trained and loaded, and how much of the time it gets."""

    weight_name: str
    """The name of its values and weights, such as RNN0."""
    share: float = 1.5
    """Its claim on the time, relative to the other stages of training."""
    default_weight: float = 0.03
    """Its weight if there is nothing to tune on, beside a first pass whose language model has about 0.1."""
    learns_from_mono: bool = False
    """Whether it models the target alone, and so learns from monolingual text in that language."""

    trains_for_bleu: ClassVar[bool] = False
    """Whether it learns from the decoder's n-best lists of the corpus, at a weight that then needs no tuning."""
    scores_plain_text: ClassVar[bool] = True
    """Whether it can score a translation whose phrases are not known."""

    @abstractmethod
    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        """Train the feature, and leave what it learns in `folder`."""

    @abstractmethod
    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> PhraseFeature[Any]:
        """Read the feature that `train` left in `folder`."""

    def estimate_seconds(self, context: TrainingContext, seconds_left: float) -> float:
        """Return the most time that training can make use of."""
        return math.inf

    def training_corpus(self, context: TrainingContext, corpus: AlignedCorpus) -> AlignedCorpus:
        """Return `corpus`, and if this feature learns from monolingual text, some of that as pairs without sources."""
        mono = context.mono
        if not self.learns_from_mono or not len(mono):
            return corpus
        count = min(len(mono), _MAX_MONO_LINES_PER_PAIR * len(context.corpus.targets))
        texts = mono.take(np.arange(count) * len(mono) // count)
        empty_rows = np.zeros(count + 1, np.int64)
        sources = Ragged.concatenate([corpus.sources, Ragged(corpus.sources.values[:0], empty_rows)])
        links = Ragged.concatenate([corpus.links, Ragged(corpus.links.values[:0], empty_rows)])
        return AlignedCorpus(sources, Ragged.concatenate([corpus.targets, texts]), links)


def feature_precision(precision: str | None) -> str:
    """Resolve "auto". Hundreds of hypotheses are scored at once, so even a small network is bound by its matmuls."""
    if precision is None or precision == "auto":
        return "int8" if HAS_FAST_INT8 else "fp32"
    return precision


def sets_network_beam(job: TrainingJob) -> bool:
    """Tell whether the user's `beam` is the network's. Under `--arch auto` it is, unless a setting names a hybrid."""
    return job.plan.requested == "auto" and "beam" in job.run.overrides and not implies_hybrid(job.run.overrides)


def part_run(job: TrainingJob, group: type[SettingsGroup]) -> Run:
    """Return the run of the part of a hybrid whose settings are `group`. Only one engine gets the user's `beam`."""
    is_decoder = issubclass(group, PhraseSettings)
    gets_beam = is_decoder != sets_network_beam(job)
    return job.run.restricted_to(group, without=[] if gets_beam else ["beam"])
