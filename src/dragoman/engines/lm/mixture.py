"""Linear interpolation of language models, word by word."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.engines.lm.model import LanguageModel, Scores, Sentences

_MAX_EM_ITERATIONS = 1000
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class InterpolatedModel(LanguageModel):
    """A model whose probability of each word is a weighted sum of its members'."""

    members: Sequence[LanguageModel]
    weights: Array
    pretokenized: bool

    @classmethod
    def fit(cls, members: Sequence[LanguageModel], lines: Iterable[str], name: str) -> Self:
        """Return the mixture that makes `lines` most probable. The likelihood is concave, so EM finds its weights."""
        if len({member.pretokenized for member in members}) > 1:
            raise DragomanError("The models split text into different words. Train all with --pretokenized, or none.")
        lines = list(lines)
        by_member = []
        for member in members:
            by_member.append(np.concatenate([scores.log_probabilities for scores in member.score_text(lines, name)]))
        log_probabilities = np.array(by_member)  # [members, tokens]
        probabilities = np.exp(log_probabilities - log_probabilities.max(axis=0))
        weights = np.full(len(members), 1 / len(members))
        for _ in range(_MAX_EM_ITERATIONS):
            previous = weights
            weights = weights * (probabilities / (weights @ probabilities)).mean(axis=1)
            if abs(weights - previous).max() < _TOLERANCE:
                break
        return cls(members, weights.clip(min=1e-12), members[0].pretokenized)

    def perplexity(self, lines: Iterable[str], name: str) -> dict[str, Any]:
        return super().perplexity(lines, name) | {"weights": self.weights.tolist()}

    def make_scorer(self) -> Callable[[Sentences], Scores]:
        readers = [member.make_scorer() for member in self.members]

        def score(sentences: Sentences) -> Scores:
            by_member = [read(sentences) for read in readers]
            terms = np.log(self.weights)[:, None] + [scores.log_probabilities for scores in by_member]
            in_vocabulary = np.any([scores.in_vocabulary for scores in by_member], axis=0)
            return Scores(np.logaddexp.reduce(terms), in_vocabulary, by_member[0].offsets)

        return score
