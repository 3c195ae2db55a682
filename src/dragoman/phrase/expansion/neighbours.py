"""Approximate nearest neighbours by locality-sensitive hashing (LSH).

Each bit of a hash says on which side of a random hyperplane a vector lies, so the share of bits in which two differ is
about their angle over pi (Charikar 2002). A Hamming distance takes a small part of the time of a dot product.
"""

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, kernel, popcount
from dragoman.core.threads import parallel_map

_HASH_WORDS = 16  # of 64 bits
_QUERIES_PER_JOB = 256
_POINTS_PER_BLOCK = 512  # whose hashes stay in the cache
_QUERIES_PER_MATMUL = 32


def nearest_neighbours(queries: Array, points: Array, count: int, threads: int) -> Array:
    """Return [queries, count or all]: for each query, about the nearest `points` by cosine, in no order."""
    hyperplanes = np.random.default_rng(0).standard_normal((points.shape[1], 64 * _HASH_WORDS), np.float32)
    query_hashes = np.packbits(queries @ hyperplanes > 0, axis=1).view(np.int64)
    point_hashes = np.packbits(points @ hyperplanes > 0, axis=1).view(np.int64)
    heaps = np.empty((len(queries), min(count, len(points))), heap.ENTRY)
    heaps["priority"] = np.inf
    jobs = (slice(start, start + _QUERIES_PER_JOB) for start in range(0, len(queries), _QUERIES_PER_JOB))
    parallel_map(lambda rows: _hamming_top_k(query_hashes[rows], point_hashes, heaps[rows]), jobs, threads)
    return np.ascontiguousarray(heaps["index"])


def neighbour_similarities(queries: Array, points: Array, neighbours: Array) -> Array:
    """Return [queries, neighbours]: each query's dot product with the points that its row of `neighbours` names."""
    blocks = []
    for start in range(0, max(len(queries), 1), _QUERIES_PER_MATMUL):
        rows = slice(start, start + _QUERIES_PER_MATMUL)
        blocks.append((points[neighbours[rows]] @ queries[rows, :, None])[..., 0])
    return np.vstack(blocks)


@kernel
def _hamming_top_k(queries: Array, points: Array, heaps: Array) -> None:
    """Keep each query's nearest points by Hamming distance in its row of `heaps`, with the farthest on top."""
    for first in range(0, len(points), _POINTS_PER_BLOCK):
        for row in range(len(queries)):
            query = queries[row]
            best = heaps[row]
            for point in range(first, min(first + _POINTS_PER_BLOCK, len(points))):
                distance = 0
                for word in range(_HASH_WORDS):
                    distance += popcount(query[word] ^ points[point, word])
                if distance < best[0].priority:
                    heap.sink(best, len(best), 0, distance, point)
