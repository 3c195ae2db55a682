"""Training a guided network in resumable stages: the phrases, the network, and the guidance."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.spool import concatenated, sample
from dragoman.engines.base import LoadOptions, TrainingJob, TrainingPlan
from dragoman.engines.guided.domain import MAX_DOMAIN_PAIRS, Domain
from dragoman.engines.guided.folder import (
    NETWORK,
    PHRASES,
    GuidedManifest,
    GuidedState,
    read_guided_manifest,
    read_guided_state,
)
from dragoman.engines.guided.settings import GuidanceSettings
from dragoman.engines.guided.tuning import tune_in_folder
from dragoman.engines.neural.folder import read_neural_manifest, read_pipeline
from dragoman.engines.neural.initialization import require_usable_parent
from dragoman.engines.neural.pretrained.hub import identify_snapshot
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.training import fit_network, given_precision, has_training_begun, require_checkpoint
from dragoman.engines.phrase.model import PhraseSettings
from dragoman.engines.phrase.training import MAX_WORDS_FOR_PHRASES, seconds_for_phrases, train_phrase_model
from dragoman.engines.phrase.tuning import count_words
from dragoman.engines.registry import KINDS, resolve
from dragoman.memory.records import split_pair, text_key
from dragoman.memory.store import TranslationMemory
from dragoman.nn.allocator import release_free_memory
from dragoman.nn.tensor_files import read_notes
from dragoman.runtime.machine import Machine, measure_machine
from dragoman.runtime.stages import Stage, run_stages
from dragoman.store.layout import FEATURE_WEIGHTS, MANIFEST, MEMORY, NETWORK_WEIGHTS
from dragoman.store.locks import claim
from dragoman.store.manifest import Run, write_json
from dragoman.training.progress import CHECKPOINT
from dragoman.training.trainer import DivergenceError
from dragoman.translators.quality import report_quality, seconds_for_report

logger = logging.getLogger(__name__)

GUIDANCE = "guidance"

_PHRASE_SHARE_WITH_BASE = 0.5  # of what they would get alone: as guides, they gain little from the last rounds of MERT
_NETWORK_SHARE = 8.0  # to the guidance's one
_TUNING_SECONDS = 5  # to load the parts and fit the weights
_DOMAIN_SECONDS_PER_WORD = 8e-6
_OPERATIONS_PER_TUNING_WORD = {True: 3.5e8, False: 2e8}
"""Of the machine's useful ones, by whether the network has a base."""
_MAX_TUNING_WORDS = 30_000
_MIN_REPORT_SECONDS = 3
_NEW_NETWORK_BEAM = 10  # a small network is quick, and reranking needs a choice among its candidates


def train_guided(job: TrainingJob) -> None:
    """Train in the job's folder, or go on with the training that is there."""
    folder = job.folder
    if not (folder / PHRASES / MANIFEST).exists():  # until then, a run may be begun otherwise
        write_json(folder / MANIFEST, _plan_manifest(job))
    manifest = read_guided_manifest(folder)
    job.run.require_same(manifest.run, folder)
    state = _state_to_resume(folder, job.run.settings(GuidanceSettings), job.budget)
    if GUIDANCE in state.done:
        logger.info("Training is already complete. Give more --minutes or --steps to go on.")
        return

    machine = measure_machine(job.hardware, given_precision(job.run))
    pairs = _as_sentences(_with_inherited_pairs(job), job.run)
    checkpoint = folder / NETWORK / CHECKPOINT
    resumed_seconds = read_notes(checkpoint)["seconds"] if checkpoint.exists() else 0
    phrase_share = _PHRASE_SHARE_WITH_BASE if job.run.init else 1
    train_phrases = partial(_train_phrases, job, pairs)
    train_network = partial(_train_network, job, manifest, machine)
    tune = partial(_tune, job, pairs, manifest, state)
    stages = [
        Stage(PHRASES, train_phrases, lambda seconds_left: phrase_share * seconds_for_phrases(pairs, seconds_left)),
        Stage(NETWORK, train_network, share=_NETWORK_SHARE, resumed_seconds=resumed_seconds),
        Stage(GUIDANCE, tune, lambda _: _seconds_for_tuning(job, machine), share=1),
    ]
    run_stages(stages, job.budget, state.done, partial(write_json, folder / FEATURE_WEIGHTS, state))


def require_resumable(folder: Path, budget: Budget) -> None:
    """Refuse a folder whose network has training left to do, and no checkpoint."""
    if NETWORK not in _state_to_resume(folder, GuidanceSettings(), budget).done:
        require_checkpoint(folder / NETWORK)


def _plan_manifest(job: TrainingJob) -> GuidedManifest:
    """Return the manifest of a new run. A parent that will not do is refused now, and not after the phrases."""
    init = job.plan.init
    if init:
        require_usable_parent(init.engine.network(init), job.run)
    snapshot = identify_snapshot(init.path) if init and job.plan.seeks_base else None
    base_name = snapshot[0] if snapshot else None
    return GuidedManifest(run=job.run, chooses=job.plan.requested == "auto", automatic_base=base_name)


