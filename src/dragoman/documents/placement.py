"""Tag placement: putting a segment's marks into its translation, well nested and around the corresponding words."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dragoman.core.translator import TokenLink
from dragoman.documents.passages import Mark, MarkKind
from dragoman.documents.projection import Projection
from dragoman.text.spans import Span

MAX_DEPTH = 50

PlacedMark = tuple[int, Mark]
"""A mark, after its position in the plain text."""


@dataclass(slots=True)
class _Node:
    """A pair of marks, or a single mark, and its span in the plain source text."""

    span: Span
    marks: tuple[Mark, ...] = ()
    children: list["_Node"] = field(default_factory=list)


class MarkTree:
    """The marks of a source text, nested by their pairs."""

    def __init__(self, source: str, marks: Sequence[PlacedMark]) -> None:
        self._source = source
        nested = _nest(marks)
        self.is_flattened = nested is None
        """If pairs cross or lie too deep, every mark stands alone, and so all keep their order."""
        if nested is None:
            nested = [_Node((position, position), (mark,)) for position, mark in marks]
        self._root = _Node((0, len(source)), (), nested)

    def place(self, target: str, links: Sequence[TokenLink]) -> list[PlacedMark]:
        """Return the marks with their positions in the translation `target`, in order."""
        return _Placer(self._source, target, links).place_children(self._root, (0, len(target)))


class _Placer:
    def __init__(self, source: str, target: str, links: Sequence[TokenLink]) -> None:
        self._source = source
        self._target = target
        self._links = links

    @cached_property
    def _projection(self) -> Projection:
        """The projection is built on demand, since marks at the ends of a text need none."""
        return Projection(self._source, self._target, self._links)

    def place_children(self, node: _Node, bounds: Span) -> list[PlacedMark]:
        """Return the marks within `node` in order, given that it has gone to `bounds`."""
        spans = self._project_pairs(node, bounds)
        pair_spans = sorted(spans.values())
        position = bounds[0]
        for index, child in enumerate(node.children):
            if index not in spans:
                position = min(max(self._project_single(child, node, bounds), position), bounds[1])
                # A mark that stood outside a pair must not land inside it.
                pairs_begun = bisect_left(pair_spans, (position, 0))
                if pairs_begun:
                    position = max(position, pair_spans[pairs_begun - 1][1])
                spans[index] = position, position
        placed = []
        for index in sorted(spans, key=lambda index: (spans[index], index)):
            child = node.children[index]
            start, end = spans[index]
            placed.append((start, child.marks[0]))
            if child.children:
                placed += self.place_children(child, (start, end))
            placed += [(end, closing) for closing in child.marks[1:]]
        return placed

    def _project_pairs(self, node: _Node, bounds: Span) -> dict[int, Span]:
        """Return the target spans of the children that hold text and find some, by the children's indices."""
        spans = {}
        source_spans = {}
        for index, child in enumerate(node.children):
            if child.span == node.span:
                spans[index] = bounds
            elif self._source[slice(*child.span)].strip():
                source_spans[index] = child.span
        if source_spans:
            projected = self._projection.project_spans(list(source_spans.values()), bounds)
            spans |= {index: span for index, span in zip(source_spans, projected, strict=True) if span}
        return spans

    def _project_single(self, child: _Node, parent: _Node, bounds: Span) -> int:
        source_position = child.span[0]
        if source_position in parent.span:
            return bounds[parent.span.index(source_position)]
        clings_left = self._source[source_position - 1] != " "
        position = self._projection.project_position(source_position, clings_left=clings_left)
        if child.marks[0].kind is not MarkKind.WRAP:
            return position
        # A line break takes the place of the nearest space.
        start, end = bounds
        middle = min(max(position, start), end)
        spaces = self._target.rfind(" ", start, middle), self._target.find(" ", middle, end)
        return min((space for space in spaces if space >= 0), key=lambda space: abs(space - position), default=position)


def _nest(marks: Sequence[PlacedMark]) -> list[_Node] | None:
    """Return the outermost nodes, or None if pairs cross or lie too deep. A mark without a partner stands alone."""
    paired = _paired_indices(marks)
    stack = [_Node((0, 0))]
    for index, (position, mark) in enumerate(marks):
        is_stray = mark.kind in (MarkKind.OPEN, MarkKind.CLOSE) and index not in paired
        if is_stray and len(stack) > 1:
            return None
        if index in paired and mark.kind is MarkKind.CLOSE:
            node = stack.pop()
            if node.marks[0].key != mark.key:
                return None
            node.span = node.span[0], position
            node.marks += (mark,)
            continue
        node = _Node((position, position), (mark,))
        stack[-1].children.append(node)
        if index in paired:
            if len(stack) > MAX_DEPTH:
                return None
            stack.append(node)
    return stack[0].children


def _paired_indices(marks: Sequence[PlacedMark]) -> set[int]:
    unclosed: dict[object, list[int]] = {}
    paired = set()
    for index, (_, mark) in enumerate(marks):
        if mark.kind is MarkKind.OPEN:
            unclosed.setdefault(mark.key, []).append(index)
        elif mark.kind is MarkKind.CLOSE and unclosed.get(mark.key):
            paired |= {unclosed[mark.key].pop(), index}
    return paired
