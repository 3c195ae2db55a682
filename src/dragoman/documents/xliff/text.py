"""The text of XLIFF segments as passages: inline codes, `translate` annotations, subflows and ICU messages."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from lxml import etree

from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.passages import Mark, MarkKind, Part, line_break
from dragoman.documents.xml import append_text
from dragoman.formats.inline_codes import holds_text, is_line_break, is_tracked_deletion, native_code
from dragoman.formats.xml import XML_SPACE, Element, inherited_attribute, local_name

_CONTAINERS = {"g", "pc", "mrk"}
_OPENERS = {"bpt", "bx", "sc", "sm"}
_CLOSERS = {"ept", "ex", "ec", "em"}
_INDENTED_LINE = re.compile(r"(?<![ \t])[ \t]*+\n[ \t]++")
_ANGULAR_TAG = re.compile(r"(?:START|(?P<closes>CLOSE))_(?P<name>\w+?)(?:_\d+)?")
_NATIVE_TAG = re.compile(r"<(?P<closes>/)?(?P<name>[A-Za-z][\w:-]*+)[^<>]*+>")

Render = Callable[[], list[Part]]
"""A function that gives the translation of a text, once its passages have been translated."""


class _Tag(NamedTuple):
    """An inline element, or one end of an element that encloses text."""

    kind: MarkKind
    element: Element
    key: object = None
    subflows: tuple[Render, ...] = ()
    """The translation of each `sub` in a code."""

    @property
    def encloses_text(self) -> bool:
        return self.key is self.element


_Token = str | _Tag


class UnitReader:
    """Reads the sources of one unit in order, since a `translate` annotation may reach across its segments."""

    def __init__(self, messages: MessageReader, original_data: dict[str, str], *, is_translatable: bool) -> None:
        self._messages = messages
        self._original_data = original_data
        self._annotations: dict[object, bool] = {None: is_translatable}
        self._is_translatable = is_translatable

    def skip(self, source: Element) -> None:
        """Pass over a source that needs no translation, noting the annotations that it opens and closes."""
        for marker in source.iter("{*}sm", "{*}em"):
            self._follow_annotation(_tag_of(marker))

    def read(self, source: Element) -> Render | None:
        """Add the passages of a source to the message reader. A source with nothing to translate gives None."""
        passage_count = len(self._messages.passages)
        tokens = list(self._tokenize(source, inherited_attribute(source, XML_SPACE) == "preserve"))
        has_text = any(
            isinstance(token, str) and token.strip() and (is_translatable or self._is_translatable)
            for token, is_translatable in tokens
        )
        if not has_text and len(self._messages.passages) == passage_count:
            return None
        parts = self._to_parts(tokens)
        render = self._messages.read_icu(parts, source.sourceline)
        return render or self._messages.add_segment(parts, None, None).translation

    def _tokenize(self, element: Element, keeps_spaces: bool) -> Iterator[tuple[_Token, bool]]:
        """Yield the text and the tags within `element`, each with whether it is to be translated."""
        yield from self._text(element.text, keeps_spaces)
        for child in element:
            if local_name(child) in _CONTAINERS and not is_tracked_deletion(child):
                yield self._follow_annotation(_Tag(MarkKind.OPEN, child, child))
                yield from self._tokenize(child, keeps_spaces)
                yield self._follow_annotation(_Tag(MarkKind.CLOSE, child, child))
            else:
                tag = _tag_of(child)
                if len(child) and self._is_translating:
                    subflows = [self.read(subflow) for subflow in child.iterchildren("{*}sub")]
                    tag = tag._replace(subflows=tuple(render or list for render in subflows))
                yield self._follow_annotation(tag)
            yield from self._text(child.tail, keeps_spaces)

    def _text(self, text: str | None, keeps_spaces: bool) -> Iterator[tuple[_Token, bool]]:
        if text:
            # An indented line comes of laying out the XML, and a line that is not indented is the author's.
            yield text if keeps_spaces else _INDENTED_LINE.sub(" ", text), self._is_translating

    @property
    def _is_translating(self) -> bool:
        """The annotation that was opened last decides."""
        return next(reversed(self._annotations.values()))

    def _follow_annotation(self, tag: _Tag) -> tuple[_Token, bool]:
        """Return `tag` with whether it lies in text to translate. Both ends of an annotation lie within it."""
        if tag.kind is MarkKind.OPEN and tag.key is not None:
            translate = "no" if tag.element.get("mtype") == "protected" else tag.element.get("translate")
            if translate:
                self._annotations[tag.key] = translate != "no"
        is_translatable = self._is_translating
        if tag.kind is MarkKind.CLOSE and tag.key is not None:
            self._annotations.pop(tag.key, None)
        return tag, is_translatable

    def _to_parts(self, tokens: list[tuple[_Token, bool]]) -> list[Part]:
        """Turn each tag, and each run of protected tokens, into a mark whose `data` lists its tokens."""
        tags = [token for token, _ in tokens if isinstance(token, _Tag)]
        wrapped_tags = self._wrapped_tags(tags)
        fixed_codes = {tag.element for tag in tags if tag.element.get("canReorder") in ("no", "firstNo")}
        parts: list[Part] = []
        for is_translatable, group in groupby(tokens, itemgetter(1)):
            run = [token for token, _ in group]
            if not is_translatable:
                parts.append(Mark(MarkKind.WORD if _is_self_contained(run) else MarkKind.EDGE, run))
                continue
            for token in run:
                if isinstance(token, str):
                    parts.append(token)
                elif len(fixed_codes) > 1 and token.element in fixed_codes:
                    parts.append(Mark(MarkKind.EDGE, [token]))
                elif token.kind is MarkKind.WORD and is_line_break(token.element, self._original_data):
                    parts.append(line_break([token], token.element.tail or ""))
                else:
                    kind, key = wrapped_tags.get(token.element, (token.kind, token.key))
                    parts.append(Mark(kind, [token], key))
        return parts

    def _wrapped_tags(self, tags: list[_Tag]) -> dict[Element, tuple[MarkKind, object]]:
        """Find the standalone codes that stand for a start tag and an end tag, which must not change places."""
        matches = {}
        for tag in tags:
            if tag.kind is MarkKind.WORD:
                native = native_code(tag.element, self._original_data)
                if match := _ANGULAR_TAG.fullmatch(tag.element.get("id", "")) or _NATIVE_TAG.fullmatch(native):
                    matches[tag.element] = match
        closed = {match["name"] for match in matches.values() if match["closes"]}
        return {
            element: (MarkKind.CLOSE if match["closes"] else MarkKind.OPEN, ("wrapped", match["name"]))
            for element, match in matches.items()
            if match["name"] in closed
        }


def write_parts(parts: Iterable[Part], target: Element, *, needs_unique_ids: bool) -> None:
    """Replace the content of `target` by a translation. With `needs_unique_ids`, a repeated code gets a new id."""
    target.text = None
    del target[:]
    parents = [target]
    originals: list[Element] = []
    uses = Counter[Element]()
    for is_text, tokens in groupby(_tokens_in(parts), lambda token: isinstance(token, str)):
        if is_text:
            append_text(parents[-1], "".join(map(str, tokens)))
            continue
        for tag in tokens:
            assert isinstance(tag, _Tag)
            if tag.encloses_text and tag.kind is MarkKind.CLOSE:
                if tag.element in originals:
                    depth = originals.index(tag.element)
                    del originals[depth:], parents[depth + 1 :]
                continue
            written = _append_tag(parents[-1], tag)
            if tag.encloses_text:
                parents.append(written)
                originals.append(tag.element)
            if needs_unique_ids and uses[tag.element]:
                _mark_as_copy(written, uses[tag.element])
            uses[tag.element] += 1


def write_codes(pieces: Iterable[str | tuple[Element, bool]], target: Element) -> None:
    """Replace the content of `target` by texts and copies of a source's codes, each with whether it is an end."""
    parts: list[Part] = []
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
            continue
        code, is_end = piece
        kind = MarkKind.CLOSE if is_end else MarkKind.OPEN
        parts.append(Mark(kind, [_Tag(kind, code, code) if holds_text(code) else _tag_of(code)]))
    write_parts(parts, target, needs_unique_ids=False)


