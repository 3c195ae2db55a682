"""Count-based embeddings: a truncated SVD of co-occurrence counts, which puts items with like contexts close."""

from collections.abc import Iterable

import numpy as np

from dragoman.core.kernels import Array, kernel

CONTEXT_OFFSETS = (-2, -1, 1, 2)
"""The positions, relative to a token, of the neighbours that are its contexts."""

_CONTEXT_SMOOTHING = 0.1875
_POWER_ITERATIONS = 2


def cooccurrence_vectors(cooccurrences: Iterable[tuple[Array, Array]], num_items: int, width: int) -> Array:
    """Return unit vectors [num_items, width]: the leading singular vectors of the matrix of items by contexts.

    Each of `cooccurrences` is an array of items, and an array of the contexts that they were seen in.
    The SVD is randomised (Halko et al. 2011).
    """
    counted_batches = [
        np.unique(items.astype(np.int64) << 32 | contexts, return_counts=True) for items, contexts in cooccurrences
    ]
    cells, cell_indices = np.unique(np.concatenate([keys for keys, _ in counted_batches]), return_inverse=True)
    counts = np.bincount(cell_indices, np.concatenate([batch_counts for _, batch_counts in counted_batches]))
    rows = cells >> 32
    contexts, columns = np.unique(cells & 0xFFFFFFFF, return_inverse=True)
    # Roots even out the noise of the counts, and a context that goes with everything counts for less.
    values = np.sqrt(counts) / np.bincount(columns, counts)[columns] ** _CONTEXT_SMOOTHING
    values = (values / np.sqrt(np.bincount(rows, values**2))[rows]).astype(np.float32)

    def matmul(output_rows: Array, input_rows: Array, num_outputs: int, dense: Array) -> Array:
        product = np.zeros((num_outputs, width), np.float32)
        _add_sparse_matmul(output_rows, input_rows, values, np.ascontiguousarray(dense), product)
        return product

    # Random vectors turn towards the leading singular ones each time that they go through the matrix.
    right = np.random.default_rng(0).standard_normal((len(contexts), width), np.float32)
    for _ in range(_POWER_ITERATIONS):
        left, _ = _thin_svd(matmul(rows, columns, num_items, right))
        right, singular_values = _thin_svd(matmul(columns, rows, len(contexts), left))
    vectors = matmul(rows, columns, num_items, right) / np.sqrt(singular_values)
    return l2_normalize(vectors - vectors.mean(axis=0))


def _thin_svd(matrix: Array) -> tuple[Array, Array]:
    """Return the left singular vectors and the singular values of a tall matrix, as many as it has columns."""
    eigenvalues, eigenvectors = np.linalg.eigh((matrix.T @ matrix).astype(np.float64))
    singular_values = np.sqrt(np.maximum(eigenvalues, 1e-6 * eigenvalues[-1] + 1e-20))  # the rest is rounding
    return matrix @ (eigenvectors / singular_values).astype(np.float32), singular_values.astype(np.float32)


def l2_normalize(vectors: Array) -> Array:
    """Return each row of `vectors` divided by its L2 norm."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


@kernel
def _add_sparse_matmul(rows: Array, columns: Array, values: Array, dense: Array, product: Array) -> None:
    """Add to `product` that of a sparse matrix, in coordinate format, and the matrix `dense`."""
    for cell in range(len(values)):
        output_row = product[rows[cell]]
        input_row = dense[columns[cell]]
        value = values[cell]
        for dimension in range(len(input_row)):
            output_row[dimension] += value * input_row[dimension]
