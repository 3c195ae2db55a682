"""Training a hybrid from clean pairs, in resumable stages: the phrases, each feature, and each pass's tuning."""

import logging
import math
from functools import partial
from pathlib import Path
from typing import cast

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_write_errors
from dragoman.core.translator import Translator
from dragoman.engines.base import LoadOptions, TrainingJob
from dragoman.engines.hybrid.features.aligned_corpus import read_corpus, write_corpus
from dragoman.engines.hybrid.features.expected_bleu import decode_corpus
from dragoman.engines.hybrid.features.spec import TrainingContext, part_run, sets_network_beam
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.folder import (
    PART_FOLDERS,
    PHRASES,
    HybridManifest,
    HybridState,
    current_settings,
    read_hybrid_manifest,
    read_hybrid_state,
)
from dragoman.engines.hybrid.loader import open_hybrid
from dragoman.engines.hybrid.planning import (
    FOLDS,
    choose_features,
    list_stages,
    seconds_for_reranking,
)
from dragoman.engines.hybrid.settings import FORWARD, MAX_POOLED, PASSES, TRANSLATORS, HybridSettings, Pass
from dragoman.engines.hybrid.translator import HybridTranslator
from dragoman.engines.hybrid.tuner import Tuner
from dragoman.engines.neural.folder import read_neural_manifest
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.training import given_precision, require_checkpoint
from dragoman.engines.phrase.model import PhraseSettings
from dragoman.engines.phrase.training import seconds_for_phrases, train_phrase_model
from dragoman.engines.registry import network_of, resolve
from dragoman.nn.tensor_files import read_notes
from dragoman.runtime.machine import Machine, measure_machine
from dragoman.runtime.stages import Stage, run_stages
from dragoman.store.layout import FEATURE_WEIGHTS, MANIFEST
from dragoman.store.locks import claim
from dragoman.store.manifest import Run, write_json
from dragoman.training.progress import CHECKPOINT
from dragoman.translators.quality import report_quality, seconds_for_report

logger = logging.getLogger(__name__)

_SECONDS_WORTH_COMPILING = 150  # the translators' kernels for inference
_PASS_SHARES = {"decoder": 1.5, "lattice": 2.0, "nbest": 2.0}
_FOLDS_SHARE = 1.0


class HybridAndNetworkSettings(HybridSettings, NeuralSettings):
    """The settings of `--arch hybrid`. Its `beam` is the decoder's."""


def train_hybrid(job: TrainingJob) -> None:
    """Train in the job's folder, or go on with the training that is there."""
    folder = job.folder
    machine = measure_machine(job.hardware, given_precision(job.run))
    if not (folder / MANIFEST).exists():
        write_json(folder / MANIFEST, _plan_manifest(job, machine))
    manifest = read_hybrid_manifest(folder)
    job.run.require_same(manifest.run, folder)
    state = _state_to_resume(folder, job.budget)
    context = TrainingContext(job, current_settings(folder, state), machine)
    stage_names = [PHRASES, *list_stages(context.settings)]
    if state.done.keys() >= set(stage_names):
        logger.info("Training is already complete. Give more --minutes or --steps to go on.")
        return

    def save() -> None:
        if not manifest.chooses and state.done.keys() >= set(stage_names):
            state.chosen = "hybrid"
        write_json(folder / FEATURE_WEIGHTS, state)

    modes = {name: getattr(context.settings, name) for name in FEATURES}
    additions = [f"{name} ({mode})" for name, mode in modes.items() if mode != "off"]
    if context.settings.pooled:
        additions.append("pooled candidates")
    logger.info(f"Training phrases, with {', '.join(additions) or 'no further feature'}.")
    report_seconds = seconds_for_report(job.budget) if job.reports_quality else 0
    stages = [_make_stage(name, context, state) for name in stage_names]
    run_stages(stages, job.budget.less(report_seconds), state.done, save)
    if job.reports_quality:
        _report_saved_model(job, state, report_seconds)


def require_resumable(folder: Path, budget: Budget) -> None:
    """Refuse a hybrid that has training left to do, and lacks a file that this needs."""
    state = _state_to_resume(folder, budget)
    settings = current_settings(folder, state)
    pending = [name for name in list_stages(settings) if name not in state.done]
    for name in TRANSLATORS:
        if name in pending and not settings.supplied_model(name):
            require_checkpoint(folder / name)
    if pending and PHRASES in state.done and not read_hybrid_manifest(folder).run.init:
        read_corpus(folder)


def _report_saved_model(job: TrainingJob, state: HybridState, seconds: float) -> None:
    """Score the system that was chosen, from raw text to raw text, as it is read from its files."""
    if state.chosen == "hybrid":
        hybrid = open_hybrid(job.folder, _inference_precision(job))
        translator: Translator = HybridTranslator(hybrid, threads=job.hardware.threads)
    else:
        part = resolve(job.folder / PART_FOLDERS[state.chosen])
        translator = part.engine.load(part, LoadOptions(job.hardware))
    report_quality(
        translator, job.folder, job.data.development, Budget(seconds), tuned_bleu=state.dev_bleu.get(state.chosen)
    )


