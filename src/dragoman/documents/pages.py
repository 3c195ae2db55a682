"""HTML. Only the text is replaced, so the rest stays byte for byte."""

import html
import re
from collections import Counter
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from typing import NamedTuple

from dragoman.core.errors import DragomanError
from dragoman.documents.passages import Draft, Kind, Mark, Part, Passage, Source, Written, line_break
from dragoman.documents.texts import decode

UNTOUCHED = {"script", "style", "code", "pre", "kbd", "samp", "var", "tt", "textarea", "svg", "math"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "img", "ins"),
    *("kbd", "mark", "math", "nobr", "q", "s", "samp", "small", "span", "strike", "strong", "sub", "sup", "svg"),
    *("time", "tt", "u", "var", "wbr"),
}
_CLOSED_BY = {"p": {"p", "div", "ul", "ol", "table", "pre", "section", *(f"h{level}" for level in range(1, 7))}}
_CLOSED_BY |= {name: set(own) for own in (("li",), ("dt", "dd"), ("td", "th", "tr"), ("option",)) for name in own}
_CLOSED_BY["tr"] = {"tr"}
_SPOKEN = {"title", "alt", "placeholder", "aria-label"}
_DESCRIPTIONS = {"description", "og:title", "og:description", "twitter:title", "twitter:description"}
_ATTRIBUTE = re.compile(r"""(?<=[\s"'/])([^\s"'=<>/]++)(\s*+=\s*+)("[^"]*+"|'[^']*+'|[^\s>]++)""")
_CHARSET = re.compile(r"""<meta[^<>]{0,200}charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


class _Event(NamedTuple):
    kind: str
    place: tuple[int, int]
    name: str = ""
    attributes: dict[str, str | None] | None = None


class _Lexer(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[_Event] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.events.append(_Event("void" if tag in _VOID else "start", self.getpos(), tag, dict(attrs)))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.events.append(_Event("void", self.getpos(), tag, dict(attrs)))

    def handle_endtag(self, tag: str) -> None:
        self.events.append(_Event("end", self.getpos(), tag))

    def handle_data(self, data: str) -> None:
        if not self.events or self.events[-1].kind != "text":
            self.events.append(_Event("text", self.getpos()))

    def handle_comment(self, data: str) -> None:
        self.events.append(_Event("other", self.getpos()))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


class Page:
    """A page, or a fragment of one."""

    def __init__(self, text: str, language: str) -> None:
        self._language, self._parts = language, list[Part]()
        self._attributes: list[tuple[Mark, list[str | Passage]]] = []
        self._open: list[tuple[str, bool]] = []
        """The elements that have begun, and whether each one's text is translated."""
        self._open_names = Counter[str]()
        self._kept: list[str] = []
        self._kept_kind = Kind.WORD
        events = _lex(text)
        for (event, spelling), (_, following) in pairwise([*events, (None, "")]):
            assert event
            self._take(event, spelling, following)
        self._flush()
        self._body = Passage(self._parts)

    @property
    def passages(self) -> list[Passage]:
        return [self._body, *(own for _, pieces in self._attributes for own in pieces if isinstance(own, Passage))]

    def spell(self) -> str:
        for mark, pieces in self._attributes:
            mark.data = "".join(own if isinstance(own, str) else _spell_value(own) for own in pieces)
        return self._body.spell(lambda text: html.escape(text, quote=False))

    def _take(self, event: _Event, spelling: str, following: str) -> None:
        while event.kind == "start" and self._open and event.name in _CLOSED_BY.get(self._open[-1][0], ()):
            self._close(self._open[-1][0])
        is_translated = self._is_translated(event)
        if event.kind == "start":
            self._open.append((event.name, is_translated))
            self._open_names[event.name] += 1
        elif event.kind == "end":
            self._close(event.name)
        if not is_translated:
            self._kept.append(spelling)
            if event.name and event.name not in _INLINE and not self._open_names["svg"] + self._open_names["math"]:
                self._kept_kind = Kind.EDGE
            return
        self._flush()
        if event.kind == "text":
            self._parts.append(Written(html.unescape(spelling), spelling))
        else:
            self._parts.append(mark := _mark(event, spelling, following))
            if event.attributes:
                self._note_attributes(mark, event.name, event.attributes)

    def _is_translated(self, event: _Event) -> bool:
        inherited, attributes = not self._open or self._open[-1][1], event.attributes or {}
        asked = (attributes.get("translate", "") or "yes").lower() if "translate" in attributes else None
        if asked in ("yes", "no") and event.name not in ("script", "style"):
            return asked == "yes"
        return (
            inherited
            and not (event.kind != "end" and event.name in UNTOUCHED)
            and "notranslate" not in (attributes.get("class") or "").split()
        )

    def _close(self, name: str) -> None:
        while self._open_names[name]:
            self._open_names[closed := self._open.pop()[0]] -= 1
            if closed == name:
                break

    def _flush(self) -> None:
        if self._kept:
            self._parts.append(Mark(self._kept_kind, "".join(self._kept)))
        self._kept, self._kept_kind = [], Kind.WORD

    def _note_attributes(self, mark: Mark, name: str, attributes: dict[str, str | None]) -> None:
        spoken = _SPOKEN.copy()
        if name == "meta" and (attributes.get("name") or attributes.get("property") or "").lower() in _DESCRIPTIONS:
            spoken.add("content")
        if name == "input" and (attributes.get("type") or "").lower() in ("submit", "button", "reset"):
            spoken.add("value")
        pieces, done = list[str | Passage](), 0
        for found in _ATTRIBUTE.finditer(mark.data):
            attribute, value = found[1].lower(), found[3][1:-1] if found[3][0] in "\"'" else found[3]
            if attribute in spoken or (name == "html" and attribute in ("lang", "xml:lang")):
                own = (
                    Passage([Written(html.unescape(value), found[3])])
                    if attribute in spoken
                    else f'"{html.escape(self._language)}"'
                )
                pieces += [mark.data[done : found.start(3)], own]
                done = found.end()
        if pieces:
            self._attributes.append((mark, [*pieces, mark.data[done:]]))


def read_html(source: Source) -> Draft:
    """The page keeps its encoding, with character references for what that lacks."""
    mark, text = decode(source)
    try:
        page = Page(text, source.direction.target)
    except DragomanError as error:
        raise DragomanError(f"{source.path}: {error}") from error
    declared = found[1].lower() if (found := _CHARSET.search(text)) else "utf-8"
    encoding = source.encoding or (
        "ascii" if text.isascii() and not mark and declared not in ("utf-8", "utf8") else "utf-8"
    )
    return Draft(page.passages, lambda: (mark + page.spell()).encode(encoding, "xmlcharrefreplace"))


def _lex(text: str) -> list[tuple[_Event, str]]:
    """Each with the text that it was read from."""
    lexer = _Lexer()
    try:
        lexer.feed(text)
    except AssertionError as error:
        raise DragomanError(f"The HTML cannot be read ({str(error)[:100]}). Mend that markup.") from error
    # What is left began a tag or a comment and never ended it. Closing the parser would take quadratic time over that.
    if (rest := lexer.rawdata).startswith("<") and ">" in rest:
        lexer.handle_comment(rest)
    elif rest:
        lexer.handle_data(rest)
    events = lexer.events
    if not events or events[0].place != (1, 0):
        events.insert(0, _Event("other", (1, 0)))
    lines = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
    starts = [lines[line - 1] + column for _, (line, column), *_ in events]
    return [
        (event, text[start:end]) for event, (start, end) in zip(events, pairwise([*starts, len(text)]), strict=True)
    ]


def _mark(event: _Event, spelling: str, following: str) -> Mark:
    if event.name == "br":
        return line_break(spelling, following.lstrip())
    if event.kind == "other" or event.name == "wbr":
        return Mark(Kind.POINT, spelling)
    if event.name not in _INLINE and "-" not in event.name:
        return Mark(Kind.EDGE, spelling)
    return Mark({"start": Kind.OPEN, "end": Kind.CLOSE, "void": Kind.WORD}[event.kind], spelling, event.name)


def _spell_value(value: Passage) -> str:
    return f'"{value.spell(html.escape)}"' if value.is_changed else value.spell()
