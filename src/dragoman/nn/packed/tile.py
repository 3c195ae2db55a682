"""This is the matmul's microkernel: its innermost loop, in the widest instructions that this processor has.

Both factors are in 32-bit words, each of which holds one fp32, two bf16 or four int8 values of the dimension
that is summed over. Weights stand in panels [depth + COLUMN_TERMS, PANEL] that are read from top to bottom.
A tile is a few rows of input times one panel, and its sums never leave the registers.
"""

import platform
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from dragoman.nn.packed.native import Words
from dragoman.nn.simd import Floats, broadcast, call_intrinsic, compiled_as, emit_prefetch

# A precision is named by the number of its values in a word.
FP32 = 1
BF16 = 2
INT8 = 4
SPARSE = 0
"""One row in fp32, of which only the nonzeros are used. The result is the same."""
BIAS, WEIGHT_SCALE, WEIGHT_SUM, COLUMN_TERMS = range(4)
"""The floats that follow a column's words."""
INPUT_SCALE, INPUT_ZERO_POINT, ROW_TERMS = range(3)
"""The floats that follow a row's words. In int8, an input is its scale times its byte less its zero point."""
NONZERO_COUNT = 0
"""In fp32, the first term counts the words that are not zero. If they are few, their indices follow the terms."""

_feature_list = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
_FEATURES = {feature[1:] for feature in _feature_list.split(",") if feature.startswith("+")}
_LANES = 16 if "avx512bw" in _FEATURES else 8 if "avx2" in _FEATURES else 4
_HAS_VNNI = _LANES > 4 and ("avx512vnni" if _LANES == 16 else "avxvnni") in _FEATURES
_HAS_BF16 = _LANES == 16 and "avx512bf16" in _FEATURES

_IS_APPLE_SILICON = platform.system() == "Darwin" and platform.machine() == "arm64"  # which lists few of its features
_HAS_ARM_DOT_PRODUCT = "dotprod" in _FEATURES or (_IS_APPLE_SILICON and numba.config.CPU_FEATURES is None)

HAS_FAST_INT8 = _LANES > 4 or _HAS_ARM_DOT_PRODUCT
MAY_TRAIL_LIBRARIES = _LANES == 4 or "amx-int8" in _FEATURES
"""Whether the processor may have a matrix unit, or vectors, that only a library knows."""
PANEL = 2 * _LANES
TILE_ROWS = 12 if _LANES == 16 or _HAS_ARM_DOT_PRODUCT else 6
"""Two vectors of sums for each row, with room left in the 32 or 16 registers for the factors."""
ADDS_IN_16_BITS = _LANES > 4 and not _HAS_VNNI
"""Without VNNI, the products of `WORDS_PER_RUN` words are added in 16 bits, which saves three multiplications in eight.

The weights are then scaled so that no such sum can overflow.
"""
WORDS_PER_RUN = 4
"""The depth of an int8 matmul is a multiple of this."""

_WORD = ir.IntType(32)
_LONG = ir.IntType(64)
_WORDS = ir.VectorType(_WORD, _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)
_HALVES = ir.VectorType(ir.IntType(16), 2 * _LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * _LANES)
_TOP_BITS = -0x7F7F7F80  # 0x80 in each byte of a word


