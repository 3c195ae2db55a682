"""The output projection and the cross-entropy, fused, so that the logits never exist all at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_LOGITS_AT_ONCE = {"cpu": 2**20}  # few enough to stay in the cache from product to softmax to product
_LOGITS_AT_ONCE_ELSEWHERE = 2**27


def smoothed_cross_entropy(states: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """The summed loss of the logits `states` [tokens, width] × `weight`ᵀ [width, vocabulary]."""
    device = states.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype
    with torch.autocast(device, enabled=False):
        return _FusedLoss.apply(states, weight, labels, smoothing, dtype)


def label_log_probabilities(states: Tensor, weight: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each token, the log-probability of its label, and whether no other is more probable."""
    values, hits = [], []
    for chunk in _chunks(states, weight):
        log_probabilities = (states[chunk] @ weight.T).float().log_softmax(dim=1)
        values.append(log_probabilities.gather(1, labels[chunk, None])[:, 0])
        hits.append(values[-1] >= log_probabilities.amax(dim=1))
    return torch.cat(values), torch.cat(hits)


class _FusedLoss(torch.autograd.Function):
    """The loss is the last thing computed, so its gradients can be taken while each chunk is at hand."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, labels: Tensor, smoothing: float, dtype: torch.dtype
    ) -> Tensor:
        d_states, d_weight = torch.empty_like(states), torch.zeros_like(weight)
        label_logits, label_probabilities = states.new_empty(2, len(states), 1)
        rounded_states, rounded_weight = states.to(dtype), weight.to(dtype)
        for chunk in _chunks(states, weight):
            logits, label = rounded_states[chunk] @ rounded_weight.T, labels[chunk, None]
            label_logits[chunk] = logits.gather(1, label)
            probabilities = logits.softmax(dim=1, dtype=states.dtype)
            label_probabilities[chunk] = probabilities.gather(1, label)
            d_logits = probabilities.scatter_(1, label, label_probabilities[chunk] - (1 - smoothing)).to(dtype)
            d_states[chunk] = d_logits @ rounded_weight
            if dtype == weight.dtype:
                d_weight.addmm_(d_logits.T, states[chunk])
            else:
                d_weight += d_logits.T @ rounded_states[chunk]

        # Smoothing rewards the mean logit, which is linear in the weights: it needs no pass over the logits.
        mean_weight, state_sum = weight.mean(dim=0), states.sum(dim=0)
        d_states.sub_(mean_weight, alpha=smoothing)
        d_weight.sub_(state_sum, alpha=smoothing / len(weight))
        ctx.save_for_backward(d_states, d_weight)
        surprise = -label_probabilities.clamp_(min=torch.finfo(states.dtype).tiny).log_().sum()
        return surprise + smoothing * (label_logits.sum() - state_sum @ mean_weight)

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        d_states, d_weight = ctx.saved_tensors
        return d_states * d_loss, d_weight * d_loss, None, None, None


def _chunks(states: Tensor, weight: Tensor) -> Iterator[slice]:
    most = max(64, _LOGITS_AT_ONCE.get(states.device.type, _LOGITS_AT_ONCE_ELSEWHERE) // len(weight))
    count = -(-len(states) // most)
    return (slice(len(states) * i // count, len(states) * (i + 1) // count) for i in range(count))
