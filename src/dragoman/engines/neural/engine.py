"""The neural engine, for a model folder of ours or for a pretrained model in a folder or on the hub."""

import logging
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.outputs import OutputFile
from dragoman.data.dataset import prepare_development
from dragoman.engines.base import (
    Engine,
    ExportFormat,
    LoadOptions,
    ModelRef,
    Offer,
    Rescorer,
    TrainingJob,
    TrainingPlan,
    TrainingSpec,
    TuningJob,
)
from dragoman.engines.neural.ensemble import open_ensemble, store_ensemble_weights
from dragoman.engines.neural.ensemble_tuning import tune_ensemble_weights
from dragoman.engines.neural.folder import read_neural_manifest, write_all_but_weights
from dragoman.engines.neural.loader import is_pretrained, open_model
from dragoman.engines.neural.pretrained.conversion import convert, open_family
from dragoman.engines.neural.sessions.options import InferenceOptions
from dragoman.engines.neural.settings import NeuralSettings, foreign_settings
from dragoman.engines.neural.stored import StoredModel, read_stored_model
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.formats.languages import Direction, language_distance
from dragoman.models.settings import Architecture
from dragoman.runtime.devices import name_device
from dragoman.runtime.hardware import Hardware
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.store.locks import updating
from dragoman.store.manifest import Run
from dragoman.text.token_lines import TokenLines

logger = logging.getLogger(__name__)

FORWARD_SCORE = "Forward0"
REVERSE_SCORE = "Reverse0"
"""The names of a translator's score of an n-best list's candidate: given the source, and the source's given it."""


