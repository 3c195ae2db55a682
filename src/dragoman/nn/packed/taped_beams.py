"""Steps that replay a tape, over the sentences that are still live."""

import math
import weakref
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dragoman.nn.beams import Beams
from dragoman.nn.packed.buffers import Buffer
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.thread_pool import this_thread
from dragoman.nn.simd import FLOATS_A_LINE

# Entries enough for any batch of the usual size, so that all take the same buffers. Untouched room takes no memory.
_FIRST_ROOM = 192 * 128


class TapedBeams(Beams):
    _input: np.ndarray
    _tape: Tape

    def __init__(self, sentences: int) -> None:
        super().__init__(sentences, positions=128, one_history=True)
        self.room = _FIRST_ROOM
        self._layout: tuple[int, ...] = ()
        self.visible = np.zeros(1, np.int64)
        """`length`, where a tape can read it."""

    def _blank(self, like: Tensor, *shape: int) -> Tensor:
        """Padded, so that entries do not compete for the same places in the cache."""
        histories, room, width = shape
        return torch.from_numpy(_recycled((histories, room, width + FLOATS_A_LINE)))[:, :, :width]

    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        self.visible[0] = self.length
        if self._layout == self.layout:
            self._input[: self.live] = x.numpy()
            self._tape.replay(self.live)
        else:
            self._layout, self._input = self.layout, x.numpy()
            with Tape(self.live) as self._tape:
                self._output = compute(x).numpy()
        return torch.from_numpy(self._output[: self.live])


def _recycled(shape: tuple[int, ...]) -> np.ndarray:
    """An earlier batch's memory if any fits: fresh pages cost more than the attention that reads them."""
    floats, crew = math.prod(shape), this_thread.crew
    buffer = crew.spare_buffers.take(floats) if crew else Buffer(floats)
    memory = buffer.view(shape)
    if crew:
        weakref.finalize(memory, crew.spare_buffers.give, buffer)
    return memory
