"""The options of the decoding methods other than beam search: sampling and exact search."""

import math
from dataclasses import dataclass

from dragoman.core.errors import DragomanError

MAX_NODES = 10_000_000


@dataclass(frozen=True)
class Sampling:
    """Draw each token at random, with a `temperature`, and top-k and nucleus (`top_p`) truncation in that order."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 1

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf:
            raise DragomanError("--temperature must be a number above zero. For the likeliest token, give --top-k 1.")
        if self.top_k is not None and self.top_k < 1:
            raise DragomanError("--top-k must be 1 or more.")
        if not 0 < self.top_p <= 1:
            raise DragomanError("--top-p must be above 0, and at most 1.")
        if self.seed < 0:
            raise DragomanError("--seed must be a whole number from 0 up.")


@dataclass(frozen=True)
class Exact:
    """Find the best translation that there is, or give up on a sentence after extending `nodes` prefixes."""

    nodes: int = 20_000

    def __post_init__(self) -> None:
        if not 1 <= self.nodes <= MAX_NODES:
            raise DragomanError(f"--nodes must be from 1 to {MAX_NODES:,}.")
