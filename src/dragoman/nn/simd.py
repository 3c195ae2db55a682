"""CPU kernels are made of these: SIMD vectors of `LANES` floats that Numba keeps in registers, and a fast exp.

Numba unrolls a loop this short into scalar code. Here each operation is a line of NumPy, which runs when
the JIT is off, and beside it the same in LLVM's vectors, which become whichever SIMD instructions the
processor has.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from dragoman.core.compilation import jit

LANES = 32
FLOATS_PER_CACHE_LINE = 16

Floats = NDArray[np.float32]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
kernel: Callable[[Any], Any] = jit(**_OPTIONS, fastmath={"contract"})
summing_kernel: Callable[[Any], Any] = jit(**_OPTIONS, fastmath={"contract", "reassoc"})
"""A decorator like `kernel` that may reorder a sum, so as to take it a vector at a time."""

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ["contract"]  # lets a product and a sum become one instruction


class _VectorType(numba.types.Type):
    """This is Numba's type for one SIMD vector."""

    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR))
VECTOR = _VectorType()
_ARRAY = numba.float32[::1]
_POINTER = numba.types.CPointer(numba.float32)


def compiled_as(emit: Callable[..., Any], *signatures: Any) -> Callable[[Function], Function]:
    """Have Numba compile calls to the decorated function into what `emit(builder, *arguments)` builds.

    Arrays arrive as pointers. Of several `signatures`, the type of the first argument chooses.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for numba_type, value in zip(signature.args, values, strict=True):
            if isinstance(numba_type, numba.types.Array):
                value = context.make_array(numba_type)(context, builder, value).data
            arguments.append(value)
        result = emit(builder, *arguments)
        return None if signature.return_type == numba.void else result

    def register(function: Function) -> Function:
        def choose_signature(*types: Any) -> Any:
            matching = (signature for signature in signatures if signature.args[:1] == types[:1])
            return next(matching, signatures[0])

        choose_signature.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda _: choose_signature)
        for signature in signatures:
            lower_builtin(function, *signature.args)(lower)
        return function

    return register


def call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any, **options: Any) -> Any:
    """Emit a call to the LLVM intrinsic or C function `name`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments, **options)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit a vector that has `scalar` in each of its `lanes`."""
    first_lane = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), lanes)(None))


def _address(builder: Any, array: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(array, [start]), _LLVM_VECTOR.as_pointer())


def emit_load(builder: Any, array: Any, start: Any) -> Any:
    """Emit the load of a vector from `array[start:]`, which need not be aligned."""
    return builder.load(_address(builder, array, start), align=4)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Emit a hint that what is at `address` will soon be read."""
    for_reading, into_level_2, as_data = map(ir.IntType(32), (0, 2, 1))
    address = builder.bitcast(address, cgutils.voidptr_t)
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_level_2, as_data)


def _emit_store(builder: Any, array: Any, start: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, start), align=4)


def _emit_dot(builder: Any, left: Any, right: Any) -> Any:
    terms = (ir.FloatType()(-0.0), builder.fmul(left, right, flags=_FUSED))
    intrinsic = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return call_intrinsic(builder, intrinsic, ir.FloatType(), *terms, fastmath=["reassoc", *_FUSED])


def _emit_add_scaled(builder: Any, total: Any, scale: Any, vector: Any) -> Any:
    return builder.fadd(total, builder.fmul(broadcast(builder, scale, LANES), vector, flags=_FUSED), flags=_FUSED)


def _emit_extreme(name: str, builder: Any, left: Any, right: Any) -> Any:
    return call_intrinsic(builder, f"llvm.{name}", left.type, left, right, fastmath=["nnan", "nsz"])


def _emit_reduce_max(builder: Any, vector: Any) -> Any:
    return call_intrinsic(
        builder, f"llvm.vector.reduce.fmax.v{LANES}f32", ir.FloatType(), vector, fastmath=["nnan", "nsz"]
    )


