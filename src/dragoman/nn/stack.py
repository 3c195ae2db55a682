"""A stack runs mixers in sequence on one residual stream, with a norm for each."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.dropout import dropout_add
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.positions import RelativePositionBias


class Norm(nn.Module):
    """This is LayerNorm (Ba et al. 2016) if `centred`, and otherwise RMSNorm (Zhang and Sennrich 2019)."""

    def __init__(self, width: int, *, centred: bool, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width)) if centred else None
        self.epsilon = epsilon

    def forward(self, x: Tensor, branch: Tensor | None = None, dropout: float = 0.0) -> tuple[Tensor, Tensor]:
        """Return the residual stream `x` with `branch` added, and a normalised copy. A kernel may fuse the two."""
        if branch is not None:
            x = dropout_add(x, branch, dropout)
        if self.bias is None:
            return x, F.rms_norm(x, x.shape[-1:], self.weight, self.epsilon)
        return x, F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.epsilon)


class Stack(Mixer):
    """With `norm_first` (pre-norm), each mixer reads a normalised copy of the stream, and a final norm follows.

    Otherwise (post-norm) the stream itself is normalised after each mixer has added to it.
    """

    def __init__(
        self,
        mixers: Sequence[Mixer],
        make_norm: Callable[[], Norm],
        dropout: float,
        *,
        norm_first: bool = True,
        position_bias: RelativePositionBias | None = None,
    ) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(mixers)
        self.norms = nn.ModuleList(make_norm() for _ in mixers)
        self.final_norm = make_norm() if norm_first else None
        self.distance_bias = position_bias  # named as in stored weights
        self.dropout = dropout

    def init_cache(self, cache: Cache) -> None:
        for mixer in self.mixers:
            assert isinstance(mixer, Mixer)
            mixer.init_cache(cache)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        rate = self.dropout if self.training else 0.0
        if self.distance_bias and cache.position_bias is None:
            cache.position_bias = self.distance_bias()
        if self.final_norm is None:
            for norm, mixer in zip(self.norms, self.mixers, strict=True):
                _, x = norm(x, mixer(x, cache), rate)
            return x
        branch = None
        for norm, mixer in zip(self.norms, self.mixers, strict=True):
            x, normalised = norm(x, branch, rate)
            branch = mixer(normalised, cache)
        _, normalised = self.final_norm(x, branch, rate)
        return normalised
