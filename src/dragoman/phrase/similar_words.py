"""Finding the words that are spelt most like another, which are often other forms of its stem."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

_ORDERS = range(2, 6)
_MAX_LENGTH = 40
_MIN_SIMILARITY = 0.15


class SimilarWords:
    """An index of words by their character n-grams, wherever they stand, since a language may inflect at either end.

    Similarity is the cosine under inverse document frequency, so the affixes that many words have count for little.
    """

    def __init__(self, words: Sequence[str]) -> None:
        postings = defaultdict(list)
        for row, word in enumerate(words):
            for ngram in _character_ngrams(word):
                postings[ngram].append(row)
        self._postings = dict(postings)
        self._size = len(words)
        rows = [row for listed in postings.values() for row in listed]
        counts = np.array(list(map(len, postings.values())), np.int64)
        self._norms = np.sqrt(np.bincount(rows, np.repeat(np.log((len(words) + 1) / counts) ** 2, counts), len(words)))

    def find(self, word: str, count: int) -> list[tuple[int, float]]:
        """Return up to `count` rows of the index with their similarities to `word`, the most similar first."""
        products = np.zeros(self._size)
        squared_norm = 0.0
        for ngram in _character_ngrams(word):
            rows = self._postings.get(ngram, [])
            squared_weight = math.log((self._size + 1) / max(len(rows), 1)) ** 2
            products[rows] += squared_weight
            squared_norm += squared_weight
        similarities = products / np.maximum(self._norms * math.sqrt(squared_norm), 1e-9)
        near = np.flatnonzero(similarities > _MIN_SIMILARITY)
        nearest = near[np.argsort(-similarities[near], kind="stable")[:count]]
        return list(zip(nearest.tolist(), similarities[nearest].tolist(), strict=True))


def fold_spelling(word: str) -> str:
    """Return a word in lower case and without accents, which move as a word is inflected."""
    decomposed = unicodedata.normalize("NFD", word[:_MAX_LENGTH].lower())
    return "".join(character for character in decomposed if not "\u0300" <= character <= "\u036f")


def _character_ngrams(word: str) -> list[str]:
    padded = f" {fold_spelling(word)} "
    return list(dict.fromkeys(padded[start : start + n] for n in _ORDERS for start in range(len(padded) - n + 1)))
