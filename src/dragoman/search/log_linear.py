"""Several scorers as one."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Constraint, Scorer


class LogLinear:
    """The weighted sum of scorers that share a vocabulary. Weights are positive."""

    def __init__(self, terms: Sequence[tuple[float, Scorer[Any]]]) -> None:
        self._weights, self._scorers = zip(*terms, strict=True)
        self._constrains = [isinstance(scorer, Constraint) for scorer in self._scorers]

    def start(self, sources: Ragged) -> list[Any]:
        return [scorer.start(sources) for scorer in self._scorers]

    def step(self, state: list[Any], tokens: Tensor) -> Tensor:
        (weight, scorer, own, _), *others = zip(self._weights, self._scorers, state, self._constrains, strict=True)
        total = scorer.step(own, tokens)
        if weight != 1:
            total *= weight
        for weight, scorer, own, constrains in others:
            if constrains:
                scorer.constrain(own, tokens, total)
            else:
                total.add_(scorer.step(own, tokens), alpha=weight)
        return total

    def select(self, state: list[Any], sentences: Ints, parents: Ints) -> None:
        for scorer, own in zip(self._scorers, state, strict=True):
            scorer.select(own, sentences, parents)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        terms = zip(self._weights, self._scorers, strict=True)
        first, *others = (weight * scorer.force(sources, targets) for weight, scorer in terms)
        return sum(others, first)
