"""The text of a TMX or XLIFF segment, without its formatting but with its placeholders and the gaps between words."""

import html
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from dragoman.core.corpus import Context, Unit
from dragoman.formats.tags import TAG_MARK, from_marked
from dragoman.formats.xml import Element, local_name

PAIRED_CODES = {"bpt", "ept", "bx", "ex", "sc", "ec", "it"}
STANDALONE_CODES = {"ph", "x", "ut"}
PLACEHOLDER = re.compile(
    r"%(?:\d+\$|\(\w+\))?[-+#0']{0,5}\d{0,5}(?:\.\d{1,5})?(?:hh?|ll?)?[A-Za-z@](?:\w{1,64}%)?|%\d+"
    r"|\{\{[^{}]{1,200}\}\}|[$%]?\{[^{}\\]{0,200}\}|\$\w{1,64}\$?"
)
"""What a program replaces with a value: `%s`, `%1$d`, `%name%`, `{0}`, `{{ name }}` or `$name`."""

_CONTAINERS = {"g", "pc", "hi"}
_CLOSERS = {"ept", "ex", "ec"}
_HTML_TAG = re.compile(r"</?[A-Za-z][\w:-]*+(?:\s[^<>]*+)?(?<!/)>")
_MEMOQ_CHANGE = "{MQXliff}tctype"
_MEMOQ_WRAPPER = re.compile(r'<mq:[\w-]+\s[^<>]*?\bval="([^"]*)"')
_LINE_BREAK_TYPES = {"lb", "pb", "cb", "x-br", "x-html-br", "x-tab", "tab", "xlf:lb", "xlf:pb"}
_SEPARATING_MARKUP = re.compile(
    r"</?(?:br|hr|p|div|li|[ou]l|d[ltd]|t[rdh]|h[1-6]|w:(?:br|tab)|text:(?:line-break|tab|s))(?![\w:-])"
    r"|\\(?:[nrt]|par|line|tab)(?![a-z])",
    re.IGNORECASE,
)


class _Code(NamedTuple):
    """A standalone code that is neither a known placeholder nor a line break."""

    key: str | None
    """The id of a code whose content the file does not give, which may be a placeholder. Formatting has none."""


_Piece = str | _Code


class CodeSpeller:
    """A speller gives the inline codes of one segment's two sides names in plain text, such as `<b>` or `{x1}`."""

    def __init__(self, original_data: Mapping[str, str]) -> None:
        """`original_data` has the content of XLIFF 2's codes, by their `dataRef`."""
        self.original_data = original_data
        self._numbers: dict[tuple[bool, object], int] = {}
        self._last_numbers = {False: 0, True: 0}
        self._tmx_ids: dict[str, str] = {}

    def spell(self, code: Element, *, is_end: bool = False) -> str:
        """Spell a code, or the start or the end of an element that holds text. A mere annotation spells nothing."""
        name = local_name(code)
        if holds_text(code):
            return self._number(code.get("id") or code.get("x"), is_end) if name in _CONTAINERS else ""
        if not name:
            return ""
        native = native_code(code, self.original_data)
        if name not in PAIRED_CODES or name == "it":
            is_readable = PLACEHOLDER.fullmatch(native.strip()) or _HTML_TAG.fullmatch(native.replace("/>", ">"))
            return native if is_readable else self._number(code.get("id") or code.get("x") or native, None)
        if _HTML_TAG.fullmatch(native):
            return native
        # In TMX, `i` pairs the ends within a side, and only the start has the `x` that pairs the sides.
        if name == "bpt" and code.get("i"):
            self._tmx_ids[code.get("i")] = code.get("x") or code.get("i")
        key = code.get("startRef") or code.get("rid") or code.get("id") or self._tmx_ids.get(code.get("i", ""))
        return self._number(key, name in _CLOSERS)

    def _number(self, key: object, is_end: bool | None) -> str:
        """Number tags and placeholders in the order in which they are first seen. A placeholder has no `is_end`."""
        is_tag = is_end is not None
        if (is_tag, key) not in self._numbers:
            self._last_numbers[is_tag] += 1
            self._numbers[is_tag, key] = self._last_numbers[is_tag]
        number = self._numbers[is_tag, key]
        return f"<{'/' * bool(is_end)}{number}>" if is_tag else f"{{x{number}}}"

    def tokens(self, element: Element) -> Iterator[tuple[str, Element | None, bool]]:
        """Yield the texts and the spelt codes within `element`, each code with its element and whether it ends that."""
        yield element.text or "", None, False
        for child in element:
            if not is_tracked_deletion(child):
                yield self.spell(child), child, False
                if holds_text(child):
                    yield from self.tokens(child)
                    yield self.spell(child, is_end=True), child, True
            yield child.tail or "", None, False

    def text(self, element: Element) -> str:
        """Return the text of `element` with its codes spelt."""
        return "".join(spelling for spelling, _, _ in self.tokens(element))


