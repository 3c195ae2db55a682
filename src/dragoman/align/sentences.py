"""Sentence alignment by dynamic programming: first by lengths, then with a lexicon from that (Moore 2002)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dragoman.align.evidence import PairModel, Texts, length_evidence, lexical_evidence
from dragoman.core.kernels import Array, kernel

# A bead takes so many source sentences and so many target sentences. The two that are empty on one side come first.
_SHAPES = np.array([(1, 0), (0, 1), (1, 1), (2, 1), (1, 2), (2, 2), (3, 1), (1, 3)])
_PRIOR_COUNTS = np.array([1.5, 1.5, 25, 1, 1, 0.2, 0.1, 0.1])
_GAP_SHAPES = 2
_IS_MERGE = _SHAPES.max(axis=1) > 1
_MERGE_COST = 1.0  # the evidence hardly notices a short sentence that is merged in wrongly
_DOUBT = 1.8
_MIN_EVIDENCE = -2.0
_LONG_GAP_COST = 0.5  # each further sentence that one side lacks costs half of the first, and this
_PARAGRAPH_COST = 2.5  # of a paragraph's start that has no counterpart
_SURE_EVIDENCE = 10.0
_SURE_SHARE = 0.6
_SHORT_WINDOW = 11  # beads
_LONG_WINDOW = 101
_LEXICAL_PASSES = 2
_FIRST_RADIUS = 150
_LEXICAL_RADIUS = 6
_MAX_CELLS = 60_000_000
_MAX_LEXICAL_CELLS = 1_000_000


class Section(NamedTuple):
    """The rows of the sources and of the targets that are aligned with each other, such as one document's."""

    sources: range
    targets: range


class Paragraphs(NamedTuple):
    """For each side, whether each sentence begins a paragraph."""

    sources: Array
    targets: Array


def align_sentences(
    sources: Texts, targets: Texts, paragraphs: Paragraphs, sections: Sequence[Section], vocabulary: int
) -> Array:
    """Return the sure beads that have both sides in order, as [beads, (source start, end, target start, end)].

    All the sections teach one lexicon. Time and memory grow linearly with them, as long as their sides keep in step.
    """
    no_rows = np.zeros(0, np.int64)
    model = PairModel.train(sources, targets, no_rows, no_rows, vocabulary)
    costs = -np.log(_PRIOR_COUNTS / _PRIOR_COUNTS.sum())
    paths = [_first_path(model, paragraphs, costs, section) for section in sections]
    for _ in range(_LEXICAL_PASSES):
        beads = _beads_of(paths)
        shapes = beads[:, 1::2] - beads[:, ::2]
        counts = _PRIOR_COUNTS + (shapes[:, None] == _SHAPES).all(axis=2).sum(axis=0)
        costs = -np.log(counts / counts.sum()) + _MERGE_COST * _IS_MERGE
        one_to_one = beads[(shapes == 1).all(axis=1)]
        source_rows, target_rows = one_to_one[model.weigh(one_to_one[:, 0], one_to_one[:, 2]) > -1, ::2].T
        model = PairModel.train(sources, targets, source_rows, target_rows, vocabulary)
        paths = [_improved_path(model, paragraphs, costs, path) for path in paths]

    # A wrong pair does more harm than a missing one, so a bead is given up if a small change of the costs undoes it.
    costs = costs + _DOUBT * _IS_MERGE
    other_paths = [_best_path(model, paragraphs, costs, path, _LEXICAL_RADIUS, uses_lexicon=True) for path in paths]
    beads, counts = np.unique(_beads_of([*paths, *other_paths]), axis=0, return_counts=True)
    beads = beads[(counts > 1) & (beads[:, 1::2] > beads[:, ::2]).all(axis=1)]
    return beads[model.weigh_beads(beads) >= _MIN_EVIDENCE]


def _beads_of(paths: Sequence[Array]) -> Array:
    return np.concatenate([np.hstack([path[:-1], path[1:]]) for path in paths])[:, [0, 2, 1, 3]]


def _first_path(model: PairModel, paragraphs: Paragraphs, costs: Array, section: Section) -> Array:
    """Align a section near its diagonal. In a large one, only the lengths count."""
    first = np.array([section.sources.start, section.targets.start])
    last = np.array([section.sources.stop, section.targets.stop])
    diagonal = np.linspace(first, last, max(last - first) + 1).round().astype(np.int64)
    is_small = len(section.sources) * len(section.targets) <= _MAX_LEXICAL_CELLS // 10
    return _best_path(model, paragraphs, costs, diagonal, _FIRST_RADIUS, uses_lexicon=is_small)


