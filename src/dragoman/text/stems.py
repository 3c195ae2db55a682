"""Sentences as bags of stems, which is all that is needed to tell whether two of them translate each other."""

from functools import lru_cache
from itertools import chain

import regex

from dragoman.text.characters import SPACED_WORD, SPACELESS

_MAX_STEMS = 100  # of one text, which bounds the quadratic work on a pair
_KATAKANA = r"[\p{Katakana}ー]"
# The first letters of a word stand for all its forms. A script without spaces gives short runs of one kind.
_STEM = regex.compile(
    rf"\d{{1,12}}|(?<![{SPACED_WORD}])[{SPACED_WORD}]{{1,5}}|(?<!{_KATAKANA}){_KATAKANA}{{1,4}}|\p{{Hiragana}}{{1,2}}"
    rf"|[[[{SPACELESS}]&&\p{{L}}]--{_KATAKANA}]\p{{M}}*|[?!:(=]",
    regex.V1,
)
_FULL_WIDTH = str.maketrans("？！：（؟", "?!:(?")


def bag_of_stems(text: str) -> list[str]:
    """List the different stems and numbers of a text in lower case, with the marks that translations keep."""
    return list(dict.fromkeys(chain.from_iterable(map(_stems_of_chunk, text.split()))))[:_MAX_STEMS]


@lru_cache(2**16)
def _stems_of_chunk(chunk: str) -> list[str]:
    return _STEM.findall(chunk.lower().translate(_FULL_WIDTH))
