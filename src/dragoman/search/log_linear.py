"""The log-linear combination of scorers, which serves for ensembles, shallow fusion and hard constraints."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Constraint, Scorer
from dragoman.core.vocabulary import BOS, EOS, PAD


class LogLinear:
    """A `Scorer` that is the weighted sum of scorers with one vocabulary. The weights must be positive."""

    def __init__(self, terms: Sequence[tuple[float, Scorer[Any]]]) -> None:
        self._weights, self._scorers = zip(*terms, strict=True)
        self._is_constraint = [isinstance(scorer, Constraint) for scorer in self._scorers]

    def start(self, sources: Ragged) -> list[Any]:
        return [scorer.start(sources) for scorer in self._scorers]

    def step(self, state: list[Any], tokens: Tensor) -> Tensor:
        terms = zip(self._weights, self._scorers, state, self._is_constraint, strict=True)
        weight, scorer, scorer_state, _ = next(terms)
        total = scorer.step(scorer_state, tokens)
        if weight != 1:
            total *= weight
        for weight, scorer, scorer_state, is_constraint in terms:
            if is_constraint:
                scorer.constrain(scorer_state, tokens, total)
            else:
                total.add_(scorer.step(scorer_state, tokens), alpha=weight)
        return total

    def select(self, state: list[Any], sentences: Ints, parents: Ints) -> None:
        for scorer, scorer_state in zip(self._scorers, state, strict=True):
            scorer.select(scorer_state, sentences, parents)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        terms = zip(self._weights, self._scorers, strict=True)
        first, *others = (weight * scorer.force(sources, targets) for weight, scorer in terms)
        return sum(others, first)


def force_by_steps(scorer: Scorer[Any], sources: Ragged, targets: Ragged, device: torch.device) -> Tensor:
    """Score `targets` by forced decoding, a token at a time, for a scorer that has no quicker way."""
    labels = torch.from_numpy(targets.padded(PAD, end=EOS)).to(device)  # [sentences, time]
    state = scorer.start(sources)
    totals = torch.zeros(len(sources), device=device)
    previous = torch.full_like(labels[:, :1], BOS)
    for label in labels.split(1, dim=1):
        scores = scorer.step(state, previous)[:, 0]  # [sentences, vocabulary]
        totals += scores.gather(1, label).masked_fill(label == PAD, 0)[:, 0]
        previous = label
    return totals
