"""Sparse reordering (Auli et al. 2014): a linear model of each orientation, over millions of hashed indicators."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.arrays import require_form
from dragoman.core.kernels import Array, hash_capacity, inlined, kernel, mix
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import PAD, UNK
from dragoman.features.orientations import DIGESTS, JUMPED_WORDS, ORIENTATION, ORIENTATIONS, TARGET_WORDS, Turns
from dragoman.features.word_classes import induce_classes
from dragoman.phrase.features import Extended, Phrases

CLASS_COUNTS = (20, 50, 80)
_MOST_INDICATORS = DIGESTS * (1 + len(CLASS_COUNTS)) + 3  # of one turn
_ROWS_A_WORD, _MOST_ROWS = 2, 2**22  # for each word of the corpus
_FIRST_SQUARES = 1.0  # AdaGrad would otherwise take a full step on the faintest evidence


@dataclass(frozen=True, eq=False)
class SparseReordering:
    """The decoder sees one value for each orientation."""

    classes: Array
    """[side, words, class counts]"""
    weights: Array
    """[a power of two, orientations]"""
    width = ORIENTATIONS

    @classmethod
    def blank(cls, sources: Ragged, targets: Ragged, vocabulary: int) -> Self:
        classes = [[induce_classes(side, vocabulary, count) for count in CLASS_COUNTS] for side in (sources, targets)]
        rows = min(hash_capacity(_ROWS_A_WORD * len(sources.values)), _MOST_ROWS)
        return cls(np.array(classes).transpose(0, 2, 1).copy(), np.zeros((rows, ORIENTATIONS), np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], vocabulary: int) -> Self:
        model = cls(arrays["classes"], arrays["weights"])
        require_form(model.classes, np.int32, 2, vocabulary, len(CLASS_COUNTS))
        require_form(model.weights, np.float32, 1 << (len(model.weights) - 1).bit_length(), ORIENTATIONS)
        return model

    def start(self, sources: Ragged) -> tuple[Turns, Array]:
        return Turns(sources), np.zeros(len(sources), np.int64)

    def estimate(self, memory: Turns, phrases: Phrases) -> Array:
        return np.zeros((len(phrases), ORIENTATIONS))

    def extend(self, memory: Turns, states: Array, phrases: Phrases, closing: Array) -> Extended:
        turns, states = memory.extend(states, phrases)
        return Extended(np.eye(ORIENTATIONS)[turns[:, ORIENTATION]] * self.score(turns)[:, None], states, 0 * states)

    def score(self, turns: Array) -> Array:
        scores = np.zeros(len(turns))
        _score(turns, self.classes, self.weights, np.empty(_MOST_INDICATORS, np.int64), scores)
        return scores

    def ascend(self, turns: Array, slopes: Array, rate: float, squares: Array) -> None:
        """A step of AdaGrad, given the objective's slope for each turn's score. `squares` begin as zeros."""
        _ascend(turns, self.classes, self.weights, np.empty(_MOST_INDICATORS, np.int64), slopes, rate, squares)


@inlined
def _indicate(turn: Array, classes: Array, mask: int, rows: Array) -> int:
    """Fill in the rows of the weights that count for a turn, and return how many."""
    source, target = int(turn[DIGESTS]), int(turn[DIGESTS + 1])
    rows[0], rows[1], rows[2], count = (
        mix(-1, source) & mask,
        mix(-1, ~target) & mask,
        mix(source << 32, target) & mask,
        3,
    )
    for column in range(DIGESTS):
        if turn[column] != PAD:
            word = turn[column] if turn[column] < classes.shape[1] else UNK
            template = (JUMPED_WORDS if JUMPED_WORDS <= column < TARGET_WORDS else column) << 40
            rows[count] = mix(template, word) & mask
            for kind in range(classes.shape[2]):
                own = classes[int(column >= TARGET_WORDS), word, kind]
                rows[count + 1 + kind] = mix(template | (kind + 1) << 32, own) & mask
            count += 1 + classes.shape[2]
    return count


@kernel
def _score(turns: Array, classes: Array, weights: Array, rows: Array, scores: Array) -> None:
    for at in range(len(turns)):
        for row in rows[: _indicate(turns[at], classes, len(weights) - 1, rows)]:
            scores[at] += weights[row, turns[at, ORIENTATION]]


@kernel
def _ascend(
    turns: Array, classes: Array, weights: Array, rows: Array, slopes: Array, rate: float, squares: Array
) -> None:
    for at in range(len(turns)):
        side, slope = turns[at, ORIENTATION], slopes[at]
        for row in rows[: _indicate(turns[at], classes, len(weights) - 1, rows)]:
            squares[row, side] += slope * slope
            weights[row, side] += rate * slope / np.sqrt(_FIRST_SQUARES + squares[row, side])
