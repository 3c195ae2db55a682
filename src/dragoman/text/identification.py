"""Language identification among a model's own languages, by the words that each had in training."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import regex

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\u200c\u200d]*")
_WORDS_KEPT = 3000
_UNSEEN_WORD_PROBABILITY = 1e-6


def usual_words(texts: Iterable[str]) -> dict[str, float]:
    """Return the commonest words of `texts`, each with its relative frequency."""
    counts = Counter(word for text in texts for word in _WORD.findall(text.casefold()))
    total = counts.total()
    return {word: float(f"{count / total:.3g}") for word, count in counts.most_common(_WORDS_KEPT)}


def is_in_another_language(text: str, language: str, words_by_language: Mapping[str, Mapping[str, float]]) -> bool:
    """Tell by naive Bayes whether another language is likelier than `language`, which wins any tie."""
    words = _WORD.findall(text.casefold())
    log_likelihoods = {
        candidate: sum(math.log(frequencies.get(word, 0) + _UNSEEN_WORD_PROBABILITY) for word in words)
        for candidate, frequencies in words_by_language.items()
    }
    return max(log_likelihoods.values()) > log_likelihoods[language]
