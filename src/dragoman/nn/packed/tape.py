"""What a CUDA graph is to a GPU: a network's operations, recorded once and replayed without Python."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

import numba
import numpy as np
import torch
from torch import Tensor

from dragoman.nn.packed.buffers import Buffer, Pending, Value
from dragoman.nn.packed.native import COUNTERS, Operation, execute
from dragoman.nn.packed.thread_pool import this_thread

Operand = int | Value | None

_COST_OF_A_PART = 2**18  # about 5 µs, in the units of `Tape.add`
_PARTS_WORTH_HELP = 64  # waking a thread costs as much as a dozen parts
_PARTS_A_THREAD = 2  # more than one, so that a slow thread takes fewer


class _Recording(threading.local):
    tape: "Tape | None" = None


_recording = _Recording()


def current_tape() -> "Tape":
    assert _recording.tape, "a packed layer was called outside `with Tape(...)`"
    return _recording.tape


class Tape:
    """Inside `with Tape(sentences):` packed layers only record. Their results are filled in when it ends.

    Every result has `sentences` as its first dimension, and a replay may cover just the first few. The tape
    keeps the tensors that it reads. Another tape's result that it reads must be kept by the caller.
    """

    def __init__(self, sentences: int) -> None:
        self._sentences = sentences
        self._stages: list[Callable[[int], object]] = []
        self._program: list[int] = []
        self._extra_parts: list[int] = []
        self._free: defaultdict[int, list[Buffer]] = defaultdict(list)  # by size
        self._kept: list[Tensor] = []

    def __enter__(self) -> Self:
        _recording.tape = self
        return self

    def __exit__(self, error: object, *_: object) -> None:
        _recording.tape = None
        if not error:
            self._close_program()
            self.replay(self._sentences)

    def replay(self, sentences: int) -> None:
        for stage in self._stages:
            stage(sentences)

    def empty(self, *shape: int) -> Pending:
        """In the memory of an earlier result that is no longer used, which keeps it in the cache."""
        free = self._free[floats := math.prod(shape)]
        return Pending(shape, free.pop() if free else Buffer(floats), free)

    def add(self, operation: Operation, cost: int, *operands: Operand) -> None:
        """`cost` counts, roughly, the multiplications of floats in a matrix product that takes as long."""
        if numba.config.DISABLE_JIT:
            arrays = [_flat(operand, dtype) for operand, dtype in zip(operands, operation.dtypes, strict=True)]
            self._stages.append(lambda sentences: operation.function(0, 1, sentences, *arrays))
            return
        self._extra_parts.append(extra_parts := cost // _COST_OF_A_PART)
        self._program += (operation.address, 1 + extra_parts, len(operands))
        self._program += [operand if type(operand) is int else self._number(operand) for operand in operands]

    def add_call(self, function: Callable[..., object], *results: Pending) -> None:
        """Have Python call `function` with the live rows of `results`, as tensors."""
        self._close_program()
        whole = [torch.from_numpy(result.numpy()) for result in results]
        self._stages.append(lambda sentences: function(*(tensor[:sentences] for tensor in whole)))

    def _number(self, operand: Operand) -> int:
        if isinstance(operand, Pending):
            return operand.buffer.address
        if operand is None or isinstance(operand, int):
            return operand or 0
        self._kept.append(operand)
        return operand.data_ptr()

    def _close_program(self) -> None:
        if not self._program:
            return
        program = np.fromiter(self._program, np.int64, len(self._program))
        most_helpers, parts_each = max(self._extra_parts), sum(self._extra_parts) / max(self._sentences, 1)
        self._program, self._extra_parts = [], []

        def run(sentences: int) -> None:
            crew = this_thread.crew if parts_each * sentences >= _PARTS_WORTH_HELP else None
            helpers = min(crew.idle, most_helpers) if crew else 0
            most_parts = _PARTS_A_THREAD * (helpers + 1) if helpers else 1
            arguments = (program, sentences, most_parts, np.zeros(COUNTERS, np.int64))
            try:
                if crew:
                    crew.call_helpers(helpers, execute, *arguments)
            finally:  # even after Ctrl-C, or a helper might go on writing to memory that has been freed
                execute(*arguments)

        self._stages.append(run)


def _flat(operand: Operand, dtype: np.dtype[Any] | None) -> Any:
    if operand is None or isinstance(operand, int):
        return operand
    span = 1 + sum((length - 1) * stride for length, stride in zip(operand.shape, operand.stride(), strict=True))
    return torch.from_numpy(operand.numpy()).as_strided((span,), (1,)).numpy().view(dtype)
