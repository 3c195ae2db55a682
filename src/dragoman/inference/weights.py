"""The weights of a Transformer, converted from those that training stores to those that inference reads."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.models.settings import TransformerConfig, TransformerSettings
from dragoman.nn.packed.logits import BLOCK
from dragoman.nn.packed.quantization import pack_panels
from dragoman.nn.packed.tile import FP32

OUTPUT = "output"


class TransformerShape(NamedTuple):
    """All of a Transformer but its weights."""

    settings: TransformerSettings
    config: TransformerConfig
    tokens: int
    target_tokens: int
    """How many of the `tokens` it can write. They come first."""
    start_id: int
    """What the decoder reads in place of BOS, such as the tag of a language."""

    @property
    def output_columns(self) -> int:
        """The target tokens, filled up to whole blocks with at least one column that never scores."""
        return (self.target_tokens // BLOCK + 1) * BLOCK

    def heads(self, stack: str) -> int:
        """Return the number of attention heads in the "encoder" or the "decoder"."""
        return (stack == "decoder" and self.config.decoder_heads) or self.settings.heads

    def attention_width(self, stack: str) -> int:
        """Return the width of all of a layer's heads together."""
        return self.heads(stack) * (self.config.head_width or self.settings.width // self.heads(stack))

    def feed_forward(self, stack: str) -> int:
        """Return the inner size of a feed-forward layer."""
        return (stack == "decoder" and self.config.decoder_feed_forward) or self.settings.feed_forward

    def count_step_weights(self) -> int:
        """Count the weights that each step of decoding reads."""
        layer = 6 * self.attention_width("decoder") + (2 + self.config.gated) * self.feed_forward("decoder")
        return self.settings.width * (self.settings.decoder_layers * layer + self.target_tokens)


def pack_weights(weights: Mapping[str, Array], shape: TransformerShape, precision: int) -> dict[str, Array]:
    """Return the panels and the sizes of each linear layer and of the `OUTPUT`, with copies of the other weights."""
    packed = {}

    def add_linear(name: str, weight: Array, bias: Array | None) -> None:
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"the bias of {name} does not fit it")
        packed[f"{name}.panels"] = pack_panels(weight, bias, precision)
        packed[f"{name}.sizes"] = np.array(weight.shape, np.int64)

    for name in weights:
        layer, _, kind = name.rpartition(".")
        if ".mixers." not in name:
            packed[name] = np.array(weights[name], np.float32, order="C")
        elif kind == "weight":
            add_linear(layer, weights[name], weights[f"{layer}.bias"] if shape.config.biases else None)

    table = packed["embedding.weight"] if shape.config.tied_output else packed.pop("output_table")
    weight = np.zeros((shape.output_columns, shape.settings.width), np.float32)
    weight[: shape.target_tokens] = table[: shape.target_tokens]
    bias = np.full(len(weight), -np.inf, np.float32)
    bias[: shape.target_tokens] = packed.pop("output_bias") if shape.config.output_bias else 0
    if precision != FP32:
        norm = "final_norm" if shape.config.norm_first else f"norms.{3 * shape.settings.decoder_layers - 1}"
        kinds = ("weight", "bias") if shape.config.centred_norm else ("weight",)
        _smooth_output_weights(weight[: shape.target_tokens], [packed[f"decoder.{norm}.{kind}"] for kind in kinds])
    add_linear(OUTPUT, weight, bias)
    return packed


def _smooth_output_weights(weight: Array, norm_parameters: list[Array]) -> None:
    """Change the output weights and the last norm, so that they give the same probabilities and quantize better.

    A few of T5's final features are a hundred times the others, which would leave those a step or two of a
    byte. So each feature's size is shared equally between the states and the weights, as in SmoothQuant
    (Xiao et al. 2023). The mean of the weights moves all logits alike, and is subtracted.
    """
    weight -= weight.mean(axis=0)
    state_sizes = np.linalg.norm(norm_parameters, axis=0)
    weight_sizes = np.sqrt(np.einsum("ij,ij->j", weight, weight) / len(weight))
    scales = np.sqrt((weight_sizes + 1e-12) / (state_sizes + 0.1 * state_sizes.mean() + 1e-12))
    for parameter in norm_parameters:
        parameter *= scales
    weight /= scales
