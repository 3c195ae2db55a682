"""The feed-forward layer mixes a position's features and leaves other positions alone."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.linear import Linear
from dragoman.nn.settings import ActivationName

_ACTIVATIONS: dict[ActivationName, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "swish": F.silu,
}


class Activation(nn.Module):
    """This applies an activation function.

    If `gated`, only the first half of the features is activated, and multiplies the second (Shazeer 2020).
    """

    def __init__(self, name: ActivationName, *, gated: bool) -> None:
        super().__init__()
        self.name = name
        self.gated = gated

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            gates, values = x.chunk(2, dim=-1)
            return _ACTIVATIONS[self.name](gates) * values
        return _ACTIVATIONS[self.name](x)


class FeedForward(Mixer):
    """The position-wise feed-forward network is two linear layers with an activation between them."""

    def __init__(self, width: int, inner_width: int, activation: Activation, *, biases: bool = False) -> None:
        super().__init__()
        self.expand = Linear(width, 2 * inner_width if activation.gated else inner_width, biases)
        self.activation = activation
        self.output = Linear(inner_width, width, biases)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        return self.output(self.activation(self.expand(x)))
