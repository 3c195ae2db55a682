"""Finding the literal spans of a text: placeholders, addresses, code and numbers, which no translator may reword."""

from collections.abc import Iterator, Set
from functools import cache, partial

import regex

from dragoman.text.characters import RESERVED, SPACED_WORD, SPACELESS

Span = tuple[int, int]

_W = f"[{SPACED_WORD}]"
_IN_URL = rf"""[^\s<>"()“”«»{SPACELESS}]"""
_URL_TAIL = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\))+(?<![.,;:!?'’\]])"
_NUMBER = r"\d+(?:[.,:/\-]\d+|[\u00a0\u202f']\d{3}(?!\d))*"
_FOLDER = rf"[{_W}_.\-]{{0,80}}[{_W}_]"
_NAME = "[A-Za-z][A-Za-z0-9_]{0,63}+"

# Each pattern is bounded, or can start only where a run starts, so that matching takes linear time.
_ADDRESSES = {
    "URL": rf"(?<![A-Za-z])(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|www\.|mailto:){_URL_TAIL}",
    "email": rf"(?<![{_W}._%+\-])[{_W}._%+\-]++@[{_W}\-]+(?:\.[{_W}\-]+)+",
}
_BASIC = {
    "domain or file": rf"(?<![{_W}._\-])[{_W}_\-]{{2,}}+(?:\.[{_W}_\-]+){{0,8}}\.[a-z]{{2,6}}(?!{_W})(?:/{_URL_TAIL})?",
    "printf": r"%(?:\d+\$|\([^()\s]{1,64}\))?[-+#0']{0,5}[\d*]{0,5}(?:\.[\d*]{1,5})?(?:hh?|ll?|[Lqjzt])?[A-Za-z@%]",
    "numbered or named": r"%\d+|%\{\w{1,64}\}|\$[A-Za-z_]\w*\$?",
    "braces": r"\{\{[^{}]{0,200}\}\}|\{%[^{}]{0,200}%\}|\$?\{[^{}\s]{0,64}(?:(?<=,) [^{}\s]{1,64}){0,2}\}",
    "tag": r"</?[A-Za-z][^<>]{0,500}>|<\/?\d{1,3}/?>",
    "code": r"`[^`]{1,200}`|\\[nrt]",
    "terminal colour": r"\x1b\[[\d;]{0,20}m",
    "identifier": rf"(?<![{_W}_])(?:{_W}++(?:_{_W}++)+|[{_W}--\d]++\d{_W}*+|{_W}{{80,}}+)",
    "number": rf"{_NUMBER}(?:%(?![%(\d]))?",
    "rule": r"(?P<stroke>[\p{P}\p{S}])(?P=stroke){7,}",
    "reserved": f"[{RESERVED}]",
}
# A model that was trained without these has learnt their parts as words, so for it they stay words.
_EXTENDED = {
    "variable": r"%[A-Z][A-Z0-9_]{1,64}%|%[A-Za-z_]{3,64}%|%[A-Z]{3}[A-Z0-9_]{0,64}|\$\(\w{1,64}\)",
    "other formats": r"%(?:\d\$)?#@\w{1,64}@|%<\w{1,64}>[-+#\d.]{0,8}[a-z]|%L\d+|%(?:\d\$)?[-+0]?,[\d.]{0,8}[df]",
    "Fluent or Python": r"\{ [^{}\s]{1,64} \}|\{\w{0,64}(?:![rsa])?:[^{}]{1,24}\}",
    "Laravel, Vue or a mention": rf"(?<![^\s(\"“„«]):[a-z]\w{{1,64}}|(?<![{_W}@])@:?{_NAME}(?:\.{_NAME}){{0,8}}",
    "option": r"(?<![^\s(\"“„«\[|])(?:--[A-Za-z][\w\-]{0,64}(?:=[\w./:\-]{0,200}\w)?|-[A-Za-z](?![\w\-]))",
    "path": r"(?<![^\s(\"“„«'=])"
    rf"(?:(?:~|\.\.?|\$\w{{1,64}})?(?:/{_FOLDER}){{1,30}}/?|[A-Za-z]:(?:\\{_FOLDER}){{1,30}}\\?)",
    "relative path": rf"(?<![{_W}_./\\\-])(?:{_FOLDER}[/\\]){{1,30}}{_FOLDER}\.[a-z][a-z0-9]{{0,5}}(?!{_W})",
    "dotted name": rf"(?<![{_W}_.\-])(?!\p{{L}}\p{{Ll}}*+\.\p{{Lu}}?\p{{Ll}}*+(?![\w(]|\.\w))"
    rf"\p{{L}}[{_W}_]{{0,63}}+(?:\.(?:\p{{L}}[{_W}_]{{1,63}}+)){{1,12}}(?:\.[A-Z](?!{_W}))?(?!{_W}|[/\-]\w)(?:\(\))?",
    "call or arguments": rf"(?<![{_W}_]){_NAME}\(\)|(?<={_W})\([a-z](?:[;,] ?[a-z]){{1,20}}\)",
    "cell range": rf"(?<!{_W})\$?[A-Z]{{1,3}}\$?\d{{1,7}}:\$?[A-Z]{{1,3}}\$?\d{{1,7}}(?!{_W})",
    "initials": rf"(?<![{_W}&])[A-Z]{{1,3}}&[A-Z]{{1,2}}(?![{_W}&;])",
    "private name": rf"(?<![{_W}_])__?{_NAME}(?:(?<!_)|(?<=__))",
    "number with a unit": rf"(?<![\d.,:/\-]){_NUMBER}[A-Za-zµ][A-Za-z0-9]{{0,15}}+(?!{_W})",
    "number before a placeholder": rf"{_NUMBER}(?=%[sd]\b)",
}
_ENTITY = r"&(?:[A-Za-z]{2,10}|#\d{1,7}|#x[0-9A-Fa-f]{1,6});"


def _any_of(*groups: dict[str, str]) -> str:
    return "|".join(pattern for group in groups for pattern in group.values())


_BASIC_SPAN = f"{_any_of(_ADDRESSES, _BASIC)}|{_ENTITY}"
_EXTENDED_SPAN = f"{_any_of(_ADDRESSES, _EXTENDED, _BASIC)}|{_ENTITY}"
# Moses' tokeniser writes quotation marks as entities, so in tokenised text those are ordinary words.
_WHOLE_TOKEN_SPAN = rf"(?<![^ ])(?:{_any_of(_ADDRESSES, _BASIC)})(?![^ ])|[{RESERVED}]"
_compile = cache(partial(regex.compile, flags=regex.V1))  # a model needs one of them, and each takes a while
# Each of the above has one of these before its first space. Most sentences have none.
_HINT = regex.compile(
    rf"[\d%{{<&@/_$\\`\x1b{RESERVED}]|\.\w|mailto:|[\-:](?<!\w.)\w|\((?:\)|\w[;,])|[^ ]{{8}}(?<=\W{{8}})|[^ ]{{80}}"
)

_WORD_OR_GRAPHEME = regex.compile(rf"{_W}+(?:['’]{_W}+)*|[^ ](?<=\p{{M}})|(?! )\X", regex.V1)
_TOKEN = regex.compile("[^ ]+")


def literal_spans(text: str, *, pretokenized: bool = False, extended: bool = True) -> list[Span]:
    """List the placeholders, addresses, markup, code and numbers of a text in order.

    Without `extended`, only the kinds that every model knows are found. In tokenised text a span is a whole token.
    """
    pattern = _compile(_WHOLE_TOKEN_SPAN if pretokenized else _EXTENDED_SPAN if extended else _BASIC_SPAN)
    spans = []
    position = 0
    while hint := _HINT.search(text, position):
        # The patterns are slow, so they are tried only from the last space before each hint.
        position = max(text.rfind(" ", position, hint.start()) + 1, position)
        match = pattern.search(text, position)
        if not match:
            break
        spans.append(match.span())
        position = match.end()
    return spans


def unseen_spans(text: str, alphabet: Set[str], *, pretokenized: bool) -> Iterator[Span]:
    """Yield each run of words, or outside words of graphemes, that hold a character which is not in `alphabet`."""
    if alphabet >= set(text):
        return
    run: Span | None = None
    for unit in (_TOKEN if pretokenized else _WORD_OR_GRAPHEME).finditer(text):
        if not alphabet >= set(unit[0]):
            run = (run[0] if run else unit.start(), unit.end())
        elif run:
            yield run
            run = None
    if run:
        yield run
