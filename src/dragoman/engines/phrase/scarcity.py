"""Telling a corpus that is too small for its language's word forms, and the settings that suit one."""

from collections import Counter
from collections.abc import Sequence

import regex

from dragoman.core.corpus import Pair, side_of
from dragoman.engines.phrase.tuning import count_words
from dragoman.text.characters import SPACELESS

SCARCE_SETTINGS = {
    "word_forms": True,
    "backoff": True,
    "metric": "both",
    "tuner": "risk",
    "tuning_nbest": 30,
    "phrase_length": 5,
    "beam": 40,
}
"""So few 4-grams match that BLEU alone is noise. Long phrases do not recur, and a wide beam finds no more."""

_MAX_WORDS = 600_000  # beyond this, a network learns the forms from their subwords
_MIN_UNSEEN_SHARE = 0.05
_WORD = regex.compile(rf"[{SPACELESS}]|\p{{L}}(?:[^\s{SPACELESS}]*[[\p{{L}}\p{{M}}]--[{SPACELESS}]])?", regex.V1)


def is_scarce(pairs: Sequence[Pair]) -> bool:
    """Tell whether the corpus is small, and would lack one word in twenty of further text in either language.

    That share is the one of the words that occur once (Good 1953).
    """
    if count_words(pairs) > _MAX_WORDS:
        return False
    for side in (0, 1):
        counts = Counter(word for line in side_of(pairs, side) for word in _WORD.findall(line.lower()))
        if sum(count == 1 for count in counts.values()) > _MIN_UNSEEN_SHARE * counts.total():
            return True
    return False
