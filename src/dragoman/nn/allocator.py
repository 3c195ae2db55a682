"""These functions suit malloc and oneDNN's caches to a small network, in a process that dragoman has to itself."""

import ctypes
import os
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MXFAST = 1  # the parameters of mallopt, from malloc.h
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3

_owns_process = False


def claim_process() -> None:
    """Let `configure_allocator` take effect. Its changes cannot be undone, so a library must leave its host's alone."""
    global _owns_process
    _owns_process = True


def configure_allocator() -> None:
    """Prepare a claimed process for running networks. The caches read their sizes at their first use."""
    if not _owns_process:
        return
    # Every shape of bf16 matmul leaves a quarter of a megabyte in a cache of each thread, and as much in a
    # shared one. The first needs to hold only a micro-batch's shapes, and the second only the common ones.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "640")
    if _GLIBC:
        _GLIBC.mallopt(_M_MXFAST, 0)  # or small freed blocks keep the large ones beside them from merging
        # Large blocks are not returned to the kernel, only to be faulted in again a step later.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        _GLIBC.mallopt(_M_TOP_PAD, 64 << 20)  # a thread's heaps, of this size each, ignore the trim threshold


def release_free_memory() -> None:
    """Hand the heaps' free pages back to the kernel.

    Cached kernels come and go between the tensors, and leave ever more holes that no tensor fits in.
    """
    if _GLIBC:
        _GLIBC.malloc_trim(0)
