"""Interpolated modified Kneser-Ney (Chen and Goodman 1998), with the conventions of KenLM."""

import logging
import math
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import ABSENT, ROOT, Trie, build_levels
from dragoman.core.vocabulary import BOS, EOS, UNK
from dragoman.ngram.model import Ngrams

logger = logging.getLogger(__name__)

MAX_ORDER = 100
FALLBACK_DISCOUNTS = np.array([0, 0.5, 1.0, 1.5])


class _Counted(NamedTuple):
    """The n-grams of one length."""

    keys: Array
    occurrences: Array
    suffixes: Array
    """The node of each one less its first word."""


def estimate_kneser_ney(sentences: Ragged, order: int, *, quiet: bool = False, most: float = math.inf) -> Ngrams:
    """Estimate a Kneser-Ney model from at least one sentence. The order is lower if none is long enough for it.

    p(word | context) = (count − discount) / total(context) + backoff(context) × p(word | shorter context)

    The rarest n-grams of a length above one are pruned, until there are at `most` so many. Their counts back off.
    """
    levels = _count_ngrams(sentences, order)
    # These describe the last level. Its ids are those after pruning, and its probabilities those of the n-grams kept.
    first_context = ROOT
    context_ids = np.array([ROOT])
    probabilities = [np.array([1 / (len(levels[0].keys) - 1)])]  # below the unigrams: uniform over all words but BOS
    first_id = ROOT
    keys = []
    backoffs = []
    min_occurrences = 1
    fallback_orders = []
    for length in range(1, len(levels) + 1):
        level = levels.pop(0)
        first_node = first_context + len(context_ids)
        counts = _adjust_counts(level, levels[0].suffixes - first_node if levels else np.zeros(0, int))
        discounts = fit_discounts(counts)
        if discounts is None:
            discounts = FALLBACK_DISCOUNTS
            fallback_orders.append(length)
        while length > 1 and np.count_nonzero(level.occurrences >= min_occurrences) > most:
            min_occurrences += 1 + min_occurrences // 8
        is_kept = level.occurrences >= min_occurrences
        backed_off = np.where(is_kept, discounts[np.minimum(counts, 3)], counts)
        contexts = (level.keys >> 32) - first_context
        totals = np.bincount(contexts, counts, len(context_ids))
        backoff = np.ones(len(context_ids))
        np.divide(np.bincount(contexts, backed_off, len(context_ids)), totals, out=backoff, where=totals > 0)
        contexts = contexts[is_kept]
        suffixes = context_ids[level.suffixes[is_kept] - first_context] - first_id
        lower_order = backoff[contexts] * probabilities[-1][suffixes]
        first_id += len(probabilities[-1])
        probabilities.append((counts - backed_off)[is_kept] / totals[contexts] + lower_order)
        keys.append(context_ids[contexts] << 32 | level.keys[is_kept] & 0xFFFFFFFF)
        backoffs.append(backoff[context_ids != ABSENT])
        context_ids = np.where(is_kept, first_id + np.cumsum(is_kept) - 1, ABSENT)
        first_context = first_node
    if fallback_orders and not quiet:
        logger.warning(
            f"Too little text, or too even, to fit the language model's discounts for n-grams of length "
            f"{', '.join(map(str, fallback_orders))}. Those get the usual ones: 0.5, 1 and 1.5."
        )
    probabilities[1][keys[0] == BOS] = 1  # it is given, never predicted
    backoffs.append(np.ones(len(keys[-1])))
    return Ngrams(Trie.from_levels(keys), np.log(np.concatenate(probabilities)), np.log(np.concatenate(backoffs)))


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


def _count_ngrams(sentences: Ragged, order: int) -> list[_Counted]:
    """Return the levels of the trie of all n-grams."""
    lengths = sentences.lengths + 2
    ends = np.cumsum(lengths)
    tokens = np.full(ends[-1] + 1, UNK, np.int32)  # the last stays UNK, to give it a node
    tokens[np.arange(len(sentences.values)) + np.repeat(2 * np.arange(len(ends)) + 1, lengths - 2)] = sentences.values
    tokens[ends - lengths] = BOS
    tokens[ends - 1] = EOS
    max_lengths = np.append(np.minimum(np.repeat(ends, lengths) - np.arange(ends[-1]), order), 1).astype(np.uint8)

    levels = []
    node_at = np.full(len(tokens) + 1, ROOT, np.int32)
    num_nodes = 1
    for level in build_levels(tokens, max_lengths):
        ranks = level.nodes - num_nodes
        num_nodes += len(level.keys)
        suffixes = np.empty(len(level.keys), np.int32)
        suffixes[ranks] = node_at[level.starts + 1]
        levels.append(_Counted(level.keys, np.bincount(ranks).astype(np.int32), suffixes))
        node_at[level.starts] = level.nodes
    return levels


def _adjust_counts(level: _Counted, suffixes_of_longer: Array) -> Array:
    """Return each n-gram's continuation count, which is the number of different words that precede it.

    Those of the top order, and those that open a sentence, are preceded by none, and count their occurrences.
    """
    continuation_counts = np.bincount(suffixes_of_longer, minlength=len(level.keys))
    counts = np.where(continuation_counts > 0, continuation_counts, level.occurrences)
    counts[(level.keys == UNK) | (level.keys == BOS)] = 0
    return counts
