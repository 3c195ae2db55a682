"""Low-rank adaptation, or LoRA (Hu et al. 2022): a frozen linear layer, with a trained update of low rank.

On a CPU the frozen weights are packed in int8, for the forward pass and for the gradient of the input, as in
SwitchBack (Wortsman et al. 2023). They need no gradient of their own, and no state in the optimiser.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.packed.kernel_selection import pack_linear
from dragoman.nn.packed.matmul import PackedLinear
from dragoman.nn.packed.tile import FP32, HAS_FAST_INT8, INT8
from dragoman.nn.settings import LOW_RANK_GAIN
from dragoman.nn.simd import LANES, Floats, add_scaled, kernel, load, store

_FROZEN_PRECISION = INT8 if HAS_FAST_INT8 else FP32
_DEPTH_PER_PASS = 128


class FrozenLinear(nn.Module):
    """A linear layer that is not trained, and that no gradient passes through."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = linear.weight.requires_grad_(False)
        self.bias = linear.bias

    @cached_property
    def packed(self) -> PackedLinear:
        """The packed layer. It is made at the first use, since a checkpoint's weights arrive after this is built."""
        return _pack(self.weight, self.bias)

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return F.linear(x, self.weight, self.bias)
        return _apply_packed(self.packed, x.float().flatten(0, -2).contiguous()).view(*x.shape[:-1], -1)


class LowRankLinear(FrozenLinear):
    """This layer multiplies by `weight + row_scales * up @ down`. Only `up` and `down` are trained.

    The scales follow the sizes of the frozen rows, so one learning rate suits layers of any size of weights.
    """

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__(linear)
        self.down = nn.Linear(linear.in_features, rank, bias=False, device=self.weight.device)
        self.up = nn.Linear(rank, linear.out_features, bias=False, device=self.weight.device)
        nn.init.zeros_(self.up.weight)
        self._suits_kernel = not any(size % LANES for size in (rank, *self.weight.shape))

    @cached_property
    def _row_scales(self) -> Tensor:
        return LOW_RANK_GAIN * self.weight.square().mean(dim=1, keepdim=True).sqrt()

    @cached_property
    def packed_transpose(self) -> PackedLinear:
        """The frozen layer, packed for the gradient of its input."""
        return _pack(self.weight.T, None)

    def forward(self, x: Tensor) -> Tensor:
        up = self.up.weight * self._row_scales
        if not (x.is_cpu and self._suits_kernel):
            return F.linear(x, self.weight, self.bias) + F.linear(self.down(x), up)
        return _PackedLowRank.apply(x.float(), self.down.weight, up, self)


class _PackedLowRank(torch.autograd.Function):
    """The layer on a CPU. Each of its sizes must be a multiple of `LANES`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, down: Tensor, up: Tensor, layer: LowRankLinear) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).contiguous()
        projected = _product(rows, down.T)  # [rows, rank]
        ctx.layer = layer
        ctx.save_for_backward(rows, projected, down, up)
        return _product(projected, up.T, _apply_packed(layer.packed, rows)).view(*x.shape[:-1], -1)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        rows, projected, down, up = ctx.saved_tensors
        d_rows = d_out.reshape(-1, d_out.shape[-1]).contiguous()
        d_projected = _product(d_rows, up)
        d_x = None
        if ctx.needs_input_grad[0]:
            d_x = _product(d_projected, down, _apply_packed(ctx.layer.packed_transpose, d_rows))
            d_x = d_x.view(*d_out.shape[:-1], -1)
        return d_x, _product(rows.T, d_projected).T, _product(d_rows.T, projected), None


def _product(left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `left @ right`, added to `out` if that is given. With one thin side, a library is several times slower."""
    if out is None:
        out = left.new_zeros(len(left), right.shape[1])
    _add_product(left.detach().numpy(), right.detach().contiguous().numpy().reshape(-1), out.numpy().reshape(-1))
    return out


@kernel
def _add_product(left: Floats, right: Floats, out: Floats) -> None:
    """Add `left` [rows, depth] times `right` to `out`. Those two are flat, and their rows are whole vectors.

    Three rows are summed at once, which fills AVX2's registers. Past the end, the last row stands in for them.
    """
    rows, depth = left.shape
    columns = len(out) // rows
    for start in range(0, depth, _DEPTH_PER_PASS):
        for first in range(0, rows, 3):
            second = min(first + 1, rows - 1)
            third = min(first + 2, rows - 1)
            for column in range(0, columns, LANES):
                first_sums = load(out, first * columns + column)
                second_sums = load(out, second * columns + column)
                third_sums = load(out, third * columns + column)
                for inner in range(start, min(start + _DEPTH_PER_PASS, depth)):
                    vector = load(right, inner * columns + column)
                    first_sums = add_scaled(first_sums, left[np.uintp(first), np.uintp(inner)], vector)
                    second_sums = add_scaled(second_sums, left[np.uintp(second), np.uintp(inner)], vector)
                    third_sums = add_scaled(third_sums, left[np.uintp(third), np.uintp(inner)], vector)
                store(out, first * columns + column, first_sums)
                store(out, second * columns + column, second_sums)
                store(out, third * columns + column, third_sums)


def _pack(weight: Tensor, bias: Tensor | None) -> PackedLinear:
    return pack_linear(weight.detach().numpy(), None if bias is None else bias.detach().numpy(), _FROZEN_PRECISION)


def _apply_packed(layer: PackedLinear, rows: Tensor) -> Tensor:
    return torch.from_numpy(layer(rows.detach().numpy()))
