"""The interface of a family of pretrained models, such as T5 or Marian, and the code that families share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.vocabulary import BOS, PAD, SPECIALS
from dragoman.engines.neural.pretrained.repository import CONFIG, Repository
from dragoman.formats.languages import Direction
from dragoman.nn.settings import ActivationName
from dragoman.text.piece_pipeline import Segmenter, Side

logger = logging.getLogger(__name__)

OUTPUT_TABLE = "lm_head.weight"

_ACTIVATIONS: dict[str, ActivationName] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "swish": "swish",
    "silu": "swish",
}
_MASKING_BIAS = -1e4  # leaves a token no probability at all, yet is finite in every floating-point format


@dataclass(frozen=True)
class Numbering:
    """A numbering maps one side's token ids to ours, where the special tokens come first and the rest keep order."""

    segmenter: Segmenter
    pieces: Mapping[str, int]
    """The pieces that spell text, with the family's ids."""
    unknown: int
    start: int
    end: int

    def order(self, count: int) -> list[int]:
        """Return the family's id for each of ours. Our PAD is an extra token, and any row will do for it."""
        specials = [self.start, self.unknown, self.start, self.end]
        return [*specials, *(token for token in range(count) if token not in specials)]

    def side(self, count: int) -> Side:
        """Return this side of the text pipeline, for an embedding table of `count` rows."""
        spellings = {token: piece for piece, token in self.pieces.items()}
        return Side(self.segmenter, [spellings.get(token, "") for token in self.order(count)[SPECIALS:]])

    def output_bias(self, bias: Array) -> Array:
        """Return `bias` in the order of our ids. A token that now stands twice gets its probability only once."""
        bias = bias[self.order(len(bias))]
        bias[PAD] = _MASKING_BIAS
        if self.start in (self.unknown, self.end):
            bias[BOS] = _MASKING_BIAS
        return bias


@dataclass(frozen=True)
class Tables:
    """These tables are in the family's order, but scaled as ours: an embedding is a row times the root of the width."""

    source: Array
    target: Array
    output: Array
    output_bias: Array


class Family(ABC):
    """A family reads one architecture's configuration, tokeniser and weights, and gives them in our terms."""

    name: ClassVar[str]
    source: Numbering
    target: Numbering
    settings: dict[str, Any]
    """The network's size, and the family's usual settings for training and search."""
    dialect: dict[str, Any]
    """The details in which the family's Transformer differs from ours, such as its norms and activation."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @abstractmethod
    def directions(self) -> list[Direction]:
        """Return the directions that the model declares, which may be none."""

    @abstractmethod
    def knows(self, direction: Direction) -> bool:
        """Tell whether the model can translate in `direction`, as far as its files say."""

    @abstractmethod
    def prompt(self, direction: Direction) -> list[str]:
        """Return the pieces that open every source, to ask for `direction`."""

    def start(self, direction: Direction) -> str | None:
        """Return the piece that tells the decoder which language to write, if the family has such."""
        return None

    @abstractmethod
    def tables(self, weights: Mapping[str, Array]) -> Tables:
        """Return the embedding tables and the output layer."""

    @abstractmethod
    def stacks(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """Return the weights of the encoder's and the decoder's layers, under our names."""

    def translate_activation(self, activation: str) -> ActivationName:
        """Return our name for an activation function that `transformers` names."""
        if activation not in _ACTIVATIONS:
            raise DragomanError(
                f"{self.repository.name} uses the activation {activation}, which dragoman lacks. "
                f"Choose a model with one of: {', '.join(_ACTIVATIONS)}."
            )
        return _ACTIVATIONS[activation]


class TableReader:
    """This reader gives the embedding tables of a checkpoint, so that equal tables are one tensor in memory."""

    def __init__(self, weights: Mapping[str, Array], model_name: str) -> None:
        self._weights = weights
        self._model_name = model_name
        self._tables: dict[tuple[str, float], Array] = {}

    def read(self, names: list[str], scale: float) -> Array:
        """Return the first of `names` that the checkpoint has, times `scale`. Tied tables are often stored once."""
        name = next((name for name in names if name in self._weights), names[0])
        if (name, scale) not in self._tables:
            table = self._weights[name]
            table *= scale
            equal_tables = (other for other in self._tables.values() if np.array_equal(other, table))
            self._tables[name, scale] = next(equal_tables, table)
        return self._tables[name, scale]

    def read_output(self, embedding_names: list[str], scale: float, *, tied: bool) -> Array:
        """Return the output layer's table. If the configuration ties it to the embeddings, any copy is ignored."""
        if not tied:
            return self.read([OUTPUT_TABLE, *embedding_names], scale)
        table = self.read([*embedding_names, OUTPUT_TABLE], scale)
        if OUTPUT_TABLE in self._weights and not np.array_equal(self._weights[OUTPUT_TABLE] * scale, table):
            logger.warning(
                f"{self._model_name}: {CONFIG} ties the output layer to the embeddings, so the different "
                f"{OUTPUT_TABLE} among the weights is ignored. To use it, set tie_word_embeddings to false."
            )
        return table
