"""The exact line search of MERT (Och 2003), which finds BLEU at every point of a line through the space of weights.

Along the line each candidate's score is linear, so a sentence's 1-best changes only at the breakpoints of their upper
envelope, and the corpus's BLEU is constant between the breakpoints of all sentences.
"""

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.metric import Score

_BREAKPOINT = record(step=np.float64, before=np.int32, after=np.int32)  # with the 1-best on either side of it
_MIN_INTERVAL = 1e-6  # an interval within rounding error is not one that a decoder could be steered into
_OVERSHOOT = 0.1  # how far to go into an interval that has no end
_BLOCK_SIZE = 2048  # so many scores stay in the cache


class LineSearch:
    """A line search holds a point in the space of weights, and moves it along lines. It is for one thread."""

    def __init__(self, lists: NBest, weights: Array, metric: Score = bleu) -> None:
        self.weights = weights.astype(np.float64)
        self._lists = lists
        self._metric = metric
        self._scores = np.empty(len(lists))
        self._slopes = np.empty(len(lists))
        self._breakpoints = np.empty(len(lists), _BREAKPOINT)
        self._leftmost = np.empty(lists.sentence_count, np.int32)
        self._contenders = np.empty(np.diff(lists.offsets).max(), np.int32)
        _score_candidates(lists.values, self.weights, self._scores)

    def error_surface(self, direction: Array) -> tuple[Array, Array]:
        """Return a step along `direction` into each interval of constant score, ascending, and the score there."""
        lists = self._lists
        _score_candidates(lists.values, direction, self._slopes)
        num_breakpoints = _upper_envelopes(
            self._slopes, self._scores, lists.offsets, self._contenders, self._leftmost, self._breakpoints
        )
        breakpoints = self._breakpoints.take(np.argsort(self._breakpoints["step"][:num_breakpoints]))
        corpus_counts = np.empty((num_breakpoints + 1, lists.counts.shape[1]), np.int64)
        _accumulate_counts(lists.counts, self._leftmost, breakpoints, corpus_counts)
        steps = breakpoints["step"]
        left_edge = steps.min(initial=0) - 2 * _OVERSHOOT
        right_edge = steps.max(initial=0) + 2 * _OVERSHOOT
        edges = np.concatenate([[left_edge], steps, [right_edge]])
        midpoints = (edges[1:] + edges[:-1]) / 2
        is_wide = np.diff(edges) >= _MIN_INTERVAL
        return midpoints[is_wide], self._metric(corpus_counts)[is_wide]

    def move(self, direction: Array, step: float) -> None:
        """Move the weights by `step` along `direction`, which must be that of the last `error_surface`."""
        self.weights += step * direction
        self._slopes *= step
        self._scores += self._slopes


@kernel
def _accumulate_counts(counts: Array, leftmost: Array, breakpoints: Array, corpus_counts: Array) -> None:
    """Fill in the corpus's BLEU counts before the first breakpoint, and after each."""
    for column in range(counts.shape[1]):
        corpus_counts[0, column] = 0
        for candidate in leftmost:
            corpus_counts[0, column] += counts[candidate, column]
    for index in range(len(breakpoints)):
        before = breakpoints[index].before
        after = breakpoints[index].after
        for column in range(counts.shape[1]):
            corpus_counts[index + 1, column] = (
                corpus_counts[index, column] + counts[after, column] - counts[before, column]
            )


@kernel
def _score_candidates(values: Array, weights: Array, scores: Array) -> None:
    """Set `scores` to `weights @ values`, skipping the weights that are zero, as most of a direction's are."""
    for start in range(0, len(scores), _BLOCK_SIZE):
        block = scores[start : start + _BLOCK_SIZE]
        for index in range(len(block)):
            block[index] = 0
        for feature in range(len(weights)):
            weight = weights[feature]
            if weight:
                feature_values = values[feature][start : start + _BLOCK_SIZE]
                for index in range(len(block)):
                    block[index] += weight * feature_values[index]


@kernel
def _upper_envelopes(
    all_slopes: Array, all_intercepts: Array, offsets: Array, contenders: Array, leftmost: Array, breakpoints: Array
) -> int:
    """Fill in each sentence's 1-best at the far left, and the breakpoints of its envelope. Return their number."""
    num_breakpoints = 0
    for sentence in range(len(offsets) - 1):
        start = offsets[sentence]
        end = offsets[sentence + 1]
        slopes = all_slopes[start:end]
        intercepts = all_intercepts[start:end]
        current, num_contenders = _prune_lines(slopes, intercepts, contenders)
        leftmost[sentence] = start + current
        while True:
            # The next on the envelope is the steeper line that crosses the current one first.
            num_steeper = 0
            successor = current
            step = np.inf
            for line in contenders[:num_contenders]:
                if slopes[line] > slopes[current]:
                    contenders[num_steeper] = line
                    num_steeper += 1
                    crossing = (intercepts[current] - intercepts[line]) / (slopes[line] - slopes[current])
                    if crossing < step:
                        successor = line
                        step = crossing
            if successor == current:
                break
            breakpoints[num_breakpoints].step = step
            breakpoints[num_breakpoints].before = start + current
            breakpoints[num_breakpoints].after = start + successor
            num_breakpoints += 1
            current = successor
            num_contenders = num_steeper
    return num_breakpoints


@inlined
def _prune_lines(slopes: Array, intercepts: Array, contenders: Array) -> tuple[int, int]:
    """Put the lines that may be on the envelope in `contenders`. Return its first line, and their number.

    The flattest, the highest and the steepest are on it. Most lines lie wholly under those three.
    """
    flattest = 0
    highest = 0
    steepest = 0
    min_slope = slopes[0]
    max_slope = slopes[0]
    max_intercept = intercepts[0]
    for line in range(len(slopes)):
        if slopes[line] <= min_slope and (slopes[line] < min_slope or intercepts[line] > intercepts[flattest]):
            flattest = line
            min_slope = slopes[line]
        if slopes[line] >= max_slope and (slopes[line] > max_slope or intercepts[line] > intercepts[steepest]):
            steepest = line
            max_slope = slopes[line]
        if intercepts[line] > max_intercept:
            highest = line
            max_intercept = intercepts[line]

    # As a point (slope, intercept), a contender lies above one of the two chords from the highest line's point.
    middle_slope = slopes[highest]
    left_run = middle_slope - min_slope
    left_drop = max_intercept - intercepts[flattest]
    right_run = max_slope - middle_slope
    right_drop = max_intercept - intercepts[steepest]
    num_contenders = 0
    for line in range(len(slopes)):
        run = slopes[line] - middle_slope
        drop = max_intercept - intercepts[line]
        is_above_chord = (drop * left_run < -run * left_drop) | (drop * right_run < run * right_drop)
        contenders[num_contenders] = line
        num_contenders += is_above_chord | (line == highest) | (line == steepest)  # a branch would be mispredicted
    return flattest, num_contenders
