"""What is asked of a family of pretrained models, and the parts of the answer that families share."""

import logging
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
from dragoman.systems.pretrained.repository import CONFIG, Repository
from dragoman.text.piece_pipeline import Segmenter, Side

logger = logging.getLogger(__name__)

OUTPUT_TABLE = "lm_head.weight"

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


class TableReader:
    """This reader gives the embedding tables of a checkpoint, so that equal tables are one tensor in memory."""

    def __init__(self, weights: Mapping[str, Tensor], model_name: str) -> None:
        self._weights = weights
        self._model_name = model_name
        self._tables: dict[tuple[str, float], Tensor] = {}

    def read(self, names: list[str], scale: float) -> Tensor:
        """Return the first of `names` that the checkpoint has, times `scale`. Tied tables are often stored once."""
        name = next((name for name in names if name in self._weights), names[0])
        if (name, scale) not in self._tables:
            table = self._weights[name].mul_(scale)
            equal_tables = (other for other in self._tables.values() if torch.equal(other, table))
            self._tables[name, scale] = next(equal_tables, table)
        return self._tables[name, scale]

    def read_output(self, embedding_names: list[str], scale: float, *, tied: bool) -> Tensor:
        """Return the output layer's table. If the configuration ties it to the embeddings, any copy is ignored."""
        if not tied:
            return self.read([OUTPUT_TABLE, *embedding_names], scale)
        table = self.read([*embedding_names, OUTPUT_TABLE], scale)
        if OUTPUT_TABLE in self._weights and not torch.equal(self._weights[OUTPUT_TABLE].mul_(scale), table):
            logger.warning(
                f"{self._model_name}: {CONFIG} ties the output layer to the embeddings, so the different "
                f"{OUTPUT_TABLE} among the weights is ignored. To use it, set tie_word_embeddings to false."
            )
        return table
