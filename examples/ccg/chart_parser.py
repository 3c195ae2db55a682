"""The log-linear chart parser (Clark and Curran 2007): its forests, its features, and its training from tags alone."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from categories import Category, is_utterance
from chart import Derive, Edge, Item, Leaf, bottom_up, fill_chart, goal_of
from dependencies import Dependency, derive_heads, lexical_heads
from forest import Forest
from joint import NO_TAG, Factor
from loglinear import Example, hash_features, score_edges
from parsing import COST_PER_NAT, Phrase, step_cost

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged

Candidates = Sequence[Sequence[Category]]
"""The tags that each word may have."""

LOSSES = {"likelihood": (0, 0), "precision": (1, 0), "recall": (0, 1), "f1": (1, 1)}
"""The cost of a wrong dependency and of a missing one, in the decomposable losses of Auli and Lopez (2011)."""

_FORCED = 30.0  # a bonus that no derivation can make up for
_MAX_DISTANCE = 4


class SentenceForest:
    """All the derivations of a sentence. An edge's label is a leaf's choice of tag, or the dependencies it fills."""

    def __init__(self, words: Sequence[str], goal: Item) -> None:
        self.words = [word.lower() for word in words]
        self.forest, self.steps = Forest.of(goal)
        self.choices = np.array([NO_TAG if edge.children else edge.label for _, edge in self.steps])
        self.filled: list[tuple[Dependency, ...]] = [edge.label if edge.children else () for _, edge in self.steps]

    @classmethod
    def parse(cls, words: Sequence[str], candidates: Candidates) -> "SentenceForest | None":
        """Return the forest, or None if there is no derivation. The choices number the `candidates` in order."""
        # Most items lead nowhere, which categories alone show at a fraction of the cost of heads.
        roots = _roots(candidates, lambda *_: None, lambda *_: (None, None))
        if not roots:
            return None
        useful = {(item.start, item.end, item.category) for item in bottom_up(goal_of(roots))}

        def derive(rule: str, category: Category, children: tuple[Item, ...]) -> Any:
            if (children[0].start, children[-1].end, category) not in useful:
                return None
            return derive_heads(rule, category, *[child.meaning for child in children])

        roots = _roots(candidates, lexical_heads, derive)
        return cls(words, goal_of(roots)) if roots else None

    @cached_property
    def features(self) -> Ragged:
        """The features of each edge."""
        of_dependency = cache(lambda dependency: hash_features(self._dependency_features(dependency)))
        rows = []
        for (item, edge), filled in zip(self.steps, self.filled, strict=True):
            if not edge.children:
                rows.append(hash_features(self._lexical_features(item.start, item.category)))
                continue
            row = _rule_features(edge.rule, *[child.category for child in edge.children])
            if edge.rule == "root":
                row = row + hash_features(self._root_features(edge.children[0].category))
            rows.append(row + [feature for dependency in filled for feature in of_dependency(dependency)])
        return Ragged.from_rows(rows)

    @cached_property
    def priors(self) -> Array:
        """The scores that A* gives the rules."""
        return np.array([-_cost_of(edge) / COST_PER_NAT for _, edge in self.steps])

    def factor(self, weights: Array) -> Factor:
        """Return the forest with the scores that `weights` give it."""
        return Factor(self.forest, self.priors + score_edges(self.features, weights), self.choices)

    def best(self, scores: Array) -> Phrase:
        """Return the derivation whose edges have the highest sum of `scores`."""
        edges = iter(self.forest.viterbi(scores)[1][1:])  # the first is the goal's

        def build() -> Phrase:
            item, edge = self.steps[next(edges)]
            return Phrase(item.start, item.end, item.category, 0, edge.rule, tuple([build() for _ in edge.children]))

        return build()

    def as_example(self, gold_tags: Sequence[Category], loss: str) -> Example | None:
        """Return the forest to learn from, unless the gold tags have no derivation.

        A correct derivation has the gold tags, and the dependencies of their cheapest derivation. The missing
        dependencies are those not found, so to find one has a negative cost.
        """
        is_wrong_tag = [not edge.children and item.category != gold_tags[item.start] for item, edge in self.steps]
        penalties = np.where(is_wrong_tag, -np.inf, 0)
        if self.forest.viterbi(penalties)[0] == -np.inf:
            return None
        _, best = self.forest.viterbi(self.priors + penalties)
        gold = {dependency for edge in best for dependency in self.filled[edge]}
        found = np.array([sum(dependency in gold for dependency in filled) for filled in self.filled])
        wrong = np.array(list(map(len, self.filled))) - found
        wrong_cost, missing_cost = LOSSES[loss]
        penalties += _FORCED * found
        costs = (wrong_cost * wrong - missing_cost * found).astype(float)
        # Every derivation has one of the goal's edges, which can so carry the constants.
        is_goals = self.forest.edges[:, 0] == self.forest.goals[0]
        penalties[is_goals] -= self.forest.viterbi(penalties)[0]
        costs[is_goals] += missing_cost * len(gold)
        return Example(self.forest, self.features, self.priors, penalties, costs)

    def _word(self, position: int) -> str:
        return self.words[position] if 0 <= position < len(self.words) else ""

    def _lexical_features(self, position: int, tag: Category) -> Iterator[str]:
        name = _spell(tag)
        word = self.words[position]
        yield f"tag {name}"
        yield f"word {name} {word}"
        yield f"suffix {name} {word[-2:]}"
        yield f"long suffix {name} {word[-3:]}"
        yield f"previous {name} {self._word(position - 1)}"
        yield f"next {name} {self._word(position + 1)}"

    def _dependency_features(self, dependency: Dependency) -> Iterator[str]:
        name = f"{_spell(dependency.category)} {dependency.slot}"
        head = self.words[dependency.head]
        argument = self.words[dependency.argument]
        distance = max(-_MAX_DISTANCE, min(dependency.argument - dependency.head, _MAX_DISTANCE))
        yield f"head {name} {head}"
        yield f"argument {name} {argument}"
        yield f"argument's suffix {name} {argument[-2:]}"
        yield f"both {name} {head} {argument}"
        yield f"distance {name} {distance}"
        yield f"head's distance {name} {head} {distance}"

    def _root_features(self, category: Category) -> Iterator[str]:
        yield f"first {_spell(category)} {self.words[0]}"
        yield f"last {_spell(category)} {self.words[-1]}"


_spell = cache(str)


@lru_cache(2**16)
def _rule_features(rule: str, *children: Category) -> list[int]:
    return hash_features([f"rule {rule}", " ".join([rule, *map(_spell, children)])])


def _cost_of(edge: Edge) -> int:
    is_rule = edge.children and edge.rule != "root"
    return step_cost(edge.rule, edge.children[0].end - edge.children[0].start) if is_rule else 0


def _roots(candidates: Candidates, meaning_of: Callable[[int, Category], Hashable], derive: Derive) -> list[Item]:
    choices = iter(range(sum(map(len, candidates))))
    leaves = {
        (position, position + 1): [Leaf(tag, meaning_of(position, tag), next(choices)) for tag in tags]
        for position, tags in enumerate(candidates)
    }
    return [item for item in fill_chart(len(candidates), leaves, derive) if is_utterance(item.category)]
