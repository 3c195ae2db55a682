"""The matmul kernels of torch's libraries, and a trial of their speed beside ours.

They also know matrix units, such as AMX, and other processors. Their operators are private, and on some processors
wrong or a hundred times slower.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dragoman.core.kernels import Array
from dragoman.nn.hardware import torch_threads
from dragoman.nn.packed.matmul import PackedLinear
from dragoman.nn.packed.matmul_kernels import dequantize
from dragoman.nn.packed.tape import ELEMENT_COST, Tape
from dragoman.nn.packed.tile import BF16, BIAS, FP32, INT8

Matmul = Callable[[Tensor], Tensor]
Library = Callable[[Tensor], Matmul]
"""A function that takes weights [columns, depth], and returns one that multiplies [rows, depth] by them."""

_TRIAL_COLUMNS = 1024
_TRIAL_DEPTH = 512
_TRIAL_ROWS = 96
_TRIALS = 5


def _onednn_fp32(weight: Tensor) -> Matmul:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TRIAL_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, None, "none", [], "")


def _onednn_int8(weight: Tensor) -> Matmul:
    packed = torch.ops.onednn.qlinear_prepack(weight, [_TRIAL_ROWS, weight.shape[1]])
    unscaled = (torch.ones(len(weight)), torch.zeros(len(weight), dtype=torch.int64))
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, *unscaled, None, 1.0, 0, torch.float32, "none", [], ""
    )


def _torch_int8(weight: Tensor) -> Matmul:
    """`_int_mm` takes signed bytes. Flipping the top bit takes 128 from each, which is given back."""
    correction = 128 * weight.sum(dim=1, dtype=torch.int32)
    return lambda rows: torch._int_mm((rows ^ 128).view(torch.int8), weight.T).add_(correction)


# There is none for bf16: a library's order of summing follows the number of rows, and rounding to bf16
# magnifies the difference until a translation depends on its batch.
LIBRARIES: dict[int, dict[str, Library]] = {
    FP32: {"onednn": _onednn_fp32, "torch": lambda weight: partial(F.linear, weight=weight)},
    BF16: {},
    INT8: {"onednn": _onednn_int8, "torch": _torch_int8},
}


class LibraryLinear(PackedLinear):
    """This linear layer runs on a library's matmul, in fp32 or int8.

    Sums of bytes are exact, so in int8 the results are those of our own kernel.
    """

    def __init__(self, layer: PackedLinear, library: Library) -> None:
        super().__init__(layer.panels, layer.columns, layer.width, layer.precision)
        words = layer.panels.swapaxes(1, 2).reshape(-1, layer.panels.shape[1])[: self.columns]
        self._terms = words[:, self.depth :].T.copy().view(np.float32)
        weight = words[:, : self.depth].copy().view(np.int8 if self.precision == INT8 else np.float32)
        self._matmul = library(torch.from_numpy(weight))

    def record_product(self, tape: Tape, inputs: Array, out: Array) -> None:
        tape.add_call(self._call_library, inputs, out)
        if self.precision == INT8:
            operands = (self.depth, inputs, inputs.shape[1], self._terms, self.columns, out)
            tape.add(dequantize, ELEMENT_COST * self.columns, *operands)

    def _call_library(self, inputs: Array, out: Array) -> None:
        rows = torch.from_numpy(inputs[:, : self.depth].copy())
        if self.precision == INT8:
            torch.from_numpy(out).copy_(self._matmul(rows.view(torch.uint8)))
        else:
            torch.add(self._matmul(rows), torch.from_numpy(self._terms[BIAS]), out=torch.from_numpy(out))


@cache
def kernel_speeds(precision: int) -> dict[str | None, float]:
    """Measure the FLOPS on one thread of our own kernel, under None, and of each library that is right."""
    rng = np.random.default_rng(0)
    # Values at the ends of their ranges show up a kernel whose sums saturate.
    weight, x = (
        rng.standard_normal((rows, _TRIAL_DEPTH), np.float32).clip(-1, 1) for rows in (_TRIAL_COLUMNS, _TRIAL_ROWS)
    )

    def record(layer: PackedLinear) -> tuple[Array, Tape]:
        tape = Tape(len(x))
        result = layer.record(tape, x, "output")
        tape.run(len(x))
        return result, tape

    with torch_threads(1):
        own = PackedLinear.pack(weight, None, precision)
        tapes: dict[str | None, Tape] = {}
        expected, tapes[None] = record(own)
        for name, library in LIBRARIES[precision].items():
            with suppress(AttributeError, RuntimeError, TypeError):  # the operator is missing, or has changed
                result, tape = record(LibraryLinear(own, library))
                if np.allclose(result, expected, rtol=0, atol=0 if precision == INT8 else 1e-3):
                    tapes[name] = tape
        best_seconds = dict.fromkeys(tapes, np.inf)
        for _ in range(_TRIALS):
            for kernel, tape in tapes.items():
                started = time.perf_counter()
                tape.run(len(x))
                best_seconds[kernel] = min(best_seconds[kernel], time.perf_counter() - started)
    return {kernel: 2 * len(x) * weight.size / seconds for kernel, seconds in best_seconds.items()}
