"""Choosing the device that a translator runs on, without importing torch on a computer that has no GPU."""

import ctypes
import os
from pathlib import Path

from dragoman.nn.allocator import configure_allocator
from dragoman.runtime.hardware import Hardware

_NVIDIA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_AMD_DEVICES = (Path("/dev/kfd"), Path("/dev/dxg"))  # the second under WSL


def name_device(hardware: Hardware) -> str:
    """Return the name of the device for networks, and prepare the process for running them."""
    configure_allocator()
    if hardware.device == "cpu" or (hardware.device in (None, "auto") and not _has_gpu_driver()):
        return "cpu"
    from dragoman.nn.hardware import choose_device

    return str(choose_device(hardware.device))


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL(_NVIDIA_DRIVER)
    except OSError:
        return any(map(Path.exists, _AMD_DEVICES))
    return True
