"""Lexicalised reordering: the orientation of a phrase, in the source, to the one translated before or after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dragoman.core.kernels import Array, inlined

MONOTONE, SWAP, LEFT, RIGHT = range(4)
"""The orientations. The last two are discontinuous."""
PREVIOUS, NEXT, PREVIOUS_BLOCK, NEXT_BLOCK = range(4)
"""The neighbour that an orientation is taken against: a phrase, or the largest block that phrases merge into."""

OrientationClasses = Literal["msd", "mslr", "monotonicity", "leftright"]
Direction = Literal["backward", "forward", "bidirectional"]

_CLASS_OF_ORIENTATION: dict[OrientationClasses, tuple[int, ...]] = {
    "msd": (0, 1, 2, 2),
    "mslr": (0, 1, 2, 3),
    "monotonicity": (0, 1, 1, 1),
    "leftright": (0, 1, 1, 0),
}


@dataclass(frozen=True)
class ReorderingModel:
    """The type of a lexicalised reordering model, as Moses names it. For hierarchical, see Galley and Manning (2008).

    It has a column of scores for each class: those towards the previous phrase, then those towards the next.
    """

    hierarchical: bool
    classes: OrientationClasses
    direction: Direction = "bidirectional"

    @property
    def neighbours(self) -> list[int]:
        """The neighbours that the model scores orientations against."""
        neighbours = []
        if self.direction != "forward":
            neighbours.append(PREVIOUS_BLOCK if self.hierarchical else PREVIOUS)
        if self.direction != "backward":
            neighbours.append(NEXT_BLOCK if self.hierarchical else NEXT)
        return neighbours

    @property
    def class_of(self) -> Array:
        """The class of each of the four orientations."""
        return np.array(_CLASS_OF_ORIENTATION[self.classes])

    @property
    def width(self) -> int:
        """The number of the model's columns, and so of its weights."""
        return len(self.neighbours) * (int(self.class_of.max()) + 1)


WORD_BASED = ReorderingModel(hierarchical=False, classes="msd")
HIERARCHICAL = ReorderingModel(hierarchical=True, classes="mslr")


def reordering_columns(models: Sequence[ReorderingModel]) -> Array:
    """Return [any, 3]: each column of all `models`, with each neighbour and orientation that it scores."""
    applies = np.zeros((sum(model.width for model in models), 4, 4), np.bool_)
    first_column = 0
    for model in models:
        for neighbour in model.neighbours:
            applies[first_column + model.class_of, neighbour, range(4)] = True
            first_column += int(model.class_of.max()) + 1
    return np.ascontiguousarray(np.argwhere(applies))


@inlined
def orientation(previous_start: int, previous_end: int, start: int, end: int) -> int:
    """Return the orientation of a source span to the one that was translated before it."""
    if start >= previous_end:
        return MONOTONE if start == previous_end else RIGHT
    return SWAP if end == previous_start else LEFT