def _multiply_add_fp32(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = (builder.bitcast(words, _FLOATS) for words in (inputs, weights))
    return call_intrinsic(builder, f"llvm.fmuladd.v{_LANES}f32", _FLOATS, *factors, sums)


def _multiply_add_bf16(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    if _HAS_BF16:
        return call_intrinsic(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, sums, inputs, weights)
    # A bf16 is the upper half of an fp32.
    sums = _multiply_add_fp32(builder, sums, *(builder.shl(words, _WORDS(16)) for words in (inputs, weights)))
    return _multiply_add_fp32(builder, sums, *(builder.and_(words, _WORDS(-1 << 16)) for words in (inputs, weights)))


def _multiply_add_int8(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """Emit the sums of four products of bytes. Those of the inputs are unsigned, and those of the weights signed."""
    if _HAS_VNNI:
        return call_intrinsic(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}", _WORDS, sums, inputs, weights)
    if _HAS_ARM_DOT_PRODUCT:  # it takes signed bytes; flipping the top bit takes 128 from each, which is given back
        factors = (builder.bitcast(words, _BYTES) for words in (builder.xor(inputs, _WORDS(_TOP_BITS)), weights))
        return call_intrinsic(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", _WORDS, sums, *factors)
    for shift in (0, 8, 16, 24):
        unsigned = builder.lshr(builder.shl(inputs, _WORDS(shift)), _WORDS(24))
        signed = builder.ashr(builder.shl(weights, _WORDS(shift)), _WORDS(24))
        sums = builder.add(sums, builder.mul(unsigned, signed))
    return sums


def _multiply_add_pairs(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """Emit the sums of two products of bytes in 16 bits, added to `sums` unless those are None."""
    # This is assembly because LLVM would reorder the instructions, and then run out of registers.
    binding.initialize_native_asmparser()
    vectors = [inputs, weights] if sums is None else [inputs, weights, sums]
    code = "vpmaddubsw $3, $2, $0" if sums is None else "vpmaddubsw $3, $2, $1; vpaddw $1, $0, $0"
    constraints = "=v,=v,v,v" if sums is None else "=v,=&v,v,v,0"
    function_type = ir.FunctionType(ir.LiteralStructType([_HALVES] * 2), [vector.type for vector in vectors])
    return builder.extract_value(builder.asm(function_type, code, constraints, vectors, side_effect=True), 0)


def _widen_pairs(builder: Any, halves: Any) -> Any:
    intrinsic = "avx512.pmaddw.d.512" if _LANES == 16 else "avx2.pmadd.wd"
    return call_intrinsic(builder, f"llvm.x86.{intrinsic}", _WORDS, halves, _HALVES(1))


def _forbid_unrolling(body: Any) -> None:
    """Keep LLVM from unrolling the loop whose last block is `body`. It wants a loop's own node to stand first in it."""
    module = body.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, hint)
    body.terminator.set_metadata("llvm.loop", node)


def _keep_in_memory(builder: Any, memory: Any) -> None:
    """Emit nothing, in a way that keeps `memory` out of the registers."""
    builder.asm(ir.FunctionType(ir.VoidType(), [memory.type]), "", "r,~{memory}", [memory], side_effect=True)


class _TileEmitter:
    """Making one of these emits the body of `multiply_tile`, with a case for each precision and number of rows."""

    def __init__(
        self,
        builder: Any,
        precision: Any,
        rows: Any,
        depth: Any,
        inputs: Any,
        inputs_start: Any,
        input_stride: Any,
        weights: Any,
        weights_start: Any,
        out: Any,
        out_start: Any,
        out_stride: Any,
        prefetch_start: Any,
        prefetch_step: Any,
    ) -> None:
        self.builder = builder
        self.depth = depth
        self.inputs = builder.gep(inputs, [inputs_start])
        self.input_stride = input_stride
        self.out = builder.gep(out, [out_start])
        self.out_stride = out_stride
        self.weights = builder.gep(weights, [weights_start])
        self.next_weights = builder.gep(weights, [prefetch_start])
        self.prefetch_step = prefetch_step

        after = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(precision, _LONG(TILE_ROWS)), rows), after)
        for case, max_rows in ((SPARSE, 1), (FP32, TILE_ROWS), (BF16, TILE_ROWS), (INT8, TILE_ROWS)):
            for row_count in range(1, max_rows + 1):
                block = builder.append_basic_block()
                switch.add_case(_LONG(case * TILE_ROWS + row_count), block)
                builder.position_at_end(block)
                in_runs = case == INT8 and ADDS_IN_16_BITS
                sums = self._accumulate_runs(row_count) if in_runs else self._accumulate(case, row_count)
                self._store_results(case, sums)
                builder.branch(after)
        builder.position_at_end(after)

    def _accumulate(self, precision: int, rows: int) -> list[list[Any]]:
        """Emit the loop over the depth, and return two vectors of sums for each row."""
        builder = self.builder
        multiply_add = {BF16: _multiply_add_bf16, INT8: _multiply_add_int8}.get(precision, _multiply_add_fp32)
        zeros = (_WORDS if precision == INT8 else _FLOATS)(None)
        sums = [[cgutils.alloca_once_value(builder, zeros) for _ in range(2)] for _ in range(rows)]
        iterations = self._word_after_row(_LONG(NONZERO_COUNT)) if precision == SPARSE else self.depth
        with cgutils.for_range(builder, iterations) as loop:
            k = self._word_after_row(builder.add(loop.index, _LONG(ROW_TERMS))) if precision == SPARSE else loop.index
            weights = [self._weight_vector(k, half) for half in range(2)]
            for half in range(2):
                self._prefetch(builder.add(builder.mul(loop.index, _LONG(2)), _LONG(half)))
            for row, row_sums in enumerate(sums):
                inputs = self._input_vector(row, k)
                for total, vector in zip(row_sums, weights, strict=True):
                    builder.store(multiply_add(builder, builder.load(total), inputs, vector), total)
            body = builder.block
        if _LANES < 16:  # two iterations at once would not fit in the registers
            _forbid_unrolling(body)
        return [[builder.load(total) for total in row_sums] for row_sums in sums]

    def _accumulate_runs(self, rows: int) -> list[list[Any]]:
        """Do as `_accumulate` does in int8. The registers hold a run's sums in 16 bits, and the stack their totals."""
        builder = self.builder
        totals = cgutils.alloca_once(builder, ir.ArrayType(_WORDS, 2 * rows))
        builder.store(totals.type.pointee(None), totals)
        with cgutils.for_range(builder, builder.sdiv(self.depth, _LONG(WORDS_PER_RUN))) as loop:
            sums: list[Any] = [None] * (2 * rows)
            for word in range(WORDS_PER_RUN):
                k = builder.add(builder.mul(loop.index, _LONG(WORDS_PER_RUN)), _LONG(word))
                weights = [self._weight_vector(k, half) for half in range(2)]
                for half in range(_LANES // 8):  # one for each cache line
                    self._prefetch(builder.add(builder.mul(k, _LONG(2)), _LONG(half)))
                for row in range(rows):
                    inputs = self._input_vector(row, k)
                    for index, vector in enumerate(weights, 2 * row):
                        sums[index] = _multiply_add_pairs(builder, sums[index], inputs, vector)
            _keep_in_memory(builder, totals)
            for index, halves in enumerate(sums):
                total = builder.gep(totals, [_WORD(0), _WORD(index)])
                builder.store(builder.add(builder.load(total), _widen_pairs(builder, halves)), total)
            body = builder.block
        _forbid_unrolling(body)
        vectors = [builder.load(builder.gep(totals, [_WORD(0), _WORD(index)])) for index in range(2 * rows)]
        return [vectors[2 * row : 2 * row + 2] for row in range(rows)]

    def _store_results(self, precision: int, sums: list[list[Any]]) -> None:
        """Emit the epilogue, which dequantizes int8 sums, adds the bias and writes the tile."""
        builder = self.builder
        for row, row_sums in enumerate(sums):
            for half, total in enumerate(row_sums):
                bias, weight_scale, weight_sum = (
                    builder.bitcast(self._weight_vector(builder.add(self.depth, _LONG(term)), half), _FLOATS)
                    for term in (BIAS, WEIGHT_SCALE, WEIGHT_SUM)
                )
                if precision == INT8:
                    scale, zero_point = (
                        builder.bitcast(self._input_vector(row, builder.add(self.depth, _LONG(term))), _FLOATS)
                        for term in (INPUT_SCALE, INPUT_ZERO_POINT)
                    )
                    if _HAS_ARM_DOT_PRODUCT:
                        total = builder.add(total, builder.mul(builder.fptosi(weight_sum, _WORDS), _WORDS(128)))
                    total = builder.fsub(builder.sitofp(total, _FLOATS), builder.fmul(zero_point, weight_sum))
                    total = builder.fmul(total, builder.fmul(scale, weight_scale))
                offset = builder.add(builder.mul(self.out_stride, _LONG(row)), _LONG(half * _LANES))
                address = builder.bitcast(builder.gep(self.out, [offset]), _FLOATS.as_pointer())
                builder.store(builder.fadd(total, bias), address, align=4)

    def _word_after_row(self, offset: Any) -> Any:
        builder = self.builder
        return builder.sext(builder.load(builder.gep(self.inputs, [builder.add(self.depth, offset)])), _LONG)

    def _weight_vector(self, k: Any, half: int) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(k, _LONG(PANEL)), _LONG(half * _LANES))
        return builder.load(builder.bitcast(builder.gep(self.weights, [offset]), _WORDS.as_pointer()), align=4)

    def _input_vector(self, row: int, k: Any) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(self.input_stride, _LONG(row)), k)
        return broadcast(builder, builder.load(builder.gep(self.inputs, [offset])), _LANES)

    def _prefetch(self, steps: Any) -> None:
        builder = self.builder
        start = builder.bitcast(self.next_weights, cgutils.voidptr_t)
        emit_prefetch(builder, builder.gep(start, [builder.mul(steps, self.prefetch_step)]))


_INT = numba.int64
_WORD_POINTER = numba.types.CPointer(numba.int32)
_FLOAT_POINTER = numba.types.CPointer(numba.float32)


@compiled_as(
    _TileEmitter, numba.void(*[_INT] * 3, _WORD_POINTER, _INT, _INT, _WORD_POINTER, _INT, _FLOAT_POINTER, *[_INT] * 4)
)
def multiply_tile(
    precision: int,
    rows: int,
    depth: int,
    inputs: Words,
    inputs_start: int,
    input_stride: int,
    weights: Words,
    weights_start: int,
    out: Floats,
    out_start: int,
    out_stride: int,
    prefetch_start: int,
    prefetch_step: int,
) -> None:
    """Write `rows` × PANEL results. Meanwhile prefetch the weights from `prefetch_start` on, which are needed next.

    Each iteration over `depth` prefetches two steps of `prefetch_step` bytes.
    """
    columns = weights[weights_start : weights_start + (depth + COLUMN_TERMS) * PANEL].reshape(-1, PANEL).T.copy()
    column_terms = columns[:, depth:].view(np.float32).T
    for row in range(rows):
        words = inputs[inputs_start + row * input_stride :][:input_stride]
        used = words[depth + ROW_TERMS :][: words[depth + NONZERO_COUNT]] if precision == SPARSE else slice(depth)
        sums = _unpack(columns[:, used], precision, np.int8) @ _unpack(words[used], precision, np.uint8)
        if precision == INT8:
            scale, zero_point = words[depth : depth + ROW_TERMS].view(np.float32)
            sums = sums.astype(np.float32) - zero_point * column_terms[WEIGHT_SUM]
            sums *= scale * column_terms[WEIGHT_SCALE]
        out[out_start + row * out_stride :][:PANEL] = sums + column_terms[BIAS]


def _unpack(words: Words, precision: int, byte: type[np.integer[Any]]) -> np.ndarray:
    if precision == INT8:
        return words.view(byte).astype(np.int32)
    if precision == BF16:
        return (words.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return words.view(np.float32)
