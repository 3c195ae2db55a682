"""This builds the Transformer (Vaswani et al. 2017), as we train it and as pretrained families have it."""

from functools import partial

import torch
from torch import nn

from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.settings import DEFAULT_CONFIG, TransformerConfig, TransformerSettings
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Mixer
from dragoman.nn.mixers.attention import CrossAttention, SelfAttention
from dragoman.nn.mixers.feed_forward import Activation, FeedForward
from dragoman.nn.positions import RelativePositionBias
from dragoman.nn.stack import Norm, Stack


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
