"""Telling which of a model's own languages a text is in, by the words that each was seen to use."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import regex

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\u200c\u200d]*")
_WORDS_KEPT = 3000
_UNSEEN = 1e-6


def usual_words(texts: Iterable[str]) -> dict[str, float]:
    """The commonest, each with its share of all the words."""
    counts = Counter(word for text in texts for word in _WORD.findall(text.casefold()))
    total = counts.total()
    return {word: float(f"{count / total:.3g}") for word, count in counts.most_common(_WORDS_KEPT)}


def is_in_another_language(text: str, language: str, words_by_language: Mapping[str, Mapping[str, float]]) -> bool:
    """By naive Bayes. A text that gives no sign is taken to be in `language`."""
    words = _WORD.findall(text.casefold())
    scores = {
        name: sum(math.log(shares.get(word, 0) + _UNSEEN) for word in words)
        for name, shares in words_by_language.items()
    }
    return max(scores.values()) > scores[language]
