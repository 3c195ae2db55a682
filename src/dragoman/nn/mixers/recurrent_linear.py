"""A linear layer that a loop applies at every time step, trained at the speed of one that is applied once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Layer = Callable[[Tensor], Tensor]


def reused(layer: nn.Module, times: int, rows: int) -> Layer:
    """`layer`, to be called exactly `times` on [rows, width].

    Autograd would make a gradient for the weights at each call and add them up, which takes longer than the
    products do. Here it is one product over all the calls.
    """
    if not (isinstance(layer, nn.Linear) and torch.is_grad_enabled() and layer.weight.requires_grad):
        return layer
    device = layer.weight.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else layer.weight.dtype
    inputs: list[Tensor] = []
    biases = iter(_Tap.apply(layer.bias.to(dtype).expand(times, rows, -1), layer.weight, inputs).unbind())
    weight = layer.weight.detach().to(dtype).T

    def apply(x: Tensor) -> Tensor:
        inputs.append(x.detach())
        return torch.addmm(next(biases), x, weight)

    return apply


class _Tap(torch.autograd.Function):
    """Passes the biases on. Their gradient is the outputs', from which that of the weights follows."""

    @staticmethod
    def forward(ctx: Any, biases: Tensor, weight: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs
        return biases.view_as(biases)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return d_outputs, d_outputs.flatten(0, 1).T @ torch.cat(ctx.inputs).to(d_outputs.dtype), None
