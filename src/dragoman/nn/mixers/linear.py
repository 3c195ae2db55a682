"""The linear layer of a Transformer, which trains on the faster of torch's two libraries for fp32 matmuls."""

from typing import Any

import torch
from torch import Tensor, nn

from dragoman.nn.hardware import matmul, prefers_onednn


class Linear(nn.Linear):
    """This is `nn.Linear` in all but its speed."""

    def forward(self, x: Tensor) -> Tensor:
        is_trained = self.weight.requires_grad and torch.is_grad_enabled()
        if not is_trained or torch.is_autocast_enabled("cpu") or not prefers_onednn(x):
            return super().forward(x)
        out = _Product.apply(x, self.weight)
        return out if self.bias is None else out + self.bias


class _Product(torch.autograd.Function):
    """`x` [..., inputs] times the transpose of `weight` [outputs, inputs]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return matmul(x, weight.T)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        return matmul(d_out, weight), matmul(d_out.flatten(0, -2).T, x.flatten(0, -2))
