"""The arithmetic of sinusoidal position embeddings and of T5's buckets of distances."""

import numpy as np

from dragoman.core.kernels import Array


def sinusoid_table(length: int, width: int, *, as_fairseq: bool) -> Array:
    """Return the position embeddings of Vaswani et al. (2017), as [length, width].

    The sines come first and then the cosines, of wavelengths from 2π to 10,000 × 2π. fairseq reaches the longest
    wavelength, where the paper stops a step short of it, and numbers the first position 2.
    """
    shift = 2 if as_fairseq else 0
    angles = (np.arange(length)[:, None] + shift) * 10_000 ** (np.arange(0, width, 2) / -(width - shift))
    return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)


def distance_buckets(bucket_count: int, max_distance: int, *, causal: bool) -> Array:
    """Return the bucket of each key's offset from its query, from `-max_distance` to `max_distance`.

    Half of the buckets hold one distance each, and the others grow geometrically up to `max_distance`. Unless
    attention is causal, the keys before the query and those after it each get half of the buckets.
    """
    offsets = np.arange(-max_distance, max_distance + 1)
    distances = np.abs(offsets)
    per_direction = bucket_count if causal else bucket_count // 2
    exact = per_direction // 2
    log_distances = np.log(distances.clip(exact) / exact) / np.log(max_distance / exact)
    steps = (log_distances * (per_direction - exact) + 1e-9).astype(np.int64)  # a boundary belongs to the next bucket
    buckets = np.where(distances < exact, distances, (exact + steps).clip(max=per_direction - 1))
    return buckets if causal else buckets + per_direction * (offsets > 0)
