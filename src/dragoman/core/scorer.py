"""The scorer protocol, which is all that search knows of a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeVar, runtime_checkable

from dragoman.core.ragged import Ints, Ragged

if TYPE_CHECKING:
    from torch import Tensor

State = TypeVar("State")


class Scorer(Protocol[State]):
    """A scorer is one term of the log-linear score: a network, a constraint, or a weighted sum of other scorers.

    A state holds the same number of hypotheses for each sentence, one to begin with. Sentences are rows
    of token ids without start or end marks. No score is positive, which lets search stop on a bound.
    """

    def start(self, sources: Ragged) -> State:
        """Return the state before the first target token."""

    def step(self, state: State, tokens: Tensor) -> Tensor:
        """Append `tokens` [sentences, hypotheses], BOS at first, to the hypotheses in `state`.

        Returns the score of every next token: [sentences, hypotheses, vocabulary]. The caller may write to
        it, and the next step may too.
        """

    def select(self, state: State, sentences: Ints, parents: Ints) -> None:
        """Keep `sentences` [kept], ascending, and for each copy its hypotheses `parents` [kept, any]."""

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        """Return the score of each target and its EOS by forced decoding, which equals stepping: [sentences]."""


@runtime_checkable
class Constraint(Scorer[State], Protocol[State]):
    """A constraint is a scorer that only forbids a few tokens, and so need not make a score for each."""

    def constrain(self, state: State, tokens: Tensor, scores: Tensor) -> Tensor:
        """Take a `step`, and add its result to `scores` in place."""