class NeuralEngine(Engine):
    """The engine of Transformers, recurrent translators and convolutional ones."""

    export_formats = MappingProxyType({"transformer": ("ctranslate2",)})

    def training_spec(self, plan: TrainingPlan) -> TrainingSpec:
        foreign = foreign_settings(cast(Architecture, plan.kind.architecture))
        return TrainingSpec(
            NeuralSettings, foreign, takes_init=True, takes_several_directions=True, takes_synthetic_pairs=True
        )

    def validate(self, plan: TrainingPlan, run: Run, hardware: Hardware) -> None:
        name_device(hardware)
        settings = run.settings(NeuralSettings)
        if settings.units == "words" and (run.directions or settings.transliteration != "none"):
            raise DragomanError("Several directions, and transliteration, need subwords. Leave out units=words.")
        if settings.lora_rank and (settings.risk_samples or not (plan.init or plan.seeks_base)):
            raise DragomanError("`lora_rank` is for fine-tuning by likelihood. Give --init, and no `risk_samples`.")
        if settings.risk_samples and run.directions:
            raise DragomanError("`risk_samples` is for one direction. Leave out --directions.")

    def require_resumable(self, folder: Path, budget: Budget) -> None:
        from dragoman.engines.neural.training import require_checkpoint

        require_checkpoint(folder)

    def train(self, job: TrainingJob) -> None:
        from dragoman.engines.neural.training import train_network

        train_network(job)

    def train_as_worker(self, group: Any, job: bytes, hardware: Hardware) -> None:
        from dragoman.engines.neural.training import fit_as_worker

        fit_as_worker(group, job, hardware)

    def load(self, model: ModelRef, options: LoadOptions) -> NeuralTranslator:
        neural = options.neural
        device = name_device(options.hardware)
        lead = open_model(model, options.source, options.target)
        if neural.shortlist and lead.shortlist is None:
            raise DragomanError(f"{model} has no shortlist. Leave out --shortlist.")
        if neural.unknown and lead.manifest.settings.units != "words":
            raise DragomanError(f"{model} has subwords, and so no unknown words. Leave out --unknown.")
        # A shortlist would forbid what another member or a term needs, or what sampling and exact search should reach.
        needs_whole_vocabulary = neural.members or neural.search or options.takes_glossaries
        shortlist = bool(neural.shortlist) if needs_whole_vocabulary else neural.shortlist
        return NeuralTranslator(
            lead,
            InferenceOptions(options.precision, shortlist, device),
            neural,
            open_ensemble(lead, model.path, neural.members, device),
            batch_size=options.batch_size,
            threads=options.hardware.threads,
        )

    def offers(self, model: ModelRef) -> list[Offer]:
        if not is_pretrained(model):
            return super().offers(model)
        declared = open_family(model.path).directions()
        return [Offer(direction.source, direction.target) for direction in declared] or [Offer()]

    def describe(self, model: ModelRef) -> dict[str, Any]:
        from dragoman.nn.tensor_files import read_notes

        if is_pretrained(model):
            family = open_family(model.path)
            converted = convert(family, Direction("en", "de"))  # any direction will do
            shown_settings = {*family.settings, "beam", "length_penalty"}
            return {
                "architecture": converted.manifest.architecture,
                "family": family.name,
                "directions": [direction.code for direction in family.directions()],
                **_describe_size(converted),
                "settings": converted.manifest.settings.model_dump(include=shown_settings),
            }
        trained = read_stored_model(model.path)
        manifest = trained.manifest
        run = manifest.run
        directions = {"directions": run.directions, "zero_shot": [direction.code for direction in run.zero_shot]}
        return {
            "format": manifest.dragoman_format,
            **manifest.model_dump(include={"architecture", "family", "base"}, exclude_none=True),
            **run.model_dump(include={"source", "target", "pretokenized", "seed", "init", "via"}, exclude_none=True),
            **(directions if run.directions else {}),
            **_describe_size(trained),
            "training": {"pairs": manifest.training_pairs, **read_notes(model.path / NETWORK_WEIGHTS)},
            "settings": manifest.settings.model_dump(exclude=foreign_settings(manifest.architecture)),
        }

    def tune(self, model: ModelRef, job: TuningJob) -> None:
        self.tune_ensemble(model, model.path, job)

    def tune_ensemble(self, lead: ModelRef, root: Path, job: TuningJob) -> None:
        """Tune the weights of `lead` and the models joined to it. `root` is its folder, or a hybrid's around that."""
        cleaning = read_neural_manifest(lead.path).settings
        members = job.options.neural.members
        if not members:
            lead.refuse(", not a phrase-based model. A network alone has no weights to tune. Join others by --with.")
        translator = self.load(lead, job.options)
        pairs = prepare_development(job.read_corpora(Direction(translator.source, translator.target)), cleaning)
        weights = tune_ensemble_weights(translator, pairs, job)
        listed = (f"{weight:.3f} for {model}" for weight, model in zip(weights, [lead, *members], strict=True))
        logger.info(f"The weights are {', '.join(listed)}.")
        with updating(root, job.output) as folder:
            store_ensemble_weights(folder / lead.path.relative_to(root), members, weights)

    def export(self, model: ModelRef, form: ExportFormat, output: OutputFile, options: LoadOptions) -> None:
        from dragoman.engines.neural.ctranslate2 import export_ctranslate2
        from dragoman.engines.neural.model import build_model

        export_ctranslate2(build_model(open_model(model, options.source, options.target)), output.path)

    def adopt(self, model: ModelRef, folder: Path, options: LoadOptions) -> None:
        from dragoman.engines.neural.model import build_model
        from dragoman.nn.tensor_files import save_tensors

        converted = build_model(open_model(model, options.source, options.target))
        run = converted.manifest.run.model_copy(update={"init": model.path.resolve().name, "corpus": "none"})
        write_all_but_weights(folder, converted.manifest.model_copy(update={"run": run}), converted.pipeline, None, {})
        save_tensors(folder / NETWORK_WEIGHTS, converted.network.state_dict(), {})

    def token_lines(self, model: ModelRef, options: LoadOptions) -> TokenLines:
        opened = open_model(model, options.source, options.target)
        return TokenLines(opened.pipeline, opened.manifest.habits.longest_source)

    def rescorer(self, model: ModelRef, options: LoadOptions) -> Rescorer:
        """Score each candidate given its source, or the reverse if the lists' languages are the model's reversed."""
        source = options.source
        target = options.target
        has_one_direction = model.run and not model.run.directions
        opened = open_model(model, None, None) if has_one_direction else open_model(model, source, target)
        run = opened.manifest.run
        translator = NeuralTranslator(opened, InferenceOptions(options.precision, shortlist=False), threads=1)
        crossed = ((source, run.target), (target, run.source))
        distances = [language_distance(requested, trained) for requested, trained in crossed if requested]
        is_reverse = bool(distances) and None not in distances
        if not is_reverse:
            run.require_languages(source, target)

        def score(sources: Sequence[str], sentences: Array, candidates: Sequence[str]) -> dict[str, Array]:
            repeated_sources = [sources[sentence] for sentence in sentences]
            if is_reverse:
                return {REVERSE_SCORE: translator.score_prefixes(candidates, repeated_sources).sum(1, keepdims=True)}
            return {FORWARD_SCORE: translator.score_prefixes(repeated_sources, candidates).sum(1, keepdims=True)}

        return Rescorer(score, run.pretokenized, run.direction.reversed() if is_reverse else run.direction)


def _describe_size(model: StoredModel) -> dict[str, int]:
    from dragoman.engines.neural.model import build_model

    return {
        "parameters": sum(weight.numel() for weight in build_model(model).network.parameters()),
        "vocabulary": len(model.pipeline.target_vocabulary),
        **({"shortlist": int(model.shortlist.sizes.sum())} if model.shortlist else {}),
    }
