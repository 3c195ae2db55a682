"""Regions of a Markdown file that hold prose. A translation replaces them, and the text between them is copied."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from dragoman.documents.edits import Edit, apply_edits
from dragoman.documents.markdown.syntax import TEMPLATE_TAG
from dragoman.documents.passages import Mark, MarkKind, Part, Passage

_NOT_PROSE = re.compile(rf"(\n+)|{TEMPLATE_TAG}|`[^`\n]+`")
_PROSE_ATTRIBUTE = re.compile(
    r"""(?<=[\s{])(title|alt|fig-alt|caption|summary|label|aria-label|placeholder)=("[^"]*"|'[^']*')"""
)


class Region(NamedTuple):
    """The characters from `start` to `end`, the passages read from them, and a function that writes those back."""

    start: int
    end: int
    passages: Sequence[Passage]
    spell: Callable[[], str]

    @property
    def is_changed(self) -> bool:
        """Tells whether translation has changed any passage of the region."""
        return any(passage.is_changed for passage in self.passages)


class Markup(NamedTuple):
    """The source text of a mark, with the regions of prose inside it, such as an image's alternative text."""

    text: str
    regions: Sequence[Region] = ()

    def spell(self) -> str:
        """Returns the source text with the translations of its regions."""
        return apply_edits(self.text, edits_of(self.regions)) if self.regions else self.text


def edits_of(regions: Iterable[Region]) -> list[Edit]:
    """Returns an edit for each region that translation has changed."""
    return [Edit(region.start, region.end, region.spell()) for region in regions if region.is_changed]


def value_region(start: int, end: int, value: str, quote: Callable[[str], str]) -> Region:
    """Returns the region of a string that is not Markdown. `quote` writes the string in the syntax around it."""
    parts: list[Part] = []
    position = 0
    for match in _NOT_PROSE.finditer(value):
        parts += [value[position : match.start()], Mark(template_kind(match[0]), match[0])]
        position = match.end()
    passage = Passage([*parts, value[position:]])
    return Region(start, end, [passage], lambda: quote(passage.spell()))


def template_kind(spelling: str) -> MarkKind:
    """Tells an expression or a piece of code, which stands for a word, from a statement or a line break."""
    return MarkKind.EDGE if spelling.startswith(("\n", "{%")) else MarkKind.WORD


def attribute_regions(text: str, start: int = 0, end: int | None = None) -> Iterator[Region]:
    """Finds the attributes that readers see, such as `title`, in an HTML tag, a shortcode or an attribute list."""
    is_html = text.startswith("<", start)
    for match in _PROSE_ATTRIBUTE.finditer(text, start, len(text) if end is None else end):
        value = match[2][1:-1]
        if is_html:
            yield value_region(match.start(2), match.end(2), html.unescape(value), _quote_html)
        elif match[1] != "label":  # Outside HTML, a label is the name of a cross-reference's target.
            yield value_region(match.start(2), match.end(2), value, partial(_quote_parameter, match[2][0]))


def _quote_html(value: str) -> str:
    return '"' + html.escape(value, quote=False).replace('"', "&quot;") + '"'


def _quote_parameter(quote: str, value: str) -> str:
    # Template languages share no escape, so the quotation mark becomes a typographic one.
    opening, closing = "“”" if quote == '"' else "‘’"
    return quote + re.sub(rf"(?<!\S){quote}", opening, value).replace(quote, closing) + quote
