"""This builds a translation network of each architecture: Transformer, recurrent or dynamic convolution."""

from functools import partial

from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.settings import (
    DEFAULT_CONFIG,
    Architecture,
    NetworkSettings,
    TransformerConfig,
)
from dragoman.models.transformer import build_transformer
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Mixer
from dragoman.nn.mixers.attention import CrossAttention
from dragoman.nn.mixers.attentional_decoder import AttentionalDecoder
from dragoman.nn.mixers.convolution import DynamicConvolution, growing_window
from dragoman.nn.mixers.feed_forward import Activation, FeedForward
from dragoman.nn.mixers.recurrent import Bidirectional, RecurrentStack
from dragoman.nn.stack import Norm, Stack


def build_translator(
    architecture: Architecture,
    settings: NetworkSettings,
    tokens: int,
    target_tokens: int,
    config: TransformerConfig = DEFAULT_CONFIG,
) -> EncoderDecoder:
    """Build an untrained translator. The first `target_tokens` of its `tokens` are those that it can write."""
    if architecture == "transformer":
        return build_transformer(settings, tokens, target_tokens, config)
    width = settings.width
    dropout = settings.dropout
    encoder: Mixer
    decoder: Mixer
    if architecture == "rnn":
        layers = [Bidirectional(width, settings) for _ in range(settings.encoder_layers)]
        encoder = RecurrentStack(layers, width, dropout, settings)
        decoder = AttentionalDecoder(width, settings.decoder_layers, dropout, settings)
        embedding = Embedding(tokens, width, 0.0, settings.token_dropout, positions=False)
    else:
        encoder = _build_convolution_stack(settings, causal=False)
        decoder = _build_convolution_stack(settings, causal=True)
        embedding = Embedding(tokens, width, dropout, settings.token_dropout)
    return EncoderDecoder(embedding, encoder, decoder, target_tokens, replayable=False)


def _build_convolution_stack(settings: NetworkSettings, *, causal: bool) -> Stack:
    width = settings.width
    heads = settings.heads
    mixers: list[Mixer] = []
    for layer in range(settings.decoder_layers if causal else settings.encoder_layers):
        mixers.append(DynamicConvolution(width, heads, growing_window(layer, settings.window), causal=causal))
        if causal:
            mixers.append(CrossAttention(width, heads, width // heads))
        mixers.append(FeedForward(width, settings.feed_forward, Activation("relu", gated=False)))
    return Stack(mixers, partial(Norm, width, centred=True, epsilon=1e-5), settings.dropout)
