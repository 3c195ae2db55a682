"""The settings that shape a network, which can be read without torch."""

from typing import Literal

from pydantic import Field

from dragoman.core.settings import SettingsGroup
from dragoman.nn.settings import ActivationName, RecurrentSettings

Architecture = Literal["transformer", "rnn", "dynconv"]

_DEEP_DECODER_LAYERS = 6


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


class NetworkSettings(RecurrentSettings, TransformerSettings):
    """These settings shape a translation network, of whichever architecture."""

    window: int = Field(default=15, ge=1, le=255)
    """Positions that a dynamic convolution sees. They begin with 3, and about double in each layer up to this."""


def aligning_layers(layer_count: int) -> tuple[range, int]:
    """Return the decoder's layers whose cross-attention aligns best, and by how many steps that lags.

    A shallow decoder aligns in its last layer as it writes a token. A deep one does better in its lower layers, a step
    later, when it reads the token (Chen et al. 2020).
    """
    if layer_count < _DEEP_DECODER_LAYERS:
        return range(layer_count - 1, layer_count), 0
    return range(layer_count // 3), 1