def _state_to_resume(folder: Path, settings: GuidanceSettings, budget: Budget) -> GuidedState:
    """Read the state, without the stages that a run with this `budget` has to do again."""
    state = read_guided_state(folder) if (folder / FEATURE_WEIGHTS).exists() else GuidedState(settings=settings)
    if budget.size > state.budget:  # the network goes on, and so the weights need tuning again
        state.done = {name: seconds for name, seconds in state.done.items() if name == PHRASES}
        state.budget = budget.size
    return state


def _with_inherited_pairs(job: TrainingJob) -> Sequence[Pair]:
    """Return the training pairs, after those that the memory has from the model given with `--init`."""
    data = job.data
    if not job.run.init or not (job.folder / MEMORY).exists():
        return data.training
    new_sources = {source for source, _ in concatenated([data.training, data.development])}
    units = TranslationMemory.read(job.folder / MEMORY).units()
    stored = dict.fromkeys((text_key(unit.source), text_key(unit.target)) for unit in units)
    return concatenated([[pair for pair in stored if pair[0] not in new_sources], data.training])


def _as_sentences(pairs: Sequence[Pair], run: Run) -> Sequence[Pair]:
    """Split the pairs that have equally many sentences on both sides, since sentences are what is translated."""
    if run.pretokenized or len(pairs) > MAX_DOMAIN_PAIRS:
        return pairs
    return [sentences for pair in pairs for sentences in split_pair(pair, run.direction)]


def _train_phrases(job: TrainingJob, pairs: Sequence[Pair], budget: Budget) -> None:
    run = job.run.restricted_to(PhraseSettings, without=["beam"])
    affordable = sample(pairs, int(len(pairs) * MAX_WORDS_FOR_PHRASES / count_words(pairs)))
    data = replace(job.data, training=affordable)
    with claim(job.folder / PHRASES):
        train_phrase_model(job.folder / PHRASES, run, data, budget, job.hardware.threads)
    release_free_memory()


def _train_network(job: TrainingJob, manifest: GuidedManifest, machine: Machine, budget: Budget) -> None:
    folder = job.folder / NETWORK
    init = job.plan.init
    if init is None and manifest.automatic_base and not has_training_begun(folder):
        init = resolve(f"hf:{manifest.automatic_base}")
    parent = init and init.engine.network(init)
    plan = TrainingPlan(parent.kind if parent else KINDS["transformer"], job.plan.requested, parent)
    run = job.run.restricted_to(NeuralSettings)
    if run.init is None:
        run = run.model_copy(update={"overrides": {"beam": _NEW_NETWORK_BEAM} | run.overrides})
    data = replace(job.data, training=_as_sentences(job.data.training, run))
    try:
        with claim(folder):
            fit_network(replace(job, folder=folder, plan=plan, run=run, data=data, budget=budget), machine)
    except DivergenceError:
        if not manifest.automatic_base or not (folder / NETWORK_WEIGHTS).exists():
            raise
        logger.warning(f"Fine-tuning {manifest.automatic_base} diverged, so its last good weights are guided.")
    release_free_memory()


def _seconds_for_tuning(job: TrainingJob, machine: Machine) -> float:
    data = job.data
    domain_words = count_words(sample(data.training, MAX_DOMAIN_PAIRS))
    tuning_words = min(count_words(data.development), _MAX_TUNING_WORDS)
    operations = tuning_words * _OPERATIONS_PER_TUNING_WORD[job.run.init is not None]
    return _TUNING_SECONDS + _report_seconds(job) + _DOMAIN_SECONDS_PER_WORD * domain_words + operations / machine.speed


def _report_seconds(job: TrainingJob) -> float:
    return seconds_for_report(job.budget) if job.reports_quality else 0


def _tune(
    job: TrainingJob, pairs: Sequence[Pair], manifest: GuidedManifest, state: GuidedState, budget: Budget
) -> None:
    """Learn the domain's statistics, tune, and end with the scores of the saved model on raw text."""
    folder = job.folder
    pipeline = read_pipeline(folder / NETWORK, read_neural_manifest(folder / NETWORK))
    Domain.learn(pipeline, pairs).write(folder)
    development = job.data.development
    trained_on = set(development).intersection(job.data.training)
    held_out = [pair for pair in development if pair not in trained_on]
    options = LoadOptions(job.hardware)
    tuning_budget = budget.less(_report_seconds(job))
    translator = tune_in_folder(folder, state, held_out, tuning_budget, options, chooses=manifest.chooses)
    if job.reports_quality and held_out:
        chosen = translator if state.chosen == "guided" else translator.suggester.phrases
        seconds = min(max(budget.seconds_left(), _MIN_REPORT_SECONDS), seconds_for_report(job.budget))
        report_quality(chosen, folder, held_out, Budget(seconds), tuned_bleu=state.dev_bleu.get(state.chosen))
