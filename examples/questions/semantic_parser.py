"""Parsing a question into scored logical forms, with a beam over the chart. Words may be skipped, at a learnt cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from categories import Category, read_category
from chart import Edge, Item, Leaf, fill_chart
from forest import Forest
from form_features import form_features
from grammar import ROOTS, Lexeme, binary, combine, entries_of, unary
from lexicon import SKIP, Lexicon, find_names, stem
from loglinear import hash_features
from terms import Term, head_of, type_of, write_term

from dragoman.core.kernels import Array

MAX_WORDS = 30

_MAX_SKIPPED = 6  # words in a row
_BEAM = 24
_BEAM_PER_CATEGORY = 6
_MARGINS = (9.0, 18.0)  # how far an item may fall below the best entries of its words; the second is tried if need be
_SKIPPED_NAME = -6.0
_MAX_REACH = 7  # words
_POSTMODIFIER = read_category(r"n\n")


class Step(NamedTuple):
    """The label of an edge."""

    features: list[int]
    prior: float
    score: float
    """The prior and the features' weights together."""
    entry: tuple[str, Lexeme] | None = None
    """A leaf's stem and lexeme, unless it is a name."""


class Derivation(NamedTuple):
    """A derivation's steps, each before those of its children. The first is the goal's."""

    steps: list[tuple[Item, Edge]]

    @property
    def form(self) -> Term:
        """The logical form of the whole."""
        return self.steps[1][0].meaning

    def lines(self, words: Sequence[str]) -> Iterator[str]:
        """Yield the derivation as an indented tree, with the term of each leaf."""
        depths = [0]
        for item, edge in self.steps[1:]:
            depth = depths.pop()
            depths += [depth + 1] * len(edge.children)
            leaf = f"{' '.join(words[item.start : item.end])}  {write_term(item.meaning, suffix='')}"
            yield f"{'  ' * depth}{item.category}  {f'({edge.rule})' if edge.children else leaf}"


def best_derivation(roots: Sequence[Edge]) -> Derivation:
    """Return the derivation with the highest score among those that the edges of a goal lead to."""
    forest, steps = Forest.of(Item(0, 0, None, None, list(roots)))
    _, edges = forest.viterbi(np.array([edge.label.score for _, edge in steps]))
    return Derivation([steps[edge] for edge in edges])


@dataclass(frozen=True)
class SemanticParser:
    """A lexicon, and the weights of a log-linear model."""

    lexicon: Lexicon
    weights: Array

    def parse(self, words: Sequence[str]) -> Derivation | None:
        """Return the best derivation of a question, if it has any."""
        roots = self.find_roots(words)
        return best_derivation(roots) if roots else None

    def find_roots(
        self,
        words: Sequence[str],
        lexemes_of: Callable[[str], Iterable[Lexeme]] | None = None,
        admits: Callable[[Category, Term], bool] = lambda *_: True,
        form: Term | None = None,
    ) -> list[Edge]:
        """Return the edges of a question's goal: one for each form that the beam holds, or for the given `form`.

        `lexemes_of` takes the place of the lexicon, and the chart has only the items that `admits` allows.
        """
        if not 0 < len(words) <= MAX_WORDS:
            return []
        search = _Search(self, words, lexemes_of or (lambda word: self.lexicon.lexemes.get(stem(word), ())), admits)
        for margin in _MARGINS:
            if roots := [root for root in search.run(margin) if form is None or root.meaning == form]:
                return list(map(search.root_edge, roots))
        return []


