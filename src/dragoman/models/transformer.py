"""This builds the Transformer (Vaswani et al. 2017), as we train it and as pretrained families have it."""

from functools import partial

import torch
from pydantic import Field
from torch import nn

from dragoman.core.settings import SettingsGroup
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Mixer
from dragoman.nn.mixers.attention import CrossAttention, SelfAttention
from dragoman.nn.mixers.feed_forward import Activation, ActivationName, FeedForward
from dragoman.nn.positions import RelativePositionBias
from dragoman.nn.stack import Norm, Stack


class BlockSettings(SettingsGroup):
    """These settings size the blocks of any network, and set their dropout."""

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
    """These settings shape an encoder-decoder Transformer."""

    encoder_layers: int = Field(default=4, ge=1, le=100)
    """Layers in the encoder."""
    decoder_layers: int = Field(default=3, ge=1, le=100)
    """Layers in the decoder."""


class TransformerConfig(SettingsGroup):
    """This model config says how a pretrained Transformer differs from ours, which the defaults describe.

    The names of its fields are keys of the manifest.
    """

    norm_first: bool = True
    """Whether it is pre-norm, and not post-norm."""
    centred_norm: bool = True
    """Whether the norm is LayerNorm, and not RMSNorm."""
    norm_epsilon: float = Field(default=1e-5, ge=0)
    biases: bool = False
    """Whether the linear layers have biases."""
    activation: ActivationName = "relu"
    gated: bool = False
    """Whether the feed-forward layers are gated linear units."""
    head_width: int | None = Field(default=None, ge=1)
    """The width of a head, if the heads do not divide the width between them."""
    decoder_heads: int | None = Field(default=None, ge=1)
    decoder_feed_forward: int | None = Field(default=None, ge=1)
    distance_buckets: int | None = Field(default=None, ge=4, le=4096)
    """The number of buckets, if a `RelativePositionBias` takes the place of sinusoids."""
    distance_reach: int = Field(default=128, ge=1, le=65536)
    """The largest distance that the relative position bias tells apart."""
    fairseq_positions: bool = False
    """Whether the sinusoids are fairseq's."""
    tag_follows_bos: bool = False
    """Whether the decoder reads a language's tag after BOS, and not in its place."""
    source_tokens: int | None = None
    """The size of the source vocabulary, if it has an embedding table of its own."""
    tied_output: bool = True
    output_bias: bool = False


DEFAULT_CONFIG = TransformerConfig()


def build_transformer(
    settings: TransformerSettings, tokens: int, target_tokens: int, config: TransformerConfig = DEFAULT_CONFIG
) -> EncoderDecoder:
    """Build an untrained Transformer. The first `target_tokens` of its `tokens` are those that it can write."""
    encoder = _build_stack(settings, config, causal=False)
    decoder = _build_stack(settings, config, causal=True)
    make_embedding = partial(
        Embedding,
        width=settings.width,
        dropout=settings.dropout,
        token_dropout=settings.token_dropout,
        positions=not config.distance_buckets,
        as_fairseq=config.fairseq_positions,
    )
    return EncoderDecoder(
        make_embedding(tokens),
        encoder,
        decoder,
        target_tokens,
        source_embedding=make_embedding(config.source_tokens) if config.source_tokens else None,
        output_table=None if config.tied_output else nn.Parameter(torch.zeros(target_tokens, settings.width)),
        output_bias=torch.zeros(target_tokens) if config.output_bias else None,
        tag_follows_bos=config.tag_follows_bos,
    )


def _build_stack(settings: TransformerSettings, config: TransformerConfig, *, causal: bool) -> Stack:
    width = settings.width
    heads = settings.heads
    inner_width = settings.feed_forward
    biases = config.biases
    if causal:
        heads = config.decoder_heads or heads
        inner_width = config.decoder_feed_forward or inner_width
    head_width = config.head_width or width // heads
    mixers: list[Mixer] = []
    for _ in range(settings.decoder_layers if causal else settings.encoder_layers):
        mixers.append(SelfAttention(width, heads, head_width, causal=causal, biases=biases))
        if causal:
            mixers.append(CrossAttention(width, heads, head_width, biases=biases))
        activation = Activation(config.activation, gated=config.gated)
        mixers.append(FeedForward(width, inner_width, activation, biases=biases))
    buckets = config.distance_buckets
    return Stack(
        mixers,
        partial(Norm, width, centred=config.centred_norm, epsilon=config.norm_epsilon),
        settings.dropout,
        norm_first=config.norm_first,
        position_bias=RelativePositionBias(heads, buckets, config.distance_reach, causal=causal) if buckets else None,
    )
