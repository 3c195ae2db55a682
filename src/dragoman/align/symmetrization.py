"""Symmetrization of two directional alignments, as by grow-diag-final-and (Och and Ney 2003; Koehn et al. 2003)."""

from typing import Literal

import numpy as np

from dragoman.align.aligner import DirectionalAlignments
from dragoman.align.gibbs import MAX_LENGTH, UNLINKED
from dragoman.core.kernels import Array, inlined, kernel
from dragoman.core.ragged import Ragged

Symmetrization = Literal[
    "grow-diag-final-and", "grow-diag-final", "grow-diag", "intersection", "union", "forward", "reverse"
]

# The flags of a cell in a sentence pair's grid of links.
_FORWARD = 1
_REVERSE = 2
_BOTH = _FORWARD | _REVERSE
_CHOSEN = 4

_NO_FINAL = 3  # no link has so many unlinked words
# The directions that a link must be in to be chosen outright; whether to grow; how many of a link's two words must be
# unlinked for the final step to add it.
_RULES: dict[Symmetrization, tuple[int, bool, int]] = {
    "grow-diag-final-and": (_BOTH, True, 2),
    "grow-diag-final": (_BOTH, True, 1),
    "grow-diag": (_BOTH, True, _NO_FINAL),
    "intersection": (_BOTH, False, _NO_FINAL),
    "union": (0, False, _NO_FINAL),
    "forward": (_FORWARD, False, _NO_FINAL),
    "reverse": (_REVERSE, False, _NO_FINAL),
}


def symmetrize(directions: DirectionalAlignments, method: Symmetrization) -> Ragged:
    """Return each pair's links [links, 2], as the positions of a source and a target word, in ascending order."""
    forward = directions.forward
    reverse = directions.reverse
    # A link's key is (source token in the corpus × MAX_LENGTH + target position) × 4 + direction.
    sentence_starts = np.repeat(reverse.offsets[:-1], forward.lengths)
    keys = np.concatenate([
        (((sentence_starts + forward.values) * MAX_LENGTH + forward.places) * 4 + _FORWARD)[forward.values != UNLINKED],
        ((np.arange(len(reverse.values)) * MAX_LENGTH + reverse.values) * 4 + _REVERSE)[reverse.values != UNLINKED],
    ])  # fmt: skip
    del sentence_starts
    keys.sort()
    links = np.empty((len(keys), 2), np.int16)
    offsets = np.zeros(len(reverse) + 1, np.int64)
    grid = np.zeros((MAX_LENGTH + 2, MAX_LENGTH + 2), np.uint8)
    linked = np.zeros((2, MAX_LENGTH + 2), np.uint8)
    _symmetrize(keys, reverse.offsets, *_RULES[method], grid, linked, links, offsets)
    return Ragged(links[: offsets[-1]].copy(), offsets)


@inlined
def _grid_cell(key: int, start: int) -> tuple[int, int]:
    """Return a link's source and target positions, counted from 1 so that every cell has eight neighbours."""
    return (key >> 2) // MAX_LENGTH - start + 1, (key >> 2) % MAX_LENGTH + 1


@inlined
def _add_link(grid: Array, linked: Array, source: int, target: int) -> None:
    grid[source, target] |= _CHOSEN
    linked[0, source] = 1
    linked[1, target] = 1


@inlined
def _has_chosen_neighbour(grid: Array, source: int, target: int) -> bool:
    neighbours = 0
    for row in range(source - 1, source + 2):
        neighbours |= grid[row, target - 1] | grid[row, target] | grid[row, target + 1]
    return neighbours & _CHOSEN != 0


@kernel
def _symmetrize(
    keys: Array,
    source_offsets: Array,
    required_directions: int,
    grows: bool,
    min_unlinked_words: int,
    grid: Array,
    linked: Array,
    links: Array,
    offsets: Array,
) -> None:
    """Fill in `links` and `offsets`. `grid` and `linked`, which marks the linked words of each side, are scratch.

    The order of visits decides some links. It is that of cdec's `atools`.
    """
    end = 0
    num_links = 0
    for row in range(len(source_offsets) - 1):
        first = end
        start = source_offsets[row]
        while end < len(keys) and keys[end] < source_offsets[row + 1] * MAX_LENGTH * 4:
            grid[_grid_cell(keys[end], start)] |= keys[end] & _BOTH
            end += 1
        for key in keys[first:end]:
            source, target = _grid_cell(key, start)
            if grid[source, target] & required_directions == required_directions:
                _add_link(grid, linked, source, target)
        growing = grows
        while growing:
            growing = False
            for key in keys[first:end]:
                source, target = _grid_cell(key, start)
                if not (linked[0, source] and linked[1, target]) and _has_chosen_neighbour(grid, source, target):
                    _add_link(grid, linked, source, target)
                    growing = True
        for direction in (_FORWARD, _REVERSE):
            for key in keys[first:end]:
                source, target = _grid_cell(key, start)
                if key & direction and 2 - linked[0, source] - linked[1, target] >= min_unlinked_words:
                    _add_link(grid, linked, source, target)
        for key in keys[first:end]:
            source, target = _grid_cell(key, start)
            if grid[source, target] & _CHOSEN:
                links[num_links, 0] = source - 1
                links[num_links, 1] = target - 1
                num_links += 1
            grid[source, target] = 0
            linked[0, source] = 0
            linked[1, target] = 0
        offsets[row + 1] = num_links
