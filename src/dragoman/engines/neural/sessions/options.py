"""What is asked of a network at work, and what it answers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.search_methods import Exact, Sampling
from dragoman.nn.packed.logits import ForcedLogits
from dragoman.search.beam_kernels import BeamOptions, Hypothesis
from dragoman.search.guidance import Guidance

Tokens = Sequence[int]

MAX_ROWS = 4096
"""The most hypotheses in a step, whatever batch size is asked for. More would only take memory."""


@dataclass(frozen=True)
class InferenceOptions:
    """How to run a network."""

    precision: str | None = "auto"
    """With None it runs in torch as it was trained, and compiles no matmul."""
    shortlist: bool | None = None
    """Whether to use the lexical shortlist.

    By default the model's settings decide, but only in int8. The other precisions give the model's own probabilities.
    """
    device: str = "cpu"


class DomainShortlist(NamedTuple):
    """The tokens of a corpus's targets. A sentence that is suited to them can write only those, and its guides'."""

    tokens: Ints
    is_suited: Array


@dataclass(frozen=True)
class SearchOptions:
    """The parameters of one search."""

    weights: Sequence[float]
    """The log-linear weights of the lead model, and of each member of its ensemble."""
    beam: int
    nbest: int
    length_penalty: float
    method: Sampling | Exact | None = None
    """Beam search, if None."""
    first_sentence_number: int = 0
    """The number of the first source. A sentence's number seeds its samples."""
    guidance: Guidance | None = None
    """The guides of each source, for beam search."""
    threshold: float = math.inf
    shortlist: DomainShortlist | None = None
    drafts: bool = True

    @property
    def for_beam_search(self) -> BeamOptions:
        """An n-best list needs the whole beam, since several hypotheses may read the same."""
        width = max(self.beam, self.nbest)
        return BeamOptions(width, 1 if self.nbest == 1 else width, float(self.length_penalty), float(self.threshold))


class SearchResult(NamedTuple):
    """The outcome of the search for one source."""

    hypotheses: list[Hypothesis]
    exact: bool | None = None
    """Whether exact search finished. None after any other kind."""
    describe: Callable[[Tokens], dict[str, float]] | None = None
    """Gives further signals of a hypothesis's quality."""


class ForcedDecoder(Protocol):
    """What a network says of given pairs. A target's tokens are followed by EOS."""

    def token_scores(self, sources: Ragged, targets: Ragged) -> Array:
        """Return the log-probability of every target token."""

    def logits(self, sources: Ragged, targets: Ragged) -> Iterator[ForcedLogits]:
        """Yield the logits before every target token, a chunk at a time. Each chunk may overwrite the last."""

    def attention(self, sources: Ragged, targets: Ragged) -> list[Array]:
        """Return for each pair the cross-attention [target tokens, source tokens], without EOS."""
