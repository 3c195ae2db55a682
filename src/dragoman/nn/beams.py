"""Incremental decoding keeps its state here: which sentences go on, and the KV cache of their hypotheses."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from dragoman.core.ragged import Ints


class Beams(ABC):
    """Each step appends an entry for every hypothesis to each layer's KV cache, and no entry ever moves.

    A hypothesis is the list of its entries, so reordering a beam copies those indices and no keys or values.
    Arrays change in place for as long as `layout` stays the same, which lets a recorded step be replayed.
    """

    def __init__(self, sentences: int, positions: int, *, shared_cache: bool) -> None:
        """Make room for `positions` steps, which doubles as needed.

        With `shared_cache` all sentences append to one list of entries, in which finished ones leave no gaps.
        """
        self.sentences = sentences
        self.live_count = sentences
        self.live_ids = np.arange(sentences, dtype=np.int64)
        """The indices of the unfinished sentences, in the first `live_count` places."""
        self.lineage = np.zeros((sentences, 1, positions), np.int32)
        """The cache entries of each hypothesis, [sentences, hypotheses, positions], with live sentences first."""
        self.length = 0
        """The number of positions so far."""
        self.entry_count = 0
        self.capacity = 0
        self._shared_cache = shared_cache
        self._kv_caches: dict[nn.Module, Tensor] = {}

    @property
    def layout(self) -> tuple[int, ...]:
        """Return the sizes that a recorded step depends on."""
        return *self.lineage.shape, self.capacity

    def kv_cache(self, layer: nn.Module, like: Tensor, width: int) -> Tensor:
        """Return the KV cache of `layer`: [1 or sentences, capacity, width]. A recurrent layer keeps states in it."""
        if layer not in self._kv_caches:
            rows = 1 if self._shared_cache else self.sentences
            self._kv_caches[layer] = self._allocate(like, rows, self.capacity, width)
        return self._kv_caches[layer]

    def step(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Advance by one position and return `compute(x)`, where `x` is [live sentences, hypotheses, width]."""
        _, hypotheses, positions = self.lineage.shape
        if self.length == positions:
            self.lineage = np.concatenate([self.lineage, np.zeros_like(self.lineage)], axis=2)
        writers = self.live_count if self._shared_cache else 1
        entries_per_step = writers * hypotheses
        needed_capacity = self.entry_count + entries_per_step * (self.lineage.shape[2] - self.length)
        if needed_capacity > self.capacity:
            self._grow_caches(needed_capacity)
        new_entries = np.arange(self.entry_count, self.entry_count + entries_per_step)
        self.lineage[: self.live_count, :, self.length] = new_entries.reshape(writers, hypotheses)
        self.entry_count += entries_per_step
        self.length += 1
        return self._run(compute, x)

    def select(self, sentences: Ints, parents: Ints) -> None:
        """Keep `sentences` [kept] of the live ones, and for each copy its hypotheses `parents` [kept, any]."""
        reordered = self.lineage[sentences[:, None], parents, : self.length]
        if parents.shape[1] != self.lineage.shape[1]:
            self.lineage = np.zeros((self.sentences, parents.shape[1], self.lineage.shape[2]), np.int32)
        if len(sentences) < self.live_count:
            self.live_count = len(sentences)
            self.live_ids[: self.live_count] = self.live_ids[sentences]
        self.lineage[: self.live_count, :, : self.length] = reordered

    def _grow_caches(self, capacity: int) -> None:
        self.capacity = capacity
        for layer, old in self._kv_caches.items():
            self._kv_caches[layer] = self._allocate(old, len(old), capacity, old.shape[2])
            self._kv_caches[layer][:, : self.entry_count] = old[:, : self.entry_count]

    def _allocate(self, like: Tensor, rows: int, capacity: int, width: int) -> Tensor:
        return like.new_zeros(rows, capacity, width)

    @abstractmethod
    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Return `compute(x)`, by calling it or by replaying a record of it."""
