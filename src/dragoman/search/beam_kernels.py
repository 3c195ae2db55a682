"""The compiled kernels of a beam search step, which in NumPy would take longer than a small network does."""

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
"""The decorator of a kernel that keeps the GIL, since getting it back would take longer than the kernel does."""

_BLOCK_SIZE = 64


@kernel
def extend_beam(
    scores: Scores,
    tokens: Ints | None,
    totals: Scores,
    prefixes: Ints,
    next_totals: Scores,
    parents: Ints,
    next_prefixes: Ints,
) -> None:
    """Fill the last three arguments with each sentence's top-k extensions by a token other than EOS, the best first.

    `tokens` names the columns of `scores` [active, hypotheses, columns], unless those are the whole vocabulary.
    """
    active, hypotheses, columns = scores.shape
    beam = next_totals.shape[1]
    length = prefixes.shape[2]
    for row in range(active):
        for rank in range(beam):
            next_totals[row, rank] = -np.inf
            parents[row, rank] = 0
            next_prefixes[row, rank, length] = PAD
        for hypothesis in range(hypotheses):
            token_scores = scores[row, hypothesis]
            total = totals[row, hypothesis]
            for start in range(0, columns, _BLOCK_SIZE):
                # Hardly any block holds a score that enters the beam, and this finds that out a vector at a time.
                size = min(_BLOCK_SIZE, columns - start)
                block_max = np.float32(-np.inf)
                for offset in range(size):
                    block_max = larger(block_max, token_scores[np.uintp(start + offset)])
                stop = start + size if total + block_max > next_totals[row, beam - 1] else start
                for column in range(start, stop):
                    candidate = total + token_scores[np.uintp(column)]
                    rank = beam - 1
                    if candidate > next_totals[row, rank] and column != EOS:
                        while rank and candidate > next_totals[row, rank - 1]:
                            next_totals[row, rank] = next_totals[row, rank - 1]
                            parents[row, rank] = parents[row, rank - 1]
                            next_prefixes[row, rank, length] = next_prefixes[row, rank - 1, length]
                            rank -= 1
                        next_totals[row, rank] = candidate
                        parents[row, rank] = hypothesis
                        next_prefixes[row, rank, length] = column if tokens is None else tokens[row, hypothesis, column]
        for rank in range(beam):
            for position in range(length):
                next_prefixes[row, rank, position] = prefixes[row, parents[row, rank], position]


@brief_kernel
def finish_hypotheses(
    totals: Scores,
    eos_totals: Scores,
    length: int,
    active: Ints,
    max_lengths: Ints,
    finished_scores: Scores,
    length_penalty: float,
    nbest: int,
) -> tuple[list[tuple[int, int]], list[int]]:
    """Return the (row, hypothesis) pairs that end at this step, and the rows whose search goes on.

    `max_lengths` and the descending `finished_scores` [sentences, beam] are indexed by sentence, and `active`
    gives each row's sentence. `finished_scores` is updated in place.
    """
    beam = finished_scores.shape[1]
    ended = []
    open_rows = []
    for row in range(len(active)):
        sentence = active[row]
        may_continue = length <= max_lengths[sentence]
        for hypothesis in range(eos_totals.shape[1]):
            # A hypothesis may end if that is among the `beam` best things to do, or if it has to.
            total = eos_totals[row, hypothesis]
            better_count = 0
            for other in range(totals.shape[1]):
                better_count += totals[row, other] > total
            for other in range(eos_totals.shape[1]):
                better_count += eos_totals[row, other] > total
            if total > -np.inf and (better_count < beam or not may_continue):
                score = total / length**length_penalty
                if nbest == beam or score > finished_scores[sentence, nbest - 1]:
                    ended.append((row, hypothesis))
                for rank in range(beam):
                    if score > finished_scores[sentence, rank]:
                        score, finished_scores[sentence, rank] = finished_scores[sentence, rank], score
        # No score is positive, so at best a hypothesis keeps its total up to the longest length allowed.
        current_score = totals[row, 0] / length**length_penalty
        upper_bound = totals[row, 0] / (max_lengths[sentence] + 1) ** length_penalty
        if (
            may_continue
            and current_score > finished_scores[sentence, beam - 1]
            and upper_bound > finished_scores[sentence, nbest - 1]
        ):
            open_rows.append(row)
    return ended, open_rows
