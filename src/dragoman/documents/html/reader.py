"""Translating HTML. Only the text and the declarations of language are replaced, so the rest stays byte for byte."""

import html
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from dragoman.core.errors import DragomanError
from dragoman.documents.decoding import decode
from dragoman.documents.html.attributes import (
    PROSE_ATTRIBUTE,
    UNTOUCHED,
    AttributeValue,
    PageLanguages,
    Scope,
    prose_attributes,
    rewrite_tag,
    translate_mode,
)
from dragoman.documents.html.controls import FIELDS, separate_controls
from dragoman.documents.html.nesting import CLOSES_PARAGRAPH, FORMATTING, FORMATTING_BARRIERS, TABLE_PARTS, OpenElements
from dragoman.documents.html.tokens import (
    RAW_TEXT,
    VOID,
    Token,
    TokenType,
    declared_encoding,
    encoding_of_byte_order_mark,
    tokenize,
)
from dragoman.documents.passages import Mark, MarkKind, Omission, ParsedDocument, Part, Passage, SourceFile, SpelledText

__all__ = ["UNTOUCHED", "Page", "read_html"]

MAX_TAGS = 1_000_000
"""The most tags in a page. An attribute that may hold prose counts as one, since it takes as much memory."""

# Any other element is inline, as it is for a browser.
_BLOCKS = {"body", "frame", "frameset", "head", "html", "legend", "optgroup", "option", "title"}
_BLOCKS |= CLOSES_PARAGRAPH | TABLE_PARTS
_INVISIBLE = {
    *("area", "base", "datalist", "link", "map", "meta", "noembed", "noframes", "noscript", "param", "rp", "rt"),
    *("rtc", "script", "source", "style", "template", "track", "wbr"),
}
# The content of these is no part of the sentence around them.
_EMBEDDED = {"applet", "audio", "canvas", "iframe", "math", "object", "svg", "video"} | FIELDS | _INVISIBLE
_NO_FORMATTING = {"colgroup", "optgroup", "option", "select", "table", "tbody", "tfoot", "thead", "tr"} | RAW_TEXT
_INLINE_CODE = {"code", "kbd", "samp", "tt", "var"}
_FORMATTING_IN_CODE = _INLINE_CODE | {"a", "b", "em", "i", "span", "strong", "sub", "sup", "u"}
_MAX_CARRIED = 8


@dataclass(slots=True)
class _Element:
    """An open element, and the parts that its content is added to."""

    name: str
    scope: Scope
    parts: list[Part]
    embedding: Mark | None = None
    """If the element's content is a passage of its own, this mark stands for all of it in the text around it."""
    translate_mode: bool | None = None
    line: int = 0
    has_end_tag: bool = False
    holds_block: bool = False
    carried_outside: list["_Element"] | None = None
    """A cell or the like sets aside the formatting elements that are carried outside it."""


