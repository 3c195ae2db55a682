"""Online back-translation: teaching a multilingual model the directions that it has no corpus for.

Left alone, a network that only ever turned German into English learns to do so whatever its tag says. So halfway
through training it turns the English of its English-French pairs into German, and learns from those pairs too
(Gu et al. 2019; Zhang et al. 2020).
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair, flipped
from dragoman.core.spool import sample
from dragoman.data.settings import CleaningSettings, SyntheticSettings
from dragoman.engines.base import TrainingJob
from dragoman.formats.languages import Direction
from dragoman.runtime.stages import Stage, run_stages
from dragoman.stages.backtranslation import is_complete, side_files
from dragoman.stages.corpus_files import read_synthetic_pairs, reverse_model_for, write_sample
from dragoman.store.layout import SYNTHETIC

logger = logging.getLogger(__name__)

_HALFWAY = 0.5
_TIME_SHARE = 0.05
_MAX_PAIRS = 200_000  # of all the zero-shot directions together


class _Route(NamedTuple):
    """A route is the way to make pairs for one zero-shot direction."""

    direction: Direction
    trained: Direction
    """The trained direction that translates the first sides of `pairs`."""
    pairs: Sequence[Pair]

    @property
    def synthetic_direction(self) -> Direction:
        """The languages of the translations, and of the sides that stay."""
        return self.direction if self.trained.target == self.direction.source else self.direction.reversed()

    def files(self, folder: Path) -> tuple[Path, Path]:
        """Return the files of the route's synthetic corpus in the model `folder`."""
        name = f"{self.direction.source}-to-{self.direction.target}"
        return side_files(folder / SYNTHETIC / name / "text", self.synthetic_direction)


def add_zero_shot_pairs(job: TrainingJob) -> TrainingJob:
    """Train the first half of the job, make pairs with that model, and return the job for the second half.

    A job with no zero-shot direction that can be taught comes back as it is.
    """
    run = job.run
    settings = run.settings(SyntheticSettings)
    if not settings.bridge_share:
        return job
    real_pairs = {run.direction: job.data.training}
    real_pairs |= {direction: data.training for direction, data in job.data.others.items()}
    candidates = (_find_route(direction, real_pairs) for direction in run.zero_shot)
    routes = [route for route in candidates if route]
    if not routes:
        return job
    seconds = _TIME_SHARE * (job.budget.seconds or 0) / len(routes)

    def translate(route: _Route, budget: Budget) -> None:
        logger.info(f"Making pairs from {route.direction}, by translating {route.trained}.")
        model = reverse_model_for(job.folder, settings, run.seed).model_copy(update=vars(route.trained))
        pairs = sample(route.pairs, _MAX_PAIRS // len(routes))
        write_sample(model, pairs, route.files(job.folder), budget, run.seed, job.hardware)

    done = {route.direction.code: 0.0 for route in routes if is_complete(route.files(job.folder))}
    if len(done) < len(routes):
        job.plan.kind.engine.train(replace(job, until=_HALFWAY, reports_quality=False))
        job = replace(job, budget=replace(job.budget, started=time.monotonic()))  # the checkpoint has the time so far
        stages = [Stage(route.direction.code, partial(translate, route), lambda _: seconds) for route in routes]
        run_stages(stages, job.budget, done, save=lambda: None)  # the files themselves show what is done

    zero_shot = {}
    for route in routes:
        pairs = read_synthetic_pairs(route.files(job.folder), route.synthetic_direction, run.settings(CleaningSettings))
        zero_shot[route.direction] = pairs if route.synthetic_direction == route.direction else flipped(pairs)
    return replace(job, data=replace(job.data, zero_shot=zero_shot))


def _find_route(direction: Direction, real_pairs: dict[Direction, Sequence[Pair]]) -> _Route | None:
    """Find a route whose targets are real text, or else one whose sources are."""
    for corpus_direction, pairs in real_pairs.items():
        trained = Direction(corpus_direction.source, direction.source)
        if corpus_direction.target == direction.target and trained in real_pairs:
            return _Route(direction, trained, pairs)
    for corpus_direction, pairs in real_pairs.items():
        trained = Direction(corpus_direction.target, direction.target)
        if corpus_direction.source == direction.source and trained in real_pairs:
            return _Route(direction, trained, flipped(pairs))
    return None
