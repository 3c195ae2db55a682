"""What a joint model (Auli et al. 2013) sees of the source."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.ragged import Ragged
from dragoman.features.network_config import source_windows
from dragoman.nn.embedding import Embedding

_MAX_LSA_SENTENCES = 100_000
_RIDGE = 1.0  # keeps a rare word from standing for the whole target that it was seen with
_CONJUGATE_GRADIENT_STEPS = 30


class SentenceInput(nn.Module):
    """One vector for the whole sentence: a linear function of its tf-idf counts, by latent semantic analysis (LSA)."""

    projection: Tensor

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("projection", torch.zeros(vocabulary_size, width))

    def fit_lsa(self, sources: Ragged) -> None:
        """Set the projection from a truncated SVD of the tf-idf matrix of `sources`."""
        matrix, idf = _tf_idf(sources, len(self.projection))
        directions = _principal_directions(matrix, self.width)
        self.projection[:, : directions.shape[1]] = directions * idf[:, None]

    def fit_linear_map(self, sources: Ragged, targets: Ragged) -> None:
        """Set the projection to predict the LSA vector of each source's target, by ridge regression."""
        matrix, idf = _tf_idf(sources, len(self.projection))
        target_matrix, _ = _tf_idf(targets, int(targets.values.max()) + 1)
        vectors = F.normalize(target_matrix @ _principal_directions(target_matrix, self.width))
        self.projection[:, : vectors.shape[1]] = solve_ridge(matrix, vectors, _RIDGE) * idf[:, None]

    def forward(self, sources: Ragged) -> Tensor:
        """Return the vectors [sentences, width]."""
        tokens = torch.from_numpy(sources.values).long()
        offsets = torch.from_numpy(sources.offsets[:-1]).long()
        return F.normalize(F.embedding_bag(tokens, self.projection, offsets)) * self.width**0.5


class WindowInput(nn.Module):
    """The embeddings of the source words around the one that the next target word is affiliated with.

    The end of the translation is affiliated with the position after the last source word.
    """

    def __init__(self, vocabulary_size: int, word_width: int, radius: int, token_dropout: float) -> None:
        super().__init__()
        self.radius = radius
        self.width = (2 * radius + 1) * word_width
        self.embedding = Embedding(vocabulary_size, word_width, 0, token_dropout, positions=False)

    def forward(self, sources: Ragged) -> Tensor:
        """Return the vectors [source words + sentences, width]: one for each word, and one for each sentence's end."""
        return self.embedding(torch.from_numpy(source_windows(sources, self.radius)).long()).flatten(1)


def solve_ridge(inputs: Tensor, outputs: Tensor, ridge: float) -> Tensor:
    """Return the W that minimises |inputs @ W − outputs|² + ridge |W|², by conjugate gradients. `inputs` are sparse."""
    transposed = inputs.t().coalesce()
    residual = transposed @ outputs  # [features, outputs]; each column is a problem of its own
    direction = residual
    solution = torch.zeros_like(residual)
    tolerances = 1e-11 * residual.square().sum(0)
    for _ in range(_CONJUGATE_GRADIENT_STEPS):
        product = transposed @ (inputs @ direction) + ridge * direction
        squared_norms = residual.square().sum(0)
        is_open = squared_norms > tolerances  # beyond that, rounding would steer
        step = torch.where(is_open, squared_norms / (direction * product).sum(0), 0)
        solution = solution + step * direction
        residual = residual - step * product
        direction = residual + torch.where(is_open, residual.square().sum(0) / squared_norms, 0) * direction
    return solution


def _tf_idf(texts: Ragged, vocabulary_size: int) -> tuple[Tensor, Tensor]:
    """Return the sparse tf-idf matrix [texts, vocabulary] with rows of length one, and the idf of each word."""
    texts = texts.take(np.arange(min(len(texts), _MAX_LSA_SENTENCES)))
    cells, term_counts = np.unique(texts.rows * vocabulary_size + texts.values, return_counts=True)
    rows, columns = np.divmod(cells, vocabulary_size)
    idf = np.log((len(texts) + 1) / np.maximum(np.bincount(columns, minlength=vocabulary_size), 1))
    tf_idf = term_counts * idf[columns]
    normalised = torch.from_numpy(tf_idf / np.sqrt(np.bincount(rows, tf_idf**2))[rows])
    indices = torch.from_numpy(np.stack([rows, columns]))
    shape = (len(texts), vocabulary_size)
    return torch.sparse_coo_tensor(indices, normalised.float(), shape, check_invariants=True), torch.from_numpy(idf)


def _principal_directions(matrix: Tensor, count: int) -> Tensor:
    """Return the first right singular vectors [columns, up to `count`], by a truncated SVD."""
    _, _, directions = torch.svd_lowrank(matrix, min(count, *matrix.shape), niter=4)
    return directions
