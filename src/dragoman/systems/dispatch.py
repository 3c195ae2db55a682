"""Which way of training an `--arch` and its settings call for. Each imports only what it needs."""

import logging
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translator
from dragoman.systems.data import Data
from dragoman.systems.folder import FORWARD, HYBRID, MANIFEST, PHRASES, Run, architecture_of, engine_of
from dragoman.systems.hardware import Hardware
from dragoman.text.cleaning import CleaningSettings

logger = logging.getLogger(__name__)


class Recipe(NamedTuple):
    architecture: str
    settings: type[CleaningSettings]
    train: Callable[[Path, Run, Data, Budget], Translator]
    foreign: Collection[str] = ()
    """The settings that mean nothing to it."""
    has_network: bool = True
    """A neural translator, which can learn from synthetic pairs."""


def choose_recipe(
    arch: str, folder: Path, settings: Collection[str], budget: Budget, hardware: Hardware, init: Path | None
) -> Recipe:
    """`settings` are the names of those that were given."""
    from dragoman.systems.hybrid.settings import FeatureSettings

    has_features = not FeatureSettings.model_fields.keys().isdisjoint(settings)
    if arch == "phrase" and not has_features:
        from dragoman.systems.phrase.model import PhraseSettings
        from dragoman.systems.phrase.training import train_phrases

        return Recipe("phrase", PhraseSettings, partial(train_phrases, threads=hardware.cores), has_network=False)
    hardware.prepare()
    if arch in ("phrase", "hybrid"):
        return _hybrid_recipe(arch, hardware)
    if arch == "auto" and init is None:
        is_begun = (folder / MANIFEST).exists()
        # Steps, and settings that a network has, say what the user has in mind.
        is_open = not budget.steps and CleaningSettings.model_fields.keys() >= set(settings)
        if has_features or (architecture_of(folder) == HYBRID if is_begun else is_open):
            return _hybrid_recipe(arch, hardware)
    return _neural_recipe(arch, folder, hardware, init and engine_of(init, FORWARD))


def _hybrid_recipe(arch: Any, hardware: Hardware) -> Recipe:
    from dragoman.systems.engine import Tuning
    from dragoman.systems.hybrid.folder import read_state
    from dragoman.systems.hybrid.opening import open_hybrid
    from dragoman.systems.hybrid.planning import why_not_both
    from dragoman.systems.hybrid.training import HybridAndNetworkSettings, train_hybrid
    from dragoman.systems.hybrid.translator import HybridTranslator
    from dragoman.systems.model import read_model
    from dragoman.systems.neural import NeuralTranslator
    from dragoman.systems.neural_training import train_network
    from dragoman.systems.phrase.opening import open_phrases
    from dragoman.systems.phrase.translator import PhraseTranslator
    from dragoman.systems.settings import foreign_settings

    def train(folder: Path, run: Run, data: Data, budget: Budget) -> Translator:
        machine = hardware.measure(run)
        is_open = (
            arch == "auto"
            and not (folder / MANIFEST).exists()
            and CleaningSettings.model_fields.keys() >= run.overrides.keys()
        )
        if is_open and (reason := why_not_both(data, budget)):
            logger.info(f"Chose transformer: {reason}.")
            if data.source_mono:
                logger.warning("So there is no phrase table to expand, and --source-mono is not used.")
            return train_network(folder, "transformer", run, data, budget, machine, None)
        train_hybrid(folder, arch, run, data, budget, machine)
        if (chosen := read_state(folder).chosen) == "phrase":
            return PhraseTranslator(open_phrases(folder / PHRASES, None, None), threads=machine.threads)
        if chosen == "transformer":
            (model := read_model(folder / FORWARD)).network.to(machine.device)
            return NeuralTranslator(model, Tuning(), threads=machine.threads)
        return HybridTranslator(open_hybrid(folder), threads=machine.threads)

    foreign = {*foreign_settings("transformer"), "risk_samples", "risk_sharpness", "whole_lines"}
    return Recipe(HYBRID, HybridAndNetworkSettings, train, foreign, has_network=arch != "phrase")


def _neural_recipe(arch: str, folder: Path, hardware: Hardware, init: Path | None) -> Recipe:
    from dragoman.systems.neural_folder import read_manifest
    from dragoman.systems.neural_training import is_begun, train_network
    from dragoman.systems.opening import is_pretrained
    from dragoman.systems.settings import Settings, foreign_settings

    architecture: Any = "transformer" if arch == "auto" else arch
    if init is not None:
        kin = folder if is_begun(folder) else init  # resuming does not need the parent
        architecture = "transformer" if is_pretrained(kin) else read_manifest(kin).architecture
        if arch not in ("auto", architecture):
            raise DragomanError(
                f"--init {init} is of --arch {architecture}. Leave out --arch, or share only its subwords with "
                f"--set vocabulary={init}."
            )

    def train(folder: Path, run: Run, data: Data, budget: Budget) -> Translator:
        return train_network(folder, architecture, run, data, budget, hardware.measure(run), init)

    return Recipe(architecture, Settings, train, foreign_settings(architecture))
