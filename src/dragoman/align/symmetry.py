"""Joining the two directions of an alignment into one set of links (Och and Ney 2003; Koehn et al. 2003)."""

from typing import Literal

import numpy as np

from dragoman.align.aligner import Directions
from dragoman.align.gibbs import MAX_LENGTH, UNLINKED
from dragoman.core.kernels import Array, inlined, kernel
from dragoman.core.ragged import Ragged

Symmetrization = Literal[
    "grow-diag-final-and", "grow-diag-final", "grow-diag", "intersection", "union", "forward", "reverse"
]

_FORWARD, _REVERSE, _BOTH, _CHOSEN = 1, 2, 3, 4
_NEVER = 3
# What a link must be in to be chosen outright; whether to grow; how many of a last link's words must be unlinked.
_RULES: dict[Symmetrization, tuple[int, bool, int]] = {
    "grow-diag-final-and": (_BOTH, True, 2),
    "grow-diag-final": (_BOTH, True, 1),
    "grow-diag": (_BOTH, True, _NEVER),
    "intersection": (_BOTH, False, _NEVER),
    "union": (0, False, _NEVER),
    "forward": (_FORWARD, False, _NEVER),
    "reverse": (_REVERSE, False, _NEVER),
}


def symmetrize(directions: Directions, method: Symmetrization) -> Ragged:
    """For each pair its links [links, 2], as the places of a source and a target word, ascending."""
    forward, reverse = directions.forward, directions.reverse
    # A number for each link, in the order of pair, source word and target word.
    sentence_starts = np.repeat(reverse.offsets[:-1], forward.lengths)
    places = np.arange(len(forward.values)) - np.repeat(forward.offsets[:-1], forward.lengths)
    keys = np.concatenate([
        (((sentence_starts + forward.values) * MAX_LENGTH + places) * 4 + _FORWARD)[forward.values != UNLINKED],
        ((np.arange(len(reverse.values)) * MAX_LENGTH + reverse.values) * 4 + _REVERSE)[reverse.values != UNLINKED],
    ])  # fmt: skip
    del sentence_starts, places
    keys.sort()
    links, offsets = np.empty((len(keys), 2), np.int16), np.zeros(len(reverse) + 1, np.int64)
    grid, linked = np.zeros((MAX_LENGTH + 2, MAX_LENGTH + 2), np.uint8), np.zeros((2, MAX_LENGTH + 2), np.uint8)
    _choose(keys, reverse.offsets, *_RULES[method], grid, linked, links, offsets)
    return Ragged(links[: offsets[-1]].copy(), offsets)


@inlined
def _cell(key: int, start: int) -> tuple[int, int]:
    """Counted from 1, so that every cell has eight neighbours."""
    return (key >> 2) // MAX_LENGTH - start + 1, (key >> 2) % MAX_LENGTH + 1


@inlined
def _take(grid: Array, linked: Array, source: int, target: int) -> None:
    grid[source, target] |= _CHOSEN
    linked[0, source] = linked[1, target] = 1


@inlined
def _touches_a_link(grid: Array, source: int, target: int) -> bool:
    around = 0
    for row in range(source - 1, source + 2):
        around |= grid[row, target - 1] | grid[row, target] | grid[row, target + 1]
    return around & _CHOSEN != 0


@kernel
def _choose(
    keys: Array,
    source_offsets: Array,
    needed: int,
    grows: bool,
    final: int,
    grid: Array,
    linked: Array,
    links: Array,
    offsets: Array,
) -> None:
    """The order of visits decides some links. It is that of cdec's `atools`."""
    end = written = 0
    for row in range(len(source_offsets) - 1):
        first, start = end, source_offsets[row]
        while end < len(keys) and keys[end] < source_offsets[row + 1] * MAX_LENGTH * 4:
            grid[_cell(keys[end], start)] |= keys[end] & _BOTH
            end += 1
        for key in keys[first:end]:
            source, target = _cell(key, start)
            if grid[source, target] & needed == needed:
                _take(grid, linked, source, target)
        growing = grows
        while growing:
            growing = False
            for key in keys[first:end]:
                source, target = _cell(key, start)
                if not (linked[0, source] and linked[1, target]) and _touches_a_link(grid, source, target):
                    _take(grid, linked, source, target)
                    growing = True
        for direction in (_FORWARD, _REVERSE):
            for key in keys[first:end]:
                source, target = _cell(key, start)
                if key & direction and 2 - linked[0, source] - linked[1, target] >= final:
                    _take(grid, linked, source, target)
        for key in keys[first:end]:
            source, target = _cell(key, start)
            if grid[source, target] & _CHOSEN:
                links[written, 0], links[written, 1] = source - 1, target - 1
                written += 1
            grid[source, target] = linked[0, source] = linked[1, target] = 0
        offsets[row + 1] = written
