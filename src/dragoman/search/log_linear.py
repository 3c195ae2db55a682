"""Several scorers as one."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer


class LogLinear:
    """The weighted sum of scorers that share a vocabulary. Weights are positive."""

    def __init__(self, terms: Sequence[tuple[float, Scorer[Any]]]) -> None:
        self._weights, self._scorers = zip(*terms, strict=True)

    def start(self, sources: Ragged) -> list[Any]:
        return [scorer.start(sources) for scorer in self._scorers]

    def step(self, state: list[Any], tokens: Tensor) -> Tensor:
        return self._sum([scorer.step(own, tokens) for scorer, own in zip(self._scorers, state, strict=True)])

    def select(self, state: list[Any], sentences: Tensor, parents: Tensor) -> None:
        for scorer, own in zip(self._scorers, state, strict=True):
            scorer.select(own, sentences, parents)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return self._sum([scorer.force(sources, targets) for scorer in self._scorers])

    def _sum(self, scores: list[Tensor]) -> Tensor:
        total = scores[0] * self._weights[0]
        for weight, score in zip(self._weights[1:], scores[1:], strict=True):
            total.add_(score, alpha=weight)
        return total