class _Search:
    """The features, the leaves and the beam of one question."""

    def __init__(
        self,
        parser: SemanticParser,
        words: Sequence[str],
        lexemes_of: Callable[[str], Iterable[Lexeme]],
        admits: Callable[[Category, Term], bool],
    ) -> None:
        self._lexicon = parser.lexicon
        self._weight = parser.weights.item
        self._words = words
        self._lexemes_of = lexemes_of
        self._admits = admits
        self._names = list(find_names(words, parser.lexicon.names))
        in_names = {start for start, end, _ in self._names if end == start + 1}
        # As context, one name is as good as another. The last word stands on both sides of the question.
        self._context = [*("NAME" if place in in_names else word for place, word in enumerate(words)), "END"]
        self._rule_step = cache(lambda *names: self._step(names))
        self._form_score = cache(lambda term: sum(map(self._weight, form_features(term))))
        self._inside: dict[Item, float] = {}

    def run(self, margin: float) -> list[Item]:
        """Fill the chart, and return its roots."""
        leaves, bounds = self._leaves

        def prune(items: list[Item]) -> list[Item]:
            floor = bounds[items[0].start, items[0].end] - margin if items else 0
            return self._prune(items, floor)

        items = fill_chart(len(self._words), leaves, self._derive, unary=unary, binary=binary, prune=prune)
        return [item for item in items if item.category in ROOTS]

    def root_edge(self, root: Item) -> Edge:
        """Return the goal's edge to a root, which has the features of the whole form."""
        head = head_of(root.meaning) if isinstance(root.meaning, tuple) else "name"
        step = self._step([f"root {head} {self._context[:length]}" for length in range(3)])
        score = step.score + self._form_score(root.meaning)
        return Edge("root", (root,), Step(step.features + form_features(root.meaning), 0, score))

    def _step(self, names: Iterable[str], prior: float = 0, entry: tuple[str, Lexeme] | None = None) -> Step:
        features = hash_features(names)
        return Step(features, prior, prior + sum(map(self._weight, features)), entry)

    def _derive(self, rule: str, category: Category, children: tuple[Item, ...]) -> tuple[Term, Step] | None:
        term = combine(rule, *[child.meaning for child in children])
        if not self._admits(category, term):
            return None
        if len(children) == 2:
            left, right = children
            if right.category != _POSTMODIFIER:
                return term, _NO_STEP
            # How far a modifier reaches back tells high attachment from low.
            reach = min(left.end - left.start, _MAX_REACH)
            return term, self._rule_step(f"reach {reach}", f"reach {reach} of {self._context[right.start]}")
        start = children[0].start
        opening = " ".join(self._context[start : start + 2])
        name = f"{rule} {_spell(children[0].category)}"
        return term, self._rule_step(name, f"{name} {self._context[start]}", f"{name} {opening}")

    def _prune(self, items: list[Item], floor: float) -> list[Item]:
        inside = self._inside
        scored = []
        for item in items:
            inside[item] = max(
                edge.label.score + sum([inside.get(child, -np.inf) for child in edge.children]) for edge in item.edges
            )
            if (score := inside[item] + self._form_score(item.meaning)) > floor:
                scored.append((score, item))
        scored.sort(key=lambda pair: -pair[0])
        counts = Counter[Category]()
        kept = []
        for _, item in scored:
            counts[item.category] += 1
            if counts[item.category] <= _BEAM_PER_CATEGORY:
                kept.append(item)
        return kept[:_BEAM]

    @cached_property
    def _leaves(self) -> tuple[dict[tuple[int, int], list[Leaf]], dict[tuple[int, int], float]]:
        """Each span's leaves, and the best sum of scores that leaves and skips can give it.

        A leaf takes in the skipped words before it, and the last leaf also those after it.
        """
        length = len(self._words)
        skips = list(map(self._skip, range(length)))
        leaves = defaultdict(list)
        best = {(place, place + 1): skip.score for place, skip in enumerate(skips)}
        for first, last, leaf in self._entries():
            if self._admits(leaf.category, leaf.meaning):
                best[first, last] = max(best.get((first, last), -np.inf), leaf.label.score)
                for start in range(max(first - _MAX_SKIPPED, 0), first + 1):
                    for end in {last, length if length - last <= _MAX_SKIPPED else last}:
                        step = _sum_steps(leaf.label, [*skips[start:first], *skips[last:end]])
                        leaves[start, end].append(leaf._replace(label=step))
        for end in range(2, length + 1):
            for start in range(end - 2, -1, -1):
                split = max(best[start, cut] + best[cut, end] for cut in range(start + 1, end))
                best[start, end] = max(best.get((start, end), -np.inf), split)
        return leaves, best

    def _skip(self, place: int) -> Step:
        before, word, after = (self._context[place + offset] for offset in (-1, 0, 1))
        prior = _SKIPPED_NAME if word == "NAME" else self._lexicon.prior(word, SKIP)
        return self._step(["skip", f"skip {word}", f"skip {word} after {before}", f"skip {word} before {after}"], prior)

    def _entries(self) -> Iterator[tuple[int, int, Leaf]]:
        context = self._context
        for start, end, constant in self._names:
            sort = type_of(constant)
            names = [
                f"name {sort}",
                f"name {constant}",
                f"name {sort} of {end - start}",
                f"name {sort} after {context[start - 1]}",
            ]
            for template, term in entries_of((constant,)):
                yield start, end, Leaf(template.category, term, self._step(names))
        for place, word in enumerate(self._words):
            for lexeme in sorted(self._lexemes_of(word)):
                for template, term in entries_of(lexeme):
                    names = [
                        f"template {template.name}",
                        f"template {template.name} {lexeme}",
                        f"template {template.name} after {context[place - 1]}",
                        f"template {template.name} before {context[place + 1]}",
                        f"word {word} {lexeme}",
                        f"word {word} {lexeme} {template.name}",
                        f"word {word} {lexeme} before {context[place + 1]}",
                        f"stem {stem(word)} {lexeme}",
                        f"stem {stem(word)} {template.name}",
                    ]
                    step = self._step(names, self._lexicon.prior(word, lexeme), (stem(word), lexeme))
                    yield place, place + 1, Leaf(template.category, term, step)


_NO_STEP = Step([], 0, 0)
_spell = cache(str)


def _sum_steps(step: Step, skips: Sequence[Step]) -> Step:
    features = step.features + [feature for skip in skips for feature in skip.features]
    prior = step.prior + sum(skip.prior for skip in skips)
    return Step(features, prior, step.score + sum(skip.score for skip in skips), step.entry)
