"""The placeholders of programs' messages: finding them, and seeing that a translation has each of them once."""

import re
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from dragoman.documents.catalogues.icu import Markup, Quoted
from dragoman.documents.passages import Mark, MarkKind, Part
from dragoman.text.spans import literal_spans

_LONGEST_EXPOSED = 70
_STAR = r"\*(?:\d+\$)?"
_PRINTF = (
    rf"%%|%\{{\w+\}}|%(?:\d+\$|\([^()]*+\)|<\w+>(?=[-+#\d.]*+[a-zA-Z])(?<!\d>))?[-+ #0'I,]*+(?:{_STAR}|\d*+)"
    rf"(?:\.(?:{_STAR}|\d*+))?(?:<PRI\w+>|(?:hh?|ll?|[LqjzZt])?[A-Za-z@])"
)
_BRACES = r"\{\{[^{}]*+\}\}|\{\{|\}\}|\{(?:[^{}]|\{[^{}]*+\})*+\}"
_TAKES_NEXT_ARGUMENT = re.compile(r"%(?![%m({<>]|\d+[$%])|~(?![%~&\n])|\{(?=[}:!])")
_EXPOSED_START = re.compile(r"[%{$]")
_ANY_PLACEHOLDER = re.compile(rf"{_PRINTF}|%\d|{_BRACES}")

COUNT = re.compile(
    r"%(?:\d+\$|\(\w+\))?'?(?:ll?|[zj])?[diu]|%\((?:count|counter|n|num|number)\)s|%L?n\b|%1\b(?!\$)"
    r"|\{\{ ?count(?:, ?number)? ?\}\}|%?\{(?:count|n|num|number|0)\}|%arg\b"
    r"|\{ ?\$(?:n|num\w*|total|\w*[cC]ount) ?\}"
)
"""Matches the placeholders that usually print the number that chooses a plural form."""


class Syntax(NamedTuple):
    """How a kind of message spells its placeholders."""

    placeholder: re.Pattern[str] | None = None
    doubled: str = ""
    """The characters that are written twice to stand for themselves."""
    has_positions: bool = False
    """Whether `%2$s` can name an argument."""
    is_icu: bool = False
    """Whether a message is ICU even if it has no selector."""
    apostrophe: str = "''"
    """What is written for an apostrophe that would begin an ICU quotation. `’` suits readers with and without them."""
    doubles_apostrophes: bool = False


PLAIN = Syntax()
ICU = Syntax(is_icu=True)

_POSITIONAL = Syntax(re.compile(_PRINTF), "%", has_positions=True)
_SYNTAX_BY_FORMAT = {
    **dict.fromkeys(
        ["c", "objc", "awk", "elisp", "go", "java-printf", "javascript", "librep", "perl", "php", "ruby", "tcl"],
        _POSITIONAL,
    ),
    **dict.fromkeys(["python", "lua", "object-pascal"], Syntax(re.compile(_PRINTF), "%")),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], Syntax(re.compile(_BRACES), "{}")),
    **dict.fromkeys(["qt", "qt-plural", "kde", "kde-kuit", "smalltalk", "ycp"], Syntax(re.compile(r"%L?(?:\d+|n)"))),
    **dict.fromkeys(["lisp", "scheme"], Syntax(re.compile(r"~[\d,#:@]*+[^\d,#:@]"), "~")),
    "boost": Syntax(re.compile(rf"%\d+%|%\|[^|]*+\||{_PRINTF}"), "%"),
    "gcc-internal": Syntax(re.compile(r"%[%<>']|%(?:\d+\$)?[q+#lw]*+(?:\.\*|\.\d+)?[A-Za-z]"), "%", has_positions=True),
    "perl-brace": Syntax(re.compile(r"\{\w+\}")),
    "sh": Syntax(re.compile(r"\$\{\w+\}|\$[A-Za-z_]\w*")),
    "java": Syntax(is_icu=True, doubles_apostrophes=True),
    "icu-message": ICU,
    "icu": ICU,
}


def syntax_for_flags(flags: Iterable[str]) -> Syntax:
    """Returns the syntax that a PO entry's flags declare, as `c-format` does."""
    names = [flag.removesuffix("-format").removeprefix("possible-") for flag in flags if flag.endswith("-format")]
    syntaxes = [_SYNTAX_BY_FORMAT[name] for name in names if name in _SYNTAX_BY_FORMAT]
    if len(syntaxes) < 2:
        return syntaxes[0] if syntaxes else PLAIN
    patterns = dict.fromkeys(syntax.placeholder.pattern for syntax in syntaxes if syntax.placeholder)
    return Syntax(
        re.compile("|".join(patterns)) if patterns else None,
        "".join(dict.fromkeys("".join(syntax.doubled for syntax in syntaxes))),
        has_positions=all(syntax.has_positions for syntax in syntaxes),
    )


def is_exposed(part: Part) -> bool:
    """Tells whether a part is a placeholder that the engines keep whole.

    Such a one goes to the translator as it is spelt, so that a memory or a glossary can match the message.
    """
    if not isinstance(part, Markup) or isinstance(part, Quoted) or part.kind is not MarkKind.WORD:
        return False
    return _is_literal(part.data)


@lru_cache(4096)
def _is_literal(spelling: str) -> bool:
    if len(spelling) > _LONGEST_EXPOSED or " " in spelling or not _EXPOSED_START.match(spelling):
        return False
    return literal_spans(spelling, extended=False) == [(0, len(spelling))]


def number_arguments(placeholders: Sequence[Mark]) -> dict[Mark, str]:
    """Spells each of the placeholders that take the next argument with its number, as `%2$s`."""
    sequential = [mark for mark in placeholders if _TAKES_NEXT_ARGUMENT.match(mark.data)]
    return {mark: f"%{position}${mark.data[1:]}" for position, mark in enumerate(sequential, 1)}