class Page:
    """A page, or a fragment of one, that is to be translated into `language`.

    A mark's data is its spelling, or a list of spellings and passages if it holds something to translate.
    """

    def __init__(self, text: str, language: str, source_language: str | None = None) -> None:
        _check_size(text)
        self._body = Passage([])
        self.passages = [self._body]
        self.omissions: list[Omission] = []
        self._languages = PageLanguages(source_language, language)
        self._is_xhtml = text.startswith("<?xml")
        self._open = OpenElements(_Element("", Scope(), self._body.parts), self._finish_element)
        self._carried: list[_Element] = []
        """The unclosed formatting elements with a translate mode, which browsers open again in the next block."""
        tokenize(text, self._add_token)
        self._report_unclosed()
        self._open.close_from(1)
        separate_controls(self._body.parts)

    def spell(self) -> str:
        """Return the page with its passages as they now are."""
        pieces = []
        # Passages nest as deep as elements do, which is too deep for recursion.
        pending: list[Part | Passage] = [self._body]
        while pending:
            part = pending.pop()
            if isinstance(part, AttributeValue):
                pieces.append(part.spell_quoted())
            elif isinstance(part, Passage):
                pending += reversed(part.parts)
            elif isinstance(part, str):
                pieces.append(part.spelling if isinstance(part, SpelledText) else html.escape(part, quote=False))
            elif isinstance(part.data, str):
                pieces.append(part.data)
            else:
                pending += (
                    Mark(MarkKind.POINT, piece) if isinstance(piece, str) else piece for piece in part.data[::-1]
                )
        return "".join(pieces)

    def _add_token(self, token: Token) -> None:
        if token.type is TokenType.START:
            self._add_start_tag(token)
        elif token.type is TokenType.END:
            self._add_end_tag(token)
        elif token.type is TokenType.TEXT:
            self._add_text(token.spelling)
        elif token.type is TokenType.COMMENT:
            self._open.current.parts.append(Mark(MarkKind.POINT, token.spelling))
        else:
            self._open.current.parts.append(Mark(MarkKind.EDGE, token.spelling))
            self.omissions.append(Omission(token.line, "all that follows a tag, comment or script that never ends"))

    def _add_text(self, spelling: str) -> None:
        if self._open.current.name not in _NO_FORMATTING:
            self._reopen_carried()
        element = self._open.current
        if element.scope.is_translated:
            element.parts.append(SpelledText(html.unescape(spelling), spelling))
        else:
            element.parts.append(Mark(MarkKind.EDGE, spelling))

    def _add_start_tag(self, tag: Token) -> None:
        name = sys.intern(tag.name)
        is_block = name in _BLOCKS
        self._open.close_implied_by(name)
        if name == "a":
            self._drop_carried(name)
        if not is_block and name not in _INVISIBLE:
            self._reopen_carried()
        parent = self._open.current
        parent.holds_block |= is_block
        tag_scope, scope = self._languages.scopes_of(tag, parent.scope)
        prose = prose_attributes(tag) if tag_scope.is_translated else ()
        declarations = {}
        if scope.is_translated:
            declarations = self._languages.new_declarations(tag, is_block=is_block)
        elif is_block and parent.scope.is_translated:
            declarations = self._languages.preserved_direction(tag, scope)
        data = rewrite_tag(tag, prose, declarations) if prose or declarations else tag.spelling
        if prose:
            self.passages += (piece for piece in data if isinstance(piece, Passage))

        is_empty = self._is_empty(tag)
        is_embedded = name in _EMBEDDED or not scope.is_translated
        if is_block or not parent.scope.is_translated:
            kind = MarkKind.EDGE
        elif name in _INVISIBLE:
            kind = MarkKind.POINT
        else:
            kind = MarkKind.WORD if is_empty or is_embedded else MarkKind.OPEN
        mark = Mark(kind, data, name)
        parent.parts.append(mark)
        if is_empty:
            return
        element = _Element(name, scope, parent.parts, translate_mode=translate_mode(tag.attributes), line=tag.line)
        if kind in (MarkKind.WORD, MarkKind.POINT):
            content = Passage([Mark(MarkKind.EDGE, data, name)])
            mark.data = [content]
            element.embedding = mark
            element.parts = content.parts
        if name in FORMATTING_BARRIERS:
            element.carried_outside = self._carried
            self._carried = []
        self._open.push(name, element)

    def _is_empty(self, tag: Token) -> bool:
        """Tell whether a start tag is a whole element."""
        if not tag.is_self_closing:
            return tag.name in VOID
        if tag.name in VOID | RAW_TEXT | {"math", "svg"} or self._is_xhtml or self._open.is_in_foreign_content:
            return True
        # Browsers ignore the slash of `<span/>`. The author's intent prevails unless that changes what is translated.
        return translate_mode(tag.attributes) is None and not self._open.current.scope.is_forbidden

    def _add_end_tag(self, tag: Token) -> None:
        name = sys.intern(tag.name)
        depth = 0 if self._drop_carried(name) else self._open.depth_ended_by(name)
        if not depth:
            is_edge = name in _BLOCKS or name == "br"
            self._open.current.parts.append(Mark(MarkKind.EDGE if is_edge else MarkKind.POINT, tag.spelling))
            return
        element, *inner = self._open.states_from(depth)
        self._open.close_from(depth + 1)
        element.has_end_tag = True
        self._open.close_from(depth)
        is_inline = name not in _BLOCKS and not element.embedding and self._open.current.scope.is_translated
        element.parts.append(Mark(MarkKind.CLOSE if is_inline else MarkKind.EDGE, tag.spelling, name))
        if element.embedding and name in _INLINE_CODE and element.scope == Scope(is_verbatim=True):
            element.embedding.unfolded = _unfold_code(element.parts)
        if name in FORMATTING:
            # A block outlives the formatting element that it began in.
            for block in inner[:_MAX_CARRIED]:
                if block.name in _BLOCKS:
                    self._reopen(block)

    def _finish_element(self, element: _Element) -> None:
        self._open.current.holds_block |= element.holds_block and element.name not in _EMBEDDED
        if element.carried_outside is not None:
            self._carried = element.carried_outside
        elif element.name in FORMATTING and element.translate_mode is not None and not element.has_end_tag:
            self._carried = [element, *self._carried][-_MAX_CARRIED:]
        if element.embedding is None:
            return
        if any(isinstance(part, str) for part in element.parts):
            separate_controls(element.parts)
            self.passages += element.embedding.data
        # Moved within its sentence, an element without an end tag would swallow the words after it.
        is_open_ended = not element.has_end_tag and element.name not in ("rp", "rt", "rtc")
        if is_open_ended or (element.holds_block and element.name not in _EMBEDDED):
            element.embedding.kind = MarkKind.EDGE

    def _reopen_carried(self) -> None:
        for element in self._carried:
            self._reopen(element)
        self._carried.clear()

    def _reopen(self, element: _Element) -> None:
        parent = self._open.current
        scope = parent.scope
        if element.translate_mode is not None:
            scope = Scope() if element.translate_mode else scope._replace(is_forbidden=True)
        if element.name in UNTOUCHED and not element.translate_mode:
            scope = scope._replace(is_verbatim=True)
        parent.parts.append(Mark(MarkKind.EDGE, ""))
        self._open.push(
            element.name, _Element(element.name, scope, parent.parts, None, element.translate_mode, element.line)
        )

    def _drop_carried(self, name: str) -> bool:
        for index in reversed(range(len(self._carried))):
            if self._carried[index].name == name:
                del self._carried[index]
                return True
        return False

    def _report_unclosed(self) -> None:
        """Report an element that keeps the rest of the page from being translated because its end tag is missing."""
        for element in self._open.states_from(1):
            if not element.scope.is_translated:
                # These need no end tag, and the tokeniser reports raw text that never ends.
                if element.name not in ("html", "body", "p", "li", "dd", "dt", *RAW_TEXT):
                    self.omissions.append(Omission(element.line, "all that follows an element that is never closed"))
                return


