"""The output projection and the cross-entropy are fused here, so that the logits never exist all at once."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dragoman.nn.hardware import matmul
from dragoman.nn.loss_kernels import softmax_gradient

_LOGITS_PER_CHUNK = {"cpu": 2**20}  # few enough to stay in the cache from matmul to softmax to matmul
_DEFAULT_LOGITS_PER_CHUNK = 2**27
_MAX_CACHED_WEIGHTS = 2**22  # a larger matrix is read from memory for every chunk
_MIN_ROWS_PER_UNCACHED_CHUNK = 256
_ROW_MULTIPLE = 32  # in bf16 torch compiles and keeps a kernel for each shape of matmul


def smoothed_cross_entropy(
    states: Tensor, weight: Tensor, labels: Tensor, smoothing: float, bias: Tensor | None = None
) -> Tensor:
    """Return the summed cross-entropy with label smoothing (Szegedy et al. 2016).

    The logits are `states` [tokens, width] × `weight`ᵀ [width, vocabulary] + `bias`. The bias is not learnt, so
    what it adds to the smoothing term is constant, and left out.
    """
    device = states.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype
    with torch.autocast(device, enabled=False):
        return _FusedCrossEntropy.apply(states.to(weight.dtype), weight, bias, labels, smoothing, dtype)


def label_log_probabilities(
    states: Tensor, weight: Tensor, labels: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return for each token the log-probability of its label, and whether no other is more probable."""
    scores = []
    is_correct = []
    for chunk in _row_chunks(states, weight):
        log_probabilities = F.linear(states[chunk], weight, bias).float().log_softmax(dim=1)
        label_scores = log_probabilities.gather(1, labels[chunk, None])[:, 0]
        scores.append(label_scores)
        is_correct.append(label_scores >= log_probabilities.amax(dim=1))
    return torch.cat(scores), torch.cat(is_correct)


class _FusedCrossEntropy(torch.autograd.Function):
    """The loss is the last thing computed, so its gradients can be taken while each chunk is at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        dtype: torch.dtype,
    ) -> Tensor:
        tokens = len(states)
        # A state of zeros adds nothing to the weights' gradient, and the rest of its results are cut off.
        padding = -tokens % _ROW_MULTIPLE
        states = F.pad(states, (0, 0, 0, padding))
        labels = F.pad(labels, (0, padding))

        d_states = torch.empty_like(states)
        d_weight = None
        label_logits, nll = states.new_empty(2, len(states))
        rounded_states = states.to(dtype)
        rounded_weight = weight.to(dtype)
        for chunk in _row_chunks(states, weight):
            logits = matmul(rounded_states[chunk], rounded_weight.T)
            if bias is not None:
                logits += bias
            label_logits[chunk] = logits.gather(1, labels[chunk, None])[:, 0]
            d_logits = _softmax_gradient(logits, labels[chunk], 1 - smoothing, nll[chunk])
            d_states[chunk] = matmul(d_logits, rounded_weight)
            if weight.requires_grad:
                part = matmul(d_logits.T, rounded_states[chunk])  # the sum takes its layout
                d_weight = part.to(weight.dtype) if d_weight is None else d_weight.add_(part)

        # Smoothing rewards the mean logit, which is linear in the weights: it needs no pass over the logits.
        mean_weight = weight.mean(dim=0) if smoothing else weight.new_zeros(weight.shape[1])
        state_sum = states.sum(dim=0)
        d_states.sub_(mean_weight, alpha=smoothing)
        if d_weight is not None:
            d_weight.sub_(state_sum, alpha=smoothing / len(weight))
        ctx.save_for_backward(d_states[:tokens], d_weight)
        return nll[:tokens].sum() + smoothing * (label_logits.sum() - state_sum @ mean_weight)

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        d_states, d_weight = ctx.saved_tensors
        return d_states * d_loss, None if d_weight is None else d_weight * d_loss, None, None, None, None


def _softmax_gradient(logits: Tensor, labels: Tensor, confidence: float, nll: Tensor) -> Tensor:
    """Return the softmax less `confidence` at each label, and put the labels' negative log-likelihoods in `nll`."""
    if logits.is_cpu and logits.dtype == torch.bfloat16:
        softmax_gradient(logits.view(torch.uint16).numpy(), labels.numpy(), confidence, nll.numpy())
        return logits
    probabilities = logits.softmax(dim=1, dtype=nll.dtype)
    label_probabilities = probabilities.gather(1, labels[:, None])
    nll.copy_(-label_probabilities.clamp(min=torch.finfo(nll.dtype).tiny).log()[:, 0])
    return probabilities.scatter_(1, labels[:, None], label_probabilities - confidence).to(logits.dtype)


def _row_chunks(states: Tensor, weight: Tensor) -> Iterator[slice]:
    max_rows = _LOGITS_PER_CHUNK.get(states.device.type, _DEFAULT_LOGITS_PER_CHUNK) // len(weight)
    if weight.numel() > _MAX_CACHED_WEIGHTS:
        max_rows = max(max_rows, _MIN_ROWS_PER_UNCACHED_CHUNK)
    size = max(_ROW_MULTIPLE, max_rows - max_rows % _ROW_MULTIPLE)
    return (slice(start, start + size) for start in range(0, len(states), size))
