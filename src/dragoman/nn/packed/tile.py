"""The innermost loop of a matrix product, in the widest instructions that this processor has.

Both factors are in 32-bit words, each of which holds one fp32, two bf16 or four int8 values of the dimension
that is summed over. Weights stand in panels [depth + COLUMN_TERMS, PANEL] that are read from top to bottom.
A tile is a few rows of input times one panel, and its sums never leave the registers.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from dragoman.nn.packed.native import Words
from dragoman.nn.simd import Floats, broadcast, call_intrinsic, compiled_as

FP32, BF16, INT8 = 1, 2, 4
"""The formats, as the values in a word."""
SPARSE = 0
"""One row in fp32, of which only the listed words are used. The others must be zero, so the result is the same."""
BIAS, WEIGHT_SCALE, WEIGHT_SUM, COLUMN_TERMS = range(4)
"""The floats that follow a column's words."""
INPUT_SCALE, INPUT_ZERO, ROW_TERMS = range(3)
"""The floats that follow a row's words. In int8, an input is its scale times its byte less its zero."""
LISTED = 0
"""In fp32, the first term counts the words that are not zero. If they are few, their places follow the terms."""

_listed = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
_FEATURES = {feature[1:] for feature in _listed.split(",") if feature.startswith("+")}
_LANES = 16 if "avx512bw" in _FEATURES else 8 if "avx2" in _FEATURES else 4
_HAS_VNNI = _LANES > 4 and ("avx512vnni" if _LANES == 16 else "avxvnni") in _FEATURES
_HAS_BF16 = _LANES == 16 and "avx512bf16" in _FEATURES

HAS_FAST_INT8 = _LANES > 4
PANEL = 2 * _LANES
ROWS = 12 if _LANES == 16 else 6
"""Two vectors of sums for each row, with room left in the 32 or 16 registers for the factors."""
INT8_ROWS = ROWS if _HAS_VNNI or _LANES == 16 else 4
LARGEST_INT8_WEIGHT = 63 if HAS_FAST_INT8 and not _HAS_VNNI else 127
"""Without VNNI, pairs of products are added in 16 bits, and must not saturate."""

_WORD, _LONG = ir.IntType(32), ir.IntType(64)
_WORDS, _FLOATS = ir.VectorType(_WORD, _LANES), ir.VectorType(ir.FloatType(), _LANES)
_HALVES, _BYTES = ir.VectorType(ir.IntType(16), 2 * _LANES), ir.VectorType(ir.IntType(8), 4 * _LANES)


