"""Decoding steps run eagerly here, so that a mixer may compute whatever it likes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.nn.beams import Beams


class PlainBeams(Beams):
    """These beams record nothing. A mixer keeps its state with `remember` and reads it back with `recall`."""

    def __init__(self, sentences: int) -> None:
        super().__init__(sentences, positions=32, shared_cache=True)

    def remember(self, layer: nn.Module, entry: Tensor) -> None:
        """Keep `entry` [live sentences, hypotheses, width] as the state of `layer` at this position."""
        rows = entry.flatten(0, 1)
        self.kv_cache(layer, rows, rows.shape[1])[0, self.entry_count - len(rows) : self.entry_count] = rows

    def recall(self, layer: nn.Module, distances: Sequence[int]) -> Tensor:
        """Return what `layer` kept `distances` steps ago, or zeros: [live sentences, hypotheses, distances, width]."""
        kv_cache = self._kv_caches[layer][0]
        positions = self.length - 1 - np.array(distances)
        entries = self.lineage[: self.live_count][:, :, positions.clip(0)]
        states = kv_cache[torch.from_numpy(entries).to(kv_cache.device)]
        states[:, :, torch.from_numpy(positions < 0)] = 0
        return states

    def live_rows(self, tensor: Tensor) -> Tensor:
        """Return the rows of `tensor` [sentences, ...] whose sentences are unfinished."""
        if self.live_count == self.sentences:
            return tensor
        return tensor[torch.from_numpy(self.live_ids[: self.live_count]).to(tensor.device)]

    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return compute(x)
