"""What this machine has, and how to get the most from it."""

import ctypes
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dragoman.core.errors import DragomanError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def choose_device(name: str | None) -> torch.device:
    """The device called `name`; by default a GPU if there is one."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in present:
        raise DragomanError(f"--device {name} is not available here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 products are done in hardware. Emulated, they are far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def product_speed(dtype: torch.dtype) -> float:
    """Floating-point operations a second in one CPU thread, on matrices of the size that training has."""
    left, right = torch.ones(512, 128, dtype=dtype), torch.ones(128, 384, dtype=dtype)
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
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def tune_memory() -> None:
    """Suit the process's caches and allocator to a small network. The caches read their sizes at first use."""
    # Every shape of bf16 product leaves a quarter of a megabyte in a cache of each thread, and as much in a
    # shared one. The first needs to hold only a micro-batch's shapes, and the second only the common ones.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "640")
    if _GLIBC:
        mallopt = _GLIBC.mallopt
        largest_fast, trim_threshold, top_pad, mmap_threshold = 1, -1, -2, -3  # from malloc.h
        mallopt(largest_fast, 0)  # or small freed blocks keep the large ones beside them from merging
        # Large blocks are not returned to the kernel, only to be faulted in again a step later.
        mallopt(mmap_threshold, 32 << 20)  # the most that it accepts
        mallopt(trim_threshold, 1 << 30)
        mallopt(top_pad, 64 << 20)  # a thread's heaps, of this size each, ignore the trim threshold


def release_free_memory() -> None:
    """Hand the heaps' free pages back to the kernel.

    Cached kernels come and go between the tensors, and leave ever more holes that no tensor fits in.
    """
    if _GLIBC:
        _GLIBC.malloc_trim(0)
