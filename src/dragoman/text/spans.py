"""Finding the parts of a text that must reach its translation unaltered."""

from collections.abc import Iterator, Set

import regex

from dragoman.text.characters import RESERVED, SPACED_WORD, SPACELESS

Span = tuple[int, int]

_W = f"[{SPACED_WORD}]"
_IN_URL = rf"""[^\s<>"()“”«»{SPACELESS}]"""
_URL_TAIL = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\))+(?<![.,;:!?'’\]])"
# Each pattern is bounded, or can start only where a run starts, so that matching takes linear time.
_PATTERNS = {
    "URL": rf"(?<![A-Za-z])(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|www\.|mailto:){_URL_TAIL}",
    "email": rf"(?<![{_W}._%+\-])[{_W}._%+\-]++@[{_W}\-]+(?:\.[{_W}\-]+)+",
    "domain or file": rf"(?<![{_W}._\-])[{_W}_\-]{{2,}}+(?:\.[{_W}_\-]+){{0,8}}\.[a-z]{{2,6}}(?!{_W})(?:/{_URL_TAIL})?",
    "printf": r"%(?:\d+\$|\([^()\s]{1,64}\))?[-+#0']{0,5}[\d*]{0,5}(?:\.[\d*]{1,5})?(?:hh?|ll?|[Lqjzt])?[A-Za-z@%]",
    "numbered or named": r"%\d+|%\{\w{1,64}\}|\$[A-Za-z_]\w*\$?",
    "braces": r"\{\{[^{}]{0,200}\}\}|\{%[^{}]{0,200}%\}|\$?\{[^{}\s]{0,64}(?:(?<=,) [^{}\s]{1,64}){0,2}\}",
    "tag": r"</?[A-Za-z][^<>]{0,500}>|<\/?\d{1,3}/?>",
    "code": r"`[^`]{1,200}`|\\[nrt]",
    "terminal colour": r"\x1b\[[\d;]{0,20}m",
    "identifier": rf"(?<![{_W}_])(?:{_W}++(?:_{_W}++)+|[{_W}--\d]++\d{_W}*+|{_W}{{80,}}+)",
    "number": r"\d+(?:[.,:/\-]\d+|[\u00a0\u202f']\d{3}(?!\d))*(?:%(?![%(\d]))?",
    "rule": r"(?P<stroke>[\p{P}\p{S}])(?P=stroke){7,}",
    "reserved": f"[{RESERVED}]",
}
_ENTITY = r"&(?:[A-Za-z]{2,10}|#\d{1,7}|#x[0-9A-Fa-f]{1,6});"
_IN_RAW_TEXT = regex.compile("|".join([*_PATTERNS.values(), _ENTITY]), regex.V1)
# Moses' tokeniser writes quotation marks as entities, so in tokenised text those are ordinary words.
_WHOLE_TOKENS = regex.compile(rf"(?<![^ ])(?:{'|'.join(_PATTERNS.values())})(?![^ ])|[{RESERVED}]", regex.V1)
# Most sentences hold none of the above, and this says so ten times sooner.
_HINT = regex.compile(rf"[\d%{{<&@/_$\\`\x1b{RESERVED}]|\.\w|[^ ]{{8}}(?<=\W{{8}})|[^ ]{{80}}")

_RAW_UNIT = regex.compile(rf"{_W}+(?:['’]{_W}+)*|[^ ](?<=\p{{M}})|(?! )\X", regex.V1)
_TOKEN = regex.compile("[^ ]+")


def literal_spans(text: str, *, pretokenized: bool) -> list[Span]:
    """Placeholders, URLs, markup, numbers and the like, in order."""
    if not _HINT.search(text):
        return []
    return [match.span() for match in (_WHOLE_TOKENS if pretokenized else _IN_RAW_TEXT).finditer(text)]


def unseen_spans(text: str, alphabet: Set[str], *, pretokenized: bool) -> Iterator[Span]:
    """Each run of words, or outside words of graphemes, that hold a character not in `alphabet`."""
    if alphabet >= set(text):
        return
    run: Span | None = None
    for unit in (_TOKEN if pretokenized else _RAW_UNIT).finditer(text):
        if not alphabet >= set(unit[0]):
            run = (run[0] if run else unit.start(), unit.end())
        elif run:
            yield run
            run = None
    if run:
        yield run
