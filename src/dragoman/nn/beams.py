"""The hypotheses under search: which sentences go on, and where each hypothesis' past is kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from dragoman.core.ragged import Ints


class Beams(ABC):
    """Each step appends an entry for every hypothesis to a history, and no entry ever moves.

    A hypothesis is the list of its entries, so reordering a beam copies those numbers and no keys or values.
    Arrays change in place for as long as `layout` stays the same, which lets a recorded step be replayed.
    """

    def __init__(self, sentences: int, positions: int, *, one_history: bool) -> None:
        """There is room for `positions` at first, and it doubles as needed.

        The sentences share `one_history`, in which finished ones leave no gaps, or else each has its own.
        """
        self.sentences = self.live = sentences
        self._one_history = one_history
        self.slots = np.arange(sentences, dtype=np.int64)
        """The first `live` of these say which of the sentences go on."""
        self.lineage = np.zeros((sentences, 1, positions), np.int32)
        """[sentences, hypotheses, positions]: the entries of the hypotheses, those of live sentences first."""
        self.length = 0
        """Positions so far."""
        self.entries = self.room = 0
        """How many entries each history holds, and how many it can."""
        self._histories: dict[nn.Module, Tensor] = {}

    @property
    def layout(self) -> tuple[int, ...]:
        return *self.lineage.shape, self.room

    def history(self, owner: nn.Module, like: Tensor, width: int) -> Tensor:
        """[histories, room, width]: where `owner` keeps its entries."""
        if owner not in self._histories:
            self._histories[owner] = self._blank(like, 1 if self._one_history else self.sentences, self.room, width)
        return self._histories[owner]

    def step(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """`compute(x)` for the next position, `x` being [live, hypotheses, width]."""
        _, hypotheses, positions = self.lineage.shape
        if self.length == positions:
            self.lineage = np.concatenate([self.lineage, np.zeros_like(self.lineage)], axis=2)
        writing = self.live if self._one_history else 1
        if (room := self.entries + writing * hypotheses * (self.lineage.shape[2] - self.length)) > self.room:
            self._widen_histories(room)
        first, self.entries = self.entries, self.entries + writing * hypotheses
        self.lineage[: self.live, :, self.length] = np.arange(first, self.entries).reshape(writing, hypotheses)
        self.length += 1
        return self._run(compute, x)

    def select(self, sentences: Ints, parents: Ints) -> None:
        """Keep `sentences` [kept] of the live ones, and for each copy its hypotheses `parents` [kept, any]."""
        chosen = self.lineage[sentences[:, None], parents, : self.length]
        if parents.shape[1] != self.lineage.shape[1]:
            self.lineage = np.zeros((self.sentences, parents.shape[1], self.lineage.shape[2]), np.int32)
        if len(sentences) < self.live:
            self.live, self.slots[: len(sentences)] = len(sentences), self.slots[sentences]
        self.lineage[: self.live, :, : self.length] = chosen

    def _widen_histories(self, room: int) -> None:
        self.room = room
        for owner, old in self._histories.items():
            self._histories[owner] = self._blank(old, len(old), room, old.shape[2])
            self._histories[owner][:, : self.entries] = old[:, : self.entries]

    def _blank(self, like: Tensor, *shape: int) -> Tensor:
        return like.new_zeros(shape)

    @abstractmethod
    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor: ...