@compiled_as(emit_load, VECTOR(_ARRAY, numba.intp), VECTOR(_POINTER, numba.intp))
def load(array: Floats, start: int) -> Floats:
    """Return the vector that begins at `array[start]`."""
    return array[start : start + LANES].copy()


@compiled_as(_emit_store, numba.void(_ARRAY, numba.intp, VECTOR), numba.void(_POINTER, numba.intp, VECTOR))
def store(array: Floats, start: int, vector: Floats) -> None:
    """Write `vector` from `array[start]` on."""
    array[start : start + LANES] = vector


@compiled_as(_emit_dot, numba.float32(VECTOR, VECTOR))
def dot(left: Floats, right: Floats) -> np.float32:
    """Return the dot product of two vectors."""
    return np.float32(left @ right)


@compiled_as(_emit_add_scaled, VECTOR(VECTOR, numba.float32, VECTOR))
def add_scaled(total: Floats, scale: np.float32, vector: Floats) -> Floats:
    """Return `total + scale * vector`, as a fused multiply-add."""
    return total + scale * vector


@compiled_as(partial(_emit_extreme, "maxnum.f32"), numba.float32(numba.float32, numba.float32))
def larger(left: np.float32, right: np.float32) -> np.float32:
    """Return the larger float. Unlike with `max`, a loop over it vectorises. Neither may be NaN."""
    return max(left, right)


@compiled_as(partial(_emit_extreme, "minnum.f32"), numba.float32(numba.float32, numba.float32))
def smaller(left: np.float32, right: np.float32) -> np.float32:
    """Return the smaller float. Unlike with `min`, a loop over it vectorises. Neither may be NaN."""
    return min(left, right)


@compiled_as(partial(_emit_extreme, f"maxnum.v{LANES}f32"), VECTOR(VECTOR, VECTOR))
def maximum(left: Floats, right: Floats) -> Floats:
    """Return the larger of each two lanes."""
    return np.maximum(left, right)


@compiled_as(_emit_reduce_max, numba.float32(VECTOR))
def reduce_max(vector: Floats) -> np.float32:
    """Return the largest of a vector's lanes."""
    return vector.max()


@compiled_as(lambda _: _LLVM_VECTOR(None), VECTOR())
def zeros() -> Floats:
    """Return a vector of zeros."""
    return np.zeros(LANES, np.float32)


def _emit_exp(builder: Any, x: Any) -> Any:
    """Emit 2ⁿ × eʳ, where x = n ln 2 + r, by six terms of the series. `x` is a float or a vector."""
    is_vector = isinstance(x.type, ir.VectorType)
    suffix = f"v{LANES}f32" if is_vector else "f32"
    integer = ir.VectorType(ir.IntType(32), LANES) if is_vector else ir.IntType(32)

    def constant(value: float) -> Any:
        return x.type(ir.FloatType()(value)) if is_vector else x.type(value)

    def multiply_add(left: Any, right: Any, addend: Any) -> Any:
        return call_intrinsic(builder, f"llvm.fmuladd.{suffix}", x.type, left, right, addend)

    x = builder.select(builder.fcmp_ordered(">", x, constant(-80)), x, constant(-80))
    exponent = call_intrinsic(builder, f"llvm.rint.{suffix}", x.type, builder.fmul(x, constant(1 / math.log(2))))
    remainder = multiply_add(exponent, constant(-math.log(2)), x)
    series = constant(1 / math.factorial(6))
    for term in range(5, -1, -1):
        series = multiply_add(series, remainder, constant(1 / math.factorial(term)))
    power = builder.shl(builder.add(builder.fptosi(exponent, integer), integer(127)), integer(23))
    return builder.fmul(series, builder.bitcast(power, x.type))


@compiled_as(_emit_exp, numba.float32(numba.float32), VECTOR(VECTOR))
def exp(x: Any) -> Any:
    """Return eˣ for a float or a vector at or below zero, to fp32 accuracy. A loop over it vectorises."""
    return np.exp(np.maximum(x, np.float32(-80)))
