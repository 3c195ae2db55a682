"""Tokenising HTML so that each token keeps its exact spelling, and finding the encoding that a page declares."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from html.parser import HTMLParser
from typing import NamedTuple

import webencodings

from dragoman.core.errors import DragomanError

MAX_TAG_LENGTH = 100_000
"""The most characters in one tag, apart from its attributes' values."""

VOID = {
    *("area", "base", "basefont", "br", "col", "embed", "frame", "hr", "img", "input", "link", "meta", "param"),
    *("source", "track", "wbr"),
}
RAW_TEXT = {"iframe", "noembed", "noframes", "script", "style", "textarea", "title", "xmp"}
"""The elements in whose content a `<` begins no tag."""

_OVERLONG_TAG = re.compile(rf"""(?:=++\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+)|[^>]){{{MAX_TAG_LENGTH}}}+""")
_BEGINS_MARKUP = re.compile(r"<(?:[!?]|/?[A-Za-z][^>]*+>)")
_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_PRESCAN_BYTES = 2**16
_CONTENT_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s"';]+)""", re.IGNORECASE)
_XML_ENCODING = re.compile(r"""<\?xml[^>]*?encoding\s*=\s*["']([^"'>]+)""")
# The standard overrides these, since a declaration that was legible as ASCII cannot be in them.
_IMPOSSIBLE_ENCODINGS = {"utf-16le": "utf-8", "utf-16be": "utf-8", "x-user-defined": "cp1252", "replacement": "utf-8"}


class TokenType(Enum):
    """The kinds of token that a page is made of."""

    START = auto()
    END = auto()
    TEXT = auto()
    COMMENT = auto()
    """This is also the type of a doctype or a processing instruction."""
    UNTERMINATED = auto()
    """This is the rest of a page, after a tag, comment or raw text that never ends."""


class Token(NamedTuple):
    """A tag, a comment or a run of text, with its spelling and the line that it begins on."""

    type: TokenType
    spelling: str
    line: int
    name: str
    attributes: Mapping[str, str]
    is_self_closing: bool


def tokenize(text: str, receive: Callable[[Token], None]) -> None:
    """Hand the tokens of `text` to `receive` in order. Their spellings add up to `text`."""
    tokenizer = _Tokenizer(text, receive)
    try:
        tokenizer.run()
    except ValueError as error:  # Python refuses to convert a character reference of thousands of digits
        line = tokenizer.getpos()[0]
        raise DragomanError(f"The HTML has a number on line {line} that is no character. Mend that markup.") from error


def declared_encoding(content: bytes) -> str | None:
    """Return Python's name for the encoding that a `meta` tag or an XML declaration names, as browsers read it."""
    head = content[:_PRESCAN_BYTES].decode("latin-1")
    tokens: list[Token] = []
    # Character references play no part in a declaration, and a faulty one must not stop the search.
    tokenize(head.replace("&", " "), tokens.append)
    labels = [_charset_label(token.attributes) for token in tokens if token.name == "meta"]
    if xml_declaration := _XML_ENCODING.match(head):
        labels.append(xml_declaration[1])
    for label in labels:
        if encoding := webencodings.lookup(label):
            return _IMPOSSIBLE_ENCODINGS.get(encoding.name, encoding.codec_info.name)
    return None


def encoding_of_byte_order_mark(content: bytes) -> str | None:
    """Return the encoding that a byte-order mark shows. Decoding with it keeps the mark."""
    return next((encoding for mark, encoding in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)


def _charset_label(attributes: Mapping[str, str]) -> str:
    if attributes.get("http-equiv", "").lower() == "content-type" and "charset" not in attributes:
        match = _CONTENT_CHARSET.search(attributes.get("content", ""))
        return match[1] if match else ""
    return attributes.get("charset", "")


class _Tokenizer(HTMLParser):
    """The parser says only where a token begins, so each is handed on once the next has begun."""

    def __init__(self, text: str, receive: Callable[[Token], None]) -> None:
        super().__init__()
        self._text = text
        self._receive = receive
        self._pending = Token(TokenType.COMMENT, "", 1, "", {}, False)
        self._pending_start = 0
        self._line = 1
        self._line_start = 0

    def run(self) -> None:
        self.feed(self._text)
        # Closing the parser would take quadratic time over markup that never ends, so the rest is dealt with here.
        if self.rawdata and (self.cdata_elem or _BEGINS_MARKUP.match(self.rawdata)):
            self._begin(TokenType.UNTERMINATED)
        elif self.rawdata:
            self.handle_data(self.rawdata)
        self._finish_pending(len(self._text))

    def parse_starttag(self, i: int) -> int:
        # The parser's regular expressions take hundreds of bytes for each character between attributes' values.
        if _OVERLONG_TAG.match(self.rawdata, i):
            raise DragomanError(
                f"The HTML has a tag on line {self.getpos()[0]} that is over the limit of {MAX_TAG_LENGTH:,} "
                "characters, apart from its values. Mend that markup."
            )
        return super().parse_starttag(i)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        # Browsers read any `<![` but CDATA as a comment, whereas the parser raises an error for an unknown one.
        if self.rawdata.startswith("<![CDATA[", i):
            return super().parse_marked_section(i, report)
        return self.parse_bogus_comment(i)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._begin(TokenType.START, tag, attrs)
        if tag in RAW_TEXT:
            self.set_cdata_mode(tag)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._begin(TokenType.START, tag, attrs, is_self_closing=True)

    def handle_endtag(self, tag: str) -> None:
        self._begin(TokenType.END, tag)

    def handle_data(self, data: str) -> None:
        if self._pending.type is not TokenType.TEXT:
            self._begin(TokenType.TEXT)

    def handle_comment(self, data: str) -> None:
        self._begin(TokenType.COMMENT)

    handle_decl = handle_comment  # type: ignore[assignment]
    handle_pi = handle_comment
    unknown_decl = handle_comment

    def _begin(
        self,
        token_type: TokenType,
        name: str = "",
        attributes: Sequence[tuple[str, str | None]] = (),
        *,
        is_self_closing: bool = False,
    ) -> None:
        line, column = self.getpos()
        while self._line < line:
            self._line_start = self._text.index("\n", self._line_start) + 1
            self._line += 1
        self._finish_pending(self._line_start + column)
        # Of two attributes with one name, the first counts.
        values = {attribute: value or "" for attribute, value in reversed(attributes)}
        self._pending = Token(token_type, "", line, name, values, is_self_closing)

    def _finish_pending(self, end: int) -> None:
        if end > self._pending_start:
            self._receive(self._pending._replace(spelling=self._text[self._pending_start : end]))
        self._pending_start = end