def _improved_path(model: PairModel, paragraphs: Paragraphs, costs: Array, path: Array) -> Array:
    """Align a section again near `path`, and anywhere between the ends of each stretch in which that fits badly.

    Such a stretch comes from a chapter that one side lacks. If it is too large for the lexicon, lengths go first.
    """
    guide = _without_doubtful_stretches(model, path, _LONG_WINDOW, _MAX_CELLS)
    if _count_open_cells(guide) > _MAX_LEXICAL_CELLS:
        path = _best_path(model, paragraphs, costs, guide, _LEXICAL_RADIUS, uses_lexicon=False)
    guide = _without_doubtful_stretches(model, path, _SHORT_WINDOW, _MAX_LEXICAL_CELLS)
    return _best_path(model, paragraphs, costs, guide, _LEXICAL_RADIUS, uses_lexicon=True)


def _without_doubtful_stretches(model: PairModel, path: Array, window: int, max_cells: int) -> Array:
    """Return a path less the points where it fits far worse than at its best, unless that opens too many cells."""
    beads = _beads_of([path])
    evidence = model.weigh_beads(beads)
    fits = np.where((beads[:, 1::2] > beads[:, ::2]).all(axis=1), evidence.clip(0, _SURE_EVIDENCE), 0)
    local_fits = np.convolve(np.pad(fits, window // 2, "reflect"), np.ones(window), "valid")
    is_sure = local_fits >= _SURE_SHARE * np.quantile(local_fits, 0.9)
    guide = path[np.r_[True, is_sure[1:], True]]
    return guide if _count_open_cells(guide) <= max_cells else path


def _count_open_cells(guide: Array) -> int:
    return int(np.diff(guide, axis=0).prod(axis=1).sum())


def _best_path(
    model: PairModel, paragraphs: Paragraphs, costs: Array, guide: Array, radius: int, *, uses_lexicon: bool
) -> Array:
    """Return the best path as [beads + 1, (source, target)], within a band around the points of `guide`."""
    first_source = guide[0, 0]
    lows, highs = _band_around(guide, np.arange(first_source, guide[-1, 0] + 1), radius)
    offsets = np.append(0, np.cumsum(highs - lows + 1))
    shapes = np.empty(offsets[-1], np.int8)
    scores = np.empty((4, (highs - lows).max() + 1))
    _fill_band(model, paragraphs, costs, first_source, lows, offsets, uses_lexicon, scores, shapes)
    path = np.empty((sum(guide[-1] - guide[0]) + 1, 2), np.int64)
    return path[_trace_back(first_source, lows, offsets, shapes, path) :]


def _band_around(guide: Array, rows: Array, radius: int) -> tuple[Array, Array]:
    """Return the first and the last target for each of `rows`: those that the guide has within `radius` rows of it."""
    lows = guide[np.maximum(np.searchsorted(guide[:, 0], rows - radius) - 1, 0), 1]
    highs = guide[np.minimum(np.searchsorted(guide[:, 0], rows + radius, "right"), len(guide) - 1), 1]
    return np.maximum(lows - radius // 4, guide[0, 1]), np.minimum(highs + radius // 4, guide[-1, 1])


@kernel
def _fill_band(
    model: PairModel,
    paragraphs: Paragraphs,
    costs: Array,
    first_source: int,
    lows: Array,
    offsets: Array,
    uses_lexicon: bool,
    scores: Array,
    shapes: Array,
) -> None:
    """Find the best last bead of each cell. `scores` holds the last four rows of the band, in turn."""
    for row in range(len(lows)):
        source = first_source + row
        for column in range(offsets[row + 1] - offsets[row]):
            target = lows[row] + column
            best_score = 0.0 if row == 0 and column == 0 else -np.inf
            best_shape = -1
            for shape in range(len(_SHAPES)):
                from_row = row - _SHAPES[shape, 0]
                if from_row < 0:
                    continue
                from_target = target - _SHAPES[shape, 1]
                from_column = from_target - lows[from_row]
                if not 0 <= from_column < offsets[from_row + 1] - offsets[from_row]:
                    continue
                from_source = first_source + from_row
                score = scores[from_row % 4, from_column] - costs[shape]
                if shape < _GAP_SHAPES:
                    if shapes[offsets[from_row] + from_column] == shape:
                        score += max(costs[shape] / 2 - _LONG_GAP_COST, 0)
                else:
                    score += length_evidence(model, from_source, source, from_target, target)
                    if paragraphs.sources[from_source] != paragraphs.targets[from_target]:
                        score -= _PARAGRAPH_COST
                    if uses_lexicon:
                        score += lexical_evidence(model, from_source, source, from_target, target)
                if score > best_score:
                    best_score = score
                    best_shape = shape
            scores[row % 4, column] = best_score
            shapes[offsets[row] + column] = best_shape


@kernel
def _trace_back(first_source: int, lows: Array, offsets: Array, shapes: Array, path: Array) -> int:
    """Write the best path at the end of `path`, and return where it begins there."""
    row = len(lows) - 1
    target = lows[row] + offsets[row + 1] - offsets[row] - 1
    for place in range(len(path) - 1, -1, -1):
        path[place, 0] = first_source + row
        path[place, 1] = target
        shape = shapes[offsets[row] + target - lows[row]]
        if shape < 0:
            return place
        row -= _SHAPES[shape, 0]
        target -= _SHAPES[shape, 1]
    return 0
