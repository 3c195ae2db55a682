"""Mixers in sequence on one residual stream."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.dropout import add_dropped
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.positions import DistanceBias


class Norm(nn.Module):
    """Layer normalisation; or, if not `centred`, only a scaling by the root mean square."""

    def __init__(self, width: int, *, centred: bool, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width)) if centred else None
        self.epsilon = epsilon

    def forward(self, x: Tensor, branch: Tensor | None = None, dropout: float = 0.0) -> tuple[Tensor, Tensor]:
        """The stream `x` with `branch` added, and a normalised copy. One call, so that it can be one pass."""
        if branch is not None:
            x = add_dropped(x, branch, dropout)
        if self.bias is None:
            return x, F.rms_norm(x, x.shape[-1:], self.weight, self.epsilon)
        return x, F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.epsilon)


class Stack(Mixer):
    """With `norm_first`, each mixer reads a normalised copy of the stream, and the result is normalised too.

    Otherwise the stream itself is normalised after each mixer has added to it.
    """

    def __init__(
        self,
        mixers: Sequence[Mixer],
        make_norm: Callable[[], Norm],
        dropout: float,
        *,
        norm_first: bool = True,
        distance_bias: DistanceBias | None = None,
    ) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(mixers)
        self.norms = nn.ModuleList(make_norm() for _ in mixers)
        self.final_norm = make_norm() if norm_first else None
        self.distance_bias, self.dropout = distance_bias, dropout

    def begin(self, cache: Cache) -> None:
        for mixer in self.mixers:
            assert isinstance(mixer, Mixer)
            mixer.begin(cache)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        rate = self.dropout if self.training else 0.0
        if self.distance_bias and cache.distance_bias is None:
            cache.distance_bias = self.distance_bias()
        if self.final_norm is None:
            for norm, mixer in zip(self.norms, self.mixers, strict=True):
                _, x = norm(x, mixer(x, cache), rate)
            return x
        branch = None
        for norm, mixer in zip(self.norms, self.mixers, strict=True):
            x, normalised = norm(x, branch, rate)
            branch = mixer(normalised, cache)
        return self.final_norm(x, branch, rate)[1]
