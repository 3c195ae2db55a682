"""A tape's results live in these buffers, which are reused to keep them in the CPU's cache."""

import math
import threading

import numpy as np
import torch
from torch import Tensor

_CACHE_LINE_BYTES = 64


class Buffer:
    """A buffer holds `size` floats, aligned to a cache line. The memory is NumPy's, since that asks for huge pages."""

    def __init__(self, size: int) -> None:
        self.size = size
        # The slack also keeps buffers too far apart for a vectorised loop to suspect an overlap.
        self._memory = np.empty(4 * size + 16 * _CACHE_LINE_BYTES, np.uint8)
        start = self._memory.ctypes.data
        self._offset = -start % _CACHE_LINE_BYTES
        self.address = start + self._offset

    def view(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the start of the buffer as an array of floats."""
        return np.ndarray(shape, np.float32, self._memory, self._offset)


class BufferPool:
    """A pool keeps large buffers from one batch for the next. Any thread may use it."""

    def __init__(self) -> None:
        self._free: list[Buffer] = []
        self._lock = threading.Lock()

    def acquire(self, size: int) -> Buffer:
        """Return the smallest free buffer that is large enough, or a new one.

        A new buffer replaces one that is too small, so the pool holds no more of them than a batch needs.
        """
        with self._lock:
            by_size = sorted(self._free, key=lambda buffer: buffer.size)
            if not by_size:
                return Buffer(size)
            buffer = next((candidate for candidate in by_size if candidate.size >= size), by_size[0])
            self._free.remove(buffer)
        return buffer if buffer.size >= size else Buffer(size)

    def release(self, buffer: Buffer) -> None:
        """Return `buffer` to the pool."""
        self._free.append(buffer)  # without the lock, since the garbage collector may call this at any time


class DeferredTensor:
    """This stands for a tensor of floats that a tape is yet to compute, so a mixer can pass it on but not read it.

    When it is deleted, its buffer returns to `free_list`.
    """

    __slots__ = ("_free_list", "buffer", "shape")
    device = torch.device("cpu")

    def __init__(self, shape: tuple[int, ...], buffer: Buffer, free_list: list[Buffer]) -> None:
        self.shape = shape
        self.buffer = buffer
        self._free_list = free_list

    def __del__(self) -> None:
        self._free_list.append(self.buffer)

    def stride(self) -> tuple[int, ...]:
        """Return the strides in elements, as `Tensor.stride` does."""
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def numpy(self) -> np.ndarray:
        """Return a view of the values, which mean nothing until the tape has run."""
        return self.buffer.view(self.shape)


TensorLike = Tensor | DeferredTensor
