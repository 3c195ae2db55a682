"""The scores of every next token, in the form in which search finds the best few without reading them all."""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, inlined
from dragoman.nn.packed.native import operation, partition
from dragoman.nn.simd import LANES, Floats, add_scaled, dot, exp, larger, load, maximum, reduce_max, zeros

BLOCK = 2 * LANES
"""The number of scores that share a maximum."""

_NEGLIGIBLE = np.float32(22)  # a million tokens this far below the best have under 0.001 of its probability


class Logits(NamedTuple):
    """Rows of logits. A token's log-probability is its logit less the row's normaliser."""

    scores: Array
    """[rows, whole blocks], filled up with minus infinity."""
    maxima: Array
    """[rows, blocks]: no score of a block is above this."""
    normalizers: Array
    """[rows]."""

    @classmethod
    def of(cls, log_probabilities: Array) -> Self:
        """Return a copy of `log_probabilities` [rows, tokens] in this form."""
        rows, tokens = log_probabilities.shape
        scores = np.full((rows, tokens - tokens % -BLOCK), -np.inf, np.float32)
        scores[:, :tokens] = log_probabilities
        return cls(scores, scores.reshape(rows, -1, BLOCK).max(axis=2), np.zeros(rows, np.float32))


class Columns(NamedTuple):
    """Which token each column of `Logits` stands for. The special tokens have the columns of their own ids."""

    tokens: Array
    of_token: Array
    """The column of each token. One that a shortlist leaves out has that of PAD."""

    @classmethod
    def identity(cls, count: int) -> Self:
        """Return the columns of a whole vocabulary."""
        ids = np.arange(count, dtype=np.int32)
        return cls(ids, ids)


class ForcedLogits(NamedTuple):
    """The logits before some of the tokens of given targets, which may share rows."""

    places: Array
    """The indices of those among all the targets' tokens and their EOS."""
    rows: Array
    logits: Logits


@inlined
def set_score(scores: Array, maxima: Array, column: int, score: float) -> None:
    """Change one score of a row, and keep the maximum of its block a bound."""
    scores[column] = score
    maxima[column // BLOCK] = max(maxima[column // BLOCK], score)


@operation
def summarize_logits(
    part: int, parts: int, rows: int, blocks: int, scores: Floats, maxima: Floats, normalizers: Floats
) -> None:
    """Fill in the `maxima` and the `normalizers` of `Logits`."""
    ones = np.ones(LANES, np.float32)
    for row in range(*partition(rows, part, parts)):
        best = np.float32(-np.inf)
        for block in range(row * blocks, (row + 1) * blocks):
            maxima[block] = reduce_max(maximum(load(scores, block * BLOCK), load(scores, block * BLOCK + LANES)))
            best = larger(best, maxima[block])
        sums = zeros()
        for block in range(row * blocks, (row + 1) * blocks):
            if maxima[block] > best - _NEGLIGIBLE:
                for start in range(block * BLOCK, (block + 1) * BLOCK, LANES):
                    sums = add_scaled(sums, np.float32(1), exp(add_scaled(load(scores, start), -best, load(ones, 0))))
        normalizers[row] = best + np.log(dot(sums, load(ones, 0)))
