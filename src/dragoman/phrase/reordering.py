"""Lexicalised reordering: where a phrase stands, in the source, from the one translated before or after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dragoman.core.kernels import Array, inlined

MONOTONE, SWAP, LEFT, RIGHT = range(4)
"""Orientations. The last two are discontinuous."""
PREVIOUS, NEXT, PREVIOUS_BLOCK, NEXT_BLOCK = range(4)
"""What an orientation is taken against: a neighbouring phrase, or the largest block that neighbours merge into."""

Classes = Literal["msd", "mslr", "monotonicity", "leftright"]
Direction = Literal["backward", "forward", "bidirectional"]

_CLASS_OF_ORIENTATION: dict[Classes, tuple[int, ...]] = {
    "msd": (0, 1, 2, 2),
    "mslr": (0, 1, 2, 3),
    "monotonicity": (0, 1, 1, 1),
    "leftright": (0, 1, 1, 0),
}


@dataclass(frozen=True)
class ReorderingModel:
    """It has a column of scores for each class: those towards the previous phrase, then those towards the next."""

    hierarchical: bool
    classes: Classes
    direction: Direction = "bidirectional"

    @property
    def neighbours(self) -> list[int]:
        previous, following = (PREVIOUS_BLOCK, NEXT_BLOCK) if self.hierarchical else (PREVIOUS, NEXT)
        return [previous] * (self.direction != "forward") + [following] * (self.direction != "backward")

    @property
    def class_of(self) -> Array:
        return np.array(_CLASS_OF_ORIENTATION[self.classes])

    @property
    def width(self) -> int:
        return len(self.neighbours) * (int(self.class_of.max()) + 1)


WORD_BASED, HIERARCHICAL = ReorderingModel(False, "msd"), ReorderingModel(True, "mslr")


def charges(models: Sequence[ReorderingModel]) -> Array:
    """[columns of all `models`, neighbour, orientation]: whether the column counts when a phrase stands so."""
    table, start = np.zeros((sum(model.width for model in models), 4, 4), np.bool_), 0
    for model in models:
        for neighbour in model.neighbours:
            table[start + model.class_of, neighbour, range(4)] = True
            start += int(model.class_of.max()) + 1
    return table


@inlined
def orientation(earlier_start: int, earlier_end: int, start: int, end: int) -> int:
    if start >= earlier_end:
        return MONOTONE if start == earlier_end else RIGHT
    return SWAP if end == earlier_start else LEFT
