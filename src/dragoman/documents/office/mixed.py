"""XML whose elements mix text with inline markup, translated as text so that every tag stays as it was spelt."""

from collections.abc import Callable, Iterator
from enum import Enum, auto

from dragoman.core.errors import DragomanError
from dragoman.documents.passages import Mark, MarkKind, Part, Passage, SpelledText, line_break
from dragoman.formats.office.archive import Archive
from dragoman.formats.xml_spans import MARKUP, Span, escape, find_elements, unescape

MAX_DEPTH = 200


class Role(Enum):
    """What an element is to the text around it."""

    INLINE = auto()
    """Its words are words of the sentence."""
    BLOCK = auto()
    """It parts sentences, and its content is translated by itself."""
    ASIDE = auto()
    """It takes no room in the sentence, and its content is translated by itself, as a footnote's."""
    WORD = auto()
    """It stands where a word would, and stays as it is."""
    KEPT = auto()
    """It parts sentences, and stays as it is."""
    BREAK = auto()
    SPACE = auto()


RoleOf = Callable[[Span, Span], Role]
"""Gives the role of an element within its parent."""

_KINDS = {
    Role.SPACE: MarkKind.WRAP,
    Role.BLOCK: MarkKind.EDGE,
    Role.KEPT: MarkKind.EDGE,
    Role.ASIDE: MarkKind.POINT,
    Role.WORD: MarkKind.WORD,
}


class MixedXml:
    """The passages of a text in XML, which need not have a root. Raises ValueError if its tags do not nest."""

    def __init__(self, text: str, role_of: RoleOf) -> None:
        self.passages: list[Passage] = []
        self._text = text
        self._role_of = role_of
        self._whole = Span("", "", 0, 0, len(text), len(text), find_elements(text))
        self._passage_of: dict[Span, Passage] = {}
        self._read_block(self._whole, 0)

    def spell(self) -> str:
        """Return the text with the passages as they now are."""
        return self._spell(self._whole)

    def _read_block(self, element: Span, depth: int) -> None:
        passage = self._passage_of[element] = Passage([])
        self.passages.append(passage)
        passage.original += self._read_content(element, depth)

    def _read_content(self, element: Span, depth: int) -> Iterator[Part]:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested over the limit of {MAX_DEPTH} deep")
        text = self._text
        done = element.content_start
        for child in element.children:
            yield from self._read_text(done, child.start)
            done = child.end
            role = self._role_of(child, element)
            is_empty = child.content_start == child.content_end
            if role is Role.BREAK:
                yield line_break(child, text[done : done + 8])
            elif role is Role.INLINE and not is_empty:
                yield Mark(MarkKind.OPEN, text[child.start : child.content_start], child)
                yield from self._read_content(child, depth + 1)
                yield Mark(MarkKind.CLOSE, text[child.content_end : child.end], child)
            else:
                if role in (Role.BLOCK, Role.ASIDE) and not is_empty:
                    self._read_block(child, depth + 1)
                yield Mark(_KINDS.get(role, MarkKind.POINT), child)
        yield from self._read_text(done, element.content_end)

    def _read_text(self, start: int, end: int) -> Iterator[Part]:
        """Yield text, and a mark for each comment or instruction in it."""
        text = self._text
        for markup in MARKUP.finditer(text, start, end):
            yield SpelledText(unescape(text[start : markup.start()]), text[start : markup.start()])
            yield SpelledText(markup["cdata"], markup[0]) if markup["cdata"] else Mark(MarkKind.POINT, markup[0])
            start = markup.end()
        if start < end:
            yield SpelledText(unescape(text[start:end]), text[start:end])

    def _spell(self, element: Span) -> str:
        text = self._text
        if element not in self._passage_of:
            return text[element.start : element.end]
        content = "".join(map(self._spell_part, self._passage_of[element].parts))
        return text[element.start : element.content_start] + content + text[element.content_end : element.end]

    def _spell_part(self, part: Part) -> str:
        if isinstance(part, Mark):
            return self._spell(part.data) if isinstance(part.data, Span) else part.data
        return part.spelling if isinstance(part, SpelledText) else escape(part)


def read_part(archive: Archive, name: str, role_of: RoleOf) -> MixedXml:
    """Read one of an archive's parts, which must be XML in UTF-8."""
    archive.parse(name)  # for its checks
    try:
        return MixedXml(archive.parts[name].decode(), role_of)
    except ValueError as error:
        cause = "it is not in UTF-8" if isinstance(error, UnicodeError) else error
        raise DragomanError(f"{archive.path / name} cannot be read, since {cause}. Save the file again.") from None
