"""The markup in a program's messages and in subtitles: tags, line breaks, and the syntax of ICU plurals."""

import re
from collections import Counter
from collections.abc import Iterator

from dragoman.documents.passages import Kind, Mark, Part, Passage, line_break

_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]{0,40}|\d{1,3})(?:[\s.=][^<>]{0,500})?/?>")
_BREAK = re.compile(r"(?<![ \t])[ \t]*+(?:\r?\n|<br ?/?>)\s*+|\t+| \| ")
_CHOICE = r"\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,[^{}]{1,80}\{"
_ICU = re.compile(rf"(?P<edge>{_CHOICE})|\{{[^{{}}]*+\}}|(?P<next>\}}\s*+[=\w]++\s*+\{{|\}}\s*+\}})|(?P<number>#)")
_BLOCKS = {"p", "li", "ul", "ol", "div", "tr", "td", "th", "h1", "h2", "h3", "h4"}


def read_message(text: str) -> Passage:
    """It is spelt without any escaping."""
    return Passage(part for piece in _choices(text) for part in (_lines(piece) if isinstance(piece, str) else [piece]))


def with_tags(parts: list[Part], lone: Kind = Kind.WORD) -> list[Part]:
    """A tag without a partner, such as <file>, is of the kind `lone`."""
    closed = Counter(tag[2].lower() for part in parts if isinstance(part, str) for tag in _TAG.finditer(part) if tag[1])
    found: list[Part] = []
    for part in parts:
        if not isinstance(part, str):
            found.append(part)
            continue
        done = 0
        for tag in _TAG.finditer(part):
            name = tag[2].lower()
            kind = Kind.EDGE if name in _BLOCKS else Kind.CLOSE if tag[1] else Kind.OPEN if closed[name] else lone
            found += [part[done : tag.start()], Mark(kind, tag[0], name)]
            done = tag.end()
        found.append(part[done:])
    return found


def _lines(text: str) -> list[Part]:
    parts, done = list[Part](), 0
    for found in _BREAK.finditer(text):
        following = text[found.end() : found.end() + 1] if found[0].count("\n") + found[0].count("<") == 1 else ""
        parts += [text[done : found.start()], line_break(found[0], following if done < found.start() else "")]
        done = found.end()
    return with_tags([*parts, text[done:]])


def _choices(text: str) -> Iterator[Part]:
    """Each branch of `{count, plural, one {…} other {…}}` is translated by itself."""
    done = 0
    for found in _ICU.finditer(text) if re.search(_CHOICE, text) else ():
        if found.lastgroup:
            yield from (
                text[done : found.start()],
                Mark(Kind.WORD if found.lastgroup == "number" else Kind.EDGE, found[0]),
            )
            done = found.end()
    yield text[done:]
