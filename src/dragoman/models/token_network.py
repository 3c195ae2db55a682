"""What translation networks and language networks have in common."""

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ints
from dragoman.core.vocabulary import PAD
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Cache


class TokenNetwork(nn.Module):
    """A network that predicts each token from those before it, and keeps its hypotheses in a `Cache` during search."""

    embedding: Embedding

    @property
    def device(self) -> torch.device:
        """Return the device that holds the weights."""
        return self.embedding.weight.device

    def select(self, state: Cache, sentences: Ints, parents: Ints) -> None:
        """Keep `sentences`, and reorder their hypotheses to follow `parents`."""
        assert state.beams
        state.beams.select(sentences, parents)

    def _drop_padding(self, states: Tensor, labels: Ints) -> tuple[Tensor, Tensor]:
        """Flatten `states` [sentences, time, width] and `labels` [sentences, time] to the tokens that are not PAD."""
        unpadded = np.flatnonzero(labels != PAD)
        states = states.flatten(0, 1).index_select(0, self._tensor(unpadded))
        return states, self._tensor(labels.ravel()[unpadded])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)
