"""HTML blocks in Markdown. They go to the HTML reader, and must still be HTML blocks afterwards."""

import html
import re

from dragoman.documents.html.reader import Page
from dragoman.documents.markdown.regions import Region, template_kind
from dragoman.documents.markdown.syntax import TEMPLATE_TAG, UNTRANSLATED_ATTRIBUTE
from dragoman.documents.passages import Mark, MarkKind, Part, SpelledText

_TEMPLATE_TAG = re.compile(f"({TEMPLATE_TAG})")
_EMPTY_LINES = re.compile(r"\n(?:[ \t]*+\n)+")
_TAG_ON_ITS_OWN_LINE = re.compile(r"\s*+<[^<>]*+>[ \t]*+\n")
_CONTAINER_TAG = re.compile(
    r"<(/?)(div|section|aside|details|blockquote|table|figure|pre|svg|math)\b[^<>]*+>", re.IGNORECASE
)


class ExcludedElement:
    """Follows an element that must not be translated, which empty lines cut into several of Markdown's blocks."""

    def __init__(self) -> None:
        self._name = ""
        self._depth = 0

    @property
    def is_open(self) -> bool:
        """Tells whether the blocks that come next are inside the element."""
        return self._depth > 0

    def read(self, markup: str) -> int:
        """Takes in an HTML block. Returns how much of it lies in an element that an earlier block opened."""
        excluded_length = len(markup) if self.is_open else 0
        for tag in _CONTAINER_TAG.finditer(markup):
            name = tag[2].lower()
            if tag[0].endswith("/>"):
                continue
            if self.is_open and name == self._name:
                self._depth += -1 if tag[1] else 1
                if not self.is_open:
                    excluded_length = min(excluded_length, tag.end())
            elif not self.is_open and not tag[1]:
                self._name = name
                self._depth = int(name in ("pre", "svg", "math") or bool(re.search(UNTRANSLATED_ATTRIBUTE, tag[0])))
        return excluded_length


def html_region(start: int, end: int, markup: str, excluded: str, page: Page) -> Region:
    """Returns the region of an HTML block. `page` was read from what follows the block's `excluded` beginning."""
    passages = page.passages
    for passage in passages:
        passage.original = [piece for part in passage.parts for piece in _mark_templates(part)]
        passage.parts = passage.original
    # Most tags open a block only if they are alone on their line, so no text may move next to the first one.
    first_mark = next((part for part in passages[0].parts if isinstance(part, Mark)), None)
    if first_mark and _TAG_ON_ITS_OWN_LINE.match(markup):
        first_mark.kind = MarkKind.EDGE

    def spell() -> str:
        spelling = excluded + page.spell()
        # An empty line would end the block.
        return spelling if _EMPTY_LINES.search(markup) else _EMPTY_LINES.sub("\n", spelling)

    return Region(start, end, passages, spell)


def _mark_templates(part: Part) -> list[Part]:
    if not isinstance(part, SpelledText) or "{" not in part:
        return [part]
    return [
        Mark(template_kind(piece), piece) if index % 2 else SpelledText(html.unescape(piece), piece)
        for index, piece in enumerate(_TEMPLATE_TAG.split(part.spelling))
    ]
