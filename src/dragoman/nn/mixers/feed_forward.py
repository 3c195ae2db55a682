"""The mixer that mixes a position's features and leaves other positions alone."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer

Curve = Literal["relu", "gelu", "gelu_tanh", "swish"]
_CURVES: dict[Curve, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "swish": F.silu,
}


class Activation(nn.Module):
    """If `gated`, the first half of the features goes through the curve and multiplies the second."""

    def __init__(self, curve: Curve, *, gated: bool) -> None:
        super().__init__()
        self.curve, self.gated = curve, gated

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            gates, values = x.chunk(2, dim=-1)
            return _CURVES[self.curve](gates) * values
        return _CURVES[self.curve](x)


class FeedForward(Mixer):
    def __init__(self, width: int, inner_width: int, activation: Activation, *, biases: bool = False) -> None:
        super().__init__()
        self.expand = nn.Linear(width, (1 + activation.gated) * inner_width, biases)
        self.activation = activation
        self.output = nn.Linear(inner_width, width, biases)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        return self.output(self.activation(self.expand(x)))
