"""A trained network made ready to translate: the same mixers, with faster layers in them."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.shortlist import Shortlist
from dragoman.nn.beams import Beams
from dragoman.nn.hardware import has_fast_bf16
from dragoman.nn.mixer import Cache
from dragoman.nn.packed.layers import packed_counterpart
from dragoman.nn.packed.matmul import FORMATS, LibraryLinear
from dragoman.nn.packed.output import PackedOutput, ShortlistOutput
from dragoman.nn.packed.selection import pack_linear
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.taped_beams import TapedBeams
from dragoman.nn.packed.tile import FP32, HAS_FAST_INT8
from dragoman.nn.stack import Norm

_FEWEST_WEIGHTS_FOR_INT8 = 2**20  # in a step; fewer stay in the cache, and are hardly worth any error
_STATES_SCORED_AT_ONCE = 192


def choose_precision(asked: str, network: EncoderDecoder) -> str:
    on_cpu = network.device.type == "cpu"
    if asked == "int8" and not on_cpu:
        raise DragomanError("--precision int8 is for CPUs. Choose bf16 or fp32, or add --device cpu.")
    if asked != "auto":
        return asked
    if not on_cpu:
        return "bf16" if has_fast_bf16(network.device) else "fp32"
    if not network.replayable:
        return "fp32"
    in_a_step = network.output_weight.numel() + sum(weight.numel() for weight in network.decoder.parameters())
    return "int8" if HAS_FAST_INT8 and in_a_step >= _FEWEST_WEIGHTS_FOR_INT8 else "fp32"


@torch.no_grad()
def tune(network: EncoderDecoder, precision: str, shortlist: Shortlist | None = None) -> EncoderDecoder:
    """This takes `network` apart, so that its weights are never in memory twice. GPUs need no shortlist."""
    network.eval().requires_grad_(False)
    if network.device.type == "cpu" and not network.replayable:
        if precision != "fp32":
            _swap_layers(network, lambda layer: _AtOnce(layer, precision) if isinstance(layer, nn.Linear) else None)
        return network
    if network.device.type == "cpu":
        return PackedEncoderDecoder(network, FORMATS[precision], shortlist)
    return in_bf16(network) if precision == "bf16" else network


def in_bf16(network: EncoderDecoder) -> EncoderDecoder:
    """The products and attention only. The residual stream and the logits need more digits."""
    results = torch.bfloat16 if network.replayable else torch.float32
    _swap_layers(network, lambda layer: _Bf16Linear(layer, results) if isinstance(layer, nn.Linear) else None)
    return network


class _Bf16Linear(nn.Module):
    def __init__(self, linear: nn.Linear, results: torch.dtype) -> None:
        super().__init__()
        self.linear, self.results = linear.bfloat16(), results

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.bfloat16(), self.linear.weight, self.linear.bias).to(self.results)


class _AtOnce(nn.Module):
    """A packed layer among torch's own operations, which cannot wait for a tape."""

    def __init__(self, linear: nn.Linear, precision: str) -> None:
        super().__init__()
        self.packed = pack_linear(linear.weight, linear.bias, FORMATS[precision])

    def forward(self, x: Tensor) -> Tensor:
        with Tape(1):
            result = self.packed(x.reshape(1, -1, x.shape[-1]).contiguous())
        return torch.from_numpy(result.numpy()).view(*x.shape[:-1], -1)


class PackedEncoderDecoder(EncoderDecoder):
    """A shortlist narrows `step`. `force` always covers the whole vocabulary."""

    def __init__(self, network: EncoderDecoder, form: int, shortlist: Shortlist | None) -> None:
        weight = network.output_weight if form == FP32 else _balanced_output(network)
        _swap_layers(network, partial(packed_counterpart, form=form))
        stacks = (network.encoder, network.decoder)
        super().__init__(network.embedding, *stacks, network.target_tokens, source_embedding=network.source_embedding)
        self.output = PackedOutput(weight, network.output_bias, form)
        self.shortlist, self.start_id = shortlist, network.start_id
        if shortlist:
            self.shortlisted = ShortlistOutput(weight, network.output_bias, form, shortlist.common)

    def start(self, sources: Ragged) -> Cache:
        cache = super().start(sources)
        if self.shortlist:
            self.shortlisted.restrict(cache, self.shortlist.choose(sources))
        return cache

    def _beams(self, sentences: int) -> Beams:
        return TapedBeams(sentences)

    def _encode(self, sources: Ragged) -> Cache:
        with Tape(len(sources)):
            return super()._encode(sources)

    def _decode(self, x: Tensor, cache: Cache) -> Tensor:
        with Tape(len(x)):
            return torch.from_numpy(self.decoder(x, cache).numpy())

    def _predict(self, states: Tensor, cache: Cache) -> Tensor:
        return cast(Tensor, self.shortlisted(states, cache) if self.shortlist else self.output(states))

    def _score_labels(self, states: Tensor, labels: Tensor) -> Tensor:
        values = []
        for chunk, own in zip(states.split(_STATES_SCORED_AT_ONCE), labels.split(_STATES_SCORED_AT_ONCE), strict=True):
            with Tape(1):
                scores = self.output(chunk[None])
            values.append(torch.from_numpy(scores.numpy())[0].gather(1, own[:, None])[:, 0])
        return torch.cat(values)


def _balanced_output(network: EncoderDecoder) -> Tensor:
    """Output weights that give the same probabilities and suffer less from rounding. The last norm changes to match.

    A few of T5's final features are a hundred times the others, which would leave those a step or two of a
    byte. So each feature's size is shared equally between the states and the weights (Xiao et al. 2023). The
    mean of the weights moves all logits alike, and goes.
    """
    norm = [layer for layer in network.decoder.modules() if isinstance(layer, Norm)][-1]
    weight = network.output_weight - network.output_weight.mean(dim=0)
    sizes = norm.weight.abs() if norm.bias is None else norm.weight.hypot(norm.bias)
    weight_sizes = torch.linalg.vector_norm(weight, dim=0) / len(weight) ** 0.5
    scales = ((weight_sizes + 1e-12) / (sizes + 0.1 * sizes.mean() + 1e-12)).sqrt()
    for terms in norm.parameters():
        terms.mul_(scales)
    return weight.div_(scales)


def computes_in_torch(network: EncoderDecoder) -> bool:
    """Whether the bulk of the work is in torch's operations, which bring their own threads."""
    packed = isinstance(network, PackedEncoderDecoder)
    return not packed or any(isinstance(layer, LibraryLinear) for layer in network.decoder.modules())


def _swap_layers(module: nn.Module, counterpart: Callable[[nn.Module], nn.Module | None]) -> None:
    for name, layer in list(module.named_children()):
        if (other := counterpart(layer)) is None:
            _swap_layers(layer, counterpart)
        else:
            setattr(module, name, other)
            vars(module)[name] = other  # found sooner here than by the module's `__getattr__`
