"""CKY parsing into a packed chart, for any kind of meaning that the rules can derive."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from categories import Category, binary_rules, unary_rules

_MAX_EDGES = 200_000


class Edge(NamedTuple):
    """One way to derive an item. A leaf has no children."""

    rule: str
    children: tuple["Item", ...]
    label: Any
    """What this step adds, such as a lexical entry or dependencies."""


@dataclass(eq=False, slots=True)
class Item:
    """All the derivations of the words from `start` up to `end` that have one category and one meaning."""

    start: int
    end: int
    category: Category | None
    """None for the goal, whose edges lead to the roots."""
    meaning: Hashable
    edges: list[Edge] = field(default_factory=list)


class Leaf(NamedTuple):
    """A lexical entry for some words."""

    category: Category
    meaning: Hashable
    label: Any


Rules = Callable[..., Iterable[tuple[str, Category]]]
"""Gives the name and the result of each rule that applies to one category, or to two."""
Derive = Callable[[str, Category, tuple[Item, ...]], tuple[Hashable, Any] | None]
"""Gives the meaning and the label that a rule with some result makes of its children, or None if it does not apply."""


def fill_chart(
    length: int,
    leaves: Mapping[tuple[int, int], Iterable[Leaf]],
    derive: Derive,
    *,
    unary: Rules = unary_rules,
    binary: Rules = binary_rules,
    prune: Callable[[list[Item]], list[Item]] = list,
) -> list[Item]:
    """Return the items that span a sentence, given the `leaves` of each span. There are none if the chart overflows.

    `prune` chooses the items of a span that are kept, both before and after the `unary` rules.
    """
    chart: dict[tuple[int, int], dict[Category, list[Item]]] = {}
    edge_count = 0
    items: list[Item] = []
    for end in range(1, length + 1):
        for start in range(end - 1, -1, -1):
            cell = _Cell(start, end, derive)
            for leaf in leaves.get((start, end), ()):
                cell.add(leaf.category, leaf.meaning, Edge("", (), leaf.label))
            for cut in range(start + 1, end):
                cell.combine(chart[start, cut], chart[cut, end], binary)
                if edge_count + cell.edge_count > _MAX_EDGES:
                    return []
            items = prune(cell.close(prune(list(cell.items.values())), unary))
            edge_count += cell.edge_count
            chart[start, end] = defaultdict(list)
            for item in items:
                chart[start, end][item.category].append(item)
    return items


def goal_of(roots: Sequence[Item]) -> Item:
    """Return the item whose derivations are all those of `roots`."""
    return Item(0, roots[0].end, None, None, [Edge("root", (root,), ()) for root in roots])


def bottom_up(goal: Item) -> Iterator[Item]:
    """Yield each item that some derivation of `goal` uses, after all those that it is made of."""
    seen = set()
    stack = [(goal, False)]
    while stack:
        item, is_expanded = stack.pop()
        if is_expanded:
            yield item
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            stack += [(child, False) for edge in item.edges for child in edge.children if child not in seen]


class _Cell:
    """The items of one span, while they are being found."""

    def __init__(self, start: int, end: int, derive: Derive) -> None:
        self.items: dict[tuple[Category, Hashable], Item] = {}
        self.edge_count = 0
        self._span = start, end
        self._derive = derive

    def add(self, category: Category, meaning: Hashable, edge: Edge) -> Item:
        item = self.items.get((category, meaning))
        if item is None:
            item = self.items[category, meaning] = Item(*self._span, category, meaning)
        item.edges.append(edge)
        self.edge_count += 1
        return item

    def apply(self, rule: str, category: Category, children: tuple[Item, ...]) -> Item | None:
        derived = self._derive(rule, category, children)
        return derived and self.add(category, derived[0], Edge(rule, children, derived[1]))

    def combine(
        self, lefts: Mapping[Category, list[Item]], rights: Mapping[Category, list[Item]], binary: Rules
    ) -> None:
        for left_category, left_items in lefts.items():
            for right_category, right_items in rights.items():
                for rule, category in binary(left_category, right_category):
                    for left in left_items:
                        for right in right_items:
                            self.apply(rule, category, (left, right))

    def close(self, items: list[Item], unary: Rules) -> list[Item]:
        """Return `items` with all that the unary rules make of them. Those rules must have no cycle."""
        seen = set(items)
        for item in items:  # it grows
            for rule, category in unary(item.category):
                parent = self.apply(rule, category, (item,))
                if parent and parent not in seen:
                    seen.add(parent)
                    items.append(parent)
        return items
