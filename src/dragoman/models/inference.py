"""A trained network is optimised for inference here: it keeps its mixers, and gets faster, quantized layers."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.models.encoder_decoder import STATES_PER_CHUNK, EncoderDecoder
from dragoman.models.shortlist import Shortlist
from dragoman.nn.beams import Beams
from dragoman.nn.hardware import has_fast_bf16
from dragoman.nn.mixer import Cache
from dragoman.nn.packed.kernel_selection import pack_linear
from dragoman.nn.packed.layers import pack_layer
from dragoman.nn.packed.matmul import PACKED_PRECISIONS, LibraryLinear
from dragoman.nn.packed.output import ShortlistOutput, packed_log_softmax
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.taped_beams import TapedBeams
from dragoman.nn.packed.tile import FP32, HAS_FAST_INT8
from dragoman.nn.stack import Norm

_MIN_WEIGHTS_FOR_INT8 = 2**20  # in a step; fewer stay in the cache, and are hardly worth any error


def choose_precision(requested: str, network: EncoderDecoder) -> str:
    """Return the precision to run `network` in, which is the one `requested` unless that is "auto"."""
    on_cpu = network.device.type == "cpu"
    if requested == "int8" and not on_cpu:
        raise DragomanError("--precision int8 is for CPUs. Choose bf16 or fp32, or add --device cpu.")
    if requested != "auto":
        return requested
    if not on_cpu:
        return "bf16" if has_fast_bf16(network.device) else "fp32"
    if not network.replayable:
        return "fp32"
    step_weights = network.output_weight.numel() + sum(weight.numel() for weight in network.decoder.parameters())
    return "int8" if HAS_FAST_INT8 and step_weights >= _MIN_WEIGHTS_FOR_INT8 else "fp32"


@torch.no_grad()
def optimize_for_inference(
    network: EncoderDecoder, precision: str, shortlist: Shortlist | None = None
) -> EncoderDecoder:
    """Return `network` optimised for inference in `precision`.

    This takes `network` apart, so that its weights are never in memory twice. GPUs need no shortlist.
    """
    network.eval().requires_grad_(False)
    if network.device.type == "cpu" and not network.replayable:
        if precision != "fp32":
            _swap_layers(
                network, lambda layer: _EagerLinear(layer, precision) if isinstance(layer, nn.Linear) else None
            )
        return network
    if network.device.type == "cpu":
        return PackedEncoderDecoder(network, PACKED_PRECISIONS[precision], shortlist)
    return convert_to_bf16(network) if precision == "bf16" else network


def convert_to_bf16(network: EncoderDecoder) -> EncoderDecoder:
    """Move the matmuls and attention to bf16, in place. The residual stream and the logits need more digits."""
    out_dtype = torch.bfloat16 if network.replayable else torch.float32
    _swap_layers(network, lambda layer: _Bf16Linear(layer, out_dtype) if isinstance(layer, nn.Linear) else None)
    return network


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
        self.packed = pack_linear(linear.weight, linear.bias, PACKED_PRECISIONS[precision])

    def forward(self, x: Tensor) -> Tensor:
        with Tape(1):
            result = self.packed(x.reshape(1, -1, x.shape[-1]).contiguous())
        return torch.from_numpy(result.numpy()).view(*x.shape[:-1], -1)


class PackedEncoderDecoder(EncoderDecoder):
    """This network runs on a CPU with packed layers. A shortlist narrows `step`, but never `force`."""

    def __init__(self, network: EncoderDecoder, precision: int, shortlist: Shortlist | None) -> None:
        weight = network.output_weight if precision == FP32 else _smooth_output_weights(network)
        _swap_layers(network, partial(pack_layer, precision=precision))
        super().__init__(
            network.embedding,
            network.encoder,
            network.decoder,
            network.target_tokens,
            source_embedding=network.source_embedding,
            tag_follows_bos=network.tag_follows_bos,
        )
        self.output_projection = pack_linear(weight, network.output_bias, precision)
        self.shortlist = shortlist
        self.start_id = network.start_id
        if shortlist:
            self.shortlist_output = ShortlistOutput(weight, network.output_bias, precision, shortlist.common)

    def start(self, sources: Ragged) -> Cache:
        cache = super().start(sources)
        if self.shortlist:
            self.shortlist_output.restrict(cache, self.shortlist.select_candidates(sources))
        return cache

    def _make_beams(self, sentences: int) -> Beams:
        return TapedBeams(sentences)

    def _encode(self, sources: Ragged) -> Cache:
        with Tape(len(sources)):
            return super()._encode(sources)

    def _decode(self, x: Tensor, cache: Cache) -> Tensor:
        with Tape(len(x)):
            return torch.from_numpy(self.decoder(x, cache).numpy())

    def _next_token_scores(self, states: Tensor, cache: Cache) -> Tensor:
        if self.shortlist:
            return cast(Tensor, self.shortlist_output(states, cache))
        return cast(Tensor, packed_log_softmax(self.output_projection(states)))

    def _distributions(self, states: Tensor) -> Tensor:
        with Tape(1):
            scores = packed_log_softmax(self.output_projection(states[None]))
        return torch.from_numpy(scores.numpy())[0]

    def _label_scores(self, states: Tensor, labels: Tensor) -> Tensor:
        chunks = zip(states.split(STATES_PER_CHUNK), labels.split(STATES_PER_CHUNK), strict=True)
        return torch.cat([self._distributions(chunk).gather(1, ids[:, None])[:, 0] for chunk, ids in chunks])


def _smooth_output_weights(network: EncoderDecoder) -> Tensor:
    """Return output weights that give the same probabilities and quantize better. The last norm changes to match.

    A few of T5's final features are a hundred times the others, which would leave those a step or two of a
    byte. So each feature's size is shared equally between the states and the weights, as in SmoothQuant
    (Xiao et al. 2023). The mean of the weights moves all logits alike, and is subtracted.
    """
    norm = [layer for layer in network.decoder.modules() if isinstance(layer, Norm)][-1]
    weight = network.output_weight - network.output_weight.mean(dim=0)
    state_sizes = norm.weight.abs() if norm.bias is None else norm.weight.hypot(norm.bias)
    weight_sizes = torch.linalg.vector_norm(weight, dim=0) / len(weight) ** 0.5
    scales = ((weight_sizes + 1e-12) / (state_sizes + 0.1 * state_sizes.mean() + 1e-12)).sqrt()
    for parameter in norm.parameters():
        parameter.mul_(scales)
    return weight.div_(scales)


def uses_torch_threads(network: EncoderDecoder) -> bool:
    """Return whether the bulk of the work is in torch's operations, which bring their own threads."""
    packed = isinstance(network, PackedEncoderDecoder)
    return not packed or any(isinstance(layer, LibraryLinear) for layer in network.decoder.modules())


def _swap_layers(module: nn.Module, counterpart: Callable[[nn.Module], nn.Module | None]) -> None:
    """Replace each layer within `module` by its `counterpart`, where it has one."""
    for name, layer in list(module.named_children()):
        replacement = counterpart(layer)
        if replacement is None:
            _swap_layers(layer, counterpart)
        else:
            setattr(module, name, replacement)
            vars(module)[name] = replacement  # found sooner here than by the module's `__getattr__`
