"""The time or the number of steps that a piece of work may take."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Budget:
    """A budget is a wall time, a number of steps, or neither, which means working until converged."""

    seconds: float | None = None
    steps: int | None = None
    started: float = field(default_factory=time.monotonic)
    """The moment at which the time began to count, on the monotonic clock."""

    @property
    def is_timed(self) -> bool:
        """Whether the budget has a wall time."""
        return self.seconds is not None

    @property
    def size(self) -> float:
        """The seconds or the steps, whichever were asked for, for comparing with an earlier run's. 0 if neither."""
        return self.seconds or self.steps or 0

    def elapsed(self) -> float:
        """Return the seconds since the budget began."""
        return time.monotonic() - self.started

    def seconds_left(self) -> float:
        """Return the time that is left, which is infinite without a time and negative after an overrun."""
        return math.inf if self.seconds is None else self.seconds - self.elapsed()

    def is_spent(self) -> bool:
        """Tell whether the time has run out. Steps are counted by the caller."""
        return self.seconds_left() <= 0

    def less(self, seconds: float) -> "Budget":
        """Return the budget that ends `seconds` sooner."""
        return self if self.seconds is None else replace(self, seconds=max(self.seconds - seconds, 0))

    def portion(self, share: float) -> "Budget":
        """Return a budget that begins now, with the same steps and a `share` of the time that is left."""
        return Budget(None if self.seconds is None else share * max(self.seconds_left(), 0), self.steps)

    def split(self, shares: Sequence[float], needs: Sequence[float]) -> list[float]:
        """Divide the seconds that are left by `shares`. What one does not need of its part goes to the others."""
        seconds = max(self.seconds_left(), 0)
        unserved_shares = sum(shares)
        parts = [0.0] * len(shares)
        for index in sorted(range(len(shares)), key=lambda index: needs[index] / shares[index]):
            parts[index] = min(needs[index], seconds * shares[index] / unserved_shares)
            seconds -= parts[index]
            unserved_shares -= shares[index]
        return parts


UNLIMITED = Budget()
