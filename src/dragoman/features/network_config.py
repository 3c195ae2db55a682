"""The shape of a recurrent feature's network, and which part of the source each of its events sees."""

from typing import Literal

import numpy as np
from pydantic import Field

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.vocabulary import BOS, EOS


class FeatureNetworkConfig(SettingsGroup):
    """The model config of a `FeatureNetwork`. Its field names are keys of the feature's stored description."""

    tokens: int = Field(ge=1)
    """The size of the vocabulary."""
    width: int = Field(ge=2)
    """The size of the hidden state. Embeddings are half as wide."""
    cell: Literal["elman", "lstm", "gru"]
    source: Literal["sentence", "window"] | None = None
    """What a joint model sees of the source."""
    source_tokens: int = Field(default=0, ge=0)
    """The size of the source vocabulary."""
    reach: int = Field(default=2, ge=0)
    """The number of words on each side of a source window's centre."""
    normalised: bool = True
    """Whether there is a softmax. If not, a token's score is its logit, and all are zero before training."""
    dropout: float = 0
    token_dropout: float = 0

    @property
    def source_word_width(self) -> int:
        """The size of a word's embedding in a source window."""
        return (self.width // 2 + 1) // 2

    def source_rows(self, sources: Ragged, sentences: Array, positions: Array) -> Array:
        """Return which of the source's vectors each event sees, given its sentence and source position."""
        return sources.offsets[sentences] + sentences + positions if self.source == "window" else sentences


def source_windows(sources: Ragged, radius: int) -> Array:
    """Return the tokens [source words + sentences, 2 × radius + 1] around each word, and around each sentence's end."""
    with_eos = sources.terminated(EOS, np.ones(len(sources), bool))
    windows = np.arange(len(with_eos.values))[:, None] + np.arange(-radius, radius + 1)
    starts = with_eos.offsets[:-1][with_eos.rows, None]
    ends = with_eos.offsets[1:][with_eos.rows, None]
    return np.where(windows < starts, BOS, with_eos.values[windows.clip(starts, ends - 1)])
