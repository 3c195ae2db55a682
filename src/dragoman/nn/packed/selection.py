"""Choosing the kernel for matrix products, by trying each on this machine.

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
from dragoman.nn.packed.matmul import Library, LibraryLinear, Multiply, PackedLinear
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.tile import BF16, FP32, INT8

OWN = "own"
VARIABLE = "DRAGOMAN_PRODUCTS"

_SMALLEST_FOR_A_LIBRARY = 2**17  # weights; below this, the call costs more than the product
_TRIAL_WEIGHTS, _TRIAL_ROWS, _TRIALS = (1024, 512), 96, 5
_NEEDED_GAIN = 1.25  # so that noise in the timing does not change the choice from run to run


def _onednn_fp32(weight: Tensor) -> Multiply:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TRIAL_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, None, "none", [], "")


def _onednn_int8(weight: Tensor) -> Multiply:
    packed = torch.ops.onednn.qlinear_prepack(weight, [_TRIAL_ROWS, weight.shape[1]])
    unscaled = (torch.ones(len(weight)), torch.zeros(len(weight), dtype=torch.int64))
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, *unscaled, None, 1.0, 0, torch.float32, "none", [], ""
    )


def _torch_int8(weight: Tensor) -> Multiply:
    """`_int_mm` takes signed bytes. Flipping the top bit takes 128 from each, which is given back."""
    taken = 128 * weight.sum(dim=1, dtype=torch.int32)
    return lambda rows: torch._int_mm((rows ^ 128).view(torch.int8), weight.T).add_(taken)


# There is none for bf16: a library's order of summing follows the number of rows, and rounding to bf16
# magnifies the difference until a translation depends on its batch.
LIBRARIES: dict[int, dict[str, Library]] = {
    FP32: {"onednn": _onednn_fp32, "torch": lambda weight: partial(F.linear, weight=weight)},
    BF16: {},
    INT8: {"onednn": _onednn_int8, "torch": _torch_int8},
}


def pack_linear(weight: Tensor, bias: Tensor | None, form: int) -> nn.Module:
    name = OWN if weight.numel() < _SMALLEST_FOR_A_LIBRARY else choose_kernel(form)
    return _build(name, weight, bias, form)


def choose_kernel(form: int) -> str:
    speeds, wanted = kernel_speeds(form), os.environ.get(VARIABLE)
    if wanted and wanted not in (OWN, *LIBRARIES[FP32]):
        raise DragomanError(f"{VARIABLE}={wanted} is unknown. Choose from: {OWN}, {', '.join(LIBRARIES[FP32])}.")
    if wanted:
        return wanted if wanted in speeds else OWN
    return max(speeds, key=lambda name: speeds[name] * (_NEEDED_GAIN if name == OWN else 1))


@cache
@torch.inference_mode()
def kernel_speeds(form: int) -> dict[str, float]:
    """Operations a second on one thread, for each kernel that exists here and gives the right answer."""
    generator = torch.Generator().manual_seed(0)
    # Values at the ends of their ranges show up a kernel whose sums saturate.
    weight, x = (
        torch.randn(shape, generator=generator).clamp(-1, 1)
        for shape in (_TRIAL_WEIGHTS, (1, _TRIAL_ROWS, _TRIAL_WEIGHTS[1]))
    )

    def record(name: str) -> tuple[np.ndarray, Callable[[int], None]]:
        with Tape(1) as tape:
            result = _build(name, weight, None, form)(x)
        return result.numpy(), tape.replay

    with torch_threads(1):
        expected, replay = record(OWN)
        replays = {OWN: replay}
        for name in LIBRARIES[form]:
            with suppress(AttributeError, RuntimeError, TypeError):  # the operator is missing, or has changed
                result, replay = record(name)
                if np.allclose(result, expected, rtol=0, atol=0 if form == INT8 else 1e-3):
                    replays[name] = replay
        rounds = [{name: _seconds(replay) for name, replay in replays.items()} for _ in range(_TRIALS)]
    return {name: 2 * _TRIAL_ROWS * weight.numel() / min(times[name] for times in rounds) for name in replays}


def _build(name: str, weight: Tensor, bias: Tensor | None, form: int) -> nn.Module:
    return PackedLinear(weight, bias, form) if name == OWN else LibraryLinear(weight, bias, form, LIBRARIES[form][name])


def _seconds(replay: Callable[[int], None]) -> float:
    started = time.perf_counter()
    replay(1)
    return time.perf_counter() - started
