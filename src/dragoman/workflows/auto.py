"""The policy of `--arch auto`: which kind of model to train, by what the user asked for, the data and the time.

A hybrid that `auto` trains ends by comparing itself with its two engines, and the best of the three translates.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.data.dataset import Dataset
from dragoman.data.settings import SyntheticSettings
from dragoman.engines.base import ModelRef, TrainingJob, TrainingPlan
from dragoman.engines.hybrid.folder import read_hybrid_manifest, read_hybrid_state
from dragoman.engines.hybrid.settings import NETWORK_ONLY_SETTINGS, FeatureSettings, implies_hybrid
from dragoman.engines.phrase.training import MAX_WORDS_FOR_PHRASES, MAX_WORDS_WITHOUT_COMPARISON, can_tune
from dragoman.engines.phrase.tuning import count_words
from dragoman.engines.registry import KINDS, NEURAL_ARCHITECTURES, resolve
from dragoman.formats.languages import Direction
from dragoman.stages.synthetic import ReverseModelPlan
from dragoman.store.manifest import read_header

logger = logging.getLogger(__name__)

_MIN_SECONDS_FOR_BOTH = 60  # the phrase engine's kernels take half of that to compile, the first time
_EPOCHS_TO_OVERTAKE = 8  # with fewer, a network is still behind the phrases
_REVERSE_MODELS = {
    "transformer": ReverseModelPlan(
        TrainingPlan(KINDS["transformer"], "transformer"), 0.65, counts_steps=True, quick_beam=1
    ),
    # A stack of one would be no quicker to speak of.
    "phrase": ReverseModelPlan(TrainingPlan(KINDS["phrase"], "phrase"), 0.4, counts_steps=False, quick_beam=10),
}


def plan_training(
    requested: str,
    folder: Path,
    settings: Collection[str],
    budget: Budget,
    init: ModelRef | None,
    directions: Sequence[Direction],
) -> TrainingPlan:
    """Choose the kind of model from the arguments alone. `settings` are the names of those that were given."""
    header = read_header(folder)
    begun_as = header.architecture if header else None
    if init and requested in ("auto", *NEURAL_ARCHITECTURES):
        return _plan_fine_tuning(requested, folder, init, directions)
    if requested == "phrase" and not FeatureSettings.model_fields.keys().isdisjoint(settings):
        return TrainingPlan(KINDS["hybrid"], requested, init)
    if requested != "auto":
        return TrainingPlan(KINDS[requested], requested, init)
    if len(directions) > 1:
        return TrainingPlan(KINDS["transformer"], requested)

    reason = "--steps counts the updates of one network" if budget.steps else None
    if for_lone_network := sorted(NETWORK_ONLY_SETTINGS.intersection(settings)):
        reason = f"`{for_lone_network[0]}` is for a network by itself"
    if implies_hybrid(settings) or begun_as == "hybrid" or not (begun_as or reason):
        return TrainingPlan(KINDS["hybrid"], requested)
    if not begun_as:
        logger.info(f"Chose transformer: {reason}. --arch hybrid may translate better.")
    return TrainingPlan(KINDS["transformer"], requested)


def revise_plan(job: TrainingJob) -> TrainingPlan:
    """Give up a hybrid that has not been begun for a Transformer alone, if the data or the time speak against it."""
    plan = job.plan
    is_open = plan.requested == "auto" and not plan.init and not implies_hybrid(job.run.overrides)
    if not is_open or plan.kind.architecture != "hybrid" or read_header(job.folder):
        return plan
    words = count_words(job.data.training)
    if job.budget.seconds is not None and job.budget.seconds < _MIN_SECONDS_FOR_BOTH:
        reason = "under a minute is too short to try both engines, though --arch phrase may do better in it"
    elif words > MAX_WORDS_FOR_PHRASES:
        reason = "with so much text, phrases would add little"
    elif words > MAX_WORDS_WITHOUT_COMPARISON and not can_tune(job.data):
        reason = "there are too few development pairs to tune a hybrid on"
    else:
        return plan
    logger.info(f"Chose transformer: {reason}.")
    if job.data.source_mono:
        logger.warning("So there is no phrase table to expand, and --source-mono is not used.")
    return replace(plan, kind=KINDS["transformer"])


def plan_reverse_model(job: TrainingJob, folder: Path, data: Dataset, budget: Budget) -> ReverseModelPlan:
    """Choose the kind of the model in `folder` that writes a synthetic corpus for `job`, all within `budget`."""
    settings = job.run.settings(SyntheticSettings)
    words = count_words(data.training)
    if header := read_header(folder):
        architecture = header.architecture
    elif not job.plan.kind.engine.training_spec(job.plan).takes_synthetic_pairs:
        architecture = "phrase"
    elif settings.synthetic_arch != "auto":
        architecture = settings.synthetic_arch
    elif data.synthetic or settings.synthetic_search == "sample" or words > MAX_WORDS_FOR_PHRASES:
        architecture = "transformer"
    elif words <= MAX_WORDS_WITHOUT_COMPARISON:
        architecture = "phrase"
    else:
        from dragoman.engines.neural.recipe import choose_settings
        from dragoman.engines.neural.training import given_precision
        from dragoman.runtime.machine import measure_machine

        machine = measure_machine(job.hardware, given_precision(job.run))
        training_budget = budget.portion(_REVERSE_MODELS["transformer"].training_share)
        _, epochs = choose_settings(data.training, training_budget, machine, {})
        architecture = "phrase" if epochs < _EPOCHS_TO_OVERTAKE else "transformer"
    return _REVERSE_MODELS[architecture]


def _plan_fine_tuning(requested: str, folder: Path, init: ModelRef, directions: Sequence[Direction]) -> TrainingPlan:
    """Plan to fine-tune `init`. A hybrid stays one, unless its network is as good, is named, or has new languages."""
    begun = resolve(folder)
    if begun.header:  # resuming does not need the parent
        keeps_hybrid = begun.kind.architecture == "hybrid"
    else:
        keeps_hybrid = (
            init.kind.architecture == "hybrid"
            and len(directions) == 1
            and read_hybrid_manifest(init.path).run.direction.matches(directions[0])
            and read_hybrid_state(init.path).chosen != "transformer"
        )
    if keeps_hybrid and requested == "auto":
        return TrainingPlan(KINDS["hybrid"], requested, init)
    network = init.engine.network(init)
    kind = begun.kind if begun.header and begun.kind.architecture in NEURAL_ARCHITECTURES else network.kind
    if kind.architecture not in NEURAL_ARCHITECTURES:
        network.refuse(". This command needs a neural translator.")
    if requested not in ("auto", kind.architecture):
        raise DragomanError(
            f"--init {init} is of --arch {kind.architecture}. Leave out --arch, or share only its subwords with "
            f"--set vocabulary={init}."
        )
    return TrainingPlan(kind, requested, network)
