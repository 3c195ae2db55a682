"""Decoding steps on a CPU replay a tape, over the sentences that are still live."""

import weakref
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dragoman.nn.beams import Beams
from dragoman.nn.packed.buffers import Buffer
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.thread_pool import current_pool
from dragoman.nn.simd import FLOATS_PER_CACHE_LINE

# Entries enough for any batch of the usual size, so that all take the same buffers. Untouched room takes no memory.
_INITIAL_CAPACITY = 192 * 128


class TapedBeams(Beams):
    """A step is recorded whenever the layout changes, and is otherwise replayed."""

    _input: np.ndarray
    _tape: Tape

    def __init__(self, sentences: int) -> None:
        super().__init__(sentences, positions=128, shared_cache=True)
        self.capacity = _INITIAL_CAPACITY
        self._layout: tuple[int, ...] = ()
        self.key_length = np.zeros(1, np.int64)
        """A copy of `length` in an array, where a tape can read it."""

    def _allocate(self, like: Tensor, rows: int, capacity: int, width: int) -> Tensor:
        """Reuse an earlier batch's memory if any fits: fresh pages cost more than the attention that reads them."""
        stride = width + FLOATS_PER_CACHE_LINE  # so that entries do not compete for the same places in the CPU's cache
        size = rows * capacity * stride
        pool = current_pool.get()
        buffer = pool.buffers.acquire(size) if pool else Buffer(size)
        memory = buffer.view((rows, capacity, stride))
        if pool:
            weakref.finalize(memory, pool.buffers.release, buffer)
        return torch.from_numpy(memory)[:, :, :width]

    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        self.key_length[0] = self.length
        if self._layout == self.layout:
            self._input[: self.live_count] = x.numpy()
            self._tape.replay(self.live_count)
        else:
            self._layout = self.layout
            self._input = x.numpy()
            with Tape(self.live_count) as self._tape:
                self._output = compute(x).numpy()
        return torch.from_numpy(self._output[: self.live_count])
