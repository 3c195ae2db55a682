"""From an aligned corpus to a phrase table."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.threads import in_parallel
from dragoman.core.trie import Trie
from dragoman.ngram.kneser_ney import FALLBACK_DISCOUNTS, fit_discounts
from dragoman.phrase.extraction import MAX_PHRASE_LENGTH, OCCURRENCE, extract
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.reordering import HIERARCHICAL, WORD_BASED, ReorderingModel
from dragoman.phrase.table import PhraseTable

Smoothing = Literal["kneser-ney", "good-turing", "none"]

_MODELS = {"both": [WORD_BASED, HIERARCHICAL], "word": [WORD_BASED], "hierarchical": [HIERARCHICAL], "none": []}
_GOOD_TURING_BELOW = 10
_EVEN_PRIOR = 0.5  # is added to the count of each orientation, as in Moses
_USUAL_PRIOR = 2.0  # or else this is shared among them, as they are in the whole corpus
_CODES = 256  # of an occurrence's orientations
_LOW_HALF = 0xFFFFFFFF


class TableSettings(SettingsGroup):
    phrase_length: int = Field(default=7, ge=1, le=MAX_PHRASE_LENGTH)
    """The most words on either side of a phrase pair."""
    smoothing: Smoothing = "kneser-ney"
    """How the counts of rare phrase pairs are distrusted: `kneser-ney`, `good-turing`, or `none` as in Moses."""
    reordering: Literal["both", "word", "hierarchical", "none"] = "both"
    """The lexicalised reordering models: `word`, `hierarchical`, `both` or `none`."""
    translations_kept: int = Field(default=100, ge=1)
    """The table holds at most this many translations of a source phrase."""
    word_fallback: bool = True
    """A source word that is in phrases only with others gets the words that it is linked to as translations."""

    @property
    def reordering_models(self) -> Sequence[ReorderingModel]:
        return _MODELS[self.reordering]


def estimate_table(corpus: AlignedCorpus, lexicon: Lexicon, settings: TableSettings, threads: int) -> PhraseTable:
    seen = extract(corpus, settings.phrase_length, threads)
    if settings.word_fallback:
        seen = np.concatenate([seen, _fallbacks(corpus, seen)])
    spans = [(seen[f"{side}_start"], seen[f"{side}_length"]) for side in ("source", "target")]
    (sources, source_nodes), (targets, target_nodes) = in_parallel(
        lambda side: Trie.of_spans(corpus.sides[side].values, *spans[side]), (0, 1), threads
    )
    (keys, pair_of), (patterns, pattern_of) = in_parallel(
        _number, (source_nodes.astype(np.int64) << 32 | target_nodes, seen["links"]), threads
    )
    sides, counts = (keys >> 32, keys & _LOW_HALF), np.bincount(pair_of)
    totals = [np.bincount(side, counts)[side] for side in sides]
    typical = _typical_occurrences(pair_of, pattern_of, patterns)

    scores = np.empty((len(keys), 4), np.float32)
    for side, weights in enumerate(lexicon.log_weights(corpus)):
        smoothed = _smoothed_counts(counts, sides[side], sides[1 - side], settings.smoothing)
        scores[:, 2 * side] = np.log(smoothed / totals[1 - side])
        sums, (starts, lengths) = np.append(0, np.cumsum(weights)), (column[typical[side]] for column in spans[side])
        scores[:, 2 * side + 1] = sums[starts + lengths] - sums[starts]

    kept = _best_of_each(sides[0], scores @ np.array([1, 0.5, 2, 0.5], np.float32), settings.translations_kept)
    reordering_rows, reordering = _reordering(pair_of, counts, seen["orientations"], settings)
    return PhraseTable.build(
        sources,
        sides[0][kept],
        targets.spell(sides[1][kept]),
        scores[kept],
        np.stack([totals[1][kept], totals[0][kept], counts[kept]], 1, dtype=np.float32),
        (reordering_rows[kept], reordering),
        (pattern_of[typical[1][kept]], _links(patterns)),
    )


def _number(values: Array) -> tuple[Array, Array]:
    """The distinct values, ascending, and which of them each is."""
    distinct, numbers = np.unique(values, return_inverse=True)
    return distinct, numbers.astype(np.int32)


def _fallbacks(corpus: AlignedCorpus, seen: Array) -> Array:
    """Without them, such a word would be copied as unknown wherever its neighbours are new."""
    words, tokens = corpus.sources.values, corpus.linked_tokens(0)
    lacking = ~np.isin(words[tokens], words[seen["source_start"][seen["source_length"] == 1]])
    added = np.zeros(lacking.sum(), OCCURRENCE)
    added["source_start"], added["target_start"] = tokens[lacking], corpus.linked_tokens(1)[lacking]
    added["source_length"] = added["target_length"] = added["links"] = 1
    return added


def _grids(patterns: Array) -> Array:
    """[patterns, source place, target place]"""
    bits = np.unpackbits(patterns.astype("<u8").view(np.uint8), bitorder="little")
    return bits.reshape(-1, MAX_PHRASE_LENGTH, MAX_PHRASE_LENGTH).transpose(0, 2, 1)


def _links(patterns: Array) -> Ragged:
    rows, *places = np.nonzero(_grids(patterns).transpose(0, 2, 1))
    return Ragged(np.stack(places[::-1], 1), np.searchsorted(rows, np.arange(len(patterns) + 1)))


def _typical_occurrences(pair_of: Array, pattern_of: Array, patterns: Array) -> list[Array]:
    """For each side, an occurrence of each pair with its most frequent links.

    A tie goes the way that it does in Moses: to the greatest, comparing the list of each word's links in turn.
    """
    keys, variant_of = _number(pair_of.astype(np.int64) << 32 | pattern_of)
    examples, counts = np.empty(len(keys), np.int32), np.bincount(variant_of)
    examples[variant_of] = np.arange(len(variant_of))
    firsts = np.flatnonzero(np.diff(keys >> 32, prepend=-1))
    in_list_order = sorted(range(256), key=lambda bits: [place for place in range(8) if bits >> place & 1])
    rank_of_list, typical = np.argsort(in_list_order).astype(np.uint8), []
    for other_side in (2, 1):
        lists = np.packbits(_grids(patterns), other_side, bitorder="little").reshape(-1, MAX_PHRASE_LENGTH)
        merits = (
            counts << 32 | _number(np.ascontiguousarray(rank_of_list[lists]).view(">u8")[:, 0])[1][keys & _LOW_HALF]
        )
        typical.append(examples[merits == np.maximum.reduceat(merits, firsts)[keys >> 32]])
    return typical


def _smoothed_counts(counts: Array, predicted: Array, given: Array, smoothing: Smoothing) -> Array:
    """As in Foster et al. (2006)."""
    if smoothing == "good-turing":
        ranks = np.arange(_GOOD_TURING_BELOW)
        seen = np.bincount(np.minimum(counts, _GOOD_TURING_BELOW + 1), minlength=_GOOD_TURING_BELOW + 2) + 0.1
        factors = np.maximum.accumulate((ranks[1:] + 1) * seen[2:-1] / (ranks[1:] * seen[1:-2]))
        return counts * np.array([0, *np.minimum(factors, 1), 1])[np.minimum(counts, _GOOD_TURING_BELOW)]
    if smoothing == "kneser-ney":
        discounts = fit_discounts(counts)
        taken = (FALLBACK_DISCOUNTS if discounts is None else discounts)[np.minimum(counts, 3)]
        return counts - taken + np.bincount(given, taken)[given] * np.bincount(predicted)[predicted] / len(counts)
    return counts


def _best_of_each(groups: Array, merits: Array, most: int) -> Array:
    """Whether each is among the `most` best of its group."""
    crowded = np.flatnonzero(np.bincount(groups)[groups] > most)
    ranked = crowded[np.lexsort((-merits[crowded], groups[crowded]))]
    kept = np.ones(len(groups), np.bool_)
    kept[ranked] = np.arange(len(ranked)) - np.searchsorted(groups[ranked], groups[ranked]) < most
    return kept


def _reordering(pair_of: Array, counts: Array, codes: Array, settings: TableSettings) -> tuple[Array, Array]:
    """Each pair's row, and the rows: one for each way to be seen once, then one for each pair that was seen more."""
    rows = _CODES - 1 + np.cumsum(counts > 1)
    row_of = np.where(counts[pair_of] > 1, rows[pair_of], codes)
    rows[pair_of], repeated = row_of, row_of >= _CODES
    row_of, counted = (np.append(np.arange(_CODES), own[repeated]) for own in (row_of, codes))
    columns = [np.empty((row_of.max() + 1, 0))]
    for model in settings.reordering_models:
        classes = model.class_of.max() + 1
        for neighbour in model.neighbours:
            class_of = model.class_of[np.arange(_CODES) >> 2 * neighbour & 3]
            tallies = np.bincount(row_of * classes + class_of[counted], minlength=len(columns[0]) * classes)
            seen = np.bincount(class_of, np.bincount(codes, minlength=_CODES)) + 1
            prior = _EVEN_PRIOR if settings.smoothing == "none" else _USUAL_PRIOR * seen / seen.sum()
            tallies = tallies.reshape(-1, classes) + prior
            columns.append(np.log(tallies / tallies.sum(1, keepdims=True), dtype=np.float32))
    return rows, np.hstack(columns, dtype=np.float32)
