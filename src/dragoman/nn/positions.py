"""A network learns the order of its tokens from sinusoidal position embeddings or from a relative position bias."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from dragoman.nn.position_tables import distance_buckets, sinusoid_table


def sinusoids(length: int, width: int, device: torch.device, *, as_fairseq: bool = False) -> Tensor:
    """Return the `sinusoid_table` on a device, as [at least `length`, width]."""
    return _cached_sinusoids(max(256, 1 << length.bit_length()), width, device, as_fairseq)


@lru_cache(16)
@torch.inference_mode(False)  # or training could not use a table that search had made
def _cached_sinusoids(length: int, width: int, device: torch.device, as_fairseq: bool) -> Tensor:
    return torch.from_numpy(sinusoid_table(length, width, as_fairseq=as_fairseq)).to(device)


class RelativePositionBias(nn.Module):
    """T5 learns a term for each attention head and each bucket of offsets from the query (Raffel et al. 2020)."""

    buckets: Tensor
    """The bucket of each offset from `-max_distance` to `max_distance`."""

    def __init__(self, heads: int, bucket_count: int, max_distance: int, *, causal: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(bucket_count, heads))
        buckets = torch.from_numpy(distance_buckets(bucket_count, max_distance, causal=causal))
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self) -> Tensor:
        """Return the bias for each offset from `-max_distance` on: [2 × max distance + 1, heads]."""
        return self.weight[self.buckets]
