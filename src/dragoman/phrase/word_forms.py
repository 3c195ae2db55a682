"""Scores of a phrase pair that read the spelling of its words, for languages in which most forms of a word are unseen.

To the table's probabilities, `house` and `houses` have nothing in common. These scores pool the evidence of all forms
through their character n-grams. They are also the expected gain in chrF, as in minimum Bayes risk decoding with a
linear metric (Tromble et al. 2008), but are known before search.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.core.ragged import Ragged
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.phrase.table import PhraseTable

WORD_FORMS = "WordForms0"
WORD_FORM_WEIGHTS = {
    "characters": -0.008,
    "rarity": -0.1,
    "punctuation": -0.15,
    "untranslated": -0.15,
    "usual_ngrams": 0.08,
    "target_ngrams": 0.2,
    "source_ngrams": 0.05,
    "target_words": 0.1,
}
"""The scores in their order, each with a weight near where tuning ends for most languages."""

_ORDERS = 6  # as in chrF
_MAX_SPELLING = 40  # characters of a word whose n-grams count
_PRIOR_SENTENCES = 4.0  # a word that is seen so often gets half the credit of its evidence
_TALLY = record(owner=np.int64, sentence=np.int64, count=np.int64)  # of an n-gram, in the sentences of one source word


def score_word_forms(table: PhraseTable, corpus: AlignedCorpus, spellings: Sequence[str]) -> Array:
    """Return [entries, WORD_FORM_WEIGHTS] for a table that was extracted from `corpus`.

    characters     the length of the target
    rarity         one over the count of the source
    punctuation    the marks that only one side has
    untranslated   the target words that are words of the source language, names aside
    usual_ngrams   how many of the target's character n-grams any reference is expected to have
    target_ngrams  how many more of them the reference of a sentence with the linked source words has
    source_ngrams  the same, summed over the source words and not the target words
    target_words   the same as `target_ngrams`, for whole words
    """
    entries = np.arange(table.size)
    pairs = AlignedCorpus(table.sources.sequences(table.source_nodes(entries)), table.targets, table.links(entries))
    source_tokens, target_tokens = map(pairs.linked_tokens, (0, 1))
    link_keys = pairs.sources.values[source_tokens].astype(np.int64) << 32 | pairs.targets.values[target_tokens]
    word_pairs, pair_of_link = np.unique(link_keys, return_inverse=True)
    usual_matches, gains = _expect_matches(corpus, spellings, word_pairs)

    def sum_over_target(by_word: Array) -> Array:
        return pairs.targets.sums(by_word[pairs.targets.values])

    def sum_best_links(side: Ragged, tokens: Array, column: int) -> Array:
        best = np.zeros(len(side.values))
        np.maximum.at(best, tokens, gains[pair_of_link, column])
        return side.sums(best)

    source_counts, target_counts = (np.bincount(side.values, minlength=len(spellings)) for side in corpus.sides)
    is_common_word = np.array([len(spelling) > 1 and spelling.islower() for spelling in spellings])
    columns = [
        sum_over_target(np.array(list(map(len, spellings)))),
        1 / table.counts[:, 1],
        _count_unmatched_marks(pairs, spellings),
        sum_over_target(is_common_word & (2 * source_counts >= target_counts)),
        sum_over_target(usual_matches),
        sum_best_links(pairs.targets, target_tokens, 0),
        sum_best_links(pairs.sources, source_tokens, 0),
        sum_best_links(pairs.targets, target_tokens, 1),
    ]
    return np.column_stack(columns).astype(np.float32)


def _count_unmatched_marks(pairs: AlignedCorpus, spellings: Sequence[str]) -> Array:
    """Count for each phrase pair the punctuation marks that one side has more of than the other."""
    _, marks = np.unique(spellings, return_inverse=True)  # a mark is the same whichever neighbour it touches
    is_mark = np.array([bool(spelling) and not any(map(str.isalnum, spelling)) for spelling in spellings])
    source_keys, target_keys = ((side.rows << 32 | marks[side.values])[is_mark[side.values]] for side in pairs.sides)
    keys, key_of = np.unique(np.append(source_keys, target_keys), return_inverse=True)
    surpluses = np.bincount(key_of, np.repeat([1, -1], [len(source_keys), len(target_keys)]))
    return np.bincount(keys >> 32, abs(surpluses), len(pairs.sources))


def _expect_matches(corpus: AlignedCorpus, spellings: Sequence[str], word_pairs: Array) -> tuple[Array, Array]:
    """Return each word's expected n-gram matches with any target, and [word pairs, 2]: what the source word adds to
    them, and to the chance of the whole word. `word_pairs` are the ascending keys `source << 32 | target`.
    """
    ngram_ids = defaultdict[str, int](count().__next__)
    in_use = {*np.unique(corpus.targets.values).tolist(), *(word_pairs & 0xFFFFFFFF).tolist()}
    ngrams = Ragged.from_rows([
        [ngram_ids[ngram] for ngram in _list_ngrams(spelling)] if word in in_use else []
        for word, spelling in enumerate(spellings)
    ])  # fmt: skip
    postings = np.unique(corpus.sources.values.astype(np.int64) << 32 | corpus.sources.rows)
    sentences = Ragged(postings & 0xFFFFFFFF, np.searchsorted(postings >> 32, np.arange(len(spellings) + 1)))
    tallies = np.full((len(ngram_ids), 3), -1, np.int64).view(_TALLY)[:, 0]
    shares = np.zeros(len(ngram_ids))
    gains = np.zeros((len(word_pairs), 2))
    _sum_gains(
        (corpus.targets.values, corpus.targets.offsets, ngrams.values, ngrams.offsets),
        sentences.values,
        sentences.offsets,
        word_pairs,
        tallies,
        shares,
        gains,
    )
    return ngrams.sums(shares[ngrams.values] * (ngrams.places > 0)) / _ORDERS, gains


def _list_ngrams(spelling: str) -> list[str]:
    """List the whole word, marked by a space, and then its character n-grams."""
    word = spelling.lower()[:_MAX_SPELLING]
    orders = range(1, _ORDERS + 1)
    return [f" {word}", *(word[start : start + n] for n in orders for start in range(len(word) - n + 1))]


@kernel
def _sum_gains(
    texts: tuple[Array, Array, Array, Array],
    sentences: Array,
    sentence_offsets: Array,
    word_pairs: Array,
    tallies: Array,
    shares: Array,
    gains: Array,
) -> None:
    """Fill in the share of the targets that have each n-gram, and then the `gains` of each pair of words.

    `texts` are the words of each target and the n-grams of each word. `sentences` are those of each source word.
    """
    _, target_offsets, ngrams, ngram_offsets = texts
    sentence_count = len(target_offsets) - 1
    for sentence in range(sentence_count):
        _tally_ngrams(texts, sentence, -2, tallies)
    for ngram in range(len(tallies)):
        shares[ngram] = max(tallies[ngram].count, 0) / sentence_count

    for row in range(len(word_pairs)):
        source = word_pairs[row] >> 32
        target = word_pairs[row] & 0xFFFFFFFF
        with_source = sentences[sentence_offsets[source] : sentence_offsets[source + 1]]
        if row == 0 or source != word_pairs[row - 1] >> 32:
            for sentence in with_source:
                _tally_ngrams(texts, sentence, source, tallies)
        for place in range(ngram_offsets[target], ngram_offsets[target + 1]):
            tally = tallies[ngrams[place]]
            surplus = (tally.count if tally.owner == source else 0) - len(with_source) * shares[ngrams[place]]
            gain = surplus / (len(with_source) + _PRIOR_SENTENCES)
            if place == ngram_offsets[target]:
                gains[row, 1] = gain
            else:
                gains[row, 0] += gain / _ORDERS


@inlined
def _tally_ngrams(texts: tuple[Array, Array, Array, Array], sentence: int, owner: int, tallies: Array) -> None:
    """Count each n-gram of a target once for `owner`. The count that another owner left starts again."""
    words, word_offsets, ngrams, ngram_offsets = texts
    for word in words[word_offsets[sentence] : word_offsets[sentence + 1]]:
        for ngram in ngrams[ngram_offsets[word] : ngram_offsets[word + 1]]:
            tally = tallies[ngram]
            tally.count = tally.count + (tally.sentence != sentence) if tally.owner == owner else 1
            tally.owner = owner
            tally.sentence = sentence
