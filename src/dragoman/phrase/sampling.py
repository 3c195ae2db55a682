"""Choosing the source spans that phrase pairs are extracted from, so that a table of any corpus has a bounded size.

A frequent phrase needs only a sample of its occurrences (Callison-Burch et al. 2005). A long one that is rare is left
out, since shorter phrases and the memory's near matches say the same.
"""

from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import build_levels

MAX_SPANS = 10_000_000
"""Each takes about 200 bytes in training, and 40 in the table."""

_CODES_PER_DOUBLING = 8
_COUNT_OF_CODE = np.append(0, 2 ** (np.arange(255) / _CODES_PER_DOUBLING))
_STRICTNESS = 1.15 ** np.arange(100)
_SAMPLE_SIZES = (10, 600)  # of a phrase's occurrences: the fewest, and the most
_WORD_SAMPLE_FACTOR = 5  # a word has more translations to tell apart


class SpanSample(NamedTuple):
    """The spans that are extracted, and how many of the corpus's each stands for."""

    length_bits: Array
    """For each source token, the bit `length - 1` of each chosen span that begins there."""
    codes: Array
    """[lengths, tokens]: the count of each span's phrase, as a byte on a logarithmic scale."""
    shares: Array
    """[lengths, codes]: the share of the spans that are chosen."""

    def weights(self, starts: Array, lengths: Array) -> Array:
        """Return how many spans each of these stands for."""
        return 1 / self.shares[lengths - 1, self.codes[lengths - 1, starts]]


def sample_spans(sources: Ragged, max_length: int) -> SpanSample | None:
    """Return about `MAX_SPANS` of the spans of up to `max_length` words, or None if there are no more than that."""
    if sum((sources.lengths - length).clip(0).sum() for length in range(max_length)) <= MAX_SPANS:
        return None
    room = (sources.offsets[1:].repeat(sources.lengths) - np.arange(len(sources.values))).clip(max=max_length)
    codes = np.zeros((max_length, len(room)), np.uint8)
    for length_codes, level in zip(codes, build_levels(sources.values, room.astype(np.uint8)), strict=False):
        ranks = level.nodes - level.nodes.min()
        length_codes[level.starts] = np.searchsorted(_COUNT_OF_CODE, np.bincount(ranks)).astype(np.uint8)[ranks]
    histograms = np.array([np.bincount(length_codes, minlength=len(_COUNT_OF_CODE)) for length_codes in codes])
    for strictness in _STRICTNESS:
        shares = _choose_shares(strictness, max_length)
        if (histograms * shares).sum() <= MAX_SPANS:
            break
    rng = np.random.default_rng(0)
    length_bits = np.zeros(len(room), np.uint8)
    for bit in range(max_length):
        length_bits |= (rng.random(len(room), np.float32) < shares[bit, codes[bit]]).view(np.uint8) << bit
    return SpanSample(length_bits, codes, shares)


def _choose_shares(strictness: float, max_length: int) -> Array:
    """Return the `shares` of a sample. The longest phrases must be seen `strictness` times, and a word only once."""
    sample_sizes = np.full((max_length, 1), max(_SAMPLE_SIZES[1] / strictness, _SAMPLE_SIZES[0]))
    sample_sizes[0] *= _WORD_SAMPLE_FACTOR
    min_counts = np.linspace(0, strictness, max_length).clip(1)[:, None]
    return ((sample_sizes / _COUNT_OF_CODE.clip(1)).clip(max=1) * (min_counts <= _COUNT_OF_CODE)).astype(np.float32)
