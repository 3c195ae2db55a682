"""Language models interpolated word by word."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.engines.lm.model import LanguageModel, Scores, Sentences

_MOST_ROUNDS, _TOLERANCE = 1000, 1e-6


@dataclass(frozen=True, eq=False)
class InterpolatedModel(LanguageModel):
    members: Sequence[LanguageModel]
    weights: Array
    pretokenized: bool

    @classmethod
    def fit(cls, members: Sequence[LanguageModel], lines: Iterable[str], name: str) -> Self:
        """With the weights that make `lines` most probable. The likelihood is concave, so EM finds them."""
        if len({member.pretokenized for member in members}) > 1:
            raise DragomanError("The models split text into different words. Train all with --pretokenized, or none.")
        lines = list(lines)
        logs = np.array([np.concatenate([own.log_probabilities for own in one.read(lines, name)]) for one in members])
        probabilities, weights = np.exp(logs - logs.max(axis=0)), np.full(len(members), 1 / len(members))
        for _ in range(_MOST_ROUNDS):
            earlier, weights = weights, weights * (probabilities / (weights @ probabilities)).mean(axis=1)
            if abs(weights - earlier).max() < _TOLERANCE:
                break
        return cls(members, weights.clip(min=1e-12), members[0].pretokenized)

    def perplexity(self, lines: Iterable[str], name: str) -> dict[str, Any]:
        return super().perplexity(lines, name) | {"weights": self.weights.tolist()}

    def reader(self) -> Callable[[Sentences], Scores]:
        readers = [member.reader() for member in self.members]

        def score(sentences: Sentences) -> Scores:
            each = [read(sentences) for read in readers]
            terms = np.log(self.weights)[:, None] + [own.log_probabilities for own in each]
            return Scores(np.logaddexp.reduce(terms), np.any([own.known for own in each], axis=0), each[0].offsets)

        return score
