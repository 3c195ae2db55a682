"""Translating passages: whole sentences go to the translator, and the markup is put back around the same words."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from dragoman.core.translator import Translation
from dragoman.documents.passages import Kind, Mark, Part, Passage
from dragoman.documents.projection import Projection, Span
from dragoman.text.characters import has_letters

Translate = Callable[[list[str], bool], list[Translation]]
"""Is told whether links are needed."""

_BLANK = " \t\r\n\f"
_BLANKS = re.compile(f"[{_BLANK}]+")
_STAND_IN = re.compile(r"(\{x+\d+\})")
_DEEPEST = 50  # pairs that are nested deeper only keep their order


@dataclass
class _Node:
    """A pair of marks, or a single one, and where it stands in the plain text."""

    span: Span
    marks: tuple[Mark, ...] = ()
    children: list["_Node"] = field(default_factory=list)


def translate_passages(passages: Sequence[Passage], translate: Translate) -> None:
    pieces = [list(_split(passage.parts)) for passage in passages]
    stretches = [piece for own in pieces for piece in own if isinstance(piece, _Stretch)]
    found: dict[tuple[str, bool], Translation] = {}
    for needs_links in (False, True):
        texts = list(dict.fromkeys(own.text for own in stretches if own.needs_links == needs_links))
        found |= zip(
            ((text, needs_links) for text in texts), translate(texts, needs_links) if texts else [], strict=True
        )
    for passage, own in zip(passages, pieces, strict=True):
        done = (one.restore(found[one.text, one.needs_links]) if isinstance(one, _Stretch) else one for one in own)
        passage.parts = [part for parts in done for part in parts]


def _split(parts: list[Part]) -> Iterator["list[Part] | _Stretch"]:
    """The stretches to translate, and what stands between them."""
    edges = [at for at, part in enumerate(parts) if isinstance(part, Mark) and part.kind is Kind.EDGE]
    for start, end in zip([0, *(at + 1 for at in edges)], [*edges, len(parts)], strict=True):
        own = parts[start:end]
        yield _Stretch(own) if any(isinstance(part, str) and has_letters(part) for part in own) else own
        yield parts[end : end + 1]


class _Stretch:
    def __init__(self, parts: list[Part]) -> None:
        self._parts, self._words = parts, dict[str, Mark]()
        plain = "".join(part for part in parts if isinstance(part, str))
        stem = "x" * (1 + max(map(len, re.findall(r"\{(x+)\d", plain)), default=0))
        # The blanks at the two ends stay as they are, wherever they stand among the marks there.
        self._opening, inner, self._closing = _peel(parts)
        texts, places, size, after_blank = [], list[tuple[int, Mark]](), 0, False
        for part in inner:
            if isinstance(part, Mark) and part.kind is Kind.WORD:
                self._words[text := f"{{{stem}{len(self._words) + 1}}}"] = part
            elif isinstance(part, Mark):
                places.append((size, part))
                text = " " if part.kind is Kind.WRAP else ""
            else:
                text = _BLANKS.sub(" ", part)
            texts.append(text := text.removeprefix(" ") if after_blank else text)
            size, after_blank = size + len(text), text.endswith(" ") if text else after_blank
        self.text, self._root = "".join(texts), _nest(places, size)
        self.needs_links = any(0 < at < size for at, _ in places)

    def restore(self, translation: Translation) -> list[Part]:
        if translation.text == self.text:
            return self._parts
        written = set(_STAND_IN.findall(translation.text))
        text = translation.text + "".join(f" {name}" for name in self._words if name not in written)
        placed = _Placing(self.text, text, translation.alignment).inside(self._root, (0, len(text)))
        parts, done = list[Part](), 0
        for at, mark in [*placed, (len(text), None)]:
            parts += self._with_words(text[done:at])
            done = max(done, at)
            if mark:
                parts.append(mark)
                done += mark.kind is Kind.WRAP and text[done : done + 1] == " "
        return [*self._opening, *_each_once(parts), *self._closing]

    def _with_words(self, text: str) -> Iterator[Part]:
        pieces = _STAND_IN.split(text) if self._words else [text]
        return (self._words.get(piece, piece) for piece in pieces if piece)


class _Placing:
    def __init__(self, source: str, target: str, links: Sequence[tuple[int, int]]) -> None:
        self._source, self._target, self._projection = source, target, Projection(source, target, links)

    def inside(self, node: _Node, room: Span) -> list[tuple[int, Mark]]:
        """The marks within `node`, in order, given that it has gone to `room`."""
        rooms, taken = dict[int, Span](), set[int]()
        # The short ones choose first, since a long one would hardly miss a word.
        for index, child in sorted(enumerate(node.children), key=lambda own: own[1].span[1] - own[1].span[0]):
            if child.span == node.span:
                rooms[index] = room
            elif self._source[slice(*child.span)].strip() and (
                own := self._projection.stretch(child.span, room, taken)
            ):
                rooms[index] = own
        covered = {at: end for start, end in rooms.values() for at in range(start + 1, end)}
        earliest = room[0]
        for index, child in enumerate(node.children):
            if index not in rooms:
                at = min(max(self._place(child, node, room), earliest), room[1])
                earliest = covered.get(at, at)
                rooms[index] = earliest, earliest
        placed = []
        for index in sorted(rooms, key=lambda index: (rooms[index], index)):
            (opening, *closing), (start, end) = (child := node.children[index]).marks, rooms[index]
            placed += [(start, opening), *self.inside(child, (start, end)), *((end, mark) for mark in closing)]
        return placed

    def _place(self, child: _Node, parent: _Node, room: Span) -> int:
        at, target = child.span[0], self._target
        if at in parent.span:
            return room[parent.span.index(at)]
        found = self._projection.place(at, clings_left=self._source[at - 1] != " ")
        if child.marks[0].kind is not Kind.WRAP or " " not in target[slice(*room)]:
            return found
        spaces = (target.rfind(" ", room[0], max(found, room[0])), target.find(" ", max(found, room[0]), room[1]))
        return min((own for own in spaces if own >= 0), key=lambda own: abs(own - found))


def _peel(parts: list[Part]) -> tuple[list[Part], list[Part], list[Part]]:
    """The first blanks, the parts without any at their two ends, and the last blanks."""
    solid = [
        at for at, part in enumerate(parts) if (part.strip(_BLANK) if isinstance(part, str) else part.kind is Kind.WORD)
    ]
    opening, inner, closing = list[Part](), list[Part](), list[Part]()
    for at, part in enumerate(parts):
        if isinstance(part, str) and at <= solid[0]:
            opening.append(part.removesuffix(part.lstrip(_BLANK)))
            part = part.lstrip(_BLANK)
        if isinstance(part, str) and at >= solid[-1]:
            closing.append(part.removeprefix(part.rstrip(_BLANK)))
            part = part.rstrip(_BLANK)
        inner.append(part)
    return opening, inner, closing


def _nest(places: list[tuple[int, Mark]], size: int) -> _Node:
    """A mark whose partner is in another stretch stands alone. If pairs cross, all do, and so keep their order."""
    openers: dict[object, list[int]] = {}
    paired = set[int]()
    for index, (_, mark) in enumerate(places):
        if mark.kind is Kind.OPEN:
            openers.setdefault(mark.key, []).append(index)
        elif mark.kind is Kind.CLOSE and openers.get(mark.key):
            paired |= {openers[mark.key].pop(), index}
    stack = [_Node((0, size))]
    for index, (at, mark) in enumerate(places):
        is_pair = mark.kind in (Kind.OPEN, Kind.CLOSE)
        crosses = len(stack) > 1 and (
            index not in paired or (mark.kind is Kind.CLOSE and mark.key != stack[-1].marks[0].key)
        )
        if (is_pair and crosses) or len(stack) > _DEEPEST:
            return _Node((0, size), (), [_Node((at, at), (mark,)) for at, mark in places])
        if index in paired and mark.kind is Kind.CLOSE:
            closed = stack.pop()
            closed.span, closed.marks = (closed.span[0], at), (*closed.marks, mark)
        else:
            stack[-1].children.append(node := _Node((at, at), (mark,)))
            stack += [node] * (index in paired)
    return stack[0]


def _each_once(parts: list[Part]) -> list[Part]:
    """An engine that writes a stand-in twice must not double what it stands for."""
    return list({id(part) if isinstance(part, Mark) else -place: part for place, part in enumerate(parts, 1)}.values())
