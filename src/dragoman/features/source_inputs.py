"""What a joint model (Auli et al. 2013) sees of the source. Each input makes vectors, and picks one for each event."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.nn.embedding import Embedding

_MAX_LSA_SENTENCES = 100_000


class SentenceInput(nn.Module):
    """One vector for the whole sentence, by latent semantic analysis (LSA) of its tf-idf counts."""

    projection: Tensor

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("projection", torch.zeros(vocabulary_size, width))

    def fit_lsa(self, sources: Ragged) -> None:
        """Set the projection from a truncated SVD of the tf-idf matrix of `sources`."""
        sources = sources.take(np.arange(min(len(sources), _MAX_LSA_SENTENCES)))
        vocabulary_size = len(self.projection)
        cells, term_counts = np.unique(sources.rows * vocabulary_size + sources.values, return_counts=True)
        rows, columns = np.divmod(cells, vocabulary_size)
        idf = np.log((len(sources) + 1) / np.maximum(np.bincount(columns, minlength=vocabulary_size), 1))
        tf_idf = term_counts * idf[columns]
        normalised = torch.from_numpy(tf_idf / np.sqrt(np.bincount(rows, tf_idf**2))[rows])
        indices = torch.from_numpy(np.stack([rows, columns]))
        shape = (len(sources), vocabulary_size)
        matrix = torch.sparse_coo_tensor(indices, normalised.float(), shape, check_invariants=True)
        _, _, directions = torch.svd_lowrank(matrix, min(self.width, *shape), niter=4)
        self.projection[:, : directions.shape[1]] = directions * torch.from_numpy(idf)[:, None]

    def forward(self, sources: Ragged) -> Tensor:
        """Return the vectors [sentences, width]."""
        tokens = torch.from_numpy(sources.values).long()
        offsets = torch.from_numpy(sources.offsets[:-1]).long()
        return F.normalize(F.embedding_bag(tokens, self.projection, offsets)) * self.width**0.5

    def rows(self, sources: Ragged, sentences: Array, positions: Array) -> Array:
        """Return the row of `forward`'s result that each event sees, given its sentence and source position."""
        return sentences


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
        with_eos = sources.terminated(EOS, np.ones(len(sources), bool))
        windows = np.arange(len(with_eos.values))[:, None] + np.arange(-self.radius, self.radius + 1)
        starts = with_eos.offsets[:-1][with_eos.rows, None]
        ends = with_eos.offsets[1:][with_eos.rows, None]
        tokens = np.where(windows < starts, BOS, with_eos.values[windows.clip(starts, ends - 1)])
        return self.embedding(torch.from_numpy(tokens).long()).flatten(1)

    def rows(self, sources: Ragged, sentences: Array, positions: Array) -> Array:
        """Return the row of `forward`'s result that each event sees, given its sentence and source position."""
        return sources.offsets[sentences] + sentences + positions
