"""Och's (2003) exact line search: BLEU at every point of a line through the space of weights.

Along the line each candidate's score is linear, so a sentence's best changes only at the corners of their upper
envelope, and the corpus's BLEU is constant between the corners of all sentences.
"""

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu

_CORNER = record(step=np.float64, before=np.int32, after=np.int32)
_NARROWEST = 1e-6  # an interval within rounding error is not one that a decoder could be steered into
_OVERSHOOT = 0.1  # how far to go into an interval that has no end


class LineSearch:
    """A point that moves. It is for one thread."""

    def __init__(self, lists: NBest, weights: Array) -> None:
        self._lists, self.weights = lists, weights.astype(np.float64)
        self._scores, self._slopes = np.empty(len(lists)), np.empty(len(lists))
        self._corners, self._firsts = np.empty(len(lists), _CORNER), np.empty(lists.sentences, np.int32)
        self._contenders = np.empty(np.diff(lists.offsets).max(), np.int32)
        _project(lists.values, self.weights, self._scores)

    def survey(self, direction: Array) -> tuple[Array, Array]:
        """A step into each interval of the line through the point, ascending, and the BLEU there."""
        counts, offsets = self._lists.counts, self._lists.offsets
        _project(self._lists.values, direction, self._slopes)
        found = _envelopes(self._slopes, self._scores, offsets, self._contenders, self._firsts, self._corners)
        corners = self._corners.take(np.argsort(self._corners["step"][:found]))
        sums, steps = np.empty((found + 1, counts.shape[1]), np.int64), corners["step"]
        _sum_along(counts, self._firsts, corners, sums)
        edges = np.concatenate(
            [[steps.min(initial=0) - 2 * _OVERSHOOT], steps, [steps.max(initial=0) + 2 * _OVERSHOOT]]
        )
        wide = np.diff(edges) >= _NARROWEST
        return ((edges[1:] + edges[:-1]) / 2)[wide], bleu(sums)[wide]

    def move(self, direction: Array, step: float) -> None:
        """`direction` is the one that was surveyed last."""
        self.weights += step * direction
        self._slopes *= step
        self._scores += self._slopes


@kernel
def _sum_along(counts: Array, firsts: Array, corners: Array, sums: Array) -> None:
    """The corpus's counts before the first corner, and after each."""
    for column in range(counts.shape[1]):
        sums[0, column] = 0
        for first in firsts:
            sums[0, column] += counts[first, column]
    for at in range(len(corners)):
        for column in range(counts.shape[1]):
            sums[at + 1, column] = (
                sums[at, column] + counts[corners[at].after, column] - counts[corners[at].before, column]
            )


@kernel
def _project(values: Array, weights: Array, scores: Array) -> None:
    for start in range(0, len(scores), 2048):  # in blocks that stay in the cache
        block = scores[start : start + 2048]
        for at in range(len(block)):
            block[at] = 0
        for feature in range(len(weights)):
            weight, own = weights[feature], values[feature][start : start + 2048]
            for at in range(len(block) if weight else 0):
                block[at] += weight * own[at]


@kernel
def _envelopes(
    all_slopes: Array, all_heights: Array, offsets: Array, contenders: Array, firsts: Array, corners: Array
) -> int:
    """Fill in the candidate that is best at the far left of each sentence, and the corners. Returns how many."""
    count = 0
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        slopes, heights = all_slopes[start:end], all_heights[start:end]
        current, left = _shortlist(slopes, heights, contenders)
        firsts[sentence] = start + current
        while True:
            # The next on the envelope is the steeper line that crosses the current one first.
            steeper, following, step = 0, current, np.inf
            for line in contenders[:left]:
                if slopes[line] > slopes[current]:
                    contenders[steeper], steeper = line, steeper + 1
                    crossing = (heights[current] - heights[line]) / (slopes[line] - slopes[current])
                    if crossing < step:
                        following, step = line, crossing
            if following == current:
                break
            corners[count].step, corners[count].before, corners[count].after = step, start + current, start + following
            current, left, count = following, steeper, count + 1
    return count


@inlined
def _shortlist(slopes: Array, heights: Array, contenders: Array) -> tuple[int, int]:
    """The first line of the envelope, and how many `contenders` there are for the rest.

    The flattest, the highest and the steepest are on it. Most lines lie wholly under those three.
    """
    flattest = highest = steepest = 0
    least, top, most = slopes[0], heights[0], slopes[0]
    for line in range(len(slopes)):
        if slopes[line] <= least and (slopes[line] < least or heights[line] > heights[flattest]):
            flattest, least = line, slopes[line]
        if slopes[line] >= most and (slopes[line] > most or heights[line] > heights[steepest]):
            steepest, most = line, slopes[line]
        if heights[line] > top:
            highest, top = line, heights[line]
    middle, count = slopes[highest], 0
    left_run, left_drop, right_run, right_drop = (
        middle - least,
        top - heights[flattest],
        most - middle,
        top - heights[steepest],
    )
    for line in range(len(slopes)):
        run, drop = slopes[line] - middle, top - heights[line]
        contenders[count] = line
        count += (
            (drop * left_run < -run * left_drop)
            | (drop * right_run < run * right_drop)
            | (line == highest)
            | (line == steepest)
        )
    return flattest, count
