"""The memory behind a tape's results."""

import math
import threading

import numpy as np
import torch
from torch import Tensor

_CACHE_LINE = 64


class Buffer:
    def __init__(self, floats: int) -> None:
        """NumPy's memory, since that asks for huge pages."""
        # The slack also keeps buffers too far apart for a vectorised loop to suspect an overlap.
        self._memory = np.empty(4 * floats + 16 * _CACHE_LINE, np.uint8)
        start = self._memory.ctypes.data
        self.floats, self._offset = floats, -start % _CACHE_LINE
        self.address = start + self._offset

    def view(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.ndarray(shape, np.float32, self._memory, self._offset)


class SpareBuffers:
    """Large buffers, kept from one batch for the next. Any thread may use them."""

    def __init__(self) -> None:
        self._spare: list[Buffer] = []
        self._taking = threading.Lock()

    def take(self, floats: int) -> Buffer:
        """Where a new one is needed, it replaces one that is too small, so their number stays that of a batch's."""
        with self._taking:
            if not (by_size := sorted(self._spare, key=lambda buffer: buffer.floats)):
                return Buffer(floats)
            self._spare.remove(buffer := next((one for one in by_size if one.floats >= floats), by_size[0]))
        return buffer if buffer.floats >= floats else Buffer(floats)

    def give(self, buffer: Buffer) -> None:
        self._spare.append(buffer)  # without the lock, since the garbage collector may call this at any time


class Pending:
    """Stands for a tensor of floats that a tape is yet to compute, so a mixer can pass it on but not read it.

    When it goes, its buffer returns to the list `free`.
    """

    __slots__ = ("_free", "buffer", "shape")
    device = torch.device("cpu")

    def __init__(self, shape: tuple[int, ...], buffer: Buffer, free: list[Buffer]) -> None:
        self.shape, self.buffer, self._free = shape, buffer, free

    def __del__(self) -> None:
        self._free.append(self.buffer)

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[after:]) for after in range(1, len(self.shape) + 1))

    def numpy(self) -> np.ndarray:
        return self.buffer.view(self.shape)


Value = Tensor | Pending
