"""The markup in a program's messages and in subtitles: tags, line breaks and placeholders."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dragoman.documents.catalogues.icu import Markup
from dragoman.documents.passages import MarkKind, Part, line_break
from dragoman.formats.tags import TAG

_BREAK = re.compile(r"(?<![ \t])[ \t]*+(?:\r?\n|<br ?/?>)\s*+|\t+| \| ")
_BLOCKS = {"p", "li", "ul", "ol", "div", "tr", "td", "th", "h1", "h2", "h3", "h4"}


def with_tags(parts: Sequence[Part], lone: MarkKind = MarkKind.WORD) -> list[Part]:
    """Turns the tags in the texts into marks. A tag without a partner, such as <file>, is of the kind `lone`."""
    closed = Counter(tag[2].lower() for part in parts if isinstance(part, str) for tag in TAG.finditer(part) if tag[1])
    marked: list[Part] = []
    for part in parts:
        if not isinstance(part, str):
            marked.append(part)
            continue
        done = 0
        for tag in TAG.finditer(part):
            name = tag[2].lower()
            if name in _BLOCKS:
                kind = MarkKind.EDGE
            elif tag[1]:
                kind = MarkKind.CLOSE
            else:
                kind = MarkKind.OPEN if closed[name] else lone
            marked += [part[done : tag.start()], Markup(kind, tag[0], name)]
            done = tag.end()
        marked.append(part[done:])
    return marked


def with_line_breaks(parts: Sequence[Part]) -> Iterator[Part]:
    """Turns the line breaks, tabs and ` | ` separators in the texts into marks."""
    for index, part in enumerate(parts):
        if not isinstance(part, str):
            yield part
            continue
        done = 0
        for match in _BREAK.finditer(part):
            is_single = match[0].count("\n") + match[0].count("<") == 1
            follows_text = done < match.start() or (index > 0 and done == 0)
            following = part[match.end() : match.end() + 1] if is_single and follows_text else ""
            yield part[done : match.start()]
            yield Markup(line_break(match[0], following).kind, match[0])
            done = match.end()
        yield part[done:]


def with_placeholders(parts: Sequence[Part], placeholder: re.Pattern[str]) -> Iterator[Part]:
    """Turns the placeholders in the texts into marks, except those within a tag, which go with the tag."""
    pattern = re.compile(f"(?P<placeholder>{placeholder.pattern})|{TAG.pattern}")
    for part in parts:
        if not isinstance(part, str):
            yield part
            continue
        done = 0
        for match in pattern.finditer(part):
            if match["placeholder"]:
                yield part[done : match.start()]
                yield Markup(MarkKind.WORD, match[0])
                done = match.end()
        yield part[done:]
