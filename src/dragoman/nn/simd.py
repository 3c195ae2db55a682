"""What CPU kernels are made of: vectors of `LANES` floats that Numba keeps in registers, and a fast exp.

Numba unrolls a loop this short into scalar code. Here each operation is a line of NumPy, which runs when
the JIT is off, and beside it the same in LLVM's vectors, which become whichever SIMD instructions the
processor has.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 32

Floats = NDArray[np.float32]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}
kernel: Callable[[Any], Any] = numba.njit(**_OPTIONS, fastmath={"contract"})
summing_kernel: Callable[[Any], Any] = numba.njit(**_OPTIONS, fastmath={"contract", "reassoc"})
"""May reorder a sum, so as to take it a vector at a time."""

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ["contract"]  # lets a product and a sum become one instruction


class _VectorType(numba.types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR))
_VECTOR, _ARRAY = _VectorType(), numba.float32[::1]


def _compiled_as(emit: Callable[..., Any], signature: Any) -> Callable[[Function], Function]:
    """Have Numba compile calls to the decorated function into what `emit(builder, *arguments)` builds."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value).data if kind == _ARRAY else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *arguments)

    def register(function: Function) -> Function:
        type_callable(function)(lambda _: lambda a=None, b=None, c=None: signature)
        lower_builtin(function, *signature.args)(lower)
        return function

    return register


def _address(builder: Any, array: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(array, [at]), _LLVM_VECTOR.as_pointer())


def _emit_load(builder: Any, array: Any, at: Any) -> Any:
    return builder.load(_address(builder, array, at), align=4)


def _emit_store(builder: Any, array: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, at), align=4)


def _emit_dot(builder: Any, left: Any, right: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _LLVM_VECTOR])
    add_up = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
    products = builder.fmul(left, right, flags=_FUSED)
    return builder.call(add_up, [ir.FloatType()(-0.0), products], fastmath=["reassoc", *_FUSED])


def _emit_add_scaled(builder: Any, total: Any, scale: Any, vector: Any) -> Any:
    first_lane = builder.insert_element(_LLVM_VECTOR(None), scale, ir.IntType(32)(0))
    scales = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), LANES)(None))
    return builder.fadd(total, builder.fmul(scales, vector, flags=_FUSED), flags=_FUSED)


@_compiled_as(_emit_load, _VECTOR(_ARRAY, numba.intp))
def load(array: Floats, at: int) -> Floats:
    return array[at : at + LANES]


@_compiled_as(_emit_store, numba.void(_ARRAY, numba.intp, _VECTOR))
def store(array: Floats, at: int, vector: Floats) -> None:
    array[at : at + LANES] = vector


@_compiled_as(_emit_dot, numba.float32(_VECTOR, _VECTOR))
def dot(left: Floats, right: Floats) -> np.float32:
    return np.float32(left @ right)


@_compiled_as(_emit_add_scaled, _VECTOR(_VECTOR, numba.float32, _VECTOR))
def add_scaled(total: Floats, scale: np.float32, vector: Floats) -> Floats:
    return total + scale * vector


@kernel
def exp(x: np.float32) -> np.float32:
    """For `x` at or below zero, to fp32 accuracy. Unlike a call to libm's, a loop over it vectorises."""
    x = x if x > np.float32(-80) else np.float32(-80)
    doublings = np.rint(x * np.float32(1 / np.log(2)))
    rest = x - doublings * np.float32(np.log(2))
    series = np.float32(1)
    for term in range(6, 0, -1):
        series = np.float32(1) + series * rest * np.float32(1 / term)
    return series * np.int32((np.int32(doublings) + 127) << 23).view(np.float32)
