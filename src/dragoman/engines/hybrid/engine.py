"""The hybrid engine. Its folder holds a model of each other engine, and one of those may be all that translates."""

import logging
from pathlib import Path
from types import MappingProxyType
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.outputs import OutputFile
from dragoman.core.translator import Translator
from dragoman.engines.base import (
    Engine,
    ExportFormat,
    LoadOptions,
    ModelRef,
    Rescorer,
    TrainingJob,
    TrainingPlan,
    TrainingSpec,
    TuningJob,
)
from dragoman.engines.hybrid.folder import (
    PART_FOLDERS,
    PHRASES,
    current_settings,
    find_part,
    read_hybrid_manifest,
    read_hybrid_state,
)
from dragoman.engines.hybrid.settings import FORWARD, FeatureSettings
from dragoman.engines.neural.settings import NETWORK_ONLY_SETTINGS, NeuralSettings, foreign_settings
from dragoman.engines.phrase.engine import open_phrase_model, phrase_rescorer
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.engines.registry import KINDS, resolve
from dragoman.runtime.hardware import Hardware
from dragoman.store.manifest import Run
from dragoman.text.token_lines import TokenLines

logger = logging.getLogger(__name__)


class HybridEngine(Engine):
    """The engine that joins phrases, networks and further features under one log-linear score."""

    export_formats = MappingProxyType({"hybrid": ("ctranslate2", "moses", "dragoman")})

    def training_spec(self, plan: TrainingPlan) -> TrainingSpec:
        from dragoman.engines.hybrid.training import HybridAndNetworkSettings

        foreign = foreign_settings("transformer")
        if plan.init and plan.requested == "auto":
            return TrainingSpec(NeuralSettings, foreign, takes_init=True, takes_synthetic_pairs=True)
        return TrainingSpec(
            HybridAndNetworkSettings,
            foreign | NETWORK_ONLY_SETTINGS,
            takes_synthetic_pairs=plan.requested != "phrase",
            takes_source_mono=True,
        )

    def validate(self, plan: TrainingPlan, run: Run, hardware: Hardware) -> None:
        KINDS["transformer"].engine.validate(plan, run, hardware)

    def require_resumable(self, folder: Path, budget: Budget) -> None:
        from dragoman.engines.hybrid.training import require_resumable

        require_resumable(folder, budget)

    def train(self, job: TrainingJob) -> None:
        from dragoman.engines.hybrid.fine_tuning import fine_tune_hybrid
        from dragoman.engines.hybrid.training import train_hybrid

        if job.plan.init:
            fine_tune_hybrid(job, job.plan.init.path)
        else:
            train_hybrid(job)

    def load(self, model: ModelRef, options: LoadOptions) -> Translator:
        """Return the translator of the system that training chose.

        Options for a network go to the one that adds candidates to the hybrid's. Only sampling and exact search, which
        ask about a network's own probabilities, make it translate alone.
        """
        folder = model.path
        flags = options.neural.flags
        read_hybrid_manifest(folder).run.require_languages(options.source, options.target)
        state = read_hybrid_state(folder)
        has_pool = state.chosen == "hybrid" and state.reranks and current_settings(folder, state).pooled
        if options.neural.search:
            part = self.network(model)
            if state.chosen != "transformer":
                logger.warning(f"--search is for neural translators, so that of {folder} translates without phrases.")
        elif flags and not has_pool:
            part = _sole_part(folder, FORWARD, flags[0])
        elif state.chosen != "hybrid":
            part = resolve(folder / PART_FOLDERS[state.chosen])
        else:
            from dragoman.engines.hybrid.loader import load_hybrid_translator

            return load_hybrid_translator(folder, options)
        return part.engine.load(part, options)

    def network(self, model: ModelRef) -> ModelRef:
        return find_part(model.path, FORWARD)

    def describe(self, model: ModelRef) -> dict[str, Any]:
        """Describe the phrases and the network if there is one, with the hybrid's own facts over theirs."""
        from dragoman.engines.hybrid.loader import open_hybrid

        folder = model.path
        manifest = read_hybrid_manifest(folder)
        state = read_hybrid_state(folder)
        description = read_phrase_model(folder / PHRASES).describe()
        if FORWARD in state.done:
            network = self.network(model)
            description |= network.engine.describe(network)
        pass_weights = open_hybrid(folder, None).weights if state.chosen == "hybrid" else {}
        settings = current_settings(folder, state)
        feature_settings = settings.model_dump(include=set(FeatureSettings.model_fields), exclude_none=True)
        return description | {
            "format": manifest.dragoman_format,
            "architecture": manifest.architecture,
            "chosen": state.chosen,
            "dev_bleu": state.dev_bleu,
            "weights": {"decoder": description["weights"], **pass_weights},
            "settings": description["settings"] | feature_settings,
        }

    def tune(self, model: ModelRef, job: TuningJob) -> None:
        from dragoman.engines.hybrid.tuner import retune_hybrid
        from dragoman.engines.neural.engine import NeuralEngine

        if job.options.neural.members:
            NeuralEngine().tune_ensemble(self.network(model), model.path, job)
        else:
            retune_hybrid(model.path, job)

    def export(self, model: ModelRef, form: ExportFormat, output: OutputFile, options: LoadOptions) -> None:
        part = _sole_part(model.path, FORWARD if form == "ctranslate2" else PHRASES, f"--format {form}")
        if part.kind.architecture not in part.engine.export_formats:
            part.refuse(", which no other engine loads. Use it with dragoman.")
        part.engine.export(part, form, output, options)

    def token_lines(self, model: ModelRef, options: LoadOptions) -> TokenLines:
        part = find_part(model.path, FORWARD, PHRASES)
        return part.engine.token_lines(part, options)

    def rescorer(self, model: ModelRef, options: LoadOptions) -> Rescorer:
        from dragoman.engines.hybrid.loader import load_rescoring_features

        phrases = open_phrase_model(resolve(model.path / PHRASES), options.source, options.target)
        return phrase_rescorer(phrases, load_rescoring_features(model.path, phrases, options.precision))

    def weights_by_order(self, model: ModelRef) -> tuple[Array, Array]:
        from dragoman.engines.hybrid.loader import open_hybrid

        hybrid = open_hybrid(model.path, None)
        return hybrid.weights_by_order() if hybrid.settings.split_by_order else super().weights_by_order(model)


def _sole_part(folder: Path, name: str, purpose: str) -> ModelRef:
    """Return the part called `name`, if that is all that translates. A weaker part must be asked for by its path."""
    part = find_part(folder, name)
    state = read_hybrid_state(folder)
    if PART_FOLDERS.get(state.chosen) != name:
        scores = ", ".join(f"{system} {bleu:.1f}" for system, bleu in state.dev_bleu.items())
        evidence = f" (BLEU: {scores})" if scores else ""
        raise DragomanError(
            f"{purpose} can take only a part of {folder}, which translates worse than the whole{evidence}. "
            f"If that part will do, name it: {part}."
        )
    return part
