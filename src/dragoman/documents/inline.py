"""Translating passages: whole sentences go to the translator, and the markup is put back around the same words."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, zip_longest
from typing import NamedTuple

from dragoman.core.translator import Translation
from dragoman.documents.passages import Mark, MarkKind, Omission, Part, Passage
from dragoman.documents.placement import MAX_DEPTH, MarkTree, PlacedMark
from dragoman.documents.projection import token_links_of
from dragoman.documents.segments import split_segments
from dragoman.text.characters import has_letters

Translate = Callable[[list[str], bool], list[Translation]]
"""A function that translates texts. Its second argument says whether their word alignments are needed."""

_BLANK = " \t\r\n\f"
_BLANKS = re.compile(f"[{_BLANK}]+")
_PLACEHOLDER = re.compile(r"(\{x\d+\})")
_CHARACTERS_PER_CALL = 2**22  # the translator's results take many times the room of what is kept of them

_EMPTY_TRANSLATION = Omission(None, "a segment whose translation came back empty")
_LOST_PLACEHOLDER = Omission(None, "an inline element that the translation left out, which is put at the segment's end")
_UNPLACED_MARKS = Omission(None, f"tags that cross or nest over {MAX_DEPTH} deep, which only keep their order")


class _Result(NamedTuple):
    """A translation, with the four offsets of each of its token links in a row."""

    text: str
    links: Sequence[int]


def translate_passages(passages: Sequence[Passage], translate: Translate) -> list[Omission]:
    """Replace the parts of each passage by their translation, and return what could not be done properly."""
    # Segments are built twice rather than kept, since there may be millions. Equal texts are translated once.
    texts: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for passage in passages:
        for parts in filter(_has_prose, split_segments(passage.parts)):
            segment = _Segment(parts)
            texts[segment.needs_links][segment.text] = None
    results = {needs_links: _translate_texts(texts[needs_links], needs_links, translate) for needs_links in texts}
    omissions: list[Omission] = []
    for passage in passages:
        translated: list[Part] = []
        for parts in split_segments(passage.parts):
            if _has_prose(parts):
                segment = _Segment(parts)
                translated += segment.restore(results[segment.needs_links][segment.text], omissions)
            else:
                translated += parts
        if _differ(translated, passage.parts):
            passage.parts = translated
    return omissions


def plain_texts(passage: Passage) -> Iterator[str]:
    """Yield the text of each segment of a passage that has prose, as a translator would be given it."""
    return (_Segment(parts).text for parts in split_segments(passage.parts) if _has_prose(parts))


def _has_prose(parts: list[Part]) -> bool:
    return any(isinstance(part, str) and has_letters(part) for part in parts)


def _differ(translated: list[Part], original: list[Part]) -> bool:
    """Compare two lists of parts, regardless of how their text is divided into strings."""

    def flatten(parts: list[Part]) -> Iterator[Part]:
        return chain.from_iterable(part if isinstance(part, str) else (part,) for part in parts)

    return translated != original and any(
        new != old for new, old in zip_longest(flatten(translated), flatten(original))
    )


def _translate_texts(texts: Iterable[str], needs_links: bool, translate: Translate) -> dict[str, _Result]:
    results = {}
    for batch in _batches(texts):
        for text, translation in zip(batch, translate(batch, needs_links), strict=True):
            links = array("i", chain.from_iterable(token_links_of(text, translation))) if needs_links else ()
            results[text] = _Result(translation.text, links)
    return results


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch = []
    characters = 0
    for text in texts:
        batch.append(text)
        characters += len(text)
        if characters >= _CHARACTERS_PER_CALL:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch


class _Segment:
    """Parts that are translated together: their plain text, with a placeholder for each mark that is like a word."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._leading, inner, self._trailing = _strip_blanks(parts)
        self._placeholders: dict[str, Mark] = {}
        self._marks: list[PlacedMark] = []
        unused_placeholders = _unused_placeholders(parts)
        pieces: list[str] = []
        length = 0
        for part in inner:
            if isinstance(part, str):
                piece = _BLANKS.sub(" ", part)
            elif part.kind is MarkKind.WORD:
                piece = next(unused_placeholders)
                self._placeholders[piece] = part
            else:
                self._marks.append((length, part))
                piece = " " if part.kind is MarkKind.WRAP else ""
            if pieces and pieces[-1].endswith(" "):
                piece = piece.removeprefix(" ")
            if piece:
                pieces.append(piece)
                length += len(piece)
        self.text = "".join(pieces)
        self.needs_links = any(0 < position < length for position, _ in self._marks)

    def restore(self, result: _Result, omissions: list[Omission]) -> list[Part]:
        """Return the translation with each mark in it once. Whatever falls short of that is added to `omissions`."""
        if result.text == self.text:
            return self._parts
        if not result.text.strip():
            omissions.append(_EMPTY_TRANSLATION)
            return self._parts
        written = set(_PLACEHOLDER.findall(result.text))
        lost = [placeholder for placeholder in self._placeholders if placeholder not in written]
        omissions += [_LOST_PLACEHOLDER] * len(lost)
        text = " ".join([result.text, *lost])
        parts: list[Part] = []
        consumed = 0
        for position, mark in self._place_marks(text, result.links, omissions):
            parts += self._fill_placeholders(text[consumed:position])
            parts.append(mark)
            consumed = max(consumed, position)
            if mark.kind is MarkKind.WRAP and text.startswith(" ", consumed):
                consumed += 1
        parts += self._fill_placeholders(text[consumed:])
        return [*self._leading, *_drop_repeated_marks(parts), *self._trailing]

    def _place_marks(self, text: str, links: Sequence[int], omissions: list[Omission]) -> list[PlacedMark]:
        if not self._marks:
            return []
        tree = MarkTree(self.text, self._marks)
        if tree.is_flattened and self.needs_links:
            omissions.append(_UNPLACED_MARKS)
        return tree.place(text, list(zip(links[::4], links[1::4], links[2::4], links[3::4], strict=True)))

    def _fill_placeholders(self, text: str) -> Iterator[Part]:
        pieces = _PLACEHOLDER.split(text) if self._placeholders else [text]
        return (self._placeholders.get(piece, piece) for piece in pieces if piece)


