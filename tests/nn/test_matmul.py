"""Each CPU matmul kernel agrees with plain arithmetic, and the fastest correct one is chosen."""

import os
import platform
from pathlib import Path

import numpy as np
import pytest
import torch
from devices import assert_tests_pass

from dragoman import DragomanError
from dragoman.nn.packed import kernel_selection, libraries
from dragoman.nn.packed.libraries import LibraryLinear
from dragoman.nn.packed.matmul import PackedLinear
from dragoman.nn.packed.quantization import PACKED_PRECISIONS, quantize_to_int8
from dragoman.nn.packed.tile import FP32, INT8

SHAPES = [(1, 1, 1), (5, 7, 3), (13, 64, 32), (25, 37, 70), (200, 18, 33)]  # rows, depth, columns


@pytest.fixture(autouse=True)
def fixed_seed_and_no_kernel_chosen(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.delenv(kernel_selection.KERNEL_VARIABLE, raising=False)
    libraries.kernel_speeds.cache_clear()
    yield
    libraries.kernel_speeds.cache_clear()


def pack(weight, bias, precision):
    return PackedLinear.pack(weight.numpy(), None if bias is None else bias.numpy(), precision)


def run_on_tape(layer, x):
    return torch.from_numpy(layer(x.numpy()))


def quantize_and_dequantize(x, weight, precision):
    """Return the values that the factors stand for in `precision`."""
    if precision == "int8":
        step = (x.amax(1, keepdim=True).clamp(min=0) - x.amin(1, keepdim=True).clamp(max=0)) / 255
        _, scales = quantize_to_int8(np.pad(weight.numpy(), ((0, 0), (0, -weight.shape[1] % 16))))
        weight_step = torch.from_numpy(scales)[:, None]
        assert (weight.abs().amax(1, keepdim=True) / weight_step >= 15).all()
        return (x / step).round() * step, (weight / weight_step).round() * weight_step
    if precision == "bf16":
        return x.bfloat16().float(), weight.bfloat16().float()
    return x, weight


@pytest.mark.parametrize("precision", PACKED_PRECISIONS)
def test_arithmetic_equals_the_product_of_the_rounded_factors(precision):
    for rows, depth, columns in SHAPES:
        x = torch.randn(rows, depth)
        weight = torch.randn(columns, depth)
        bias = torch.randn(columns)
        left, right = quantize_and_dequantize(x, weight, precision)
        result = run_on_tape(pack(weight, bias, PACKED_PRECISIONS[precision]), x)
        torch.testing.assert_close(result, left @ right.T + bias, atol=1e-4, rtol=1e-5)


def test_arithmetic_in_int8_never_saturates():
    x = torch.ones(3, 256)
    extremes = torch.tensor([[1.0], [-1.0]]).expand(2, 256)
    skewed = torch.cat([extremes, torch.randn(300, 256) + 2 * torch.randn(300, 1)])
    _, rounded = quantize_and_dequantize(x, skewed, "int8")
    torch.testing.assert_close(run_on_tape(pack(skewed, None, INT8), x), x @ rounded.T, atol=1e-2, rtol=0)


@pytest.mark.parametrize("precision", PACKED_PRECISIONS)
def test_arithmetic_gives_a_row_of_zeros_the_bias(precision):
    bias = torch.randn(5)
    assert run_on_tape(pack(torch.randn(5, 9), bias, PACKED_PRECISIONS[precision]), torch.zeros(1, 9))[0].equal(bias)


def test_arithmetic_over_mostly_zeros_is_the_same_as_over_all():
    weight = torch.randn(40, 1200)
    sparse = (torch.randn(30, 1200) - 2).relu()
    dense = torch.randn(30, 1200)
    layer = pack(weight, None, FP32)
    mixed = run_on_tape(layer, torch.cat([sparse, dense[:1]]))
    torch.testing.assert_close(mixed, torch.cat([sparse, dense[:1]]) @ weight.T, atol=1e-3, rtol=1e-4)
    if not os.environ.get("NUMBA_DISABLE_JIT"):  # NumPy sums in an order of its own
        assert mixed[:30].equal(run_on_tape(layer, torch.cat([sparse, dense]))[:30])


@pytest.mark.parametrize(
    ("processor", "features"),
    [
        ("haswell", "avx2 fma"),
        ("skylake-avx512", "avx2 fma avx512f avx512bw"),
        ("alderlake", "avx2 fma avx_vnni"),
        ("generic", ""),
    ],
)
def test_the_kernels_for_other_processors_are_right_too(processor, features):
    host_features = Path("/proc/cpuinfo").read_text().split() if platform.system() == "Linux" else []
    if not set(features.split()) <= set(host_features):
        pytest.skip(f"this processor cannot run code for {processor}")
    llvm_features = ",".join(f"+{feature.replace('_', '')}" for feature in features.split())
    assert_tests_pass([__file__], "arithmetic", NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=llvm_features)


@pytest.mark.parametrize("name", ["onednn", "torch"])
@pytest.mark.parametrize("precision", [FP32, INT8])
def test_a_library_that_passed_its_trial_gives_our_results(name, precision):
    if name not in libraries.kernel_speeds(precision):
        pytest.skip(f"{name} has no sound kernel for this format here")
    x = torch.randn(19, 70)
    weight = torch.randn(45, 70)
    bias = torch.randn(45)
    library_result = run_on_tape(LibraryLinear(pack(weight, bias, precision), libraries.LIBRARIES[precision][name]), x)
    np.testing.assert_allclose(
        library_result,
        run_on_tape(pack(weight, bias, precision), x),
        rtol=0,
        atol=1e-4 if precision == FP32 else 0,
    )


def test_a_missing_or_wrong_operator_is_passed_over(monkeypatch):
    def saturating(weight):
        return lambda rows: (rows.int() @ weight.int().T).clamp(-(2**15), 2**15)

    unsound = {"onednn": lambda weight: torch.ops.onednn.no_such_operator(weight), "torch": saturating}
    monkeypatch.setitem(libraries.LIBRARIES, INT8, unsound)
    assert list(libraries.kernel_speeds(INT8)) == [None]
    monkeypatch.setenv(kernel_selection.KERNEL_VARIABLE, "onednn")
    assert type(kernel_selection.pack_linear(torch.randn(512, 512).numpy(), None, INT8)) is PackedLinear


@pytest.mark.parametrize(("speed", "chosen"), [(1.1, None), (3, "torch")])
def test_only_a_clearly_faster_library_is_chosen(monkeypatch, speed, chosen):
    with monkeypatch.context() as patch:
        patch.setattr(kernel_selection, "MAY_TRAIL_LIBRARIES", True)
        patch.setattr(libraries, "kernel_speeds", lambda precision: {None: 1, "onednn": 0.01, "torch": speed})
        assert kernel_selection.choose_library(INT8) == chosen


def test_an_unknown_kernel_is_named(monkeypatch):
    monkeypatch.setenv(kernel_selection.KERNEL_VARIABLE, "mkl")
    with pytest.raises(DragomanError, match="Choose from: own"):
        kernel_selection.choose_library(FP32)
