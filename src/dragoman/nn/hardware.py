"""These functions find this machine's devices, choose and measure its matmul, and set torch's threads."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor

from dragoman.core.errors import DragomanError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

_MIN_SPEEDUP = 1.4


def choose_device(name: str | None) -> torch.device:
    """Return the device called `name`, or by default a GPU if there is one."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name not in available:
        raise DragomanError(f"--device {name} is not available here. Choose from: {', '.join(available)}.")
    return torch.device(name)


def has_fast_bf16(device: torch.device) -> bool:
    """Return whether bf16 matmuls are done in hardware. Emulated, they are far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has_avx512_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.backends.mkldnn.is_available() and has_avx512_bf16()


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` without a gradient, by the faster library."""
    if not prefers_onednn(left):
        return left @ right
    # oneDNN copies a transposed left factor, so that should be the smaller one.
    if left.dim() == 2 and left.T.is_contiguous() and len(left) > right.shape[1]:
        return _onednn_matmul(right.T, left.T).T
    return _onednn_matmul(left, right)


def prefers_onednn(factor: Tensor) -> bool:
    """Tell whether oneDNN clearly beats torch's BLAS for such a factor. MKL leaves the AVX-512 of AMD unused."""
    return factor.is_cpu and factor.dtype == torch.float32 and _is_onednn_faster()


def matmul_speed(dtype: torch.dtype, function: Callable[[Tensor, Tensor], Tensor] = matmul) -> float:
    """Measure the FLOPS of one CPU thread, on a matmul of the size that training has."""
    with torch_threads(1):
        return _measure_flops(function, dtype)


@cache
def _is_onednn_faster() -> bool:
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    # By turns, and with a wide margin, so that noise does not change the choice from run to run.
    with torch.autocast("cpu", enabled=False):
        measure = partial(_measure_flops, dtype=torch.float32, duration=0.003)
        blas, onednn = zip(*((measure(torch.matmul), measure(_onednn_matmul)) for _ in range(5)), strict=True)
    return max(onednn) > _MIN_SPEEDUP * max(blas)


def _onednn_matmul(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


def _measure_flops(function: Callable[[Tensor, Tensor], Tensor], dtype: torch.dtype, duration: float = 0.05) -> float:
    left = torch.ones(512, 128, dtype=dtype)
    right = torch.ones(128, 384, dtype=dtype)
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds[1:]) < duration:
        started = time.perf_counter()
        function(left, right)
        seconds.append(time.perf_counter() - started)
    return 2 * left.numel() * right.shape[1] / min(seconds)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Let each torch operation use `count` threads for a while; None changes nothing."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count or previous_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