def _unused_placeholders(parts: list[Part]) -> Iterator[str]:
    """Yield placeholders that the text does not spell itself."""
    in_text = set(_PLACEHOLDER.findall("".join(part for part in parts if isinstance(part, str))))
    for number in count(1):
        placeholder = f"{{x{number}}}"
        if placeholder not in in_text:
            yield placeholder


def _strip_blanks(parts: list[Part]) -> tuple[list[str], list[Part], list[str]]:
    """Return the leading blanks, the parts without them, and the trailing blanks, wherever they stand among marks."""
    visible = [
        index
        for index, part in enumerate(parts)
        if (part.strip(_BLANK) if isinstance(part, str) else part.kind is MarkKind.WORD)
    ]
    leading = []
    inner = []
    trailing = []
    for index, part in enumerate(parts):
        if isinstance(part, str) and index <= visible[0]:
            stripped = part.lstrip(_BLANK)
            leading.append(part.removesuffix(stripped))
            part = stripped
        if isinstance(part, str) and index >= visible[-1]:
            stripped = part.rstrip(_BLANK)
            trailing.append(part.removeprefix(stripped))
            part = stripped
        inner.append(part)
    return leading, inner, trailing


def _drop_repeated_marks(parts: list[Part]) -> Iterator[Part]:
    """Keep the first of each mark, so that a placeholder that is written twice does not double what it stands for."""
    seen = set()
    for part in parts:
        if isinstance(part, str):
            yield part
        elif part not in seen:
            seen.add(part)
            yield part
