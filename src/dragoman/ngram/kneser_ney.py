"""Interpolated modified Kneser-Ney (Chen and Goodman 1998), with the conventions of KenLM."""

import logging
from itertools import pairwise

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import ROOT, Trie, build_levels
from dragoman.core.vocabulary import BOS, EOS, UNK
from dragoman.ngram.model import Ngrams

logger = logging.getLogger(__name__)

MAX_ORDER = 100
FALLBACK_DISCOUNTS = np.array([0, 0.5, 1.0, 1.5])


def estimate_kneser_ney(sentences: Ragged, order: int, *, quiet: bool = False) -> Ngrams:
    """Estimate a Kneser-Ney model from at least one sentence. The order is lower if none is long enough for it.

    p(word | context) = (count − discount) / total(context) + backoff(context) × p(word | shorter context)
    """
    trie, counts, suffixes = _count_ngrams(sentences, order)
    parents = trie.parents
    offsets = trie.level_offsets()
    levels = [slice(start, end) for start, end in pairwise(offsets)]
    probabilities = np.empty(len(trie))
    backoffs = np.ones(len(trie))
    probabilities[ROOT] = 1 / (offsets[2] - 2)  # below the unigrams: uniform over all words but BOS
    fallback_orders = []
    for length, (contexts, ngrams) in enumerate(pairwise(levels), 1):
        discounts = fit_discounts(counts[ngrams])
        if discounts is None:
            discounts = FALLBACK_DISCOUNTS
            fallback_orders.append(length)
        ngram_discounts = discounts[np.minimum(counts[ngrams], 3)]
        context_of = parents[ngrams] - contexts.start
        num_contexts = contexts.stop - contexts.start
        totals = np.bincount(context_of, counts[ngrams], num_contexts)
        discounted_mass = np.bincount(context_of, ngram_discounts, num_contexts)
        np.divide(discounted_mass, totals, out=backoffs[contexts], where=totals > 0)
        lower_order = backoffs[parents[ngrams]] * probabilities[suffixes[ngrams]]
        probabilities[ngrams] = (counts[ngrams] - ngram_discounts) / totals[context_of] + lower_order
    if fallback_orders and not quiet:
        logger.warning(
            f"Too little text, or too even, to fit the language model's discounts for n-grams of length "
            f"{', '.join(map(str, fallback_orders))}. Those get the usual ones: 0.5, 1 and 1.5."
        )
    probabilities[trie.keys == BOS] = 1  # it is given, never predicted
    return Ngrams(trie, np.log(probabilities), np.log(backoffs))


def fit_discounts(counts: Array) -> Array | None:
    """Return the discounts for a count of 0, 1, 2, and 3 or more, or None if the counts of counts do not allow it.

    D(k) = k − (k + 1) Y n(k + 1) / n(k), where n(k) of the `counts` are k (Chen and Goodman 1998).
    """
    _, n1, n2, n3, n4, _ = np.bincount(np.minimum(counts, 5), minlength=6)
    if not (n1 and n2 and n3):
        return None
    y = n1 / (n1 + 2 * n2)
    discounts = np.arange(4) - y * np.array([0, 2 * n2 / n1, 3 * n3 / n2, 4 * n4 / n3])
    return discounts if (discounts[1:] > 0).all() else None


def _count_ngrams(sentences: Ragged, order: int) -> tuple[Trie, Array, Array]:
    """Return the trie of all n-grams, each one's adjusted count, and the node of each one less its first word."""
    lengths = sentences.lengths + 2
    ends = np.cumsum(lengths)
    tokens = np.full(ends[-1] + 1, UNK, np.int32)  # the last stays UNK, to give it a node
    tokens[np.arange(len(sentences.values)) + np.repeat(2 * np.arange(len(ends)) + 1, lengths - 2)] = sentences.values
    tokens[ends - lengths] = BOS
    tokens[ends - 1] = EOS
    max_lengths = np.append(np.minimum(np.repeat(ends, lengths) - np.arange(ends[-1]), order), 1)

    keys = []
    occurrences = [np.zeros(1, np.int64)]
    suffixes = [np.zeros(1, np.int64)]
    node_at = np.full(len(tokens) + 1, ROOT, np.int32)
    num_nodes = 1
    for level in build_levels(tokens, max_lengths):
        ranks = level.nodes - num_nodes
        num_nodes += len(level.keys)
        keys.append(level.keys)
        occurrences.append(np.bincount(ranks))
        level_suffixes = np.empty(len(level.keys), np.int64)
        level_suffixes[ranks] = node_at[level.starts + 1]
        suffixes.append(level_suffixes)
        node_at[level.starts] = level.nodes
    trie = Trie.from_levels(keys)
    suffix_of = np.concatenate(suffixes)

    # An n-gram's continuation count is the number of different words that precede it. Those of the top order, and
    # those that open a sentence, are preceded by none, and count their occurrences.
    continuation_counts = np.bincount(suffix_of, minlength=len(trie))
    counts = np.where(continuation_counts > 0, continuation_counts, np.concatenate(occurrences))
    counts[(trie.keys == UNK) | (trie.keys == BOS)] = 0
    return trie, counts, suffix_of
