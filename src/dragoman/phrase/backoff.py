"""Translation options for a word that the table serves badly, after the back-off models of Yang and Kirchhoff (2006).

A rare or unknown word may take the translations of words that are spelt like it, or be copied as a loan. A word that
is often unaligned, such as an article, may be left out. Each choice has its features, so tuning decides among them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import eq

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.phrase.constraints import SuppliedPhrase
from dragoman.phrase.features import Sources
from dragoman.phrase.lexicon import NULL, Lexicon
from dragoman.phrase.similar_words import SimilarWords, fold_spelling
from dragoman.phrase.table import PhraseTable
from dragoman.text.characters import JOINER, has_letters
from dragoman.text.word_pipeline import PLACEHOLDER_ID, WordPipeline

BACKOFF = "Backoff0"
BACKOFF_WEIGHTS = {
    "guess": -0.05,
    "guess_of_known": -0.15,
    "similarity": 0.2,
    "common_prefix": 0.2,
    "copy": -0.3,
    "copy_length": -0.005,
    "copy_of_known": -0.5,
    "copy_of_name": 0.9,
    "deletion": -0.22,
    "deletion_probability": 0.15,
    "deletion_length": -0.04,
}
"""The table's last scores in their order, each with a weight near where tuning ends for most languages."""

_MAX_RARE_COUNT = 3
_SIMILAR_WORDS = 12
_MAX_GUESSES = 8
_MAX_GUESS_LENGTH = 2
_SIMILARITY_EXPONENT = 3
_MIN_UNALIGNED_SHARE = 0.3  # of a word's occurrences, for it to be left out
_MIN_SHARE_OF_UNALIGNED = 0.01  # of all unaligned words; a word that is never linked has no count to show it common
_WORDS_CACHED = 2**15
_FORWARD = slice(2, 4)  # of the scores: p(target | source), and its lexical weight

_Option = tuple[tuple[int, ...], Array]
"""Some target words, and all the scores of their entry."""


class Backoff:
    """The source of back-off options for a table whose last scores are theirs. Threads may share one."""

    def __init__(self, table: PhraseTable, lexicon: Lexicon, pipeline: WordPipeline) -> None:
        self._table = table
        self._lexicon = lexicon
        self._pipeline = pipeline
        self._spellings = pipeline.bare_spellings()
        conventions = pipeline.rules.conventions
        self._copies_names = not conventions or conventions.copies_names
        self._options_of = lru_cache(_WORDS_CACHED)(lambda *word: list(self._list_options(*word)))

    def supply(self, sources: Ragged, supplied: Sequence[Sequence[SuppliedPhrase]]) -> list[list[SuppliedPhrase]]:
        """Return the phrases of each source, followed by options for the words that those leave alone."""
        sentences = sources.sentences if isinstance(sources, Sources) else ()
        extended = []
        for row, (ids, phrases) in enumerate(zip(sources.to_lists(), supplied, strict=True)):
            words = self._pipeline.pieces(sentences[row]) if sentences else list(map(self._spell, ids))
            taken = {place for phrase in phrases for place in range(phrase.start, phrase.end)}
            places = [place for place, word in enumerate(ids) if word != PLACEHOLDER_ID and has_letters(words[place])]
            longest = max(places, key=lambda place: len(words[place]), default=0)  # so that some word is left
            options = [
                SuppliedPhrase(place, place + 1, target, scores, is_required=False)
                for place in places
                if place not in taken
                for target, scores in self._options_of(ids[place], words[place].strip(JOINER), place == places[0])
                if target or place != longest
            ]
            extended.append([*phrases, *options])
        return extended

    @cached_property
    def _entries(self) -> dict[int, range]:
        """The entries of each source word by itself."""
        table = self._table
        nodes = slice(1, table.sources.level_offsets()[2])
        bounds = table.entry_offsets[nodes].tolist(), table.entry_offsets[1:][nodes].tolist()
        entries = zip(table.sources.words[nodes].tolist(), map(range, *bounds), strict=True)
        return {word: listed for word, listed in entries if listed}

    @cached_property
    def _index(self) -> tuple[list[int], SimilarWords]:
        """The source words that may lend their translations, and an index of their spellings."""
        words = [word for word in self._entries if has_letters(self._spellings[word])]
        return words, SimilarWords([self._spellings[word] for word in words])

    def _spell(self, word: int) -> str:
        return self._spellings[word] if word < len(self._spellings) else ""

    def _count(self, word: int) -> float:
        return float(self._table.counts[self._entries[word][0], 1]) if word in self._entries else 0

    def _list_options(self, word: int, spelling: str, is_first: bool) -> Iterator[_Option]:
        count = self._count(word)
        is_name = spelling[0].isupper() and not is_first and self._copies_names
        if is_name and not count:  # with no option, it is copied
            return
        share_of_unaligned, unaligned_share = self._lexicon.look_up(word, NULL).tolist()
        is_rare = count <= _MAX_RARE_COUNT and (count > 0 or share_of_unaligned < _MIN_SHARE_OF_UNALIGNED)
        if is_rare and not is_name:
            yield from self._guess(word, spelling)
        if count <= _MAX_RARE_COUNT or is_name:
            values = {"copy_length": len(spelling), "copy_of_known": math.log2(1 + count), "copy_of_name": is_name}
            yield (word,), self._scores(copy=1, **values)
        if unaligned_share > _MIN_UNALIGNED_SHARE and not is_rare and not is_name:
            values = {"deletion_probability": math.log(unaligned_share), "deletion_length": len(spelling)}
            yield (), self._scores(deletion=1, **values)

    def _guess(self, word: int, spelling: str) -> Iterator[_Option]:
        """Yield the likeliest translations of similar words. Each has the scores of the entry that gave it most."""
        table = self._table
        words, index = self._index
        similar = [(words[row], cosine) for row, cosine in index.find(spelling, _SIMILAR_WORDS) if words[row] != word]
        weights = [cosine**_SIMILARITY_EXPONENT * math.sqrt(self._count(other)) for other, cosine in similar]
        probabilities = Counter[tuple[int, ...]]()
        donors = defaultdict(list)
        for (other, cosine), weight in zip(similar, weights, strict=True):
            entries = self._entries[other]
            shares = weight / sum(weights) * np.exp(table.scores[entries.start : entries.stop, _FORWARD].mean(axis=1))
            for place in np.argsort(-shares, kind="stable")[: 2 * _MAX_GUESSES].tolist():
                target = tuple(table.targets[entries[place]].tolist())
                if len(target) <= _MAX_GUESS_LENGTH and all(has_letters(self._spellings[token]) for token in target):
                    probabilities[target] += shares[place]
                    donors[target].append((shares[place], entries[place], other, cosine))
        folded = fold_spelling(spelling)
        for target, probability in probabilities.most_common(_MAX_GUESSES):
            _, entry, other, cosine = max(donors[target])
            prefix_length = sum(takewhile(bool, map(eq, folded, fold_spelling(self._spellings[other]))))
            scores = table.scores[entry] + self._scores(
                guess=1,
                guess_of_known=word in self._entries,
                similarity=math.log(cosine),
                common_prefix=prefix_length / len(folded),
            )
            scores[_FORWARD] = math.log(probability)
            yield target, scores

    def _scores(self, **values: float) -> Array:
        """Return the scores of an entry that has these features of back-off, and no others."""
        scores = np.zeros(self._table.scores.shape[1], np.float32)
        scores[-len(BACKOFF_WEIGHTS) :] = [values.get(name, 0) for name in BACKOFF_WEIGHTS]
        return scores
