"""A neural language model is made of embeddings, any causal stack of mixers, and an output layer."""

from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.models.settings import BlockSettings
from dragoman.models.token_network import TokenNetwork
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.attention import SelfAttention
from dragoman.nn.mixers.convolution import Convolution, DynamicConvolution, growing_window
from dragoman.nn.mixers.feed_forward import Activation, FeedForward
from dragoman.nn.mixers.recurrent import Recurrent, RecurrentStack
from dragoman.nn.mixers.relative_attention import RelativeAttention
from dragoman.nn.output_layers import ClassSoftmax, Softmax
from dragoman.nn.plain_beams import PlainBeams
from dragoman.nn.settings import RecurrentSettings
from dragoman.nn.stack import Norm, Stack

Architecture = Literal["conv", "rnn", "transformer", "xl", "dynconv"]


class LanguageNetworkSettings(RecurrentSettings, BlockSettings):
    """These settings shape a language model's network, of whichever architecture."""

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


class LanguageNetwork(TokenNetwork):
    """This is a `Network` for the trainer, and a `Scorer` that ignores the source, as shallow fusion needs."""

    def __init__(self, embedding: Embedding, stack: Mixer, output: Softmax, output_table: nn.Parameter | None) -> None:
        super().__init__()
        width = embedding.weight.shape[1]
        self.embedding = embedding
        self.stack = stack
        self.output = output
        self.output_table = output_table
        # Without it, a tied table would begin by predicting the token that has just been read.
        self.readout = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.readout.weight)

    def forward(self, texts: Ragged) -> tuple[Tensor, Tensor]:
        """Return the states [tokens, width] that predict each token and EOS, and those labels. EOS parts sentences."""
        labels = texts.padded(PAD, end=EOS)  # [texts, time]
        states = self.read(labels, Cache())
        return self._drop_padding(states, labels)

    def read(self, labels: Ints, cache: Cache, last: int = EOS) -> Tensor:
        """Return the states [texts, time, width] that predict `labels`, after what `cache` has and the token `last`."""
        previous = np.insert(labels[:, :-1], 0, last, axis=1)
        tokens = self._tensor(np.where(previous == EOS, BOS, previous))
        return self.readout(self.stack(self.embedding(tokens), cache))

    @property
    def output_weight(self) -> Tensor:
        """Return the output projection, [tokens, width]."""
        return self.embedding.weight if self.output_table is None else self.output_table

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the summed cross-entropy of `labels`, with label smoothing."""
        return self.output.loss(states, self.output_weight, labels, smoothing)

    def score_labels(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each label, and whether it is ranked first."""
        return self.output.score_labels(states, self.output_weight, labels)

    def start(self, sources: Ragged) -> Cache:
        """Return the state before the first token, with one hypothesis for each of `sources`."""
        return Cache(beams=PlainBeams(len(sources)))

    def step(self, state: Cache, tokens: Tensor) -> Tensor:
        """Append `tokens` [sentences, hypotheses], and return the log-probability of every next token."""
        assert state.beams
        x = self.embedding(tokens, state.beams.length)
        return state.beams.step(lambda x: self.output(self.readout(self.stack(x, state)), self.output_weight), x)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        """Return the log-probability of each of `targets`: [sentences]."""
        token_scores, _ = self.score_labels(*self(targets))
        return torch.segment_reduce(token_scores, "sum", lengths=self._tensor(targets.lengths + 1))


def build_language_network(
    architecture: Architecture, settings: LanguageNetworkSettings, counts: Tensor
) -> LanguageNetwork:
    """Build an untrained language model. `counts` [tokens] says how often the training text has each token."""
    width = settings.width
    tokens = len(counts)
    dropout = 0.0 if architecture == "rnn" else settings.dropout  # a recurrent stack draws its own masks
    return LanguageNetwork(
        Embedding(tokens, width, dropout, settings.token_dropout, positions=architecture == "transformer"),
        _build_stack(architecture, settings),
        ClassSoftmax(counts, width) if settings.class_factored else Softmax(counts, settings.softmax_sample),
        None if settings.tied_embeddings else nn.Parameter(torch.randn(tokens, width) / width),
    )


def _build_stack(architecture: Architecture, settings: LanguageNetworkSettings) -> Mixer:
    width = settings.width
    heads = settings.heads
    layers = range(settings.layers)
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
