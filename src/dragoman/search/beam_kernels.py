"""A step of beam search, compiled: for a small network it would otherwise take longer than the network."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.core.compilation import jit
from dragoman.core.ragged import Ints
from dragoman.core.vocabulary import EOS, PAD
from dragoman.nn.simd import larger

Scores = NDArray[np.floating[Any]]

kernel: Callable[[Any], Any] = jit(nogil=True, error_model="numpy")
brief_kernel: Callable[[Any], Any] = jit(error_model="numpy")
"""Keeps the GIL, since getting it back would take longer than the kernel does."""

_BLOCK = 64


@kernel
def extend(
    scores: Scores, tokens: Ints | None, totals: Scores, prefixes: Ints, best: Scores, parents: Ints, extended: Ints
) -> None:
    """Fill the last three with each sentence's best extensions by a token other than EOS.

    `tokens` names the columns of `scores` [active, hypotheses, columns], unless those are the whole vocabulary.
    """
    active, hypotheses, columns = scores.shape
    beam, length = best.shape[1], prefixes.shape[2]
    for row in range(active):
        for place in range(beam):
            best[row, place], parents[row, place], extended[row, place, length] = -np.inf, 0, PAD
        for hypothesis in range(hypotheses):
            own, total = scores[row, hypothesis], totals[row, hypothesis]
            for start in range(0, columns, _BLOCK):
                # Hardly any block holds a score that makes the list, and this finds that out a vector at a time.
                size, highest = min(_BLOCK, columns - start), np.float32(-np.inf)
                for offset in range(size):
                    highest = larger(highest, own[np.uintp(start + offset)])
                for column in range(start, start + size if total + highest > best[row, beam - 1] else start):
                    candidate, place = total + own[np.uintp(column)], beam - 1
                    if candidate > best[row, place] and column != EOS:
                        while place and candidate > best[row, place - 1]:
                            best[row, place], parents[row, place] = best[row, place - 1], parents[row, place - 1]
                            extended[row, place, length] = extended[row, place - 1, length]
                            place -= 1
                        best[row, place], parents[row, place] = candidate, hypothesis
                        extended[row, place, length] = column if tokens is None else tokens[row, hypothesis, column]
        for place in range(beam):
            for position in range(length):
                extended[row, place, position] = prefixes[row, parents[row, place], position]


@brief_kernel
def settle(
    totals: Scores,
    endings: Scores,
    length: int,
    active: Ints,
    limits: Ints,
    finished: Scores,
    length_penalty: float,
    needed: int,
) -> tuple[list[tuple[int, int]], list[int]]:
    """The (row, hypothesis) pairs that end here, and the rows that go on.

    `limits` and the descending scores of the `finished` [sentences, beam] are by sentence, and `active`
    gives each row's.
    """
    beam, ended, going = finished.shape[1], [], []
    for row in range(len(active)):
        sentence = active[row]
        may_go_on = length <= limits[sentence]
        for hypothesis in range(endings.shape[1]):
            # A hypothesis may end if that is among the `beam` best things to do, or if it has to.
            total, better = endings[row, hypothesis], 0
            for other in range(totals.shape[1]):
                better += totals[row, other] > total
            for other in range(endings.shape[1]):
                better += endings[row, other] > total
            if total > -np.inf and (better < beam or not may_go_on):
                score = total / length**length_penalty
                if needed == beam or score > finished[sentence, needed - 1]:
                    ended.append((row, hypothesis))
                for place in range(beam):
                    if score > finished[sentence, place]:
                        score, finished[sentence, place] = finished[sentence, place], score
        # No score is positive, so at best a hypothesis keeps its total up to the longest length allowed.
        as_it_stands = totals[row, 0] / length**length_penalty
        at_best = totals[row, 0] / (limits[sentence] + 1) ** length_penalty
        if may_go_on and as_it_stands > finished[sentence, beam - 1] and at_best > finished[sentence, needed - 1]:
            going.append(row)
    return ended, going
