"""A* search for the cheapest derivation over a supertagger's scores (Lewis and Steedman 2014)."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, count
from typing import NamedTuple

from categories import Category, binary_rules, is_utterance, unary_rules

TagScores = Mapping[Category, float]
"""A word's categories, with their log-probabilities."""

# Costs are whole numbers, so that ties fall the same way whatever the tagger's scores add to them.
COST_PER_NAT = 10_000
_FREE_RULES = {">", "<", "bare", "conj", "coordination", "punctuation>", "punctuation<"}
_RULE_COST = COST_PER_NAT // 2
_MAX_CHART_SIZE = 10_000


class Phrase(NamedTuple):
    """A constituent: the words from `start` up to `end`, with their derivation and its inside cost."""

    start: int
    end: int
    category: Category
    cost: int
    rule: str = ""
    children: tuple["Phrase", ...] = ()

    def tags(self) -> list[Category]:
        """Return the categories of the words."""
        return [tag for child in self.children for tag in child.tags()] or [self.category]

    def lines(self, words: Sequence[str], depth: int = 0) -> Iterator[str]:
        """Yield the derivation as an indented tree."""
        label = f"({self.rule})" if self.children else words[self.start]
        yield f"{'  ' * depth}{self.category}  {label}"
        for child in self.children:
            yield from child.lines(words, depth + 1)


def leaves(position: int, tag_scores: TagScores) -> list[Phrase]:
    """Return a one-word phrase for each of a word's supertags."""
    return [Phrase(position, position + 1, tag, round(-COST_PER_NAT * score)) for tag, score in tag_scores.items()]


def step_cost(rule: str, left_length: int) -> int:
    """Return the cost of a rule. The length of its first child breaks ties in favour of attaching low."""
    return left_length + (0 if rule in _FREE_RULES else _RULE_COST)


def parents(*children: Phrase) -> Iterator[Phrase]:
    """Yield what the rules make of one phrase, or of two neighbours."""
    left = children[0]
    right = children[-1]
    cost = sum(child.cost for child in children)
    rules = unary_rules(left.category) if left is right else binary_rules(left.category, right.category)
    for rule, category in rules:
        yield Phrase(left.start, right.end, category, cost + step_cost(rule, left.end - left.start), rule, children)


def parse(sentence: Sequence[TagScores]) -> Phrase | None:
    """Return the cheapest derivation of a sentence, or None if none is found within the limit on the chart.

    The words outside a phrase cost at least their best tags, so the first whole derivation is the cheapest.
    """
    tagged = [leaves(position, tag_scores) for position, tag_scores in enumerate(sentence)]
    best_prefix_costs = [0, *accumulate(min(leaf.cost for leaf in word) for word in tagged)]
    agenda: list[tuple[int, int, Phrase]] = []
    tie_breaker = count()
    chart: set[tuple[int, int, Category]] = set()
    by_start: dict[int, list[Phrase]] = defaultdict(list)
    by_end: dict[int, list[Phrase]] = defaultdict(list)

    def push(phrases: Iterable[Phrase]) -> None:
        for phrase in phrases:
            # This is the inside cost plus the outside estimate, less a constant of the sentence.
            priority = phrase.cost - best_prefix_costs[phrase.end] + best_prefix_costs[phrase.start]
            heapq.heappush(agenda, (priority, next(tie_breaker), phrase))

    for word in tagged:
        push(word)
    while agenda and len(chart) < _MAX_CHART_SIZE:
        _, _, phrase = heapq.heappop(agenda)
        item = (phrase.start, phrase.end, phrase.category)
        if item in chart:
            continue
        if phrase.end - phrase.start == len(sentence) and is_utterance(phrase.category):
            return phrase
        chart.add(item)
        by_start[phrase.start].append(phrase)
        by_end[phrase.end].append(phrase)
        push(parents(phrase))
        for left in by_end[phrase.start]:
            push(parents(left, phrase))
        for right in by_start[phrase.end]:
            push(parents(phrase, right))
    return None
