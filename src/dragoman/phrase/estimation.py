"""Phrase scoring: from a word-aligned corpus to a phrase table and its lexicalised reordering table."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.threads import parallel_map
from dragoman.core.trie import Trie
from dragoman.ngram.kneser_ney import FALLBACK_DISCOUNTS, fit_discounts
from dragoman.phrase.extraction import MAX_PHRASE_LENGTH, OCCURRENCE, extract_phrase_pairs
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.reordering import HIERARCHICAL, WORD_BASED, ReorderingModel
from dragoman.phrase.sampling import sample_spans
from dragoman.phrase.table import PhraseTable

Smoothing = Literal["kneser-ney", "good-turing", "none"]

_REORDERING_MODELS = {
    "both": [WORD_BASED, HIERARCHICAL],
    "word": [WORD_BASED],
    "hierarchical": [HIERARCHICAL],
    "none": [],
}
_GOOD_TURING_LIMIT = 10  # counts from here on are not discounted
_UNIFORM_PRIOR = 0.5  # is added to the count of each orientation, as in Moses
_CORPUS_PRIOR = 2.0  # or else this is shared among them, as they are in the whole corpus
_ORIENTATION_CODES = 256  # the values of an occurrence's `orientations`
_PRUNING_WEIGHTS = np.array([1, 0.5, 2, 0.5], np.float32)  # of the four scores, to rank a phrase's translations
_LOW_HALF = 0xFFFFFFFF


class TableSettings(SettingsGroup):
    """How phrase pairs are extracted, scored and pruned."""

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
        """The models that the setting `reordering` names."""
        return _REORDERING_MODELS[self.reordering]


def estimate_table(corpus: AlignedCorpus, lexicon: Lexicon, settings: TableSettings, threads: int) -> PhraseTable:
    """Extract the phrase pairs of `corpus`, and give each its translation and reordering scores (Koehn et al. 2003)."""
    sample = sample_spans(corpus.sources, settings.phrase_length)
    lexical_sums = [np.append(0, np.cumsum(log_weights)) for log_weights in lexicon.log_lexical_weights(corpus)]
    occurrences = extract_phrase_pairs(corpus, settings.phrase_length, threads, sample and sample.length_bits)
    if settings.word_fallback:
        occurrences = np.concatenate([occurrences, _word_fallbacks(corpus, occurrences)])
    spans = [(occurrences[f"{side}_start"], occurrences[f"{side}_length"]) for side in ("source", "target")]
    (sources, source_nodes), (targets, target_nodes) = parallel_map(
        lambda side: Trie.from_spans(corpus.sides[side].values, *spans[side]), (0, 1), threads
    )
    (pair_keys, pair_of), (link_patterns, pattern_of) = parallel_map(
        _number_distinct, (source_nodes.astype(np.int64) << 32 | target_nodes, occurrences["links"]), threads
    )
    del source_nodes, target_nodes
    # From here on, arrays have a row for each distinct pair, and lists have an array for each side.
    phrases = [pair_keys >> 32, pair_keys & _LOW_HALF]
    pair_counts = np.bincount(pair_of)
    representatives = _with_most_frequent_links(pair_of, pattern_of, link_patterns)
    # A sampled pair stands for more in the corpus, which matters where different sources are compared.
    weights = sample.weights(*(column[representatives[0]] for column in spans[0])) if sample else 1
    marginals = [np.bincount(nodes, pair_counts * weights)[nodes] for nodes in phrases]

    scores = np.empty((len(pair_keys), 4), np.float32)
    for side, prefix_sums in enumerate(lexical_sums):
        smoothed = _smooth_counts(pair_counts, phrases[side], phrases[1 - side], settings.smoothing)
        scores[:, 2 * side] = np.log(smoothed * weights / marginals[1 - side])
        starts, lengths = (column[representatives[side]] for column in spans[side])
        scores[:, 2 * side + 1] = prefix_sums[starts + lengths] - prefix_sums[starts]

    kept = _is_in_top_k(phrases[0], scores @ _PRUNING_WEIGHTS, settings.translations_kept)
    reordering_rows, reordering = _estimate_reordering(pair_of, pair_counts, occurrences["orientations"], settings)
    return PhraseTable.build(
        sources,
        phrases[0][kept],
        targets.sequences(phrases[1][kept]),
        scores[kept],
        np.stack([marginals[1][kept], marginals[0][kept], (pair_counts * weights)[kept]], 1, dtype=np.float32),
        (reordering_rows[kept], reordering),
        (pattern_of[representatives[1][kept]], _link_lists(link_patterns)),
    )


def _number_distinct(values: Array) -> tuple[Array, Array]:
    """Return the distinct values, ascending, and the index of each value among them."""
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, indices.astype(np.int32)


def _word_fallbacks(corpus: AlignedCorpus, occurrences: Array) -> Array:
    """Return a one-word occurrence for each link of a source word that was never extracted alone.

    Without them, such a word would be an OOV wherever its neighbours are new.
    """
    words = corpus.sources.values
    linked_tokens = corpus.linked_tokens(0)
    extracted_alone = words[occurrences["source_start"][occurrences["source_length"] == 1]]
    is_missing = ~np.isin(words[linked_tokens], extracted_alone)
    fallbacks = np.zeros(is_missing.sum(), OCCURRENCE)
    fallbacks["source_start"] = linked_tokens[is_missing]
    fallbacks["target_start"] = corpus.linked_tokens(1)[is_missing]
    fallbacks["source_length"] = 1
    fallbacks["target_length"] = 1
    fallbacks["links"] = 1
    return fallbacks


def _link_matrices(link_patterns: Array) -> Array:
    """Unpack 64-bit patterns into alignment matrices, as [patterns, source position, target position]."""
    bits = np.unpackbits(link_patterns.astype("<u8").view(np.uint8), bitorder="little")
    return bits.reshape(-1, MAX_PHRASE_LENGTH, MAX_PHRASE_LENGTH).transpose(0, 2, 1)


def _link_lists(link_patterns: Array) -> Ragged:
    """Unpack 64-bit patterns into lists [links, 2] of a source and a target position, in target order."""
    rows, targets, sources = np.nonzero(_link_matrices(link_patterns).transpose(0, 2, 1))
    return Ragged(np.stack([sources, targets], 1), np.searchsorted(rows, np.arange(len(link_patterns) + 1)))


def _with_most_frequent_links(pair_of: Array, pattern_of: Array, link_patterns: Array) -> list[Array]:
    """Return for each side an occurrence of each phrase pair that has the pair's most frequent word alignment.

    A tie goes the way that it does in Moses: to the greatest, comparing the list of each word's links in turn.
    """
    variants, variant_of = _number_distinct(pair_of.astype(np.int64) << 32 | pattern_of)
    variant_pairs = variants >> 32
    variant_counts = np.bincount(variant_of)
    examples = np.empty(len(variants), np.int32)
    examples[variant_of] = np.arange(len(variant_of))
    first_variants = np.flatnonzero(np.diff(variant_pairs, prepend=-1))
    bytes_in_list_order = sorted(range(256), key=lambda bits: [bit for bit in range(8) if bits >> bit & 1])
    rank_of_byte = np.argsort(bytes_in_list_order).astype(np.uint8)

    representatives = []
    for other_axis in (2, 1):
        link_bytes = np.packbits(_link_matrices(link_patterns), other_axis, bitorder="little")
        word_ranks = np.ascontiguousarray(rank_of_byte[link_bytes.reshape(-1, MAX_PHRASE_LENGTH)])
        _, pattern_ranks = _number_distinct(word_ranks.view(">u8")[:, 0])
        priorities = variant_counts << 32 | pattern_ranks[variants & _LOW_HALF]
        is_best = priorities == np.maximum.reduceat(priorities, first_variants)[variant_pairs]
        representatives.append(examples[is_best])
    return representatives


def _smooth_counts(counts: Array, predicted: Array, condition: Array, smoothing: Smoothing) -> Array:
    """Return the smoothed count of each phrase pair, for p(predicted | condition) (Foster et al. 2006)."""
    if smoothing == "good-turing":
        limit = _GOOD_TURING_LIMIT
        r = np.arange(1, limit)
        count_of_counts = np.bincount(np.minimum(counts, limit + 1), minlength=limit + 2) + 0.1
        factors = np.maximum.accumulate((r + 1) * count_of_counts[r + 1] / (r * count_of_counts[r]))
        return counts * np.array([0, *np.minimum(factors, 1), 1])[np.minimum(counts, limit)]
    if smoothing == "kneser-ney":
        discounts = fit_discounts(counts)
        if discounts is None:
            discounts = FALLBACK_DISCOUNTS
        pair_discounts = discounts[np.minimum(counts, 3)]
        backoff_mass = np.bincount(condition, pair_discounts)[condition]
        continuation_counts = np.bincount(predicted)[predicted]
        return counts - pair_discounts + backoff_mass * continuation_counts / len(counts)
    return counts


def _is_in_top_k(groups: Array, scores: Array, k: int) -> Array:
    """Return whether each score is among the `k` best of its group."""
    in_large_group = np.flatnonzero(np.bincount(groups)[groups] > k)
    ranked = in_large_group[np.lexsort((-scores[in_large_group], groups[in_large_group]))]
    ranks = np.arange(len(ranked)) - np.searchsorted(groups[ranked], groups[ranked])
    is_kept = np.ones(len(groups), np.bool_)
    is_kept[ranked] = ranks < k
    return is_kept


def _estimate_reordering(
    pair_of: Array, pair_counts: Array, codes: Array, settings: TableSettings
) -> tuple[Array, Array]:
    """Return each pair's row of the lexicalised reordering table, and that table.

    `codes` are the occurrences' orientations. Pairs that were seen once share a row for each code, and each other
    pair has its own.
    """
    all_codes = np.arange(_ORIENTATION_CODES)
    pair_rows = _ORIENTATION_CODES - 1 + np.cumsum(pair_counts > 1)
    occurrence_rows = np.where(pair_counts[pair_of] > 1, pair_rows[pair_of], codes)
    pair_rows[pair_of] = occurrence_rows
    is_repeated = occurrence_rows >= _ORIENTATION_CODES
    event_rows = np.append(all_codes, occurrence_rows[is_repeated])
    event_codes = np.append(all_codes, codes[is_repeated])
    row_count = event_rows.max() + 1

    columns = [np.empty((row_count, 0))]
    for model in settings.reordering_models:
        classes = model.class_of.max() + 1
        for neighbour in model.neighbours:
            class_of_code = model.class_of[all_codes >> 2 * neighbour & 3]
            counts = np.bincount(event_rows * classes + class_of_code[event_codes], minlength=row_count * classes)
            corpus_counts = np.bincount(class_of_code, np.bincount(codes, minlength=_ORIENTATION_CODES)) + 1
            corpus_prior = _CORPUS_PRIOR * corpus_counts / corpus_counts.sum()
            smoothed = counts.reshape(-1, classes) + (_UNIFORM_PRIOR if settings.smoothing == "none" else corpus_prior)
            columns.append(np.log(smoothed / smoothed.sum(1, keepdims=True), dtype=np.float32))
    return pair_rows, np.hstack(columns, dtype=np.float32)
