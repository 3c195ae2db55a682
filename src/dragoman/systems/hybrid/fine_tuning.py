"""Going on from a finished hybrid: its forward translator learns the new pairs, and all its other parts stay."""

import logging
import shutil
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder, write_atomically
from dragoman.systems.data import Data
from dragoman.systems.folder import FORWARD, LOCK, MANIFEST, PHRASES, Run, claim, engine_of
from dragoman.systems.hybrid.folder import HybridManifest, current_settings, read_manifest, read_state, write_state
from dragoman.systems.hybrid.settings import PASSES
from dragoman.systems.hybrid.tuner import Tuner
from dragoman.systems.neural_folder import read_manifest as read_network_manifest
from dragoman.systems.neural_training import fit_network, is_begun
from dragoman.systems.phrase.model import WEIGHTS
from dragoman.systems.phrase.training import can_tune
from dragoman.systems.recipe import Machine
from dragoman.training.trainer import CHECKPOINT
from dragoman.tuning.mert import FEWEST_PAIRS

logger = logging.getLogger(__name__)

_SHARE_FOR_THE_NETWORK = 0.8  # of the time; tuning the last pass takes the rest


def fine_tune_hybrid(folder: Path, parent: Path, run: Run, data: Data, budget: Budget, machine: Machine) -> None:
    """Make a hybrid in `folder` from the one in `parent`, or go on with that work."""
    if (folder / MANIFEST).exists():
        run.require_same(read_manifest(folder).run, folder)
    if not (folder / WEIGHTS).exists():
        _inherit(folder, parent, run, data)
    state = read_state(folder)
    settings = current_settings(folder, state)
    asked = budget.seconds or budget.steps or 0
    if FORWARD in state.done and asked <= state.budget:
        logger.info("Training is already complete. Give more --minutes or --steps to go on.")
        return

    logger.info(
        f"Fine-tuning the network of {parent}. Its phrase table stays as it is; "
        "for that to learn the new pairs too, train without --init on the old and the new ones."
    )
    network = folder / FORWARD
    architecture = read_network_manifest(network if is_begun(network) else parent / FORWARD).architecture
    network_budget = Budget(budget.seconds and _SHARE_FOR_THE_NETWORK * budget.seconds, budget.steps, budget.started)
    with claim(network, architecture):
        fit_network(network, architecture, run, data, network_budget, machine, parent / FORWARD)
    if "nbest" in settings.passes and can_tune(data):
        tuning_seconds = budget.seconds and (1 - _SHARE_FOR_THE_NETWORK) * budget.seconds
        tuner = Tuner(folder, state, settings, data, "auto", run.seed, machine.threads)
        tuner.tune("nbest", Budget(tuning_seconds, budget.steps))
    state.done[FORWARD] = budget.elapsed()
    state.budget = asked
    write_state(folder, state)


def _inherit(folder: Path, parent: Path, run: Run, data: Data) -> None:
    """Copy all of `parent` but its forward translator. The state comes last, and marks the copy as whole."""
    engine_of(parent, FORWARD)
    manifest = read_manifest(parent)
    state = read_state(parent)
    settings = current_settings(parent, state)
    if FORWARD not in settings.needed or FORWARD not in state.done:
        raise DragomanError(
            f"{parent} does not use a trained network. To fine-tune that alone, name {parent / FORWARD}."
        )
    if manifest.run.pretokenized != run.pretokenized:
        raise DragomanError(f"{parent} splits text differently. Train both with --pretokenized, or neither.")
    if not (state.chosen == "hybrid" and state.reranks) and not can_tune(data):
        raise DragomanError(
            f"{parent} does better without its network, and it takes {FEWEST_PAIRS} development pairs to judge a "
            "fine-tuned one. Give them with --dev, or train without --init on the old and the new pairs."
        )
    reverse_model = str(parent / "reverse") if "reverse" in settings.needed else None
    settings = settings.model_copy(update={"forward_model": None, "reverse_model": reverse_model})
    chooses = manifest.chooses and not state.changes
    write_atomically(
        folder / MANIFEST, HybridManifest(run=run, settings=settings, chooses=chooses).model_dump_json(indent=2)
    )
    inherited = [PHRASES, *(name for name in settings.needed if name != FORWARD)]
    for name in inherited:
        if not (folder / name).exists():
            with atomic_folder(folder / name) as copy:
                ignored = shutil.ignore_patterns(LOCK, CHECKPOINT)
                shutil.copytree(parent / name, copy, ignore=ignored, dirs_exist_ok=True)
    done = {name: 0.0 for name in state.done if name in (*inherited, *PASSES)}
    write_state(folder, state.model_copy(update={"done": done, "changes": {}, "dev_bleu": {}, "budget": 0}))