def _add_fp32(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = (builder.bitcast(words, _FLOATS) for words in (inputs, weights))
    return call_intrinsic(builder, f"llvm.fmuladd.v{_LANES}f32", _FLOATS, *factors, sums)


def _add_bf16(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    if _HAS_BF16:
        return call_intrinsic(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, sums, inputs, weights)
    # A bf16 is the upper half of an fp32.
    sums = _add_fp32(builder, sums, *(builder.shl(words, _WORDS(16)) for words in (inputs, weights)))
    return _add_fp32(builder, sums, *(builder.and_(words, _WORDS(-1 << 16)) for words in (inputs, weights)))


def _add_int8(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """The inputs' bytes are unsigned, and the weights' signed."""
    if _HAS_VNNI:
        return call_intrinsic(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}", _WORDS, sums, inputs, weights)
    if HAS_FAST_INT8:
        of_bytes, of_halves = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if _LANES == 16 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        factors = (builder.bitcast(words, _BYTES) for words in (inputs, weights))
        pairs = call_intrinsic(builder, f"llvm.x86.{of_bytes}", _HALVES, *factors)
        return builder.add(sums, call_intrinsic(builder, f"llvm.x86.{of_halves}", _WORDS, pairs, _HALVES(1)))
    for shift in (0, 8, 16, 24):
        unsigned = builder.lshr(builder.shl(inputs, _WORDS(shift)), _WORDS(24))
        signed = builder.ashr(builder.shl(weights, _WORDS(shift)), _WORDS(24))
        sums = builder.add(sums, builder.mul(unsigned, signed))
    return sums


def _forbid_unrolling(body: Any) -> None:
    """`body` is the last block of a loop. LLVM wants a loop's own node to stand first in it."""
    module = body.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, hint)
    body.terminator.set_metadata("llvm.loop", node)


class _TileWriter:
    """Writes out `multiply_tile` for each format and each number of rows."""

    def __init__(self, builder: Any, form: Any, rows: Any, depth: Any, *places: Any) -> None:
        inputs, at_inputs, self.input_stride, weights, at_weights, out, at_out, self.out_stride, *ahead = places
        self.builder, self.depth, (at_ahead, self.ahead_step) = builder, depth, ahead
        self.inputs, self.out = builder.gep(inputs, [at_inputs]), builder.gep(out, [at_out])
        self.weights, self.ahead = builder.gep(weights, [at_weights]), builder.gep(weights, [at_ahead])

        after = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(form, _LONG(ROWS)), rows), after)
        for case, most in ((SPARSE, 1), (FP32, ROWS), (BF16, ROWS), (INT8, INT8_ROWS)):
            for count in range(1, most + 1):
                switch.add_case(_LONG(case * ROWS + count), block := builder.append_basic_block())
                builder.position_at_end(block)
                self.finish(case, self.add_up(case, count))
                builder.branch(after)
        builder.position_at_end(after)

    def add_up(self, form: int, rows: int) -> list[list[Any]]:
        builder, add = self.builder, {BF16: _add_bf16, INT8: _add_int8}.get(form, _add_fp32)
        zeros = (_WORDS if form == INT8 else _FLOATS)(None)
        sums = [[cgutils.alloca_once_value(builder, zeros) for _ in range(2)] for _ in range(rows)]
        with cgutils.for_range(builder, self.after_row(_LONG(LISTED)) if form == SPARSE else self.depth) as loop:
            level = self.after_row(builder.add(loop.index, _LONG(ROW_TERMS))) if form == SPARSE else loop.index
            weights = [self.weight_vector(level, half) for half in range(2)]
            for half in range(2):
                self.prefetch(builder.add(builder.mul(loop.index, _LONG(2)), _LONG(half)))
            for row, own in enumerate(sums):
                inputs = self.input_vector(row, level)
                for total, vector in zip(own, weights, strict=True):
                    builder.store(add(builder, builder.load(total), inputs, vector), total)
            body = builder.block
        if _LANES < 16:  # two levels at once would not fit in the registers
            _forbid_unrolling(body)
        return [[builder.load(total) for total in own] for own in sums]

    def finish(self, form: int, sums: list[list[Any]]) -> None:
        builder = self.builder
        for row, own in enumerate(sums):
            for half, total in enumerate(own):
                bias, weight_scale, weight_sum = (
                    builder.bitcast(self.weight_vector(builder.add(self.depth, _LONG(term)), half), _FLOATS)
                    for term in (BIAS, WEIGHT_SCALE, WEIGHT_SUM)
                )
                if form == INT8:
                    scale, zero = (
                        builder.bitcast(self.input_vector(row, builder.add(self.depth, _LONG(term))), _FLOATS)
                        for term in (INPUT_SCALE, INPUT_ZERO)
                    )
                    total = builder.fsub(builder.sitofp(total, _FLOATS), builder.fmul(zero, weight_sum))
                    total = builder.fmul(total, builder.fmul(scale, weight_scale))
                at = builder.add(builder.mul(self.out_stride, _LONG(row)), _LONG(half * _LANES))
                address = builder.bitcast(builder.gep(self.out, [at]), _FLOATS.as_pointer())
                builder.store(builder.fadd(total, bias), address, align=4)

    def after_row(self, offset: Any) -> Any:
        builder = self.builder
        return builder.sext(builder.load(builder.gep(self.inputs, [builder.add(self.depth, offset)])), _LONG)

    def weight_vector(self, level: Any, half: int) -> Any:
        builder = self.builder
        at = builder.add(builder.mul(level, _LONG(PANEL)), _LONG(half * _LANES))
        return builder.load(builder.bitcast(builder.gep(self.weights, [at]), _WORDS.as_pointer()), align=4)

    def input_vector(self, row: int, level: Any) -> Any:
        builder = self.builder
        at = builder.add(builder.mul(self.input_stride, _LONG(row)), level)
        return broadcast(builder, builder.load(builder.gep(self.inputs, [at])), _LANES)

    def prefetch(self, count: Any) -> None:
        builder = self.builder
        start = builder.bitcast(self.ahead, cgutils.voidptr_t)
        address = builder.gep(start, [builder.mul(count, self.ahead_step)])
        to_read, into_level_2, as_data = _WORD(0), _WORD(2), _WORD(1)
        call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, into_level_2, as_data)


def _emit_tile(*arguments: Any) -> None:
    _TileWriter(*arguments)


_INT, _TO_WORDS, _TO_FLOATS = numba.int64, numba.types.CPointer(numba.int32), numba.types.CPointer(numba.float32)


@compiled_as(_emit_tile, numba.void(*[_INT] * 3, _TO_WORDS, _INT, _INT, _TO_WORDS, _INT, _TO_FLOATS, *[_INT] * 4))
def multiply_tile(
    form: int,
    rows: int,
    depth: int,
    inputs: Words,
    at_inputs: int,
    input_stride: int,
    weights: Words,
    at_weights: int,
    out: Floats,
    at_out: int,
    out_stride: int,
    at_ahead: int,
    ahead_step: int,
) -> None:
    """Write `rows` × PANEL results. Meanwhile fetch the weights from `at_ahead` on, which are needed next.

    Each level of `depth` fetches two steps of `ahead_step` bytes.
    """
    columns = weights[at_weights : at_weights + (depth + COLUMN_TERMS) * PANEL].reshape(-1, PANEL).T.copy()
    column_terms = columns[:, depth:].view(np.float32).T
    for row in range(rows):
        words = inputs[at_inputs + row * input_stride :][:input_stride]
        levels = words[depth + ROW_TERMS :][: words[depth + LISTED]] if form == SPARSE else slice(depth)
        sums = _values(columns[:, levels], form, np.int8) @ _values(words[levels], form, np.uint8)
        if form == INT8:
            scale, zero = words[depth : depth + ROW_TERMS].view(np.float32)
            sums = (sums.astype(np.float32) - zero * column_terms[WEIGHT_SUM]) * (scale * column_terms[WEIGHT_SCALE])
        out[at_out + row * out_stride :][:PANEL] = sums + column_terms[BIAS]


def _values(words: Words, form: int, byte: type[np.integer[Any]]) -> np.ndarray:
    if form == INT8:
        return words.view(byte).astype(np.int32)
    return (words.view(np.uint16).astype(np.uint32) << 16 if form == BF16 else words).view(np.float32)
