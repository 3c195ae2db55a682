"""Whole words, for the models that count them: splitting text into them, and finding them in it again."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

import regex

from dragoman.text.characters import JOINER, SPACELESS
from dragoman.text.pipeline import split_chunk

_CHUNKS_REMEMBERED = 2**17
_SPACELESS = regex.compile(f"[{SPACELESS}]")
_GRAPHEME_OR_RUN = regex.compile(rf"(?:(?=[{SPACELESS}])\X|[^{SPACELESS}{JOINER}]+){JOINER}?")
_APOSTROPHE = regex.compile(r"(\w+)(['’])(\p{L}.*)")
_UNCOUNTED = regex.compile(f"[\\s{JOINER}\u00ad\ufeff]+")


def split_at_spaces(text: str) -> list[str]:
    """Tabs count as spaces, but the other blanks of Unicode do not."""
    words = text.replace("\t", " ").split(" ")
    return [word for word in words if word] if "" in words else words


def split_words(text: str, *, pretokenized: bool) -> list[str]:
    """The words of normalised text. In raw text JOINER marks those that touch, so `detokenize` undoes this."""
    words = [word for chunk in text.split(" ") if chunk for word in _split_chunk(chunk, pretokenized)]
    if words and not pretokenized and _SPACELESS.match(words[0]):
        words[0] = JOINER + words[0]  # as it is everywhere else
    return words


@lru_cache(_CHUNKS_REMEMBERED)
def _split_chunk(chunk: str, pretokenized: bool) -> list[str]:
    tokens = split_chunk(chunk, pretokenized=pretokenized)
    return tokens if pretokenized else [word for token in tokens for word in _split_token(token)]


def _split_token(token: str) -> list[str]:
    """Without subwords, a clause in a script without spaces would be one rare word, and so would `l'homme`."""
    if _SPACELESS.search(token):
        first, *rest = _GRAPHEME_OR_RUN.findall(token)
        return [JOINER * token.startswith(JOINER) + first, *(JOINER + part for part in rest)]
    if elided := _APOSTROPHE.fullmatch(token):
        before, mark, after = elided.groups()
        return [before + mark + JOINER, after] if len(before) <= len(after) else [before, JOINER + mark + after]
    return [token]


def spaced_places(text: str, pieces: Iterable[str]) -> list[int]:
    """For each of `pieces`, which of the stretches between the spaces of `text` it begins in.

    In a row the pieces must spell the text, but for case, spacing, joiners and the composition of accents.
    """
    ends = list(accumulate(map(_width, split_at_spaces(text))))
    return [min(bisect_right(ends, start), len(ends) - 1) for start in accumulate(map(_width, pieces), initial=0)][:-1]


def spaced_links(
    links: Iterable[Sequence[int]], sources: Sequence[int], targets: Sequence[int]
) -> list[tuple[int, int]]:
    """`links` between pieces, as links between the `spaced_places` of those."""
    return sorted({(sources[source], targets[target]) for source, target in links})


@lru_cache(_CHUNKS_REMEMBERED)
def _width(text: str) -> int:
    return len(unicodedata.normalize("NFC", _UNCOUNTED.sub("", text)).upper().casefold())
