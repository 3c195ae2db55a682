"""Java's `.properties` files, as `java.util.Properties.load` reads them."""

import re

from dragoman.formats.lines import join_surrogates
from dragoman.formats.resources.outline import Entry, Outline, Value, as_siblings

_BLANKS = r"(?:[ \t\f]|\\\n)*+"
_LINE = re.compile(
    rf"[ \t\f]*+(?:[#!][^\n]*+|(?=[^\n])(?P<key>(?:\\\n[ \t\f]*+|\\.|[^\\=: \t\f\n])*+)"
    rf"{_BLANKS}[=:]?{_BLANKS}(?P<value>(?:\\(?s:.)?|[^\\\n])*+))?(?:\n|\Z)"
)
_ESCAPE = re.compile(r"\\(?:u([\da-fA-F]{4})|\n[ \t\f]*|(.)|\Z)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_ESCAPES = str.maketrans({"\\": "\\\\"} | {character: f"\\{letter}" for letter, character in _ESCAPED.items()})


def outline_properties(text: str, language: str) -> Outline:
    """Return the outline of a resource bundle."""
    entries = [
        Entry(
            _decode(line["key"]),
            line.start("key"),
            line.end("value"),
            [Value(*line.span("value"), _decode(line["value"]), _spell)],
        )
        for line in _LINE.finditer(text)
        if line["key"]
    ]
    return Outline(as_siblings(text, 0, entries))


def to_ascii(text: str) -> str:
    """Return a file with escapes in place of all but ASCII, which every version of Java reads alike."""

    def escape(run: re.Match[str]) -> str:
        return "".join(f"\\u{unit}" for unit in run[0].encode("utf-16-be").hex(" ", 2).split())

    return re.sub(r"[^\0-\x7f]+", escape, text)


def _decode(spelling: str) -> str:
    def character(escaped: re.Match[str]) -> str:
        code, letter = escaped.groups()
        return chr(int(code, 16)) if code else _ESCAPED.get(letter, letter or "")

    return join_surrogates(_ESCAPE.sub(character, spelling))


def _spell(text: str) -> str:
    return re.sub(r"\A[ =:]", r"\\\g<0>", text.translate(_ESCAPES))
