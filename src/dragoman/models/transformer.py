"""The Transformer encoder-decoder (Vaswani et al. 2017), as we train it and as other families have it."""

from functools import partial

import torch
from pydantic import Field
from torch import nn

from dragoman.core.settings import SettingsGroup
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Mixer
from dragoman.nn.mixers.attention import CrossAttention, SelfAttention
from dragoman.nn.mixers.feed_forward import Activation, Curve, FeedForward
from dragoman.nn.positions import DistanceBias
from dragoman.nn.stack import Norm, Stack


class BlockSettings(SettingsGroup):
    width: int = Field(default=128, ge=2, le=8192, multiple_of=2)
    """Size of the embeddings and of the residual stream."""
    heads: int = Field(default=4, ge=1)
    """Attention heads, which must divide `width`. Heads 32 wide train fastest on a CPU."""
    feed_forward: int = Field(default=384, ge=1, le=65536)
    """Inner size of the feed-forward blocks."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Share of the features dropped from the embeddings and from each block's output."""
    token_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Share of the input tokens whose whole embedding is dropped."""


class TransformerSettings(BlockSettings):
    encoder_layers: int = Field(default=4, ge=1, le=100)
    """Layers in the encoder."""
    decoder_layers: int = Field(default=3, ge=1, le=100)
    """Layers in the decoder."""


class Dialect(SettingsGroup):
    """How a pretrained family's Transformer differs from ours, which the defaults describe."""

    norm_first: bool = True
    centred_norm: bool = True
    norm_epsilon: float = Field(default=1e-5, ge=0)
    biases: bool = False
    activation: Curve = "relu"
    gated: bool = False
    head_width: int | None = Field(default=None, ge=1)
    """If the heads do not divide the width between them."""
    decoder_heads: int | None = Field(default=None, ge=1)
    decoder_feed_forward: int | None = Field(default=None, ge=1)
    distance_buckets: int | None = Field(default=None, ge=4, le=4096)
    """If a `DistanceBias` takes the place of sinusoids."""
    distance_reach: int = Field(default=128, ge=1, le=65536)
    source_tokens: int | None = None
    """If the source has a table of its own."""
    tied_output: bool = True
    output_bias: bool = False


OURS = Dialect()


def build_transformer(
    settings: TransformerSettings, tokens: int, target_tokens: int, dialect: Dialect = OURS
) -> EncoderDecoder:
    encoder, decoder = (_build_stack(settings, dialect, causal=causal) for causal in (False, True))
    embedding = partial(
        Embedding,
        width=settings.width,
        dropout=settings.dropout,
        token_dropout=settings.token_dropout,
        positions=not dialect.distance_buckets,
    )
    return EncoderDecoder(
        embedding(tokens),
        encoder,
        decoder,
        target_tokens,
        source_embedding=embedding(dialect.source_tokens) if dialect.source_tokens else None,
        output_table=None if dialect.tied_output else nn.Parameter(torch.zeros(target_tokens, settings.width)),
        output_bias=torch.zeros(target_tokens) if dialect.output_bias else None,
    )


def _build_stack(settings: TransformerSettings, dialect: Dialect, *, causal: bool) -> Stack:
    width, heads, inner_width, biases = settings.width, settings.heads, settings.feed_forward, dialect.biases
    if causal:
        heads, inner_width = dialect.decoder_heads or heads, dialect.decoder_feed_forward or inner_width
    head_width = dialect.head_width or width // heads
    mixers: list[Mixer] = []
    for _ in range(settings.decoder_layers if causal else settings.encoder_layers):
        mixers.append(SelfAttention(width, heads, head_width, causal=causal, biases=biases))
        if causal:
            mixers.append(CrossAttention(width, heads, head_width, biases=biases))
        activation = Activation(dialect.activation, gated=dialect.gated)
        mixers.append(FeedForward(width, inner_width, activation, biases=biases))
    buckets = dialect.distance_buckets
    return Stack(
        mixers,
        partial(Norm, width, centred=dialect.centred_norm, epsilon=dialect.norm_epsilon),
        settings.dropout,
        norm_first=dialect.norm_first,
        distance_bias=DistanceBias(heads, buckets, dialect.distance_reach, causal=causal) if buckets else None,
    )
