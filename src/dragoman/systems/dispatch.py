"""Which way of training an `--arch` and its settings call for. Each imports only what it needs."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translator
from dragoman.formats.languages import Direction
from dragoman.systems.data import Data
from dragoman.systems.folder import FORWARD, HYBRID, MANIFEST, PHRASES, Run, architecture_of, engine_of
from dragoman.systems.hardware import Hardware
from dragoman.text.cleaning import CleaningSettings

logger = logging.getLogger(__name__)

_ONLY_FOR_A_LONE_NETWORK = {"risk_samples", "risk_sharpness", "whole_lines"}


class Recipe(NamedTuple):
    architecture: str
    settings: type[CleaningSettings]
    train: Callable[[Path, Run, Data, Budget], Translator]
    foreign: Collection[str] = ()
    """The settings that mean nothing to it."""
    has_network: bool = True
    """A neural translator, which can learn from synthetic pairs."""
    require_resumable: Callable[[Path, Budget], None] = lambda folder, budget: None
    """Refuses, before anything is written, a folder whose training cannot go on."""


def choose_recipe(
    arch: str,
    folder: Path,
    settings: Collection[str],
    budget: Budget,
    hardware: Hardware,
    init: Path | None,
    directions: Sequence[Direction],
) -> Recipe:
    """`settings` are the names of those that were given."""
    from dragoman.systems.hybrid.settings import FeatureSettings, names_a_hybrid

    has_features = not FeatureSettings.model_fields.keys().isdisjoint(settings)
    begun_as = architecture_of(folder) if (folder / MANIFEST).exists() else None
    if arch == "phrase" and not has_features:
        from dragoman.systems.phrase.model import PhraseSettings
        from dragoman.systems.phrase.training import train_phrases

        return Recipe("phrase", PhraseSettings, partial(train_phrases, threads=hardware.cores), has_network=False)
    hardware.prepare()
    if arch in ("phrase", "hybrid"):
        return _hybrid_recipe(arch, hardware)
    if arch == "auto" and init is None:
        reason = "--steps counts the updates of one network" if budget.steps else None
        if for_network := sorted(_ONLY_FOR_A_LONE_NETWORK.intersection(settings)):
            reason = f"`{for_network[0]}` is for a network by itself"
        if names_a_hybrid(settings) or begun_as == HYBRID or not (begun_as or reason):
            return _hybrid_recipe(arch, hardware)
        if not begun_as:
            logger.info(f"Chose transformer: {reason}. --arch hybrid may translate better.")
    if arch == "auto" and init and (begun_as == HYBRID if begun_as else _is_worth_keeping(init, directions)):
        return _continued_hybrid_recipe(init, hardware)
    return _neural_recipe(arch, folder, hardware, init and engine_of(init, FORWARD))


def _hybrid_recipe(arch: Any, hardware: Hardware) -> Recipe:
    from dragoman.systems.hybrid.planning import why_not_both
    from dragoman.systems.hybrid.settings import names_a_hybrid
    from dragoman.systems.hybrid.training import HybridAndNetworkSettings, require_resumable, train_hybrid
    from dragoman.systems.neural_training import train_network
    from dragoman.systems.settings import foreign_settings

    def train(folder: Path, run: Run, data: Data, budget: Budget) -> Translator:
        machine = hardware.measure(run)
        is_open = arch == "auto" and not (folder / MANIFEST).exists() and not names_a_hybrid(run.overrides)
        if is_open and (reason := why_not_both(data, budget)):
            logger.info(f"Chose transformer: {reason}.")
            if data.source_mono:
                logger.warning("So there is no phrase table to expand, and --source-mono is not used.")
            return train_network(folder, "transformer", run, data, budget, machine, None)
        train_hybrid(folder, arch, run, data, budget, machine)
        return _load_chosen(folder, hardware)

    foreign = {*foreign_settings("transformer"), *_ONLY_FOR_A_LONE_NETWORK}
    return Recipe(HYBRID, HybridAndNetworkSettings, train, foreign, arch != "phrase", require_resumable)


def _is_worth_keeping(init: Path, directions: Sequence[Direction]) -> bool:
    """Tell whether `init` is a hybrid that translates the one direction wanted, and better than its network does."""
    from dragoman.systems.hybrid.folder import read_manifest, read_state

    if architecture_of(init) != HYBRID or len(directions) > 1:
        return False
    return read_manifest(init).run.direction.matches(directions[0]) and read_state(init).chosen != "transformer"


def _continued_hybrid_recipe(init: Path, hardware: Hardware) -> Recipe:
    from dragoman.systems.hybrid.fine_tuning import fine_tune_hybrid
    from dragoman.systems.hybrid.training import require_resumable
    from dragoman.systems.settings import Settings, foreign_settings

    def train(folder: Path, run: Run, data: Data, budget: Budget) -> Translator:
        machine = hardware.measure(run)
        fine_tune_hybrid(folder, init, run, data, budget, machine)
        return _load_chosen(folder, hardware)

    return Recipe(HYBRID, Settings, train, foreign_settings("transformer"), True, require_resumable)


def _load_chosen(folder: Path, hardware: Hardware) -> Translator:
    """Open the system that a hybrid's training chose, and leave its kernels to be compiled at their first use."""
    from dragoman.nn.hardware import choose_device
    from dragoman.systems.engine import Tuning
    from dragoman.systems.hybrid.folder import read_state
    from dragoman.systems.hybrid.opening import open_hybrid
    from dragoman.systems.hybrid.translator import HybridTranslator
    from dragoman.systems.model import read_model
    from dragoman.systems.neural import NeuralTranslator
    from dragoman.systems.phrase.opening import open_phrases
    from dragoman.systems.phrase.translator import PhraseTranslator

    chosen = read_state(folder).chosen
    if chosen == "phrase":
        return PhraseTranslator(open_phrases(folder / PHRASES, None, None), threads=hardware.cores)
    if chosen == "transformer":
        model = read_model(folder / FORWARD)
        model.network.to(choose_device(hardware.device))
        return NeuralTranslator(model, Tuning(), threads=hardware.cores)
    return HybridTranslator(open_hybrid(folder), threads=hardware.cores)


def _neural_recipe(arch: str, folder: Path, hardware: Hardware, init: Path | None) -> Recipe:
    from dragoman.systems.neural_folder import read_manifest
    from dragoman.systems.neural_training import is_begun, require_checkpoint, train_network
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

    def require_resumable(folder: Path, budget: Budget) -> None:
        require_checkpoint(folder)

    return Recipe(architecture, Settings, train, foreign_settings(architecture), True, require_resumable)
