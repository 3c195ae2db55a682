"""Native code calls these operations by address, in a loop in which threads share a list of them."""

import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, get_args

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from dragoman.core.compilation import KernelCache, compile_callback
from dragoman.nn.simd import call_intrinsic, compiled_as, kernel

Bytes = NDArray[np.uint8]
Halves = NDArray[np.uint16]
Words = NDArray[np.int32]
Longs = NDArray[np.int64]

MAX_OPERANDS = 20
ADDRESS, COST, MIN_ROWS, OPERAND_COUNT, FIRST_OPERAND = range(5)
"""The columns of an instruction. It takes as many parts as its cost for each row calls for."""

# The threads' two counters stand in cache lines of their own.
TICKETS = 0
DONE = 16
COUNTERS_LENGTH = 32

_LONG = ir.IntType(64)
_SPINS_BEFORE_YIELDING = 2000


class Operation:
    """An operation is a function of `(part, parts, rows, *operands)` that does one part of the work.

    Operands are whole numbers and flat arrays, as annotated. Compiled, an array is a bare pointer. Every row
    is computed in the same order whatever stands beside it, so no result depends on the batch or the threads.
    """

    def __init__(self, function: Callable[..., None], fastmath: set[str]) -> None:
        self.function = function
        self._fastmath = fastmath
        self._cache = KernelCache(function)
        self.dtypes: list[np.dtype[Any] | None] = []
        """The type of each operand's elements, or None for a whole number."""
        for operand in list(inspect.signature(function).parameters.values())[3:]:
            if operand.annotation is int:
                self.dtypes.append(None)
            else:
                dtype_annotation = get_args(operand.annotation)[-1]
                self.dtypes.append(np.dtype(get_args(dtype_annotation)[0]))
        self._compiled: Any = None
        self._lock = threading.Lock()

    @property
    def address(self) -> int:
        """Return the function's address. The first use compiles it, or loads it from Numba's cache."""
        if self._compiled is None:
            with self._lock:
                if self._compiled is None:
                    types = [
                        numba.int64 if dtype is None else numba.types.CPointer(numba.from_dtype(dtype))
                        for dtype in self.dtypes
                    ]
                    signature = numba.void(numba.int64, numba.int64, numba.int64, *types)
                    self._compiled = compile_callback(
                        self._cache, signature, error_model="numpy", fastmath=self._fastmath
                    )
        return self._compiled.address


def operation(function: Callable[..., None]) -> Operation:
    """Declare an operation that may fuse and reorder its sums."""
    return Operation(function, {"contract", "reassoc"})


def strict_operation(function: Callable[..., None]) -> Operation:
    """Declare an operation that rounds exactly as it is written."""
    return Operation(function, set())


@kernel
def partition(total: int, part: int, parts: int) -> tuple[int, int]:
    """Return the start and the end of share number `part`, when `total` items are split into `parts` equal ones."""
    return total * part // parts, total * (part + 1) // parts


def _emit_invoke(builder: Any, program: Any, start: Any, *leading: Any) -> None:
    def column(index: int) -> Any:
        return builder.load(builder.gep(program, [builder.add(start, _LONG(index))]))

    after = builder.append_basic_block()
    switch = builder.switch(column(OPERAND_COUNT), after)
    for count in range(MAX_OPERANDS + 1):
        block = builder.append_basic_block()
        switch.add_case(_LONG(count), block)
        builder.position_at_end(block)
        arguments = [*leading, *(column(FIRST_OPERAND + index) for index in range(count))]
        function_type = ir.FunctionType(ir.VoidType(), [_LONG] * len(arguments))
        builder.call(builder.inttoptr(column(ADDRESS), function_type.as_pointer()), arguments)
        builder.branch(after)
    builder.position_at_end(after)


def _emit_atomic_increment(builder: Any, counters: Any, index: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters, [index]), _LONG(1), "acq_rel")


def _emit_atomic_load(builder: Any, counters: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [index]), "acquire", 8, typ=_LONG)


def _emit_yield_thread(builder: Any) -> None:
    call_intrinsic(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", ir.IntType(32))


@compiled_as(_emit_invoke, numba.void(numba.int64[::1], *[numba.int64] * 4))
def _invoke(program: Longs, start: int, part: int, parts: int, rows: int) -> None:
    """Call the instruction that begins at `start`. With the JIT off, a tape calls its operations itself."""


@compiled_as(_emit_atomic_increment, numba.int64(numba.int64[::1], numba.int64))
def _atomic_increment(counters: Longs, index: int) -> Any:
    """Atomically add one, and return the count before."""


@compiled_as(_emit_atomic_load, numba.int64(numba.int64[::1], numba.int64))
def _atomic_load(counters: Longs, index: int) -> Any:
    """Atomically read a counter."""


@compiled_as(_emit_yield_thread, numba.void())
def _yield_thread() -> None:
    """Let another thread have this core."""


@kernel
def _wait_until_done(counters: Longs, parts: int) -> None:
    """Spin until the first `parts` parts of the program are done."""
    spins = 0
    while _atomic_load(counters, DONE) < parts:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_thread()


@kernel
def execute(program: Longs, rows: int, cost_per_part: int, max_parts: int, counters: Longs) -> None:
    """Run the instructions in order. Any number of threads may join in, with the same zeroed `counters`.

    A thread draws a ticket for the next part, and waits only for earlier instructions' parts that are
    under way. So one that comes late, or never, holds up nobody.
    """
    start = 0
    earlier_parts = 0
    ticket = _atomic_increment(counters, TICKETS)
    while start < len(program):
        cost = program[start + COST] * max(rows, program[start + MIN_ROWS])
        parts = min(1 + cost // cost_per_part, max_parts)
        while ticket < earlier_parts + parts:
            _wait_until_done(counters, earlier_parts)
            _invoke(program, start, ticket - earlier_parts, parts, rows)
            _atomic_increment(counters, DONE)
            ticket = _atomic_increment(counters, TICKETS)
        earlier_parts += parts
        start += FIRST_OPERAND + program[start + OPERAND_COUNT]
    _wait_until_done(counters, earlier_parts)
