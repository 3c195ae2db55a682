"""Vectors from counting, which put things with like neighbours close without any training."""

from collections.abc import Iterable

import numpy as np

from dragoman.core.kernels import Array, kernel

OFFSETS = (-2, -1, 1, 2)


def vectors_from_meetings(meetings: Iterable[tuple[Array, Array]], things: int, width: int) -> Array:
    """[things, width], each of length one: the leading singular vectors of a table of things by contexts.

    Each of `meetings` pairs things with the contexts that they were seen in.
    """
    counted = [np.unique(thing.astype(np.int64) << 32 | context, return_counts=True) for thing, context in meetings]
    cells, places = np.unique(np.concatenate([keys for keys, _ in counted]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([own for _, own in counted]))
    rows, (contexts, columns) = cells >> 32, np.unique(cells & 0xFFFFFFFF, return_inverse=True)
    # Roots even out the noise of the counts, and a context that goes with everything counts for less.
    values = np.sqrt(counts) / np.bincount(columns, counts)[columns] ** 0.1875
    values = (values / np.sqrt(np.bincount(rows, values**2))[rows]).astype(np.float32)

    def product(own: Array, other: Array, size: int, dense: Array) -> Array:
        _add_product(own, other, values, np.ascontiguousarray(dense), result := np.zeros((size, width), np.float32))
        return result

    # Random vectors turn towards the leading ones each time that they go through the table (Halko et al. 2011).
    right = np.random.default_rng(0).standard_normal((len(contexts), width), np.float32)
    for _ in range(2):
        left, _ = whiten(product(rows, columns, things, right))
        right, strengths = whiten(product(columns, rows, len(contexts), left))
    vectors = product(rows, columns, things, right) / np.sqrt(strengths)
    return unit_length(vectors - vectors.mean(axis=0))


def whiten(matrix: Array) -> tuple[Array, Array]:
    """The left singular vectors and the singular values of a tall matrix, as many as it has columns."""
    squares, directions = np.linalg.eigh((matrix.T @ matrix).astype(np.float64))
    strengths = np.sqrt(np.maximum(squares, 1e-6 * squares[-1] + 1e-20))  # the rest is rounding
    return matrix @ (directions / strengths).astype(np.float32), strengths.astype(np.float32)


def unit_length(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


@kernel
def _add_product(rows: Array, columns: Array, values: Array, dense: Array, result: Array) -> None:
    for cell in range(len(values)):
        written, read, value = result[rows[cell]], dense[columns[cell]], values[cell]
        for feature in range(len(read)):
            written[feature] += value * read[feature]
