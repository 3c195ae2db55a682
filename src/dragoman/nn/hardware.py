"""These functions find this machine's devices, measure its matmul speed and set torch's threads."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dragoman.core.errors import DragomanError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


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


def matmul_speed(dtype: torch.dtype) -> float:
    """Measure the FLOPS of one CPU thread, on a matmul of the size that training has."""
    left = torch.ones(512, 128, dtype=dtype)
    right = torch.ones(128, 384, dtype=dtype)
    seconds: list[float] = []
    with torch_threads(1):
        while len(seconds) < 3 or sum(seconds[1:]) < 0.05:
            started = time.perf_counter()
            left @ right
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
