"""Operations that native code calls by address, and the loop in which threads share a list of them."""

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

MOST_OPERANDS = 20
ADDRESS, PARTS, OPERAND_COUNT, FIRST_OPERAND = range(4)
"""The columns of an instruction."""
TICKETS, DONE, COUNTERS = 0, 16, 32
"""Where the threads' two counters stand, in cache lines of their own, and the length of their array."""

_LONG = ir.IntType(64)
_SPINS_BEFORE_YIELDING = 2000


class Operation:
    """A function of `(part, parts, sentences, *operands)` that does its share of the work on `sentences`.

    Operands are whole numbers and flat arrays, as annotated. Compiled, an array is a bare pointer. Every row
    is computed in the same order whatever stands beside it, so no result depends on the batch or the threads.
    """

    def __init__(self, function: Callable[..., None], fastmath: set[str]) -> None:
        self.function, self._fastmath = function, fastmath
        self._cache = KernelCache(function)
        kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
        self.dtypes = [None if kind is int else np.dtype(get_args(get_args(kind)[-1])[0]) for kind in kinds[3:]]
        self._compiled: Any = None
        self._lock = threading.Lock()

    @property
    def address(self) -> int:
        """Compiles the function, or loads it from Numba's cache, at the first use."""
        if self._compiled is None:
            with self._lock:
                self._compiled = self._compiled or self._compile()
        return self._compiled.address

    def _compile(self) -> Any:
        kinds = [numba.int64 if kind is None else numba.types.CPointer(numba.from_dtype(kind)) for kind in self.dtypes]
        signature = numba.void(numba.int64, numba.int64, numba.int64, *kinds)
        return compile_callback(self._cache, signature, error_model="numpy", fastmath=self._fastmath)


def operation(function: Callable[..., None]) -> Operation:
    """One that may fuse and reorder its sums."""
    return Operation(function, {"contract", "reassoc"})


def strict_operation(function: Callable[..., None]) -> Operation:
    """One that rounds exactly as it is written."""
    return Operation(function, set())


@kernel
def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """The bounds of one of `parts` equal shares."""
    return total * part // parts, total * (part + 1) // parts


def _emit_invoke(builder: Any, program: Any, at: Any, *leading: Any) -> None:
    def column(index: int) -> Any:
        return builder.load(builder.gep(program, [builder.add(at, _LONG(index))]))

    after = builder.append_basic_block()
    switch = builder.switch(column(OPERAND_COUNT), after)
    for count in range(MOST_OPERANDS + 1):
        switch.add_case(_LONG(count), block := builder.append_basic_block())
        builder.position_at_end(block)
        arguments = [*leading, *(column(FIRST_OPERAND + index) for index in range(count))]
        kind = ir.FunctionType(ir.VoidType(), [_LONG] * len(arguments))
        builder.call(builder.inttoptr(column(ADDRESS), kind.as_pointer()), arguments)
        builder.branch(after)
    builder.position_at_end(after)


def _emit_count_up(builder: Any, counters: Any, at: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters, [at]), _LONG(1), "acq_rel")


def _emit_read(builder: Any, counters: Any, at: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [at]), "acquire", 8, typ=_LONG)


def _emit_give_way(builder: Any) -> None:
    call_intrinsic(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", ir.IntType(32))


@compiled_as(_emit_invoke, numba.void(numba.int64[::1], *[numba.int64] * 4))
def _invoke(program: Longs, at: int, part: int, parts: int, sentences: int) -> None:
    """Call the instruction that starts at `at`. With the JIT off, a tape calls its operations itself."""


@compiled_as(_emit_count_up, numba.int64(numba.int64[::1], numba.int64))
def _count_up(counters: Longs, at: int) -> Any:
    """Atomically add one, and return the count before."""


@compiled_as(_emit_read, numba.int64(numba.int64[::1], numba.int64))
def _read(counters: Longs, at: int) -> Any:
    """Atomically."""


@compiled_as(_emit_give_way, numba.void())
def _give_way() -> None:
    """Let another thread have this core."""


@kernel
def _wait_until_done(counters: Longs, parts: int) -> None:
    spins = 0
    while _read(counters, DONE) < parts:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _give_way()


@kernel
def execute(program: Longs, sentences: int, most_parts: int, counters: Longs) -> None:
    """Run the instructions in order. Any number of threads may join in, with the same zeroed `counters`.

    A thread draws a ticket for the next part, and waits only for earlier instructions' parts that are
    under way. So one that comes late, or never, holds up nobody.
    """
    at, earlier, ticket = 0, 0, _count_up(counters, TICKETS)
    while at < len(program):
        parts = min(program[at + PARTS], most_parts)
        while ticket < earlier + parts:
            _wait_until_done(counters, earlier)
            _invoke(program, at, ticket - earlier, parts, sentences)
            _count_up(counters, DONE)
            ticket = _count_up(counters, TICKETS)
        earlier += parts
        at += FIRST_OPERAND + program[at + OPERAND_COUNT]
    _wait_until_done(counters, earlier)