def read_unit(source: Element, target: Element, original_data: Mapping[str, str], key: str | None) -> Unit:
    """Return the plain texts of two segments, with their tags.

    A code of unknown content that stands for a word becomes `{x1}`, `{x2}` and so on, as it does in a document.
    """
    if not len(source) and not len(target):
        return Unit(source.text or "", target.text or "", Context(key))
    speller = CodeSpeller(original_data)
    spellings: list[list[str]] = [[], []]
    marked_sides = [_pieces(side, speller, tags) for side, tags in zip((source, target), spellings, strict=True)]
    sides = [[piece for piece in pieces if piece != TAG_MARK] for pieces in marked_sides]
    source_keys, target_keys = (dict.fromkeys(_word_like_keys(pieces)) for pieces in sides)
    shared_keys = [code_key for code_key in source_keys if code_key in target_keys]
    stand_ins = {code_key: f"{{x{number}}}" for number, code_key in enumerate(shared_keys, 1)}
    unit = Unit(_join(sides[0], stand_ins), _join(sides[1], stand_ins), Context(key))
    if not any(spellings) or TAG_MARK in unit.source + unit.target:
        return unit
    (source_text, source_tags), (target_text, target_tags) = (
        from_marked(_join(pieces, stand_ins), tags) for pieces, tags in zip(marked_sides, spellings, strict=True)
    )
    if (source_text, target_text) != unit[:2]:  # a tag stands in a gap that a line break has left
        return unit
    return unit._replace(source_tags=source_tags, target_tags=target_tags)


def visible_text(element: Element, *, with_deletions: bool = False) -> str:
    """Return the text among the inline codes of `element`, without the content of the codes."""
    texts = [element.text or ""]
    for child in element:
        if holds_text(child) and (with_deletions or not is_tracked_deletion(child)):
            texts.append(visible_text(child, with_deletions=with_deletions))
        texts.append(child.tail or "")
    return "".join(texts)


def holds_text(element: Element) -> bool:
    """Tell whether an inline element encloses text, as `g` and `mrk` do, rather than the original file's markup."""
    name = local_name(element)
    return bool(name) and name not in PAIRED_CODES and name not in STANDALONE_CODES and name != "cp"


def is_line_break(code: Element, original_data: Mapping[str, str]) -> bool:
    """Tell whether an inline code stands for a line break, a tab or the edge of a block."""
    if any(code.get(attribute) in _LINE_BREAK_TYPES for attribute in ("ctype", "type", "subType")):
        return True
    native = native_code(code, original_data)
    return native.isspace() or bool(_SEPARATING_MARKUP.search(native))


def native_code(code: Element, original_data: Mapping[str, str]) -> str:
    """Return what stood in the original file in the place of an inline code, or nothing if that is unknown."""
    content = "".join([code.text or "", *(subflow.tail or "" for subflow in code)])
    if wrapped := _MEMOQ_WRAPPER.match(content):
        return html.unescape(wrapped[1])
    equivalent = code.get("equiv-text") or code.get("disp") or code.get("equiv") or ""
    return content or original_data.get(code.get("dataRef", "")) or equivalent


def is_tracked_deletion(element: Element) -> bool:
    """Tell whether `element` holds text that somebody has struck out in Trados or memoQ."""
    return element.get("mtype") == "x-sdl-deleted" or element.get(_MEMOQ_CHANGE) == "del"


def _pieces(element: Element, speller: CodeSpeller, tags: list[str]) -> list[_Piece]:
    """Return the texts and the codes of `element`, with a TAG_MARK for each tag, whose spelling is added to `tags`."""
    pieces: list[_Piece] = []
    for spelling, code, _ in speller.tokens(element):
        if code is None:
            pieces.append(spelling)
        elif not holds_text(code) and (piece := _read_code(code, speller.original_data)) != "":
            pieces.append(piece)
        elif spelling.startswith("<"):
            pieces.append(TAG_MARK)
            tags.append(spelling)
    return [piece for piece in pieces if piece]


def _read_code(code: Element, original_data: Mapping[str, str]) -> _Piece:
    """Return the text that a code stands for. A gap between words is a `_Code` without a key."""
    native = native_code(code, original_data)
    if PLACEHOLDER.fullmatch(native.strip()):
        return native
    if is_line_break(code, original_data):
        return _Code(None)
    if local_name(code) in PAIRED_CODES:
        return ""
    if len(character := html.unescape(native)) == 1 and character != native:
        return character
    if local_name(code) == "cp" or "<" in native or "\\" in native:
        return _Code(None)
    return _Code(code.get("id") or code.get("x") or native)


def _word_like_keys(pieces: list[_Piece]) -> Iterator[str]:
    """Yield the keys of the unknown codes that do not merely part two words of a script that has spaces."""
    for before, piece, after in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        if isinstance(piece, _Code) and piece.key is not None:
            touches_left = isinstance(before, str) and _is_cased(before[-1:])
            touches_right = isinstance(after, str) and _is_cased(after[:1])
            if not (touches_left and touches_right):
                yield piece.key


def _is_cased(character: str) -> bool:
    return character.isupper() or character.islower()


def _join(pieces: list[_Piece], stand_ins: Mapping[str, str]) -> str:
    """Join the pieces, with exactly one space where a code that is left out had words on both sides."""
    stretches: list[list[str]] = [[]]
    for piece in pieces:
        if isinstance(piece, str):
            stretches[-1].append(piece)
        elif piece.key is not None and piece.key in stand_ins:
            stretches[-1].append(stand_ins[piece.key])
        else:
            stretches.append([])
    if len(stretches) == 1:
        return "".join(stretches[0])
    texts = [text for stretch in stretches if (text := "".join(stretch)).strip()]
    joined = [text.strip() for text in texts[:1]]
    for before, after in pairwise(texts):
        is_punctuated = after[0] in ".,;:!?)]" or before[-1] in "(["
        joined += ["" if is_punctuated else " ", after.strip()]
    return "".join(joined)
