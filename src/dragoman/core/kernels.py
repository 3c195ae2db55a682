"""The decorators that compile hot loops with Numba, and the hashing and bit operations that those loops share."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from dragoman.core.compilation import jit

Array = NDArray[Any]

# Without Numba's runtime a kernel cannot allocate, so its caller hands it the arrays to fill. In return nothing
# counts references, for which threads that share a model would fight over cache lines at every call.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
kernel: Callable[[Any], Any] = jit(nogil=True, **_OPTIONS)
"""The decorator for a compiled loop that Python calls. It releases the GIL."""
brief_kernel: Callable[[Any], Any] = jit(**_OPTIONS)
"""The decorator of a kernel that keeps the GIL, since getting it back would take longer than the kernel does."""
inlined: Callable[[Any], Any] = register_jitable(forceinline=True, **_OPTIONS)
"""The decorator for a function that is inlined into the kernels that call it."""

_ODD_MULTIPLIER = -0x61C8864680B583EB  # 2**64 over the golden ratio, as a signed number
_CONGRUENTIAL_MULTIPLIER = 0x5851F42D4C957F2D


def record(**fields: type) -> np.dtype[Any]:
    """Return a structured dtype whose fields are attributes of each element, whether or not the JIT is on."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def hash_rows(first: Array, others: Iterable[Array]) -> Array:
    """Return a hash of each row of a table of integers, given as its columns. The `first` must have 64 bits."""
    return reduce(lambda digests, column: digests * _CONGRUENTIAL_MULTIPLIER + column, others, first)


@inlined
def hash_combine(digest: int, value: int) -> np.int64:
    """Return the hash `digest` combined with `value`. Each of the 64 bits of the result depends on both."""
    hashed = (np.int64(digest) ^ np.int64(value)) * _ODD_MULTIPLIER
    hashed = (hashed ^ (hashed >> 32 & 0xFFFFFFFF)) * _ODD_MULTIPLIER + 1
    return hashed ^ (hashed >> 32 & 0xFFFFFFFF)


def lowest_bit(bits: int) -> int:
    """Return the index of the lowest set bit of `bits`, which must not be zero."""
    return int(bits & -bits).bit_length() - 1


def bit_length(bits: int) -> int:
    """Return `int.bit_length` of `bits`, in a way that kernels can call."""
    return int(bits).bit_length()


def popcount(bits: int) -> int:
    """Return the population count of `bits`: how many of its 64 bits are set."""
    return (int(bits) & 0xFFFFFFFFFFFFFFFF).bit_count()


@intrinsic  # type: ignore[untyped-decorator]
def _ctpop(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


overload(popcount, strict=False)(lambda bits: lambda bits: _ctpop(np.int64(bits)))
overload(lowest_bit, strict=False)(lambda bits: lambda bits: trailing_zeros(np.int64(bits)))
overload(bit_length, strict=False)(lambda bits: lambda bits: 64 - leading_zeros(np.int64(bits)))


def hash_capacity(entries: int) -> int:
    """Return a power of two at which an open-addressing hash table of `entries` is at least half empty."""
    return 2 << int(entries).bit_length()
