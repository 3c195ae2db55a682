"""The matmul kernel is chosen by trying each on this machine.

Ours has no overhead and suits AVX2 and AVX-512. torch's libraries also know matrix units, such as AMX, and
other processors. Their operators are private, and on some processors wrong or a hundred times slower.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.errors import DragomanError
from dragoman.nn.hardware import torch_threads
from dragoman.nn.packed.matmul import Library, LibraryLinear, Matmul, PackedLinear
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.tile import BF16, FP32, INT8

OWN_KERNEL = "own"
KERNEL_VARIABLE = "DRAGOMAN_PRODUCTS"

_MIN_LIBRARY_WEIGHTS = 2**17  # below this, the call costs more than the matmul
_TRIAL_COLUMNS = 1024
_TRIAL_DEPTH = 512
_TRIAL_ROWS = 96
_TRIALS = 5
_MIN_SPEEDUP = 1.25  # so that noise in the timing does not change the choice from run to run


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


def pack_linear(weight: Tensor, bias: Tensor | None, precision: int) -> nn.Module:
    """Return a packed linear layer that runs on the fastest matmul kernel for its size."""
    name = OWN_KERNEL if weight.numel() < _MIN_LIBRARY_WEIGHTS else choose_kernel(precision)
    return _build_linear(name, weight, bias, precision)


def choose_kernel(precision: int) -> str:
    """Return the name of the matmul kernel that the environment asks for, or else of the fastest."""
    speeds = kernel_speeds(precision)
    requested = os.environ.get(KERNEL_VARIABLE)
    names = (OWN_KERNEL, *LIBRARIES[FP32])
    if requested and requested not in names:
        raise DragomanError(f"{KERNEL_VARIABLE}={requested} is unknown. Choose from: {', '.join(names)}.")
    if requested:
        return requested if requested in speeds else OWN_KERNEL
    return max(speeds, key=lambda name: speeds[name] * (_MIN_SPEEDUP if name == OWN_KERNEL else 1))


@cache
@torch.inference_mode()
def kernel_speeds(precision: int) -> dict[str, float]:
    """Measure the FLOPS on one thread, for each matmul kernel that exists here and gives the right answer."""
    generator = torch.Generator().manual_seed(0)
    # Values at the ends of their ranges show up a kernel whose sums saturate.
    weight = torch.randn(_TRIAL_COLUMNS, _TRIAL_DEPTH, generator=generator).clamp(-1, 1)
    x = torch.randn(1, _TRIAL_ROWS, _TRIAL_DEPTH, generator=generator).clamp(-1, 1)

    def record(name: str) -> tuple[np.ndarray, Callable[[int], None]]:
        with Tape(1) as tape:
            result = _build_linear(name, weight, None, precision)(x)
        return result.numpy(), tape.replay

    with torch_threads(1):
        expected, replay = record(OWN_KERNEL)
        replays = {OWN_KERNEL: replay}
        for name in LIBRARIES[precision]:
            with suppress(AttributeError, RuntimeError, TypeError):  # the operator is missing, or has changed
                result, replay = record(name)
                if np.allclose(result, expected, rtol=0, atol=0 if precision == INT8 else 1e-3):
                    replays[name] = replay
        best_seconds = dict.fromkeys(replays, np.inf)
        for _ in range(_TRIALS):
            for name, replay in replays.items():
                started = time.perf_counter()
                replay(1)
                best_seconds[name] = min(best_seconds[name], time.perf_counter() - started)
    return {name: 2 * _TRIAL_ROWS * weight.numel() / seconds for name, seconds in best_seconds.items()}


def _build_linear(name: str, weight: Tensor, bias: Tensor | None, precision: int) -> nn.Module:
    if name == OWN_KERNEL:
        return PackedLinear(weight, bias, precision)
    return LibraryLinear(weight, bias, precision, LIBRARIES[precision][name])
