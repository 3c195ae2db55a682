"""The policy of `--arch auto`: which kind of model to train, by what the user asked for, the data and the time.

| The corpus and the time                         | The model                                      |
| A pretrained model for the languages can be had | That network, fine-tuned and guided            |
| Little text, many rare words, or time to spare  | A hybrid of phrases and further features       |
| More text                                       | A new Transformer, guided                      |
| Under a minute                                  | A new Transformer alone                        |

A guided network and a hybrid end by comparing themselves with their parts on the development pairs.
"""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError, require
from dragoman.data.dataset import Dataset
from dragoman.data.settings import SyntheticSettings
from dragoman.engines.base import ModelRef, TrainingJob, TrainingPlan
from dragoman.engines.guided.folder import read_guided_manifest
from dragoman.engines.guided.settings import GuidanceSettings
from dragoman.engines.hybrid.folder import read_hybrid_manifest, read_hybrid_state
from dragoman.engines.hybrid.settings import FeatureSettings, implies_hybrid
from dragoman.engines.neural.settings import NETWORK_ONLY_SETTINGS
from dragoman.engines.phrase.scarcity import is_scarce
from dragoman.engines.phrase.training import MAX_WORDS_FOR_PHRASES, MAX_WORDS_WITHOUT_COMPARISON, can_tune
from dragoman.engines.phrase.tuning import count_words
from dragoman.engines.registry import KINDS, NEURAL_ARCHITECTURES, resolve
from dragoman.formats.languages import Direction
from dragoman.stages.synthetic import ReverseModelPlan
from dragoman.store.layout import SYNTHETIC
from dragoman.store.manifest import read_header

logger = logging.getLogger(__name__)

INIT_VARIABLE = "DRAGOMAN_INIT"
"""The environment variable that can make `--init none` the default."""

_MAX_WORDS_FOR_FEATURES = 300_000  # beyond this a network leads, however much time there is
_OPERATIONS_TO_FINE_TUNE_A_WORD = 1e9  # in all the epochs of a small pretrained model
_MIN_SECONDS_FOR_BOTH = 60  # the phrase engine's kernels take half of that to compile, the first time
_EPOCHS_TO_OVERTAKE = 8  # with fewer, a network is still behind the phrases
_REVERSE_MODELS = {
    "transformer": ReverseModelPlan(
        TrainingPlan(KINDS["transformer"], "transformer"), 0.65, counts_steps=True, quick_beam=1
    ),
    # A stack of one would be no quicker to speak of.
    "phrase": ReverseModelPlan(TrainingPlan(KINDS["phrase"], "phrase"), 0.4, counts_steps=False, quick_beam=10),
}


class Request(NamedTuple):
    """The arguments of training that the kind of model depends on."""

    architecture: str
    init: ModelRef | None
    init_keyword: str | None
    """What `--init` was in place of a model: auto or none."""
    settings: Collection[str]
    """The names of those that were given."""
    budget: Budget
    directions: Sequence[Direction]
    pretokenized: bool
    via: str | None


def plan_training(request: Request, folder: Path) -> TrainingPlan:
    """Choose the kind of model from the arguments alone."""
    requested = request.architecture
    settings = request.settings
    header = read_header(folder)
    begun_as = header.architecture if header else None
    if request.init and requested in ("auto", "guided", *NEURAL_ARCHITECTURES):
        return _plan_fine_tuning(request, request.init, folder)
    if requested == "phrase" and not FeatureSettings.model_fields.keys().isdisjoint(settings):
        return TrainingPlan(KINDS["hybrid"], requested, request.init)
    seeks_base = _seeks_base(request, folder)
    if requested != "auto":
        return TrainingPlan(KINDS[requested], requested, request.init, seeks_base)
    if len(request.directions) > 1:
        return TrainingPlan(KINDS["transformer"], requested)
    if begun_as == "hybrid" or not FeatureSettings.model_fields.keys().isdisjoint(settings):
        return TrainingPlan(KINDS["hybrid"], requested)

    reason = "--steps counts the updates of one network" if request.budget.steps and not seeks_base else None
    if for_lone_network := sorted(NETWORK_ONLY_SETTINGS.intersection(settings)):
        reason = f"`{for_lone_network[0]}` is for a network by itself"
    if begun_as == "guided" or _implies_guidance(settings):
        return TrainingPlan(KINDS["guided"], requested, seeks_base=seeks_base)
    if implies_hybrid(settings) and not seeks_base:
        return TrainingPlan(KINDS["hybrid"], requested)
    if not (begun_as or reason):
        return TrainingPlan(KINDS["guided"], requested, seeks_base=seeks_base)
    if not begun_as:
        logger.info(f"Chose transformer: {reason}. --arch guided may translate better.")
    return TrainingPlan(KINDS["transformer"], requested)


def begin_from_base(job: TrainingJob) -> TrainingJob:
    """Return the job of a new run with the pretrained model to begin from, if it seeks one and one will do."""
    if not job.plan.seeks_base:
        return job
    from dragoman.workflows.bases import choose_base

    chosen = choose_base(job)
    if not chosen:
        return job
    name, model = chosen
    return replace(job, plan=replace(job.plan, init=model), run=job.run.model_copy(update={"init": Path(name).name}))