def _tokens_in(parts: Iterable[Part]) -> Iterator[_Token]:
    for part in parts:
        if isinstance(part, str):
            yield part
        elif isinstance(part.data, str):
            yield part.data
        else:
            yield from part.data


def _append_tag(parent: Element, tag: _Tag) -> Element:
    if tag.encloses_text:
        return etree.SubElement(parent, tag.element.tag, tag.element.attrib)
    code = copy.deepcopy(tag.element)
    code.tail = None
    parent.append(code)
    if tag.subflows:
        for subflow, render in zip(code.findall("{*}sub"), tag.subflows, strict=True):
            if translation := render():
                write_parts(translation, subflow, needs_unique_ids=False)
    return code


def _mark_as_copy(code: Element, number: int) -> None:
    """Give a code that a further plural form repeats an id of its own, as XLIFF 2 demands."""
    has_data = any(name.startswith("dataRef") for name in code.attrib)
    if code.get("id") and not has_data and local_name(code) not in ("mrk", "sm"):
        code.set("copyOf", code.get("id"))
    for attribute in ("id", "startRef"):
        if code.get(attribute):
            code.set(attribute, f"{code.get(attribute)}-{number}")


def _tag_of(code: Element) -> _Tag:
    name = local_name(code)
    if name in _OPENERS or name in _CLOSERS:
        pair_id = code.get("startRef") or code.get("rid") or code.get("id") or code.get("i")
        return _Tag(MarkKind.OPEN if name in _OPENERS else MarkKind.CLOSE, code, ("code", pair_id))
    return _Tag(MarkKind.POINT if name in ("", "it", "cp", "mrk") else MarkKind.WORD, code)


def _is_self_contained(tokens: list[_Token]) -> bool:
    """Tell whether a protected run can move as a word does: it begins with a tag, and closes all that it opens."""
    tags = [token for token in tokens if isinstance(token, _Tag)]
    opened = {tag.key for tag in tags if tag.kind is MarkKind.OPEN}
    closed = {tag.key for tag in tags if tag.kind is MarkKind.CLOSE}
    return isinstance(tokens[0], _Tag) and bool(opened) and opened == closed
