"""A tape is to a CPU what a CUDA graph is to a GPU: operations that are recorded once and replayed without Python."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import numba
import numpy as np
import torch
from torch import Tensor

from dragoman.nn.packed.buffers import Buffer, DeferredTensor, TensorLike
from dragoman.nn.packed.native import COUNTERS_LENGTH, Operation, execute
from dragoman.nn.packed.thread_pool import current_pool

Operand = int | TensorLike | None

_COST_PER_PART = 2**18  # about 5 µs, in the units of `Tape.add`
_MIN_PARTS_FOR_HELPERS = 64  # waking a thread costs as much as a dozen parts
_PARTS_PER_THREAD = 2  # more than one, so that a slow thread takes fewer

_recording: ContextVar["Tape | None"] = ContextVar("tape", default=None)  # Each thread records on a tape of its own.


def current_tape() -> "Tape":
    """Return the tape that this thread is recording on."""
    tape = _recording.get()
    assert tape, "a packed layer was called outside `with Tape(...)`"
    return tape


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
        self._free_lists: defaultdict[int, list[Buffer]] = defaultdict(list)  # by size
        self._kept_alive: list[Tensor] = []

    def __enter__(self) -> Self:
        _recording.set(self)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        _recording.set(None)
        if not error:
            self._close_program()
            self.replay(self._sentences)

    def replay(self, sentences: int) -> None:
        """Run the recorded operations on the first `sentences` rows."""
        for stage in self._stages:
            stage(sentences)

    def empty(self, *shape: int) -> DeferredTensor:
        """Allocate a result, if possible in the memory of one that is no longer used, which is still in the cache."""
        size = math.prod(shape)
        free_list = self._free_lists[size]
        buffer = free_list.pop() if free_list else Buffer(size)
        return DeferredTensor(shape, buffer, free_list)

    def add(self, operation: Operation, cost: int, *operands: Operand) -> None:
        """Record `operation`. Its `cost` is, roughly, the multiplications in an fp32 matmul that takes as long."""
        if numba.config.DISABLE_JIT:
            arrays = [_flat_view(operand, dtype) for operand, dtype in zip(operands, operation.dtypes, strict=True)]
            self._stages.append(lambda sentences: operation.function(0, 1, sentences, *arrays))
            return
        extra_parts = cost // _COST_PER_PART
        self._extra_parts.append(extra_parts)
        self._program += (operation.address, 1 + extra_parts, len(operands))
        self._program += [operand if type(operand) is int else self._encode_operand(operand) for operand in operands]

    def add_call(self, function: Callable[..., object], *results: DeferredTensor) -> None:
        """Have Python call `function` with the live rows of `results`, as tensors."""
        self._close_program()
        tensors = [torch.from_numpy(result.numpy()) for result in results]
        self._stages.append(lambda sentences: function(*(tensor[:sentences] for tensor in tensors)))

    def _encode_operand(self, operand: Operand) -> int:
        """Return an operand as the program holds it: a number's value, or a tensor's address."""
        if isinstance(operand, DeferredTensor):
            return operand.buffer.address
        if operand is None or isinstance(operand, int):
            return operand or 0
        self._kept_alive.append(operand)
        return operand.data_ptr()

    def _close_program(self) -> None:
        """Make the native operations recorded since the last stage into a stage, which threads can share."""
        if not self._program:
            return
        program = np.fromiter(self._program, np.int64, len(self._program))
        max_helpers = max(self._extra_parts)
        parts_per_sentence = sum(self._extra_parts) / max(self._sentences, 1)
        self._program = []
        self._extra_parts = []

        def run(sentences: int) -> None:
            pool = current_pool.get() if parts_per_sentence * sentences >= _MIN_PARTS_FOR_HELPERS else None
            helpers = min(pool.idle_count, max_helpers) if pool else 0
            max_parts = _PARTS_PER_THREAD * (helpers + 1) if helpers else 1
            arguments = (program, sentences, max_parts, np.zeros(COUNTERS_LENGTH, np.int64))
            try:
                if pool:
                    pool.start_helpers(helpers, execute, *arguments)
            finally:  # even after Ctrl-C, or a helper might go on writing to memory that has been freed
                execute(*arguments)

        self._stages.append(run)


def _flat_view(operand: Operand, dtype: np.dtype[Any] | None) -> Any:
    """Return an operand as an operation takes it with the JIT off: a tensor becomes a flat view of its memory."""
    if operand is None or isinstance(operand, int):
        return operand
    span = 1 + sum((length - 1) * stride for length, stride in zip(operand.shape, operand.stride(), strict=True))
    return torch.from_numpy(operand.numpy()).as_strided((span,), (1,)).numpy().view(dtype)
