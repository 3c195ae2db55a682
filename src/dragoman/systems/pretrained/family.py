"""What is asked of a family of pretrained models, and the parts of the answer that families share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from dragoman.core.errors import DragomanError
from dragoman.core.vocabulary import BOS, PAD, SPECIALS
from dragoman.formats.languages import Direction
from dragoman.nn.feed_forward import Curve
from dragoman.systems.pretrained.repository import Repository
from dragoman.text.piece_pipeline import Segmenter, Side

_CURVES: dict[str, Curve] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "swish": "swish",
    "silu": "swish",
}
_NEVER = -1e4  # as a bias: no probability at all, yet finite in every format


@dataclass(frozen=True)
class Numbering:
    """A family's tokens for one side. We number our special tokens first, and the others keep their order."""

    segmenter: Segmenter
    pieces: Mapping[str, int]
    """Those that spell something."""
    unknown: int
    start: int
    end: int

    def order(self, count: int) -> list[int]:
        """The family's id for each of ours. Our PAD is an extra token, and any row will do for it."""
        specials = [self.start, self.unknown, self.start, self.end]
        return [*specials, *(token for token in range(count) if token not in specials)]

    def side(self, count: int) -> Side:
        spellings = {token: piece for piece, token in self.pieces.items()}
        return Side(self.segmenter, [spellings.get(token, "") for token in self.order(count)[SPECIALS:]])

    def output_bias(self, bias: Tensor) -> Tensor:
        """Reordered. A token that now stands twice must have its probability only once."""
        bias = bias[self.order(len(bias))]
        bias[[PAD, BOS] if self.start in (self.unknown, self.end) else PAD] = _NEVER
        return bias


@dataclass(frozen=True)
class Tables:
    """In the family's order, and scaled as ours are: an embedding is its row times the root of the width."""

    source: Tensor
    target: Tensor
    output: Tensor
    output_bias: Tensor


class Family(ABC):
    name: ClassVar[str]
    source: Numbering
    target: Numbering
    settings: dict[str, Any]
    """The network's size, and how the family likes to be trained and searched."""
    dialect: dict[str, Any]

    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @abstractmethod
    def directions(self) -> list[Direction]:
        """The pairs of languages that the model is said to translate, if it says."""

    @abstractmethod
    def knows(self, direction: Direction) -> bool: ...

    @abstractmethod
    def prompt(self, direction: Direction) -> list[str]:
        """The pieces that ask for `direction`."""

    @abstractmethod
    def tables(self, weights: Mapping[str, Tensor]) -> Tables: ...

    @abstractmethod
    def stacks(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The weights of the encoder and the decoder, by our names."""

    def curve(self, activation: str) -> Curve:
        if activation not in _CURVES:
            raise DragomanError(
                f"{self.repository.name} uses the activation {activation}, which dragoman lacks. "
                f"Choose a model with one of: {', '.join(_CURVES)}."
            )
        return _CURVES[activation]


def scaled_table(weights: Mapping[str, Tensor], names: list[str], scale: float, known: dict[Any, Tensor]) -> Tensor:
    """The first of `names` that the file has: it may leave out a table that equals another.

    `known` keeps what has been read, so that one table is one tensor.
    """
    name = next((name for name in names if name in weights), names[-1])
    if (name, scale) not in known:
        table = weights[name].mul_(scale)
        known[name, scale] = next((other for other in known.values() if torch.equal(other, table)), table)
    return known[name, scale]
