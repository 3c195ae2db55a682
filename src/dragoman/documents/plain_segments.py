"""A segment as a translator sees it, and the way back from its translation to text and marks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from dragoman.documents.passages import Mark, MarkKind, Omission, Part
from dragoman.documents.placement import MAX_DEPTH, MarkTree, PlacedMark
from dragoman.text.characters import has_letters

_BLANK = " \t\r\n\f"
_BLANKS = re.compile(f"[{_BLANK}]+")
_PLACEHOLDER = re.compile(r"(\{x\d+\})")

_EMPTY_TRANSLATION = Omission(None, "a segment whose translation came back empty")
_LOST_PLACEHOLDER = Omission(None, "an inline element that the translation left out, which is put at the segment's end")
_UNPLACED_MARKS = Omission(None, f"tags that cross or nest over {MAX_DEPTH} deep, which only keep their order")


def has_prose(parts: Iterable[Part]) -> bool:
    """Tell whether there is anything to translate among the parts."""
    return any(isinstance(part, str) and has_letters(part) for part in parts)


class PlainSegment:
    """Parts that are translated together: their plain text, with a placeholder for each mark that is like a word."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._leading, inner, self._trailing = _strip_blanks(parts)
        self._placeholders: dict[str, Mark] = {}
        self.marks: list[PlacedMark] = []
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
                self.marks.append((length, part))
                piece = " " if part.kind is MarkKind.WRAP else ""
            if pieces and pieces[-1].endswith(" "):
                piece = piece.removeprefix(" ")
            if piece:
                pieces.append(piece)
                length += len(piece)
        self.text = "".join(pieces)
        self.needs_links = any(0 < position < length for position, _ in self.marks)

    def restore(self, translation: str, links: Sequence[int], omissions: list[Omission]) -> list[Part]:
        """Return the translation with each mark in it once. Whatever falls short of that is added to `omissions`.

        `links` has the four offsets of each token link in a row.
        """
        if translation == self.text:
            return self._parts
        if not translation.strip():
            omissions.append(_EMPTY_TRANSLATION)
            return self._parts
        written = set(_PLACEHOLDER.findall(translation))
        lost = [placeholder for placeholder in self._placeholders if placeholder not in written]
        omissions += [_LOST_PLACEHOLDER] * len(lost)
        text = " ".join([translation, *lost])
        return self.assemble(text, self._place_marks(text, links, omissions))

    def has_each_placeholder(self, translation: str) -> bool:
        """Tell whether a translation has the placeholder of each mark that is like a word, and has it once."""
        return all(translation.count(placeholder) == 1 for placeholder in self._placeholders)

    def assemble(self, text: str, marks: Iterable[PlacedMark]) -> list[Part]:
        """Return a translation with the marks at their positions, and with those that its placeholders stand for."""
        parts: list[Part] = []
        consumed = 0
        for position, mark in marks:
            parts += self._fill_placeholders(text[consumed:position])
            parts.append(mark)
            consumed = max(consumed, position)
            if mark.kind is MarkKind.WRAP and text.startswith(" ", consumed):
                consumed += 1
        parts += self._fill_placeholders(text[consumed:])
        return [*self._leading, *_drop_repeated_marks(parts), *self._trailing]

    def _place_marks(self, text: str, links: Sequence[int], omissions: list[Omission]) -> list[PlacedMark]:
        if not self.marks:
            return []
        tree = MarkTree(self.text, self.marks)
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
    ] or [0]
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
