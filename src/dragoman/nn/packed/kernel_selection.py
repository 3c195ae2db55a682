"""Choosing between our matmul kernel, which has no overhead and suits AVX2 and AVX-512, and a library's."""

import os

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.nn.packed.matmul import PackedLinear
from dragoman.nn.packed.tile import MAY_TRAIL_LIBRARIES

KERNEL_VARIABLE = "DRAGOMAN_PRODUCTS"

_KERNELS = ("own", "onednn", "torch")
_MIN_LIBRARY_WEIGHTS = 2**17  # below this, the call costs more than the matmul
_MIN_SPEEDUP = 1.25  # so that noise in the timing does not change the choice from run to run


def pack_linear(weight: Array, bias: Array | None, precision: int) -> PackedLinear:
    """Return the linear layer of `weight` [columns, width], on the fastest kernel for its size."""
    return on_fastest_kernel(PackedLinear.pack(weight, bias, precision))


def on_fastest_kernel(layer: PackedLinear) -> PackedLinear:
    """Return the layer itself, or the same on a library's kernel."""
    name = choose_library(layer.precision) if layer.columns * layer.width >= _MIN_LIBRARY_WEIGHTS else None
    if name is None:
        return layer
    from dragoman.nn.packed.libraries import LIBRARIES, LibraryLinear

    return LibraryLinear(layer, LIBRARIES[layer.precision][name])


def choose_library(precision: int) -> str | None:
    """Return the library that the environment asks for, or else one that is clearly faster than our own kernel."""
    requested = os.environ.get(KERNEL_VARIABLE)
    if requested and requested not in _KERNELS:
        raise DragomanError(f"{KERNEL_VARIABLE}={requested} is unknown. Choose from: {', '.join(_KERNELS)}.")
    if requested == "own" or not (requested or MAY_TRAIL_LIBRARIES):
        return None
    from dragoman.nn.packed.libraries import kernel_speeds

    speeds = kernel_speeds(precision)
    if requested:
        return requested if requested in speeds else None
    return max(speeds, key=lambda name: speeds[name] * (1 if name else _MIN_SPEEDUP))
