"""Where the elements of XML stand in its text, for formats that are edited as text. lxml does not tell."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from dragoman.formats.xml import NOT_IN_XML

MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)|<\?.*?(?:\?>|\Z)"
    r"|<!DOCTYPE[^\[>]*+(?:\[.*?(?:\]\s*>|\Z)|>|\Z)"
    r"|<(?P<closes>/?)(?P<name>[^\s<>/!?]++)(?P<attributes>(?:[^<>\"']|\"[^<\"]*+\"|'[^<']*+')*+)>",
    re.DOTALL,
)
OTHER_ENTITY = r"&(?!(?:amp|lt|gt|quot|apos);)[A-Za-z_][\w.-]*;"
"""A reference to an entity that a document type declares."""

_ATTRIBUTE = re.compile(r"(?<![^\s])([^\s=]++)\s*=\s*(?:\"([^\"]*)\"|'([^']*)')")
_REFERENCE = re.compile(r"&(?:(amp|lt|gt|quot|apos)|#(\d{1,7})|#x([\da-fA-F]{1,6}));")
_PREDEFINED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_ESCAPES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord("\r"): "&#13;"}


@dataclass(eq=False, slots=True)
class Span:
    """An element, and the offsets of its start tag, its content, its end tag and its end."""

    name: str
    spelt_attributes: str
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list["Span"] = field(default_factory=list)

    def attribute(self, name: str) -> str:
        """Return the value of an attribute, which is empty if it is missing."""
        values = {key: double or single for key, double, single in _ATTRIBUTE.findall(self.spelt_attributes)}
        return unescape(values.get(name, ""))


def find_elements(text: str) -> list[Span]:
    """Return the outermost elements of a text. Raise ValueError if its tags do not nest."""
    unclosed = [Span("", "", 0, 0)]
    for tag in MARKUP.finditer(text):
        if not tag["name"]:
            continue
        if not tag["closes"]:
            unclosed[-1].children.append(Span(tag["name"], tag["attributes"], tag.start(), tag.end()))
            unclosed.append(unclosed[-1].children[-1])
        if tag["closes"] or tag["attributes"].endswith("/"):
            element = unclosed.pop()
            if element.name != tag["name"]:
                raise ValueError(f"the end tag at character {tag.start() + 1} has no start tag")
            element.content_end = max(tag.start(), element.content_start)
            element.end = tag.end()
    if len(unclosed) > 1:
        raise ValueError(f"the start tag at character {unclosed[-1].start + 1} has no end tag")
    return unclosed[0].children


def split_content(content: str) -> Iterator[tuple[str, bool]]:
    """Yield the stretches of an element's content: text without its escapes, and tags, of which the flag is true."""
    done = 0
    for markup in MARKUP.finditer(content):
        yield unescape(content[done : markup.start()]), False
        if markup["name"] or markup["cdata"]:
            yield markup["cdata"] or markup[0], bool(markup["name"])
        done = markup.end()
    yield unescape(content[done:]), False


def text_of(text: str, element: Span) -> str:
    """Return the text of an element that has no children."""
    return "".join(stretch for stretch, _ in split_content(text[element.content_start : element.content_end]))


def unescape(text: str) -> str:
    """Replace the references to characters and to XML's own five entities."""

    def character(reference: re.Match[str]) -> str:
        if reference[1]:
            return _PREDEFINED[reference[1]]
        code = int(reference[2]) if reference[2] else int(reference[3], 16)
        return chr(code) if code <= sys.maxunicode and not 0xD800 <= code < 0xE000 else "\ufffd"

    return _REFERENCE.sub(character, text)


def escape(text: str) -> str:
    """Return text as an element's content, without the characters that XML forbids."""
    return NOT_IN_XML.sub("", text).translate(_ESCAPES)
