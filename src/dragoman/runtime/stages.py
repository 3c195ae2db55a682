"""The one runner of resumable stages, which shares a budget among them and records those that are done."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dragoman.core.budget import Budget


@dataclass(frozen=True)
class Stage:
    """A step of a long job, whose result stays on disk so that it is done only once."""

    name: str
    run: Callable[[Budget], None]
    estimate_seconds: Callable[[float], float] = lambda seconds_left: math.inf
    """Gives the most that the stage can make use of, from the seconds that the whole job has left."""
    share: float | None = None
    """The stage's claim on the time, relative to those after it. With none, it gets what it estimates."""
    resumed_seconds: float = 0
    """The time that an earlier run spent on it. The stage itself takes that from its budget."""


def run_stages(stages: Sequence[Stage], budget: Budget, done: dict[str, float], save: Callable[[], None]) -> Budget:
    """Run the stages that are not `done`, add the seconds of each to that, and `save` it after each.

    Return the budget for what follows. It is as if the stages had never been, whichever run did them.
    """
    pending = [stage for stage in stages if stage.name not in done]
    earlier_seconds = sum(done.get(stage.name, 0) for stage in stages)
    seconds_now = 0.0
    for position, stage in enumerate(pending):
        stage_budget = _allot(pending[position:], budget.less(earlier_seconds))
        stage.run(stage_budget)
        seconds = stage_budget.elapsed()
        done[stage.name] = stage.resumed_seconds + seconds
        earlier_seconds += stage.resumed_seconds
        seconds_now += seconds
        save()
    return replace(budget.less(earlier_seconds + seconds_now), started=budget.started + seconds_now)


def _allot(stages: Sequence[Stage], budget: Budget) -> Budget:
    """Return the budget of the first of the `stages` that are left. The last takes all that remains."""
    if not budget.is_timed:
        return Budget(steps=budget.steps)
    seconds_left = max(budget.seconds_left(), 0)
    if stages[0].share is None:
        return Budget(stages[0].estimate_seconds(seconds_left))
    if len(stages) == 1:
        return Budget(seconds_left)
    needs = [stage.estimate_seconds(seconds_left) for stage in stages]
    return Budget(budget.split([stage.share or 1 for stage in stages], needs)[0])
