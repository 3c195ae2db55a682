"""Whole words, for the models that count them: splitting text into them, and finding them in it again."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import regex

from dragoman.core.translator import TokenLink, Translation
from dragoman.text.characters import CHUNK, JOINER, PLACEHOLDERS, SPACED_WORD, SPACELESS, SPACELESS_CHARACTER, normalize
from dragoman.text.spans import Span
from dragoman.text.tokenizer import split_chunk

_CHUNKS_CACHED = 2**17
_GRAPHEME_OR_RUN = regex.compile(rf"(?:(?=[{SPACELESS}])\X|[^{SPACELESS}{JOINER}]+){JOINER}?")
_APOSTROPHE = regex.compile(r"(\w+)(['’])(\p{L}.*)")
_CLITIC = regex.compile(f"\\w+['’]{JOINER}|{JOINER}['’]\\p{{L}}.*")
_JOINS_LEFT = regex.compile(f"{JOINER}[{SPACED_WORD}].*", regex.V1)
_JOINS_RIGHT = regex.compile(f".*[{SPACED_WORD}]{JOINER}", regex.V1)
_CUT_FOR_LENGTH = 50  # the tokeniser cuts no shorter run of letters
_SLACK = 8  # characters that may stand between two tokens, as added punctuation does
_RESYNCHRONISING_SLACK = 200
_MIN_DISTINCTIVE_LENGTH = 4


def split_at_spaces(text: str) -> list[str]:
    """Split a text at its spaces and tabs, but not at the other blanks of Unicode."""
    words = text.replace("\t", " ").split(" ")
    return [word for word in words if word] if "" in words else words


def split_words(text: str, *, pretokenized: bool) -> list[str]:
    """Split normalised text into words. In raw text JOINER marks those that touch, so `detokenize` undoes this."""
    words = [word for chunk in text.split(" ") if chunk for word in _split_chunk(chunk, pretokenized)]
    if words and not pretokenized and is_spaceless(words[0]):
        words[0] = JOINER + words[0]  # as it is everywhere else
    return words


def split_line(line: str, pretokenized: bool) -> list[str]:
    """Return the words of a line as language models and tuning count them."""
    return split_at_spaces(normalize(line)) if pretokenized else split_words(normalize(line), pretokenized=False)


def is_clitic(word: str) -> bool:
    """Tell whether a word is the part of `l'homme` or `it's` that has the apostrophe."""
    return _CLITIC.fullmatch(word) is not None


def is_spaceless(word: str) -> bool:
    """Tell whether a word is of a script that is written without spaces."""
    return SPACELESS_CHARACTER.match(word) is not None


def without_stray_joiners(words: list[str]) -> list[str]:
    """Drop the joiners that would run two words together, as that of `km` would once it has left its number."""
    words = words.copy()
    for place, (left, right) in enumerate(pairwise(words)):
        if _JOINS_RIGHT.fullmatch(left) and not _leaves_joiner_to_neighbour(right):
            words[place] = words[place].removesuffix(JOINER)
        if _JOINS_LEFT.fullmatch(right) and not _leaves_joiner_to_neighbour(left):
            words[place + 1] = right.removeprefix(JOINER)
    return words


def locate_tokens(text: str, tokens: Iterable[str]) -> list[Span]:
    """Return where each of the tokens that spell a text stands in it. A token that it lacks has an empty span.

    The text may differ from them in case, spacing and punctuation, and may have further marks inside a word.
    """
    folded = _fold(text)
    spans = []
    cursor = 0
    for spelling in tokens:
        token = _fold(spelling.replace(JOINER, "").strip())
        start = folded.find(token, cursor, cursor + len(token) + _SLACK)
        if start >= 0 and not any(map(str.isalnum, folded[cursor:start])):
            span = start, start + len(token)
        else:
            span = _locate_altered(folded, token, cursor)
        spans.append(span)
        cursor = span[1]
    return spans


def spaced_places(text: str, spans: Iterable[Span]) -> list[int]:
    """Return for each span of a text which of the stretches between its spaces the span begins in."""
    ends = [word.end() for word in CHUNK.finditer(text)]
    return [min(bisect_right(ends, start), len(ends) - 1) for start, _ in spans]


def token_links_of(source: str, translation: Translation) -> Sequence[TokenLink]:
    """Return the finest links that a translation has. Without any between tokens, they join whole words."""
    if translation.token_links:
        return translation.token_links
    sources, targets = ([chunk.span() for chunk in CHUNK.finditer(text)] for text in (source, translation.text))
    in_range = (
        (first, second) for first, second in translation.alignment if first < len(sources) and second < len(targets)
    )
    return [sources[first] + targets[second] for first, second in in_range]


@lru_cache(_CHUNKS_CACHED)
def _split_chunk(chunk: str, pretokenized: bool) -> list[str]:
    tokens = split_chunk(chunk, pretokenized=pretokenized)
    return tokens if pretokenized else [word for token in tokens for word in _split_token(token)]


def _split_token(token: str) -> list[str]:
    """Without subwords, a clause in a script without spaces would be one rare word, and so would `l'homme`."""
    if SPACELESS_CHARACTER.search(token):
        first, *rest = _GRAPHEME_OR_RUN.findall(token)
        return [JOINER + first if token.startswith(JOINER) else first, *(JOINER + part for part in rest)]
    if elided := _APOSTROPHE.fullmatch(token):
        before, mark, after = elided.groups()
        return [before + mark + JOINER, after] if len(before) <= len(after) else [before, JOINER + mark + after]
    return [token]


def _leaves_joiner_to_neighbour(word: str) -> bool:
    return word in PLACEHOLDERS or len(word) >= _CUT_FOR_LENGTH or is_spaceless(word.lstrip(JOINER))


def _fold(text: str) -> str:
    """Return the text in one case, with the same length."""
    return text.replace("İ", "i").lower().replace("ı", "i").replace("ς", "σ")


def _locate_altered(text: str, token: str, cursor: int) -> Span:
    """Find a token that is not next in the text as it is spelt, by its letters or else by their number."""
    letters = [character for character in token if character.isalnum()]
    while text[cursor : cursor + 1].isspace():
        cursor += 1
    if not letters:
        is_other_mark = bool(token) and not text[cursor : cursor + 1].isalnum() and cursor < len(text)
        return cursor, cursor + is_other_mark
    places = [
        place for place in range(cursor, min(cursor + 3 * len(token) + _SLACK, len(text))) if text[place].isalnum()
    ]
    places = places[: len(letters)]
    if [text[place] for place in places] != letters and len(token) >= _MIN_DISTINCTIVE_LENGTH:
        start = text.find(token, max(cursor - 2, 0), cursor + _RESYNCHRONISING_SLACK)
        if start >= 0:
            return start, start + len(token)
    return (places[0], places[-1] + 1) if places else (cursor, cursor)
