"""The Transformer encoder-decoder (Vaswani et al. 2017), with the norm before each block."""

from pydantic import Field

from dragoman.core.settings import SettingsGroup
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.nn.attention import CrossAttention, SelfAttention
from dragoman.nn.embedding import Embedding
from dragoman.nn.feed_forward import FeedForward
from dragoman.nn.mixer import Mixer
from dragoman.nn.stack import Stack


class TransformerSettings(SettingsGroup):
    width: int = Field(128, ge=2, le=8192, multiple_of=2)
    """Size of the embeddings and of the residual stream."""
    heads: int = Field(4, ge=1)
    """Attention heads, which must divide `width`. Heads 32 wide train fastest on a CPU."""
    feed_forward: int = Field(384, ge=1, le=65536)
    """Inner size of the feed-forward blocks."""
    encoder_layers: int = Field(4, ge=1, le=100)
    """Layers in the encoder."""
    decoder_layers: int = Field(3, ge=1, le=100)
    """Layers in the decoder."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Share of the features dropped from the embeddings and from each block's output."""
    token_dropout: float = Field(0.0, ge=0, lt=1)
    """Share of the input tokens, on both sides, whose whole embedding is dropped."""


def build_transformer(settings: TransformerSettings, tokens: int, target_tokens: int) -> EncoderDecoder:
    width, heads = settings.width, settings.heads
    encoder: list[Mixer] = []
    decoder: list[Mixer] = []
    for _ in range(settings.encoder_layers):
        encoder += [SelfAttention(width, heads, causal=False), FeedForward(width, settings.feed_forward)]
    for _ in range(settings.decoder_layers):
        decoder += [
            SelfAttention(width, heads, causal=True),
            CrossAttention(width, heads),
            FeedForward(width, settings.feed_forward),
        ]
    return EncoderDecoder(
        Embedding(tokens, width, settings.dropout, settings.token_dropout),
        Stack(encoder, width, settings.dropout),
        Stack(decoder, width, settings.dropout),
        target_tokens,
    )
