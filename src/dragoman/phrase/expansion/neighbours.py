"""Finding near vectors by their bits.

Each bit says on which side of a random plane a vector lies, so the share in which two differ is about their angle
over pi (Charikar 2002). Comparing bits takes a small part of the time of a product.
"""

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, count_bits, kernel
from dragoman.core.threads import in_parallel

_WORDS = 16  # of 64 bits
_QUERIES_AT_ONCE, _POINTS_AT_ONCE = 256, 512  # those points' bits stay in the cache


def nearest(queries: Array, points: Array, count: int, threads: int) -> Array:
    """[queries, count or all]: for each, about the nearest `points` by angle, in no order."""
    planes = np.random.default_rng(0).standard_normal((points.shape[1], 64 * _WORDS), np.float32)
    asked, stored = (np.packbits(own @ planes > 0, axis=1).view(np.int64) for own in (queries, points))
    found = np.empty((len(queries), min(count, len(points))), heap.ENTRY)
    found["priority"] = np.inf
    blocks = (slice(start, start + _QUERIES_AT_ONCE) for start in range(0, len(queries), _QUERIES_AT_ONCE))
    in_parallel(lambda rows: _scan(asked[rows], stored, found[rows]), blocks, threads)
    return np.ascontiguousarray(found["index"])


def products(queries: Array, points: Array, neighbours: Array) -> Array:
    """[queries, neighbours]: of each query with the points that its row of `neighbours` names."""
    starts = range(0, max(len(queries), 1), 32)
    return np.vstack([(points[neighbours[at : at + 32]] @ queries[at : at + 32, :, None])[..., 0] for at in starts])


@kernel
def _scan(queries: Array, points: Array, found: Array) -> None:
    """Each row of `found` is a heap, with the farthest on top."""
    for first in range(0, len(points), _POINTS_AT_ONCE):
        for row in range(len(queries)):
            query, best = queries[row], found[row]
            for point in range(first, min(first + _POINTS_AT_ONCE, len(points))):
                distance = 0
                for word in range(_WORDS):
                    distance += count_bits(query[word] ^ points[point, word])
                if distance < best[0].priority:
                    heap.sink(best, len(best), 0, distance, point)
