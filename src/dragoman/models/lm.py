"""A language model's network: embeddings, any causal stack of mixers, and an output layer."""

from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.models.transformer import BlockSettings
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.attention import SelfAttention
from dragoman.nn.mixers.cells import RecurrentSettings
from dragoman.nn.mixers.convolution import Convolution, DynamicConvolution, growing_window
from dragoman.nn.mixers.feed_forward import Activation, FeedForward
from dragoman.nn.mixers.recurrent import Recurrent, RecurrentStack
from dragoman.nn.mixers.relative_attention import RelativeAttention
from dragoman.nn.output_layers import ClassSoftmax, Softmax
from dragoman.nn.plain_beams import PlainBeams
from dragoman.nn.stack import Norm, Stack

Architecture = Literal["conv", "rnn", "transformer", "xl", "dynconv"]


class LanguageNetworkSettings(RecurrentSettings, BlockSettings):
    layers: int = Field(default=3, ge=1, le=100)
    """Layers, one above the other."""
    window: int = Field(default=3, ge=1, le=255)
    """Positions that a convolution sees. Dynamic ones begin with 3, and about double in each layer up to this."""
    dilation: int = Field(default=2, ge=1, le=16)
    """Each layer's window has gaps this many times as wide as those of the layer below, up to 64 positions."""
    memory: int = Field(default=64, ge=1, le=1024)
    """Positions that each layer looks back over, across sentences."""
    tied_embeddings: bool = True
    """One table both embeds the input and scores the output."""
    class_factored: bool = False
    """Predict one of about √V classes, and then a token in it."""
    softmax_sample: int = Field(default=0, ge=0)
    """In training, about this many tokens stand in for the vocabulary in the softmax. 0 is all of them."""


class LanguageNetwork(nn.Module):
    """A `Network` for the trainer, and a `Scorer` that pays the source no heed."""

    def __init__(self, embedding: Embedding, stack: Mixer, output: Softmax, output_table: nn.Parameter | None) -> None:
        super().__init__()
        self.embedding, self.stack, self.output, self.output_table = embedding, stack, output, output_table
        # Without it, a tied table would begin by predicting the token that has just been read.
        self.readout = nn.Linear(width := embedding.weight.shape[1], width, bias=False)
        nn.init.zeros_(self.readout.weight)

    def forward(self, texts: Ragged) -> tuple[Tensor, Tensor]:
        """The states [tokens, width] that predict each token and EOS, and those labels. EOS may part sentences."""
        labels = texts.padded(PAD, end=EOS)  # [texts, time]
        states = self.read(labels, Cache())
        real = np.flatnonzero(labels != PAD)
        return states.flatten(0, 1).index_select(0, self._tensor(real)), self._tensor(labels.ravel()[real])

    def read(self, labels: Ints, cache: Cache, last: int = EOS) -> Tensor:
        """The states [texts, time, width] that predict `labels`, which follow the token `last` and what `cache` has."""
        previous = np.insert(labels[:, :-1], 0, last, axis=1)
        return self.readout(self.stack(self.embedding(self._tensor(np.where(previous == EOS, BOS, previous))), cache))

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight if self.output_table is None else self.output_table

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return self.output.loss(states, self.output_weight, labels, smoothing)

    def judge(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return self.output.judge(states, self.output_weight, labels)

    def start(self, sources: Ragged) -> Cache:
        return Cache(beams=PlainBeams(len(sources)))

    def step(self, state: Cache, tokens: Tensor) -> Tensor:
        assert state.beams
        x = self.embedding(tokens, state.beams.length)
        return state.beams.step(lambda x: self.output(self.readout(self.stack(x, state)), self.output_weight), x)

    def select(self, state: Cache, sentences: Ints, parents: Ints) -> None:
        assert state.beams
        state.beams.select(sentences, parents)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return torch.segment_reduce(self.judge(*self(targets))[0], "sum", lengths=self._tensor(targets.lengths + 1))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def build_language_network(
    architecture: Architecture, settings: LanguageNetworkSettings, counts: Tensor
) -> LanguageNetwork:
    """`counts` [tokens] says how often the training text has each token."""
    width, tokens = settings.width, len(counts)
    dropout = 0.0 if architecture == "rnn" else settings.dropout  # a recurrent stack draws its own masks
    return LanguageNetwork(
        Embedding(tokens, width, dropout, settings.token_dropout, positions=architecture == "transformer"),
        _build_stack(architecture, settings),
        ClassSoftmax(counts, width) if settings.class_factored else Softmax(counts, settings.softmax_sample),
        None if settings.tied_embeddings else nn.Parameter(torch.randn(tokens, width) / width),
    )


def _build_stack(architecture: Architecture, settings: LanguageNetworkSettings) -> Mixer:
    width, heads, layers = settings.width, settings.heads, range(settings.layers)
    if architecture == "rnn":
        return RecurrentStack([Recurrent(width, width, settings) for _ in layers], width, settings.dropout, settings)
    mixers: list[Mixer] = []
    for layer in layers:
        match architecture:
            case "conv":
                mixers.append(Convolution(width, settings.window, min(settings.dilation**layer, 64)))
                continue
            case "transformer":
                mixers.append(SelfAttention(width, heads, width // heads, causal=True))
            case "xl":
                mixers.append(RelativeAttention(width, heads, settings.memory))
            case "dynconv":
                mixers.append(DynamicConvolution(width, heads, growing_window(layer, settings.window), causal=True))
        mixers.append(FeedForward(width, settings.feed_forward, Activation("swish", gated=True)))
    return Stack(mixers, partial(Norm, width, centred=True, epsilon=1e-5), settings.dropout)
