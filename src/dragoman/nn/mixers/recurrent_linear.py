"""A linear layer that a loop applies at every time step is trained here as fast as one that is applied once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Layer = Callable[[Tensor], Tensor]


def recurrent_linear(layer: nn.Module, steps: int, rows: int) -> Layer:
    """Return a stand-in for `layer` that must be called exactly `steps` times on [rows, width].

    Autograd would make a gradient for the weights at each call and add them up, which takes longer than the
    matmuls do. Here it is one matmul over all the calls.
    """
    if not (isinstance(layer, nn.Linear) and torch.is_grad_enabled() and layer.weight.requires_grad):
        return layer
    device = layer.weight.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else layer.weight.dtype
    inputs: list[Tensor] = []
    all_biases = layer.bias.to(dtype).expand(steps, rows, -1)
    biases = iter(_WeightGradient.apply(all_biases, layer.weight, inputs).unbind())
    weight = layer.weight.detach().to(dtype).T

    def apply(x: Tensor) -> Tensor:
        inputs.append(x.detach())
        return torch.addmm(next(biases), x, weight)

    return apply


class _WeightGradient(torch.autograd.Function):
    """This passes the biases on. Their gradient is the outputs', from which that of the weights follows."""

    @staticmethod
    def forward(ctx: Any, biases: Tensor, weight: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs
        return biases.view_as(biases)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        d_weight = d_outputs.flatten(0, 1).T @ torch.cat(ctx.inputs).to(d_outputs.dtype)
        return d_outputs, d_weight, None
