"""Telling a target that was never translated from a name or a piece of code, which is rightly copied."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.spool import select

_PAIRS_SAMPLED = 200_000
_MIN_OCCURRENCES = 2
_MAX_COPY_RATE = 0.3  # of a word that is usually translated


def find_copies(pairs: Sequence[Pair], sources: Ragged, targets: Ragged) -> NDArray[np.bool]:
    """Tell for each pair whether its sides are the same but for case, spacing and punctuation."""
    rows = np.flatnonzero(sources.lengths == targets.lengths)
    bags = sources.take(rows)
    rows = rows[bags.sums(bags.values != targets.take(rows).values) == 0]  # only these need to be read
    is_copy = np.zeros(len(sources), bool)
    is_copy[rows] = [_letters_of(source) == _letters_of(target) for source, target in select(pairs, rows)]
    return is_copy


def copy_rates(sources: Ragged, targets: Ragged, rows: Array, vocabulary: int) -> Array:
    """Return [sides, vocabulary]: how often a word of these pairs is on the other side too, or NaN if it is rare."""
    rows = np.random.default_rng(0).permutation(rows)[:_PAIRS_SAMPLED]
    sides = sources.take(rows), targets.take(rows)
    source_keys, target_keys = (side.rows * vocabulary + side.values for side in sides)
    shared = np.intersect1d(source_keys, target_keys, assume_unique=True)
    occurrences = np.stack([np.bincount(side.values, minlength=vocabulary) for side in sides])
    rates = np.bincount(shared % vocabulary, minlength=vocabulary) / np.maximum(occurrences, 1)
    return np.where(occurrences >= _MIN_OCCURRENCES, rates, np.nan)


def are_untranslated(bags: Ragged, rates: Array, is_word: Array) -> NDArray[np.bool]:
    """Tell for texts that stand on both sides whether most of their words are ones that the corpus translates.

    That holds in either direction, since the target's text may have been pasted over the source.
    """
    is_translated = is_word & (np.fmin(rates[0], rates[1]) < _MAX_COPY_RATE)
    is_copied = is_word & ~is_translated & (np.fmax(rates[0], rates[1]) >= _MAX_COPY_RATE)
    is_unknown = is_word & ~is_translated & ~is_copied
    translated, copied, unknown = (bags.sums(kind[bags.values]) for kind in (is_translated, is_copied, is_unknown))
    return translated > (copied + unknown) / 2


def _letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
