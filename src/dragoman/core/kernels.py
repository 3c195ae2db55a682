"""How the discrete hot loops are compiled, and the few bit tricks that they share."""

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
"""For a loop that Python calls."""
inlined: Callable[[Any], Any] = register_jitable(forceinline=True, **_OPTIONS)
"""For a part of such a loop."""

_ODD_MULTIPLIER = -0x61C8864680B583EB  # 2**64 over the golden ratio, as a signed number
_CONGRUENTIAL_MULTIPLIER = 0x5851F42D4C957F2D


def record(**fields: type) -> np.dtype[Any]:
    """The type of an array's elements, whose fields are attributes whether or not the JIT is on."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def digest_columns(first: Array, others: Iterable[Array]) -> Array:
    """A number for each row of a table of integers, which tells it from the others. `first` has 64 bits."""
    return reduce(lambda digests, column: digests * _CONGRUENTIAL_MULTIPLIER + column, others, first)


@inlined
def mix(digest: int, value: int) -> np.int64:
    """`digest` after taking in `value`. All 64 bits of the result are well stirred."""
    stirred = (np.int64(digest) ^ np.int64(value)) * _ODD_MULTIPLIER
    stirred = (stirred ^ (stirred >> 32 & 0xFFFFFFFF)) * _ODD_MULTIPLIER + 1
    return stirred ^ (stirred >> 32 & 0xFFFFFFFF)


def lowest_bit(bits: int) -> int:
    """The place of the lowest one in `bits`, which must have one."""
    return int(bits & -bits).bit_length() - 1


def bit_length(bits: int) -> int:
    return int(bits).bit_length()


def count_bits(bits: int) -> int:
    """The ones among 64."""
    return (int(bits) & 0xFFFFFFFFFFFFFFFF).bit_count()


@intrinsic  # type: ignore[untyped-decorator]
def _population(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


overload(count_bits, strict=False)(lambda bits: lambda bits: _population(np.int64(bits)))
overload(lowest_bit, strict=False)(lambda bits: lambda bits: trailing_zeros(np.int64(bits)))
overload(bit_length, strict=False)(lambda bits: lambda bits: 64 - leading_zeros(np.int64(bits)))


def hash_capacity(entries: int) -> int:
    """A power of two that leaves a probed table at least half empty."""
    return 2 << int(entries).bit_length()
