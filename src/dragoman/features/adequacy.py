"""Adequacy features: how far the lexicon and the phrase table bear out whole translations, from whichever system."""

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.trie import ABSENT, ROOT, find_child
from dragoman.core.vocabulary import UNK
from dragoman.phrase.extraction import MAX_PHRASE_LENGTH
from dragoman.phrase.features import Phrases
from dragoman.phrase.lexicon import Lexicon
from dragoman.phrase.table import PhraseTable

_PROBABILITY_FLOOR = 1e-3  # of a word that nothing explains
_UNCOVERED_WORD_SCORE = -10.0
_DIAGONAL_TENSION = 4.0  # as in fast_align
_BACKWARD = 0  # the column of p(source | target) among the phrase table's scores
_FORWARD = 2  # that of p(target | source)


def score_with_lexicon(
    lexicon: Lexicon, sources: Ragged, sentences: Array, translations: Ragged
) -> tuple[Array, Ragged]:
    """Return the lexical scores [translations, 2] of whole translations, and a guess at their word alignments.

    The scores sum the log-probability of each source word, then of each target word, given its best partner.
    `sentences` holds the source index of each translation, in ascending order.
    """
    scores = np.zeros((len(translations), 2))
    aligned_to = np.full(len(translations.values), -1)
    boundaries = np.searchsorted(sentences, np.arange(1, len(sources)))
    for source, rows in zip(sources, np.split(np.arange(len(sentences)), boundaries), strict=True):
        targets = translations.take(rows)
        if not len(source) or not len(targets.values):
            scores[rows] = np.log(_PROBABILITY_FLOOR) * np.stack([np.full(len(rows), len(source)), targets.lengths], 1)
            continue
        word_types, type_ids = np.unique(targets.values, return_inverse=True)
        probabilities = lexicon.look_up(source, word_types[:, None])  # [target word types, source words, 2]
        is_copied_oov = (word_types[:, None] == source) & ~lexicon.knows(source) & (source != UNK)
        probabilities[is_copied_oov] = 1
        has_words = targets.lengths > 0
        best_backward = np.zeros((len(targets), len(source)), np.float32)
        best_backward[has_words] = np.maximum.reduceat(probabilities[type_ids, :, 0], targets.offsets[:-1][has_words])
        best_forward = probabilities[..., 1].max(axis=1)
        scores[rows, 0] = np.log(best_backward + _PROBABILITY_FLOOR).sum(axis=1)
        scores[rows, 1] = targets.sums(np.log(best_forward + _PROBABILITY_FLOOR)[type_ids])

        target_positions = (targets.places + 0.5) / targets.lengths[targets.rows]
        source_positions = (np.arange(len(source)) + 0.5) / len(source)
        diagonal_prior = np.exp(-_DIAGONAL_TENSION * abs(target_positions[:, None] - source_positions))
        link_scores = np.sqrt(probabilities.prod(axis=2))[type_ids] * diagonal_prior
        has_partner = link_scores.max(axis=1) > _PROBABILITY_FLOOR
        first_word = translations.offsets[rows[0]]
        aligned_to[first_word : first_word + len(type_ids)] = np.where(has_partner, link_scores.argmax(axis=1), -1)
    is_aligned = aligned_to >= 0
    links = np.stack([aligned_to, translations.places], axis=1)[is_aligned].astype(np.int32)
    return scores, Ragged(links, np.append(0, np.cumsum(is_aligned))[translations.offsets])


def score_phrase_coverage(table: PhraseTable, sources: Ragged, translations: Phrases) -> Array:
    """Return the phrase coverage scores [translations, 2] of whole translations.

    They are the log-probability of the best segmentation of the source, then of the target, into the sides of phrase
    pairs that the two sentences hold. An uncovered word costs a fixed amount, or half of that if it is copied.
    """
    targets = translations.words
    scores = np.empty((len(translations), 2))
    max_length = max(sources.lengths.max(), targets.lengths.max())
    span_scores = np.empty((2, max_length + 1, MAX_PHRASE_LENGTH + 1))
    _score_coverage(
        table,
        sources.values.astype(np.int32),
        sources.offsets,
        targets.values.astype(np.int32),
        targets.offsets,
        translations.sentences,
        span_scores,
        scores,
    )
    return scores


@kernel
def _score_coverage(
    table: PhraseTable,
    source_words: Array,
    source_offsets: Array,
    target_words: Array,
    target_offsets: Array,
    sentences: Array,
    span_scores: Array,
    scores: Array,
) -> None:
    """Fill in `scores`. `span_scores` [side, start, length] is scratch space for the best score of each span."""
    source_spans = span_scores[0]
    target_spans = span_scores[1]
    for row in range(len(sentences)):
        source = source_words[source_offsets[sentences[row]] : source_offsets[sentences[row] + 1]]
        target = target_words[target_offsets[row] : target_offsets[row + 1]]
        _reset_spans(source_spans, source, target)
        _reset_spans(target_spans, target, source)
        word_filter = 0  # a Bloom filter of the target's words, which rules out most phrases
        for word in target:
            word_filter |= 1 << int(word & 63)
        for start in range(len(source)):
            node = ROOT
            for length in range(1, min(MAX_PHRASE_LENGTH, len(source) - start) + 1):
                node = find_child(table.source_keys, node, source[start + length - 1])
                if node == ABSENT:
                    break
                for entry in range(table.entry_offsets[node], table.entry_offsets[node + 1]):
                    phrase = table.target_words[table.target_offsets[entry] : table.target_offsets[entry + 1]]
                    size = len(phrase)
                    for j in range(len(target) - size + 1 if word_filter >> (phrase[0] & 63) & 1 else 0):
                        if target[j] == phrase[0] and _starts_with(target[j:], phrase):
                            backward = table.scores[entry, _BACKWARD]
                            forward = table.scores[entry, _FORWARD]
                            source_spans[start, length] = max(source_spans[start, length], backward)
                            target_spans[j, size] = max(target_spans[j, size], forward)
        scores[row, 0] = _best_segmentation(source_spans, len(source))
        scores[row, 1] = _best_segmentation(target_spans, len(target))


@inlined
def _reset_spans(spans: Array, words: Array, other_side: Array) -> None:
    """Give each span of `words` the score that it has before any phrase pair covers it."""
    for start in range(len(words)):
        for length in range(spans.shape[1]):
            spans[start, length] = _UNCOVERED_WORD_SCORE if length == 1 else -np.inf
        for other_word in other_side:
            if other_word == words[start] and other_word != UNK:
                spans[start, 1] = _UNCOVERED_WORD_SCORE / 2


@inlined
def _starts_with(words: Array, phrase: Array) -> bool:
    matched = 0
    while matched < len(phrase) and words[matched] == phrase[matched]:
        matched += 1
    return matched == len(phrase)


@inlined
def _best_segmentation(spans: Array, size: int) -> float:
    """Return the Viterbi score of `size` words. The cells of length zero take the best score of each suffix."""
    spans[size, 0] = 0
    for start in range(size - 1, -1, -1):
        for length in range(1, min(spans.shape[1], size - start + 1)):
            spans[start, 0] = max(spans[start, 0], spans[start, length] + spans[start + length, 0])
    return spans[0, 0]