def _inference_precision(job: TrainingJob) -> str | None:
    """A brief run has no time to compile the kernels for inference, so its translators stay in torch."""
    return None if job.budget.seconds is not None and job.budget.seconds < _SECONDS_WORTH_COMPILING else "auto"


def _state_to_resume(folder: Path, budget: Budget) -> HybridState:
    """Read the state, without the stages that a run with this `budget` has to do again."""
    state = read_hybrid_state(folder) if (folder / FEATURE_WEIGHTS).exists() else HybridState()
    if budget.size > state.budget:  # the translators go on, and so the weights need tuning again
        state.done = {name: seconds for name, seconds in state.done.items() if name not in (*TRANSLATORS, *PASSES)}
        state.budget = budget.size
    features = current_settings(folder, state).required_features
    if any(FEATURES[name].trains_for_bleu and name not in state.done for name in features):
        state.done.pop(FOLDS, None)  # its lists were only in memory
    return state


def _plan_manifest(job: TrainingJob, machine: Machine) -> HybridManifest:
    """Choose the settings that the user left open, and check them all."""
    requested = job.plan.requested
    settings = part_run(job, HybridSettings).settings(HybridSettings)
    if requested != "phrase":
        cpu = TrainingContext(job, settings, machine).cpu
        settings = choose_features(settings, job.data, job.budget, cpu, chooses=requested == "auto")
    if sets_network_beam(job):
        network_beam = job.run.settings(NeuralSettings).beam
        settings = settings.model_copy(update={"pooled": min(max(settings.pooled, network_beam), MAX_POOLED)})
    settings.require_consistent()
    for name in TRANSLATORS:
        _check_supplied_model(settings, name, job.run)
    return HybridManifest(run=job.run, settings=settings, chooses=requested == "auto" and bool(settings.pooled))


def _make_stage(name: str, context: TrainingContext, state: HybridState) -> Stage:
    """Return the stage called `name`, which is the phrases, the folds, a feature or a pass."""
    job = context.job
    if name == PHRASES:
        return Stage(
            name, partial(_train_phrases, job, context.settings), partial(seconds_for_phrases, job.data.training)
        )
    if name == FOLDS:
        return Stage(name, partial(decode_corpus, context), share=_FOLDS_SHARE)
    if name in FEATURES:
        spec = FEATURES[name]
        checkpoint = job.folder / name / CHECKPOINT
        resumed_seconds = read_notes(checkpoint)["seconds"] if checkpoint.exists() else 0
        train = partial(_train_feature, name, context)
        return Stage(name, train, partial(spec.estimate_seconds, context), spec.share, resumed_seconds)

    def tune_pass(budget: Budget) -> None:
        context.decoded = None
        precision = _inference_precision(job)
        tuner = Tuner(job.folder, state, context.settings, job.data, precision, job.run.seed, job.hardware.threads)
        tuner.tune(cast(Pass, name), budget, context if context.settings.fold_tuning else None)

    def estimate_seconds(seconds_left: float) -> float:
        is_reranking = name == "nbest"
        return seconds_for_reranking(context.settings, job.data.development, context.cpu) if is_reranking else math.inf

    return Stage(name, tune_pass, estimate_seconds, _PASS_SHARES[name])


def _train_phrases(job: TrainingJob, settings: HybridSettings, budget: Budget) -> None:
    folder = job.folder / PHRASES
    keep_corpus = partial(write_corpus, job.folder)
    run = part_run(job, PhraseSettings)
    chosen = settings.model_dump(include=set(PhraseSettings.model_fields), exclude_defaults=True)
    run = run.model_copy(update={"overrides": chosen | run.overrides})
    with claim(folder):
        train_phrase_model(folder, run, job.data, budget, job.hardware.threads, keep_corpus)


def _train_feature(name: str, context: TrainingContext, budget: Budget) -> None:
    folder = context.job.folder / name
    spec = FEATURES[name]
    if not spec.trains_for_bleu:
        context.decoded = None  # those that need the lists come together, and the lists are large
    if name not in TRANSLATORS:
        logger.info(f"Training {name}.")
        with explain_write_errors(folder):
            folder.mkdir(exist_ok=True)
    spec.train(folder, context, budget)


def _check_supplied_model(settings: HybridSettings, name: str, run: Run) -> None:
    """Refuse a `forward_model` or `reverse_model` that is not used, or that does not fit this run."""
    model_name = settings.supplied_model(name)
    if not model_name:
        return
    if name not in settings.required_features:
        raise DragomanError(f"`{name}_model` is for the feature `{name}`. Set that too, such as {name}=nbest.")
    model_run = read_neural_manifest(network_of(model_name).path).run
    direction = run.direction if name == FORWARD else run.direction.reversed()
    if not model_run.direction.matches(direction):
        raise DragomanError(f"{model_name} translates {model_run.direction}, and `{name}_model` needs {direction}.")
    if model_run.pretokenized != run.pretokenized:
        raise DragomanError(f"{model_name} splits text differently. Train both with --pretokenized, or neither.")
