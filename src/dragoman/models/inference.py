"""A trained network at work in torch: its layers in another precision, and its forced decoding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.nn.hardware import has_fast_bf16
from dragoman.nn.packed.kernel_selection import pack_linear
from dragoman.nn.packed.logits import ForcedLogits, Logits
from dragoman.nn.packed.quantization import PACKED_PRECISIONS

_STATES_PER_CHUNK = 192


def convert_to_precision(network: EncoderDecoder, precision: str) -> EncoderDecoder:
    """Return `network`, changed in place to run in `precision`. "auto" is bf16 on a GPU that has it, and else fp32."""
    network.eval().requires_grad_(False)
    if network.device.type == "cpu":
        if precision not in ("auto", "fp32"):
            _swap_linear_layers(network, lambda layer: _EagerLinear(layer, precision))
        return network
    if precision == "int8":
        raise DragomanError("--precision int8 is for CPUs. Choose bf16 or fp32, or add --device cpu.")
    is_bf16 = precision == "bf16" or (precision == "auto" and has_fast_bf16(network.device))
    return convert_to_bf16(network) if is_bf16 else network


def convert_to_bf16(network: EncoderDecoder) -> EncoderDecoder:
    """Move the matmuls and attention to bf16, in place. The residual stream and the logits need more digits."""
    out_dtype = torch.bfloat16 if network.replayable else torch.float32
    _swap_linear_layers(network, lambda layer: _Bf16Linear(layer, out_dtype))
    return network


@dataclass(frozen=True)
class TorchForcing:
    """A `ForcedDecoder` on a network in torch."""

    network: EncoderDecoder

    @torch.no_grad()
    def token_scores(self, sources: Ragged, targets: Ragged) -> Array:
        return self.network.force_tokens(sources, targets).cpu().numpy()

    @torch.no_grad()
    def logits(self, sources: Ragged, targets: Ragged) -> Iterator[ForcedLogits]:
        states, _ = self.network(sources, targets)
        for start in range(0, len(states), _STATES_PER_CHUNK):
            scores = self.network.distributions(states[start : start + _STATES_PER_CHUNK]).float().cpu().numpy()
            rows = np.arange(len(scores))
            yield ForcedLogits(start + rows, rows, Logits.of(scores))

    @torch.no_grad()
    def attention(self, sources: Ragged, targets: Ragged) -> list[Array]:
        sentences = zip(self.network.attention(sources, targets).cpu().numpy(), sources, targets, strict=True)
        return [weights[: len(target), : len(source)] for weights, source, target in sentences]


class _Bf16Linear(nn.Module):
    """This linear layer multiplies in bf16, whatever the type of its input."""

    def __init__(self, linear: nn.Linear, out_dtype: torch.dtype) -> None:
        super().__init__()
        self.linear = linear.bfloat16()
        self.out_dtype = out_dtype

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.bfloat16(), self.linear.weight, self.linear.bias).to(self.out_dtype)


class _EagerLinear(nn.Module):
    """This packed layer runs at once, among torch's own operations, which cannot wait for a tape."""

    def __init__(self, linear: nn.Linear, precision: str) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.numpy()
        self.packed = pack_linear(linear.weight.numpy(), bias, PACKED_PRECISIONS[precision])

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).contiguous().numpy()
        return torch.from_numpy(self.packed(rows)).view(*x.shape[:-1], -1)


def _swap_linear_layers(module: nn.Module, counterpart: Callable[[nn.Linear], nn.Module]) -> None:
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, counterpart(layer))
