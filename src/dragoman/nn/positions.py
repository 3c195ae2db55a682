"""A network learns the order of its tokens from sinusoidal position embeddings or from a relative position bias."""

import math
from functools import lru_cache

import torch
from torch import Tensor, nn


def sinusoids(length: int, width: int, device: torch.device, *, as_fairseq: bool = False) -> Tensor:
    """Return the position embeddings of Vaswani et al. (2017), as [at least `length`, width].

    The sines come first and then the cosines, of wavelengths from 2π to 10,000 × 2π. fairseq reaches the longest
    wavelength, where the paper stops a step short of it, and numbers the first position 2.
    """
    return _cached_sinusoids(max(256, 1 << length.bit_length()), width, device, as_fairseq)


@lru_cache(16)
@torch.inference_mode(False)  # or training could not use a table that search had made
def _cached_sinusoids(length: int, width: int, device: torch.device, as_fairseq: bool) -> Tensor:
    shift = 2 if as_fairseq else 0
    angles = (torch.arange(length)[:, None] + shift) * 10_000 ** (torch.arange(0, width, 2) / -(width - shift))
    return torch.cat([angles.sin(), angles.cos()], dim=1).to(device)


class RelativePositionBias(nn.Module):
    """T5 learns a term for each attention head and each bucket of offsets from the query (Raffel et al. 2020).

    Half of the buckets hold one distance each, and the others grow geometrically up to `max_distance`. Unless
    attention is causal, the keys before the query and those after it each get half of the buckets.
    """

    buckets: Tensor
    """The bucket of each offset from `-max_distance` to `max_distance`."""

    def __init__(self, heads: int, bucket_count: int, max_distance: int, *, causal: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(bucket_count, heads))
        offsets = torch.arange(-max_distance, max_distance + 1, device="cpu")
        distances = offsets.abs()
        per_direction = bucket_count if causal else bucket_count // 2
        exact = per_direction // 2
        log_distances = torch.log(distances.clamp(min=exact) / exact) / math.log(max_distance / exact)
        far_buckets = (exact + (log_distances * (per_direction - exact)).long()).clamp(max=per_direction - 1)
        buckets = torch.where(distances < exact, distances, far_buckets)
        if not causal:
            buckets = torch.where(offsets > 0, buckets + per_direction, buckets)
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self) -> Tensor:
        """Return the bias for each offset from `-max_distance` on: [2 × max distance + 1, heads]."""
        return self.weight[self.buckets]
