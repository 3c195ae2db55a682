"""A* search for the cheapest derivation over a supertagger's scores (Lewis and Steedman 2014)."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count
from typing import NamedTuple

from categories import Category, change, combine, is_utterance

Choices = Mapping[Category, float]
"""A word's categories, with their log-probabilities."""

# Costs are whole numbers, so that ties fall the same way whatever the tagger's scores add to them.
_A_NAT = 10_000
_FREE_RULES = {">", "<", "bare", "conj", "coordination", "punctuation>", "punctuation<"}
_RULE_COST = _A_NAT // 2
_MOST_PHRASES = 10_000


class Phrase(NamedTuple):
    start: int
    end: int
    category: Category
    cost: int
    rule: str = ""
    children: tuple["Phrase", ...] = ()

    def lines(self, words: Sequence[str], depth: int = 0) -> Iterator[str]:
        """The derivation, as an indented tree."""
        yield f"{'  ' * depth}{self.category}  {f'({self.rule})' if self.children else words[self.start]}"
        for child in self.children:
            yield from child.lines(words, depth + 1)


def leaves(place: int, choices: Choices) -> list[Phrase]:
    return [Phrase(place, place + 1, category, round(-_A_NAT * score)) for category, score in choices.items()]


def parents(*children: Phrase) -> Iterator[Phrase]:
    """Of one phrase, or of two neighbours. The left one's length breaks ties in favour of attaching low."""
    first, last = children[0], children[-1]
    cost = sum(child.cost for child in children) + first.end - first.start
    for rule, category in change(first.category) if first is last else combine(first.category, last.category):
        yield Phrase(first.start, last.end, category, cost + _RULE_COST * (rule not in _FREE_RULES), rule, children)


def parse(sentence: Sequence[Choices]) -> Phrase | None:
    """The words outside a phrase cost at least their best tags, so the first whole derivation is the cheapest."""
    tagged = [leaves(place, choices) for place, choices in enumerate(sentence)]
    before = [0, *accumulate(min(own.cost for own in word) for word in tagged)]
    agenda, order, seen = list[tuple[int, int, Phrase]](), count(), set[tuple[int, int, Category]]()
    starting, ending = (defaultdict[int, list[Phrase]](list) for _ in range(2))
    found = [phrase for word in tagged for phrase in word]
    while len(seen) < _MOST_PHRASES:
        for own in found:
            heapq.heappush(agenda, (own.cost - before[own.end] + before[own.start], next(order), own))
        if not agenda:
            break
        phrase, found = heapq.heappop(agenda)[2], []
        if (key := (phrase.start, phrase.end, phrase.category)) in seen:
            continue
        if phrase.end - phrase.start == len(sentence) and is_utterance(phrase.category):
            return phrase
        seen.add(key)
        starting[phrase.start].append(phrase)
        ending[phrase.end].append(phrase)
        found += parents(phrase)
        found += (own for left in ending[phrase.start] for own in parents(left, phrase))
        found += (own for right in starting[phrase.end] for own in parents(phrase, right))
    return None
