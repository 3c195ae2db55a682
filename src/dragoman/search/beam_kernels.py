"""A step of one sentence's beam search: which extensions are kept, which hypotheses end, and whether it goes on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.core.kernels import Array, inlined, record
from dragoman.core.vocabulary import EOS, PAD
from dragoman.nn.packed.logits import BLOCK

Scores = NDArray[np.floating[Any]]

EXTENSION = record(total=np.float32, parent=np.int32, column=np.int32)
"""An open hypothesis with one more token. A beam is an array of these, the best first."""


class Hypothesis(NamedTuple):
    """A finished translation, as token ids."""

    tokens: list[int]
    """The token ids, without BOS and EOS."""
    log_probability: float
    """The scorer's sum over the tokens and EOS."""
    score: float
    """The length-normalised score, `total / length ** length_penalty`, where the length counts EOS."""


class BeamOptions(NamedTuple):
    """A sentence is done when its best open hypothesis, as it stands, is not among the `beam` best finished ones."""

    beam: int
    nbest: int
    """If this is under `beam`, search stops as soon as no continuation could change so many of the best."""
    length_penalty: float = 1.0
    threshold: float = np.inf
    """A hypothesis is dropped if its log-probability is this far below the best one's."""


@inlined
def clear_beam(extensions: Array) -> None:
    """Fill a beam with dead extensions."""
    for rank in range(len(extensions)):
        extensions[rank].total = -np.inf
        extensions[rank].parent = 0
        extensions[rank].column = PAD


@inlined
def offer_extensions(extensions: Array, parent: int, total: np.float32, scores: Array, maxima: Array) -> None:
    """Put in the beam whichever of a hypothesis's extensions belong there. Each has `total` plus its logit."""
    last = len(extensions) - 1
    for block in range(len(maxima)):
        if total + maxima[block] > extensions[last].total:
            for column in range(block * BLOCK, (block + 1) * BLOCK):
                candidate = total + scores[np.uintp(column)]
                if candidate > extensions[last].total and column != EOS:
                    rank = last
                    while rank and candidate > extensions[rank - 1].total:
                        extensions[rank] = extensions[rank - 1]
                        rank -= 1
                    extensions[rank].total = candidate
                    extensions[rank].parent = parent
                    extensions[rank].column = column


@inlined
def settle_step(
    options: BeamOptions, extensions: Array, eos_totals: Array, finished_scores: Array, length: int, max_length: int
) -> int:
    """Return how many of the `extensions` go on, and leave in `eos_totals` only the hypotheses that end here.

    `length` is that of those, with EOS. Their scores join the descending `finished_scores` [beam].
    """
    normalizer = length**options.length_penalty
    may_continue = length <= max_length
    best = max(extensions[0].total if may_continue else -np.inf, finished_scores[0] * normalizer)
    for total in eos_totals:
        best = max(best, total)
    floor = best - options.threshold

    # A hypothesis may end if that is among the `beam` best things to do, or if it has to.
    eos_floor = floor
    for total in eos_totals:
        if may_continue and total > eos_floor:
            better_count = 0
            for rank in range(len(extensions)):
                better_count += extensions[rank].total > total
            for other in eos_totals:
                better_count += other > total
            if better_count >= options.beam:
                eos_floor = total
    for hypothesis in range(len(eos_totals)):
        score = eos_totals[hypothesis] / normalizer
        is_needed = options.nbest == options.beam or score > finished_scores[options.nbest - 1]
        if eos_totals[hypothesis] > eos_floor:
            for rank in range(options.beam):
                if score > finished_scores[rank]:
                    score, finished_scores[rank] = finished_scores[rank], score
        if eos_totals[hypothesis] <= eos_floor or not is_needed:
            eos_totals[hypothesis] = -np.inf

    # No score is positive, so at best a hypothesis keeps its total up to the longest length allowed.
    current_score = extensions[0].total / normalizer
    upper_bound = extensions[0].total / (max_length + 1) ** options.length_penalty
    if not may_continue or current_score <= finished_scores[-1] or upper_bound <= finished_scores[options.nbest - 1]:
        return 0
    size = 0
    while size < len(extensions) and extensions[size].total > floor:
        size += 1
    return size
