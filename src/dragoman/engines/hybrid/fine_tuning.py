"""Fine-tuning a finished hybrid: its forward translator learns the new pairs, and all its other parts stay."""

import logging
from dataclasses import replace
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.data.dataset import Dataset
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.hybrid.folder import (
    PHRASES,
    HybridManifest,
    copy_part,
    current_settings,
    find_part,
    read_hybrid_manifest,
    read_hybrid_state,
)
from dragoman.engines.hybrid.settings import FORWARD, PASSES, REVERSE
from dragoman.engines.hybrid.tuner import Tuner
from dragoman.engines.neural.training import fit_network, given_precision
from dragoman.engines.phrase.training import can_tune
from dragoman.engines.registry import resolve
from dragoman.runtime.machine import measure_machine
from dragoman.store.layout import FEATURE_WEIGHTS, MANIFEST
from dragoman.store.locks import claim
from dragoman.store.manifest import Run, write_json
from dragoman.tuning.settings import MIN_TUNING_PAIRS

logger = logging.getLogger(__name__)

_NETWORK_SHARE = 0.8  # of the time; tuning the last pass takes the rest


def fine_tune_hybrid(job: TrainingJob, parent: Path) -> None:
    """Make a hybrid in the job's folder from the one in `parent`, or go on with that work."""
    folder = job.folder
    run = job.run
    data = job.data
    budget = job.budget
    if (folder / MANIFEST).exists():
        run.require_same(read_hybrid_manifest(folder).run, folder)
    if not (folder / FEATURE_WEIGHTS).exists():
        _copy_from_parent(folder, parent, run, data)
    state = read_hybrid_state(folder)
    settings = current_settings(folder, state)
    if FORWARD in state.done and budget.size <= state.budget:
        logger.info("Training is already complete. Give more --minutes or --steps to go on.")
        return

    logger.info(
        f"Fine-tuning the network of {parent}. Its phrase table stays as it is; "
        "for that to learn the new pairs too, train without --init on the old and the new ones."
    )
    network_folder = folder / FORWARD
    parent_network = resolve(parent / FORWARD)
    plan = TrainingPlan(parent_network.kind, job.plan.requested, parent_network)
    network_budget = budget.less((1 - _NETWORK_SHARE) * (budget.seconds or 0))
    with claim(network_folder):
        network_job = replace(job, folder=network_folder, plan=plan, budget=network_budget)
        fit_network(network_job, measure_machine(job.hardware, given_precision(run)))
    if "nbest" in settings.passes and can_tune(data):
        tuning_seconds = budget.seconds and (1 - _NETWORK_SHARE) * budget.seconds
        tuner = Tuner(folder, state, settings, data, "auto", run.seed, job.hardware.threads)
        tuner.tune("nbest", Budget(tuning_seconds, budget.steps))
    state.done[FORWARD] = budget.elapsed()
    state.budget = budget.size
    write_json(folder / FEATURE_WEIGHTS, state)


def _copy_from_parent(folder: Path, parent: Path, run: Run, data: Dataset) -> None:
    """Copy all of `parent` but its forward translator. The state comes last, and marks the copy as whole."""
    find_part(parent, FORWARD)
    manifest = read_hybrid_manifest(parent)
    state = read_hybrid_state(parent)
    settings = current_settings(parent, state)
    if FORWARD not in settings.required_features or FORWARD not in state.done:
        raise DragomanError(
            f"{parent} does not use a trained network. To fine-tune that alone, name {parent / FORWARD}."
        )
    if manifest.run.pretokenized != run.pretokenized:
        raise DragomanError(f"{parent} splits text differently. Train both with --pretokenized, or neither.")
    if not (state.chosen == "hybrid" and state.reranks) and not can_tune(data):
        raise DragomanError(
            f"{parent} does better without its network, and it takes {MIN_TUNING_PAIRS} development pairs to judge a "
            "fine-tuned one. Give them with --dev, or train without --init on the old and the new pairs."
        )
    reverse_model = str(parent / REVERSE) if REVERSE in settings.required_features else None
    settings = settings.model_copy(update={"forward_model": None, "reverse_model": reverse_model})
    chooses = manifest.chooses and not state.changes
    write_json(folder / MANIFEST, HybridManifest(run=run, settings=settings, chooses=chooses))
    inherited = [PHRASES, *(name for name in settings.required_features if name != FORWARD)]
    for name in inherited:
        copy_part(parent / name, folder / name)
    done = {name: 0.0 for name in state.done if name in (*inherited, *PASSES)}
    state = state.model_copy(update={"done": done, "changes": {}, "dev_bleu": {}, "budget": 0})
    write_json(folder / FEATURE_WEIGHTS, state)
