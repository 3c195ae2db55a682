"""The place of a model's learnt pairs in its folder."""

from pathlib import Path

from dragoman.formats.languages import Direction
from dragoman.memory.learnt import LearntPairs
from dragoman.store.layout import LEARNT
from dragoman.store.manifest import Run


def open_learnt(folder: Path, run: Run, direction: Direction) -> LearntPairs:
    """Return the pairs that the model of `run` has learnt in one of its directions."""
    return LearntPairs((folder / LEARNT).absolute(), direction, direction.code if run.directions else "")