def recover(translation: Sequence[Part], placeholders: Sequence[Mark]) -> list[Part]:
    """Turns the exposed `placeholders` in a translation into their marks again. Those that it lacks go at its end."""
    if not placeholders:
        return list(translation)
    waiting: defaultdict[str, deque[Mark]] = defaultdict(deque)
    for mark in placeholders:
        waiting[mark.data].append(mark)
    numbered = number_arguments(placeholders)
    for mark, spelling in numbered.items():
        waiting[spelling].append(mark)
    lengths = sorted(set(map(len, waiting)), reverse=True)
    recovered: list[Part] = []
    placed: set[Mark] = set()
    for part in translation:
        if isinstance(part, Mark):
            recovered.append(part)
            continue
        done = 0
        for start, spelling in _find_spellings(part, waiting, lengths):
            marks = waiting[spelling]
            while marks and marks[0] in placed:
                marks.popleft()
            recovered.append(part[done:start])
            done = start + len(spelling)
            if marks:
                placed.add(marks[0])
                recovered.append(marks[0])
            elif not _TAKES_NEXT_ARGUMENT.match(spelling) and spelling not in numbered.values():
                recovered.append(Markup(MarkKind.WORD, spelling))
        recovered.append(part[done:])
    missing = [mark for mark in placeholders if mark not in placed and mark.data != "%%"]
    ending = len(recovered)
    while ending and (not recovered[ending - 1] or getattr(recovered[ending - 1], "kind", None) is MarkKind.EDGE):
        ending -= 1
    recovered[ending:ending] = [part for mark in missing for part in (" ", mark)]
    return recovered


def _find_spellings(text: str, spellings: Container[str], lengths: Sequence[int]) -> Iterator[tuple[int, str]]:
    """Yields each of `spellings` in a text with its offset. `lengths` are theirs, the longest first."""
    done = 0
    for match in _EXPOSED_START.finditer(text):
        candidates = (text[match.start() : match.start() + length] for length in lengths)
        spelling = next((candidate for candidate in candidates if candidate in spellings), None)
        if spelling and match.start() >= done:
            done = match.start() + len(spelling)
            yield match.start(), spelling


def can_stand_for(text: str, message: str, syntax: Syntax, *, may_omit: bool = False) -> bool:
    """Tells whether a text takes the arguments of a message. With `may_omit`, it need not print them all."""
    text_sequential, text_named = _arguments(text, syntax)
    sequential, named = _arguments(message, syntax)
    if not may_omit:
        return (text_sequential, text_named) == (sequential, named)
    if syntax.placeholder is None:
        return True
    taken = sequential[: len(text_sequential)] if syntax.has_positions else sequential
    return text_sequential == taken and text_named <= named


def in_numbered_form(message: str, syntax: Syntax) -> str:
    """Returns a message with `%1$s` and so on for the placeholders that take the next argument, if it may."""
    if not (syntax.placeholder and syntax.has_positions):
        return message
    positions = count(1)
    return syntax.placeholder.sub(
        lambda match: f"%{next(positions)}${match[0][1:]}" if _TAKES_NEXT_ARGUMENT.match(match[0]) else match[0],
        message,
    )


def has_fixed_order(text: str, syntax: Syntax) -> bool:
    """Tells whether a text has several placeholders that cannot change places, as `%s` and `%d` in Python."""
    return not syntax.has_positions and len(_arguments(text, syntax)[0]) > 1


def _arguments(text: str, syntax: Syntax) -> tuple[list[str], set[str]]:
    """Returns the placeholders of a text that take the next argument, and those that name theirs."""
    placeholders = [match[0] for match in (syntax.placeholder or _ANY_PLACEHOLDER).finditer(text) if match[0] != "%%"]
    sequential = [spelling for spelling in placeholders if _TAKES_NEXT_ARGUMENT.match(spelling)]
    return sequential, set(placeholders) - set(sequential)


def spell_in_order(translation: Sequence[Part], source: Sequence[Part], syntax: Syntax) -> str:
    """Spells a translation so that each placeholder prints the argument that it printed in `source`.

    Placeholders that have moved are numbered, as in `%2$s`. In a syntax without numbers they keep their order.
    """
    escapes = {ord(character): character * 2 for character in syntax.doubled}
    spellings = [part.translate(escapes) if isinstance(part, str) else part.data for part in translation]
    if syntax.placeholder is None:
        return "".join(spellings)
    before = _sequential_placeholders(source, syntax.placeholder)
    after = _sequential_placeholders(translation, syntax.placeholder)
    if list(before) == list(after) or before.keys() != after.keys():
        return "".join(spellings)
    positions = {key: position for position, key in enumerate(before, 1)}
    can_number = syntax.has_positions and not any("*" in spelling for spelling in before.values())
    numbered = [f"%{positions[key]}${spelling[1:]}" for key, spelling in after.items()]
    replacements = iter(numbered if can_number else before.values())

    def replace(match: re.Match[str]) -> str:
        return next(replacements) if _TAKES_NEXT_ARGUMENT.match(match[0]) else match[0]

    return "".join(
        spelling if isinstance(part, str) else syntax.placeholder.sub(replace, spelling)
        for part, spelling in zip(translation, spellings, strict=True)
    )


def _sequential_placeholders(parts: Sequence[Part], pattern: re.Pattern[str]) -> dict[tuple[Mark, int], str]:
    """Returns the placeholders that take the next argument, by their mark and their offset in it, as in a tag."""
    return {
        (part, match.start()): match[0]
        for part in parts
        if isinstance(part, Mark)
        for match in pattern.finditer(part.data)
        if _TAKES_NEXT_ARGUMENT.match(match[0])
    }