def _unfold_code(parts: Sequence[Part]) -> list[Part]:
    """Return an inline element of code as tags and text, or nothing if it holds anything else.

    A machine leaves code alone, but a stored translation may have localised a key's name or a formula in it.
    """
    unfolded: list[Part] = []
    for part in parts:
        if isinstance(part, str) or not isinstance(part.data, str):
            return []
        if part.key is None and not part.data.startswith("<"):
            unfolded.append(SpelledText(html.unescape(part.data), part.data))
        elif part.key in _FORMATTING_IN_CODE and "translate" not in part.data:
            unfolded.append(Mark(MarkKind.CLOSE if part.data.startswith("</") else MarkKind.OPEN, part.data, part.key))
        else:
            return []
    return unfolded


def read_html(source: SourceFile) -> ParsedDocument:
    """Read a page. It is written in the encoding that it had, with character references for what that lacks."""
    encoding = encoding_of_byte_order_mark(source.content) or source.encoding or _page_encoding(source.content)
    byte_order_mark, text = decode(source._replace(encoding=encoding))
    try:
        page = Page(text, source.direction.target, source.direction.source)
    except DragomanError as error:
        raise DragomanError(f"{source.path}: {error}") from error
    return ParsedDocument(
        page.passages, lambda: (byte_order_mark + page.spell()).encode(encoding, "xmlcharrefreplace"), page.omissions
    )


def _check_size(text: str) -> None:
    room = MAX_TAGS - text.count("<")
    if room < 0 or next(islice(PROSE_ATTRIBUTE.finditer(text), room, None), None):
        raise DragomanError(f"The HTML is over the limit of {MAX_TAGS:,} tags and attributes with text. Split it.")


def _page_encoding(content: bytes) -> str:
    """Return the declared encoding, unless the page is evidently UTF-8 under a declaration that is out of date."""
    declared = declared_encoding(content) or "utf-8"
    if content.isascii():
        # Character references stay right whether or not the declaration is true.
        return declared if declared in ("utf-8", "iso2022_jp") else "ascii"
    is_utf8 = len(content.decode("utf-8", "ignore").encode()) == len(content)
    return "utf-8" if is_utf8 else declared
