"""All that search knows of a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeVar

from dragoman.core.ragged import Ragged

if TYPE_CHECKING:
    from torch import Tensor

State = TypeVar("State")


class Scorer(Protocol[State]):
    """One term of the log-linear score: a network, a constraint, or a weighted sum of other scorers.

    A state holds the same number of hypotheses for each sentence, one to begin with. Sentences are rows
    of token ids without start or end marks. No score is positive, which lets search stop on a bound.
    """

    def start(self, sources: Ragged) -> State:
        """The state before the first target token."""

    def step(self, state: State, tokens: Tensor) -> Tensor:
        """Append `tokens` [sentences, hypotheses], BOS at first, to the hypotheses in `state`.

        Returns the score of every next token: [sentences, hypotheses, vocabulary].
        """

    def select(self, state: State, sentences: Tensor, parents: Tensor) -> None:
        """Keep `sentences` [kept], ascending, and for each copy its hypotheses `parents` [kept, any]."""

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        """What stepping through each target and then EOS would add up to: [sentences]."""
