"""BLEU over token ids, from counts that add up over sentences. Tuning needs it for millions of candidates."""

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel
from dragoman.core.ragged import Ragged

ORDERS = 4
WIDTH = 2 * ORDERS + 1
"""The number of BLEU's sufficient statistics."""


def count_matches(translations: Ragged, references: Ragged, sentences: Array) -> Array:
    """Return BLEU's sufficient statistics, of shape [translations, WIDTH].

    A row holds the matching n-grams of each order, all the n-grams of each order, and the reference's length.
    `sentences` gives the index of each translation's reference.
    """
    counts = np.zeros((len(translations), WIDTH), np.int32)
    counts[:, ORDERS:-1] = np.maximum(translations.lengths[:, None] - np.arange(ORDERS), 0)
    counts[:, -1] = references.lengths[sentences]
    matched_orders = np.empty(references.lengths.max(), np.uint8)
    _count_clipped_matches(
        translations.values.astype(np.int32),
        translations.offsets,
        references.values.astype(np.int32),
        references.offsets,
        sentences,
        matched_orders,
        counts,
    )
    return counts


def bleu(counts: Array) -> Array:
    """Return BLEU from 0 to 100 for each row of summed counts. Another metric's may follow in the row.

    An order without a match gets a sliver of one.
    """
    matches = counts[..., :ORDERS]
    totals = np.maximum(counts[..., ORDERS : WIDTH - 1], 1)
    log_brevity_penalty = np.minimum(1 - counts[..., WIDTH - 1] / totals[..., 0], 0)
    return 100 * np.exp(log_brevity_penalty + np.log(np.maximum(matches, 0.01) / totals).mean(-1))


def length_ratio(counts: Array) -> Array:
    """Return for each row of summed counts the translations' words over the references'."""
    return counts[..., ORDERS] / np.maximum(counts[..., WIDTH - 1], 1)


def sentence_bleu(counts: Array) -> Array:
    """Return smoothed sentence-level BLEU from 0 to 1 for each row of counts.

    One is added to the counts of the longer n-grams (Lin and Och 2004). It is added to the reference's length too,
    or the smoothing would favour short translations (Nakov et al. 2012).
    """
    smoothing = np.arange(ORDERS) > 0
    matches = counts[:, :ORDERS] + smoothing
    totals = np.maximum(counts[:, ORDERS:-1] + smoothing, 1)
    log_brevity_penalty = np.minimum(1 - (counts[:, -1] + 1) / totals[:, 0], 0)
    return np.exp(log_brevity_penalty) * (matches / totals).prod(axis=1) ** (1 / ORDERS)


@kernel
def _count_clipped_matches(
    words: Array,
    offsets: Array,
    reference_words: Array,
    reference_offsets: Array,
    sentences: Array,
    matched_orders: Array,
    counts: Array,
) -> None:
    """Add each translation's matches to `counts`, using each n-gram of its reference at most once.

    For each position of the reference, `matched_orders` has a bit for each order whose n-gram there is used up.
    """
    for row in range(len(sentences)):
        translation = words[offsets[row] : offsets[row + 1]]
        reference = reference_words[reference_offsets[sentences[row]] : reference_offsets[sentences[row] + 1]]
        for position in range(len(reference)):
            matched_orders[position] = 0
        for start in range(len(translation)):
            credited_orders = 0
            for position in range(len(reference)):
                if translation[start] == reference[position]:
                    common_orders = _common_orders(translation, start, reference, position)
                    new_orders = common_orders & ~int(matched_orders[position]) & ~credited_orders
                    matched_orders[position] |= new_orders
                    credited_orders |= new_orders
            for order in range(ORDERS):
                counts[row, order] += credited_orders >> order & 1


@inlined
def _common_orders(translation: Array, start: int, reference: Array, position: int) -> int:
    """Return a bit for each order whose n-grams agree at these two places, given that the first words do."""
    longest = min(ORDERS, len(translation) - start, len(reference) - position)
    length = 1
    while length < longest and translation[start + length] == reference[position + length]:
        length += 1
    return (1 << length) - 1
