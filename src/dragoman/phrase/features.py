"""All that the decoder knows of a feature that is scored outside its kernels."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.ngram.model import NO_CONTEXT, NgramModel, first_state

Memory = TypeVar("Memory")


@dataclass(frozen=True, eq=False)
class Phrases:
    """A batch of phrases, from any of the sentences that are being translated."""

    sentences: Array
    starts: Array
    ends: Array
    """Of their spans in the source."""
    entries: Array
    """Their rows of the phrase table, or COPIED."""
    words: Ragged


class Extended(NamedTuple):
    values: Array
    """[phrases, the feature's width]"""
    states: Array
    signatures: Array
    """Hypotheses are recombined only if these agree, and the winner keeps its state. Zeros leave that to the rest."""


class PhraseFeature(Protocol[Memory]):
    """A state is a whole number. If it takes more, the number can point into the feature's `Memory` of the batch."""

    @property
    def width(self) -> int:
        """How many values it has, each with a weight."""

    def start(self, sources: Ragged) -> tuple[Memory, Array]:
        """What it keeps while these sentences are translated, and the state of each before its first phrase."""

    def estimate(self, memory: Memory, phrases: Phrases) -> Array:
        """[phrases, width]: a guess at their values, for future costs."""

    def extend(self, memory: Memory, states: Array, phrases: Phrases, closing: Array) -> Extended:
        """Append each phrase to its state. Where `closing` is true, the translation ends with it."""


@dataclass(frozen=True, eq=False)
class NgramFeature:
    """A further n-gram model, beside the one that the kernels query."""

    model: NgramModel
    width = 1

    def start(self, sources: Ragged) -> tuple[None, Array]:
        return None, np.full(len(sources), first_state(self.model), np.int64)

    def estimate(self, memory: None, phrases: Phrases) -> Array:
        return self.model.score_phrases(np.full(len(phrases.words), NO_CONTEXT), phrases.words)[0][:, None]

    def extend(self, memory: None, states: Array, phrases: Phrases, closing: Array) -> Extended:
        values, states = self.model.score_phrases(states, phrases.words)
        ends = Ragged(np.full(closing.sum(), EOS, np.int32), np.append(0, np.cumsum(closing)))
        return Extended((values + self.model.score_phrases(states, ends)[0])[:, None], states, states)
