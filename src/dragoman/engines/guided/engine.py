"""The guided engine. Its folder holds a network and a phrase-based model, either of which may translate alone."""

import logging
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.outputs import OutputFile
from dragoman.core.translator import Translator
from dragoman.data.dataset import prepare_development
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
from dragoman.engines.guided.folder import NETWORK, PHRASES, System, read_guided_manifest, read_guided_state
from dragoman.engines.guided.loader import load_guided_translator
from dragoman.engines.guided.settings import GuidanceSettings, GuidedSettings
from dragoman.engines.neural.engine import NeuralEngine
from dragoman.engines.neural.settings import NETWORK_ONLY_SETTINGS, foreign_settings
from dragoman.engines.registry import NEURAL_ARCHITECTURES, resolve
from dragoman.models.settings import Architecture
from dragoman.runtime.hardware import Hardware
from dragoman.store.layout import FEATURE_WEIGHTS, NETWORK_WEIGHTS
from dragoman.store.locks import updating
from dragoman.store.manifest import Run, write_json
from dragoman.text.token_lines import TokenLines
from dragoman.tuning.settings import MIN_TUNING_PAIRS

logger = logging.getLogger(__name__)


class GuidedEngine(Engine):
    """The engine of a network that the phrases and the memory of its corpus guide."""

    export_formats = MappingProxyType({"guided": ("ctranslate2", "moses", "dragoman")})

    def training_spec(self, plan: TrainingPlan) -> TrainingSpec:
        parent = plan.init and plan.init.engine.network(plan.init).kind.architecture
        architecture = cast(Architecture, parent if parent in NEURAL_ARCHITECTURES else "transformer")
        foreign = foreign_settings(architecture) | NETWORK_ONLY_SETTINGS
        return TrainingSpec(
            GuidedSettings, foreign, takes_init=True, takes_synthetic_pairs=True, takes_source_mono=True
        )

    def validate(self, plan: TrainingPlan, run: Run, hardware: Hardware) -> None:
        NeuralEngine().validate(plan, run, hardware)

    def require_resumable(self, folder: Path, budget: Budget) -> None:
        from dragoman.engines.guided.training import require_resumable

        require_resumable(folder, budget)

    def train(self, job: TrainingJob) -> None:
        from dragoman.engines.guided.training import train_guided

        train_guided(job)

    def load(self, model: ModelRef, options: LoadOptions) -> Translator:
        """Return the translator of the system that training chose.

        Sampling and exact search, which ask about a network's own probabilities, make it translate alone.
        """
        read_guided_manifest(model.path).run.require_languages(options.source, options.target)
        system = _system_in_use(model)
        if options.neural.search and system != "transformer":
            logger.warning(f"--search is for neural translators, so that of {model} translates without guidance.")
        elif system == "guided":
            return load_guided_translator(model.path, read_guided_state(model.path), options)
        elif options.neural.flags:
            self._sole_part(model, NETWORK, options.neural.flags[0])
        part = (
            resolve(model.path / PHRASES) if system == "phrase" and not options.neural.search else self.network(model)
        )
        return part.engine.load(part, options)

    def network(self, model: ModelRef) -> ModelRef:
        if not (model.path / NETWORK / NETWORK_WEIGHTS).exists():
            raise DragomanError(f"{model} has no network yet, which this needs. Repeat its command to resume training.")
        return resolve(model.path / NETWORK)

    def describe(self, model: ModelRef) -> dict[str, Any]:
        """Describe the phrases and the network if there is one, with the facts of guidance over theirs."""
        manifest = read_guided_manifest(model.path)
        state = read_guided_state(model.path)
        phrases = resolve(model.path / PHRASES)
        description = phrases.engine.describe(phrases)
        weights = {"decoder": description["weights"], "guidance": state.guidance, "reranking": state.reranking}
        if (model.path / NETWORK / NETWORK_WEIGHTS).exists():
            description |= NeuralEngine().describe(self.network(model))
        if state.chosen == "guided":
            load_guided_translator(model.path, state, LoadOptions(Hardware(1, "cpu")))
        return description | {
            "format": manifest.dragoman_format,
            "architecture": manifest.architecture,
            "chosen": _system_in_use(model),
            "dev_bleu": state.dev_bleu,
            "weights": {name: named for name, named in weights.items() if named},
            "settings": description["settings"] | state.settings.model_dump(),
        }

    def tune(self, model: ModelRef, job: TuningJob) -> None:
        """Fit the weights of guidance and of reranking. The phrases keep theirs, and have a folder to be tuned in."""
        from dragoman.engines.guided.tuning import tune_in_folder

        network = self.network(model)
        if job.options.neural.members:
            NeuralEngine().tune_ensemble(network, model.path, job)
            return
        run = read_guided_manifest(model.path).run
        run.require_languages(job.options.source, job.options.target)
        pairs = prepare_development(job.read_corpora(run.direction), run.settings(GuidedSettings))
        if len(pairs) < MIN_TUNING_PAIRS:
            raise DragomanError(f"Guidance needs {MIN_TUNING_PAIRS} pairs to be tuned on, and there are {len(pairs)}.")
        changes = job.overrides.parse(GuidanceSettings).model_dump(exclude_unset=True)
        with updating(model.path, job.output) as destination:
            state = read_guided_state(model.path)
            if not state.guidance:
                raise DragomanError(f"The training of {model} is not finished. Repeat its command to resume it.")
            state.settings = state.settings.model_copy(update=changes)
            tune_in_folder(model.path, state, pairs, job.budget, job.options, chooses=False)
            write_json(destination / FEATURE_WEIGHTS, state)

    def export(self, model: ModelRef, form: ExportFormat, output: OutputFile, options: LoadOptions) -> None:
        part = self._sole_part(model, NETWORK if form == "ctranslate2" else PHRASES, f"--format {form}")
        if part.kind.architecture not in part.engine.export_formats:
            part.refuse(", which no other engine loads. Use it with dragoman.")
        part.engine.export(part, form, output, options)

    def token_lines(self, model: ModelRef, options: LoadOptions) -> TokenLines:
        part = resolve(model.path / PHRASES) if _system_in_use(model) == "phrase" else self.network(model)
        return part.engine.token_lines(part, options)

    def rescorer(self, model: ModelRef, options: LoadOptions) -> Rescorer:
        """Return the features of the phrases and of the network together."""
        parts = (resolve(model.path / PHRASES), self.network(model))
        by_phrases, by_network = (part.engine.rescorer(part, options) for part in parts)
        return by_phrases._replace(score=lambda *lists: by_phrases.score(*lists) | by_network.score(*lists))

    def _sole_part(self, model: ModelRef, name: str, purpose: str) -> ModelRef:
        """Return the part called `name`, if that is all that translates. A weaker one must be named by its path."""
        part = self.network(model) if name == NETWORK else resolve(model.path / name)
        if _system_in_use(model) != ("transformer" if name == NETWORK else "phrase"):
            raise DragomanError(
                f"{purpose} can take only a part of {model}, which translates worse than the whole. "
                f"If that part will do, name it: {part}."
            )
        return part


def _system_in_use(model: ModelRef) -> System:
    """Until guidance is tuned, a network with a base translates alone as soon as it is stored, and else the phrases."""
    state = read_guided_state(model.path)
    has_base = bool(model.run and model.run.init)
    if not state.guidance and has_base and (model.path / NETWORK / NETWORK_WEIGHTS).exists():
        return "transformer"
    return state.chosen