def has_time_for_synthetic_pairs(job: TrainingJob) -> bool:
    """Tell whether back-translation is worth its time. Fine-tuning a guided network comes first, for a large corpus."""
    if job.plan.kind.architecture != "guided" or not job.run.init or not job.budget.is_timed:
        return True
    if (job.folder / SYNTHETIC).exists() or not SyntheticSettings.model_fields.keys().isdisjoint(job.run.overrides):
        return True
    if read_header(job.folder):
        return False
    from dragoman.runtime.machine import measure_machine

    operations = count_words(job.data.training) * _OPERATIONS_TO_FINE_TUNE_A_WORD
    if operations < measure_machine(job.hardware).speed * job.budget.seconds_left():
        return True
    logger.info("The real pairs need all the time, so --mono goes only into the phrases' language models.")
    return False


def revise_plan(job: TrainingJob) -> TrainingPlan:
    """Choose among a guided network, a hybrid and a Transformer alone, for a run that begins from nothing."""
    plan = job.plan
    settings = job.run.overrides
    is_open = plan.requested == "auto" and not plan.init and not _implies_guidance(settings)
    if not is_open or plan.kind.architecture != "guided" or read_header(job.folder):
        return plan
    if implies_hybrid(settings):
        return replace(plan, kind=KINDS["hybrid"])
    words = count_words(job.data.training)
    if job.budget.steps:
        reason = "--steps counts the updates of one network"
    elif job.budget.seconds is not None and job.budget.seconds < _MIN_SECONDS_FOR_BOTH:
        reason = "under a minute is too short to try both engines, though --arch phrase may do better in it"
    elif words > MAX_WORDS_WITHOUT_COMPARISON and not can_tune(job.data):
        reason = "there are too few development pairs to tune a hybrid on"
    elif is_scarce(job.data.training):
        logger.info("Chose hybrid: many words will be unknown, and phrases with back-off make the most of those.")
        return replace(plan, kind=KINDS["hybrid"])
    elif words <= _MAX_WORDS_FOR_FEATURES and _has_time_for_features(job):
        logger.info("Chose hybrid: with so little text, a network is of most use in rescoring the phrases.")
        return replace(plan, kind=KINDS["hybrid"])
    else:
        logger.info(
            "Chose guided: there is text enough for a network to lead, with the phrases and the memory as guides."
        )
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


def _seeks_base(request: Request, folder: Path) -> bool:
    """Tell whether to look for a pretrained model. A run that resumes says so only if that is how it began."""
    keyword = request.init_keyword
    if keyword is None and request.architecture == "auto":
        keyword = os.environ.get(INIT_VARIABLE, "auto")
        require(keyword in ("auto", "none"), f"{INIT_VARIABLE} must be auto or none.")
    if keyword != "auto":
        return False
    from dragoman.engines.neural.recipe import FROM_SCRATCH_SETTINGS

    is_plain = not (request.pretokenized or request.via or len(request.directions) > 1)
    is_possible = is_plain and request.architecture in ("auto", "guided", "transformer")
    if request.init_keyword:
        require(is_possible, "--init auto is for a Transformer of one direction on raw text. Leave it out.")
    elif not is_possible or request.budget.steps or not FROM_SCRATCH_SETTINGS.isdisjoint(request.settings):
        return False
    header = read_header(folder)
    if header and header.architecture == "guided":
        manifest = read_guided_manifest(folder)
        return bool(manifest.automatic_base) or not manifest.run.init
    return not header or bool(request.init_keyword)


def _implies_guidance(settings: Collection[str]) -> bool:

    return not (GuidanceSettings.model_fields.keys() - {"metric"}).isdisjoint(settings)


def _has_time_for_features(job: TrainingJob) -> bool:
    from dragoman.engines.hybrid.planning import has_time_for_features
    from dragoman.runtime.machine import measure_machine

    return has_time_for_features(job.data, job.budget, measure_machine(job.hardware._replace(device="cpu")))


def _plan_fine_tuning(request: Request, init: ModelRef, folder: Path) -> TrainingPlan:
    """Plan to fine-tune `init`, with guidance unless only a network is asked for.

    A hybrid stays one, unless its network is as good, is named, or has new languages.
    """
    from dragoman.engines.neural.folder import read_neural_manifest

    requested = request.architecture
    directions = request.directions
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
    if begun.header and begun.kind.architecture == "guided" and requested in ("auto", "guided"):
        return TrainingPlan(begun.kind, requested, init)
    network = init.engine.network(init)
    kind = begun.kind if begun.header and begun.kind.architecture in NEURAL_ARCHITECTURES else network.kind
    if kind.architecture not in NEURAL_ARCHITECTURES:
        network.refuse(". This command needs a neural translator.")
    may_guide = len(directions) == 1 and NETWORK_ONLY_SETTINGS.isdisjoint(request.settings) and not begun.header
    if may_guide and network.header:
        may_guide = not read_neural_manifest(network.path).settings.whole_lines
    if requested == "guided" or (requested == "auto" and may_guide):
        return TrainingPlan(KINDS["guided"], requested, init)
    if requested not in ("auto", kind.architecture):
        raise DragomanError(
            f"--init {init} is of --arch {kind.architecture}. Leave out --arch, or share only its subwords with "
            f"--set vocabulary={init}."
        )
    return TrainingPlan(kind, requested, network)
