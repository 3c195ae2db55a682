"""How much training was asked for."""

import math
import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Budget:
    """A time, a number of steps, or neither, which means training until converged."""

    seconds: float | None = None
    steps: int | None = None
    started: float = field(default_factory=time.monotonic)
    """When the time began to count, on the monotonic clock."""

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def seconds_left(self) -> float:
        return math.inf if self.seconds is None else self.seconds - self.elapsed()
