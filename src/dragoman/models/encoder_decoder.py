"""A translation network: any stack of mixers as the encoder, and any causal one as the decoder."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.nn.embedding import Embedding
from dragoman.nn.loss import label_log_probabilities
from dragoman.nn.mixer import Cache, Mixer


class EncoderDecoder(nn.Module):
    """A `Scorer` for search, and a `Network` for the trainer.

    One table embeds both languages and projects the output. The tokens that a target can hold come first
    in it, and the softmax covers only those.
    """

    def __init__(self, embedding: Embedding, encoder: Mixer, decoder: Mixer, target_tokens: int) -> None:
        super().__init__()
        self.embedding, self.encoder, self.decoder = embedding, encoder, decoder
        self.target_tokens = target_tokens

    def forward(self, sources: Ragged, targets: Ragged) -> tuple[Tensor, Tensor]:
        """The states [tokens, width] that predict each target token and EOS, and those labels [tokens]."""
        labels = targets.padded(PAD, end=EOS)  # [sentences, time]
        previous = np.roll(labels, 1, axis=1)
        previous[:, 0] = BOS
        states = self.decoder(self.embedding(self._tensor(previous)), self.start(sources))
        real = np.flatnonzero(labels != PAD)
        return states.flatten(0, 1).index_select(0, self._tensor(real)), self._tensor(labels.ravel()[real])

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight[: self.target_tokens]

    def start(self, sources: Ragged) -> Cache:
        tokens, lengths = self._tensor(sources.padded(PAD, end=EOS)), self._tensor(sources.lengths + 1)
        return Cache(memory=self.encoder(self.embedding(tokens), Cache(lengths)), memory_lengths=lengths)

    def step(self, state: Cache, tokens: Tensor) -> Tensor:
        states = self.decoder(self.embedding(tokens.reshape(-1, 1), state.position), state)
        return F.linear(states, self.output_weight).log_softmax(dim=-1).view(*tokens.shape, -1)

    def select(self, state: Cache, sentences: Tensor, parents: Tensor) -> None:
        state.select(sentences, parents)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        states, labels = self(sources, targets)
        values, _ = label_log_probabilities(states, self.output_weight, labels)
        return torch.segment_reduce(values, "sum", lengths=self._tensor(targets.lengths + 1))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.embedding.weight.device, non_blocking=True)
