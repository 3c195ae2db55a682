"""A tape is to a CPU what a CUDA graph is to a GPU: operations that are recorded once and run without Python."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from dragoman.core.arrays import aligned_empty
from dragoman.core.kernels import Array
from dragoman.nn.packed.native import COUNTERS_LENGTH, Operation, execute
from dragoman.nn.packed.thread_pool import current_pool

Operand = int | Array | None

ELEMENT_COST = 4
"""The cost of one element in a pass over a row, in the units of `Tape.add`."""

_COST_PER_PART = 2**18  # about 5 µs
_MIN_PARTS_FOR_HELPERS = 64  # waking a thread costs as much as a dozen parts
_PARTS_PER_THREAD = 2  # more than one, so that a slow thread takes fewer


class Tape:
    """A list of operations on arrays of up to `capacity` rows. A run covers the first few of those rows.

    The tape keeps the arrays that it reads, and sees whatever is written into them between runs.
    """

    def __init__(self, capacity: int, buffers: dict[tuple[str, int], Array] | None = None) -> None:
        """Tapes of one capacity that never run together can share their `buffers`."""
        self.capacity = capacity
        self._buffers = {} if buffers is None else buffers
        self._stages: list[Callable[[int], object]] = []
        self._program: list[int] = []
        self._costs: list[tuple[int, int]] = []
        self._kept_alive: list[Array] = []

    def run(self, rows: int) -> None:
        """Run the recorded operations on the first `rows`."""
        self._close_program()
        for stage in self._stages:
            stage(rows)

    def buffer(self, role: str, width: int) -> Array:
        """Return floats [capacity, width]. Each layer gets the same ones for a role, so they stay in the cache."""
        if (role, width) not in self._buffers:
            self._buffers[role, width] = aligned_empty((self.capacity, width), np.float32)
        return self._buffers[role, width]

    def add(self, operation: Operation, cost: int, *operands: Operand, min_rows: int = 1) -> None:
        """Record `operation`, which takes about as long for a row as `cost` multiplications in an fp32 matmul.

        With fewer than `min_rows` it is no quicker.
        """
        if numba.config.DISABLE_JIT:
            arrays = [_flat_view(operand, dtype) for operand, dtype in zip(operands, operation.dtypes, strict=True)]
            self._stages.append(lambda rows: operation.function(0, 1, rows, *arrays))
            return
        self._costs.append((cost, min_rows))
        self._program += (operation.address, cost, min_rows, len(operands), *map(self._encode_operand, operands))

    def add_call(self, function: Callable[..., object], *arrays: Array) -> None:
        """Have Python call `function` with the rows of `arrays` that a run covers."""
        self._close_program()
        self._stages.append(lambda rows: function(*(array[:rows] for array in arrays)))

    def _encode_operand(self, operand: Operand) -> int:
        """Return an operand as the program holds it: a number's value, or an array's address."""
        if not isinstance(operand, np.ndarray):
            return operand or 0
        assert operand.flags.c_contiguous
        self._kept_alive.append(operand)
        return operand.ctypes.data

    def _close_program(self) -> None:
        """Make the native operations recorded since the last stage into a stage, which threads can share."""
        if not self._program:
            return
        program = np.array(self._program, np.int64)
        cost = sum(cost for cost, _ in self._costs)
        least_cost = sum(cost * min_rows for cost, min_rows in self._costs)
        self._program = []
        self._costs = []

        def run(rows: int) -> None:
            is_long = max(cost * rows, least_cost) >= _MIN_PARTS_FOR_HELPERS * _COST_PER_PART
            pool = current_pool.get() if is_long else None
            helpers = pool.idle_count if pool else 0
            max_parts = _PARTS_PER_THREAD * (helpers + 1) if helpers else 1
            arguments = (program, rows, _COST_PER_PART, max_parts, np.zeros(COUNTERS_LENGTH, np.int64))
            if pool and helpers:
                pool.run_with_helpers(helpers, execute, *arguments)
            else:
                execute(*arguments)

        self._stages.append(run)


def _flat_view(operand: Operand, dtype: np.dtype[Any] | None) -> Any:
    """Return an operand as an operation takes it with the JIT off."""
    return operand.reshape(-1).view(dtype) if isinstance(operand, np.ndarray) else operand
