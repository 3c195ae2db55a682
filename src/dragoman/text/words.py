"""Whole words, for the models that count them: splitting text into them, and finding them in it again."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import regex

from dragoman.text.characters import JOINER, SLOTS, SPACED_WORD, SPACELESS, normalize
from dragoman.text.pipeline import split_chunk

_CHUNKS_REMEMBERED = 2**17
_SPACELESS = regex.compile(f"[{SPACELESS}]")
_GRAPHEME_OR_RUN = regex.compile(rf"(?:(?=[{SPACELESS}])\X|[^{SPACELESS}{JOINER}]+){JOINER}?")
_APOSTROPHE = regex.compile(r"(\w+)(['’])(\p{L}.*)")
_CLITIC = regex.compile(f"\\w+['’]{JOINER}|{JOINER}['’]\\p{{L}}.*")
_JOINS_LEFT, _JOINS_RIGHT = (
    regex.compile(pattern, regex.V1) for pattern in (f"{JOINER}[{SPACED_WORD}].*", f".*[{SPACED_WORD}]{JOINER}")
)
_CUT_FOR_LENGTH = 50  # the tokeniser cuts no shorter run of letters
_UNCOUNTED = regex.compile(f"[\\s{JOINER}\u00ad\ufeff]+")


def split_at_spaces(text: str) -> list[str]:
    """Tabs count as spaces, but the other blanks of Unicode do not."""
    words = text.replace("\t", " ").split(" ")
    return [word for word in words if word] if "" in words else words


def split_words(text: str, *, pretokenized: bool) -> list[str]:
    """The words of normalised text. In raw text JOINER marks those that touch, so `detokenize` undoes this."""
    words = [word for chunk in text.split(" ") if chunk for word in _split_chunk(chunk, pretokenized)]
    if words and not pretokenized and is_spaceless(words[0]):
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


def is_clitic(word: str) -> bool:
    """Whether it is the part of `l'homme` or `it's` that has the apostrophe."""
    return _CLITIC.fullmatch(word) is not None


def is_spaceless(word: str) -> bool:
    return _SPACELESS.match(word) is not None


def without_stray_joiners(words: list[str]) -> list[str]:
    """The `km` of `5km` has a joiner for the slot's sake. Moved away from that, it must not run into its neighbour."""
    words = words.copy()
    for place, (left, right) in enumerate(pairwise(words)):
        if _JOINS_RIGHT.fullmatch(left) and not _takes_letters(right):
            words[place] = words[place].removesuffix(JOINER)
        if _JOINS_LEFT.fullmatch(right) and not _takes_letters(left):
            words[place + 1] = right.removeprefix(JOINER)
    return words


def _takes_letters(word: str) -> bool:
    """Whether a word that touches this one is the one to have the joiner."""
    return word in SLOTS or len(word) >= _CUT_FOR_LENGTH or is_spaceless(word.lstrip(JOINER))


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


def split_line(line: str, pretokenized: bool) -> list[str]:
    """Return the words of a line as language models and tuning count them."""
    return split_at_spaces(normalize(line)) if pretokenized else split_words(normalize(line), pretokenized=False)
