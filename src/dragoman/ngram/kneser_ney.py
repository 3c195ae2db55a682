"""Interpolated modified Kneser-Ney (Chen and Goodman 1998), with the conventions of KenLM."""

import logging
from itertools import pairwise

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import ROOT, Trie, levels
from dragoman.core.vocabulary import BOS, EOS, UNK
from dragoman.ngram.model import Ngrams

logger = logging.getLogger(__name__)

MAX_ORDER = 100
FALLBACK_DISCOUNTS = np.array([0, 0.5, 1.0, 1.5])


def estimate(sentences: Ragged, order: int, *, quiet: bool = False) -> Ngrams:
    """There must be a sentence. The order comes out lower if none is long enough for it."""
    trie, counts, suffixes = _count(sentences, order)
    parents, offsets = trie.parents, trie.level_offsets()
    probabilities, backoffs = np.empty(len(trie)), np.ones(len(trie))
    probabilities[ROOT] = 1 / (offsets[2] - 2)  # below the unigrams: uniform over all words but BOS
    too_few = []
    for length, (contexts, own) in enumerate(pairwise(slice(*ends) for ends in pairwise(offsets)), 1):
        if (discounts := fit_discounts(counts[own])) is None:
            discounts = FALLBACK_DISCOUNTS
            too_few.append(length)
        taken = discounts[np.minimum(counts[own], 3)]
        context, size = parents[own] - contexts.start, contexts.stop - contexts.start
        totals, freed = np.bincount(context, counts[own], size), np.bincount(context, taken, size)
        np.divide(freed, totals, out=backoffs[contexts], where=totals > 0)
        lower = backoffs[parents[own]] * probabilities[suffixes[own]]
        probabilities[own] = (counts[own] - taken) / totals[context] + lower
    if too_few and not quiet:
        logger.warning(
            f"Too little text, or too even, to fit the language model's discounts for n-grams of length "
            f"{', '.join(map(str, too_few))}. Those get the usual ones: 0.5, 1 and 1.5."
        )
    probabilities[trie.keys == BOS] = 1  # it is given, never predicted
    return Ngrams(trie, np.log(probabilities), np.log(backoffs))


def fit_discounts(counts: Array) -> Array | None:
    """What to take from a count of 0, 1, 2, and 3 or more, if there is enough to tell."""
    _, once, twice, thrice, four_times, _ = np.bincount(np.minimum(counts, 5), minlength=6)
    if not (once and twice and thrice):
        return None
    rarity = once / (once + 2 * twice)
    discounts = np.arange(4) - rarity * np.array([0, 2 * twice / once, 3 * thrice / twice, 4 * four_times / thrice])
    return discounts if (discounts[1:] > 0).all() else None


def _count(sentences: Ragged, order: int) -> tuple[Trie, Array, Array]:
    """All n-grams; for each, Kneser-Ney's count, and the node of what is left without its first word."""
    lengths = sentences.lengths + 2
    ends = np.cumsum(lengths)
    tokens = np.full(ends[-1] + 1, UNK, np.int32)  # the last stays UNK, to give it a node
    tokens[np.arange(len(sentences.values)) + np.repeat(2 * np.arange(len(ends)) + 1, lengths - 2)] = sentences.values
    tokens[ends - lengths], tokens[ends - 1] = BOS, EOS
    reach = np.append(np.minimum(np.repeat(ends, lengths) - np.arange(ends[-1]), order), 1)

    keys, occurrences, suffixes = [], [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
    node_at, numbered = np.full(len(tokens) + 1, ROOT, np.int32), 1
    for level in levels(tokens, reach):
        ranks, numbered = level.nodes - numbered, numbered + len(level.keys)
        keys.append(level.keys)
        occurrences.append(np.bincount(ranks))
        suffixes.append(np.empty(len(level.keys), np.int64))
        suffixes[-1][ranks] = node_at[level.starts + 1]
        node_at[level.starts] = level.nodes
    trie, suffix_of = Trie.of_levels(keys), np.concatenate(suffixes)

    # An n-gram counts the different words that precede it. Those of the top order, and those that open a
    # sentence, are preceded by none, and count their occurrences.
    predecessors = np.bincount(suffix_of, minlength=len(trie))
    counts = np.where(predecessors > 0, predecessors, np.concatenate(occurrences))
    counts[(trie.keys == UNK) | (trie.keys == BOS)] = 0
    return trie, counts, suffix_of
