"""This dropout has masks that are cheap, and repeatable whatever other threads are drawing."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class _ThreadRandom(threading.local):
    """Each thread has a bit generator of its own."""

    def __init__(self) -> None:
        self.bits = np.random.SFC64()


_random = _ThreadRandom()


def seed_dropout(seed: Sequence[int], device: torch.device) -> None:
    """Fix the masks that this thread draws from now on."""
    _random.bits = np.random.SFC64(seed)
    if device.type != "cpu":
        torch.manual_seed(_random.bits.random_raw())


def apply_dropout(x: Tensor, rate: float) -> Tensor:
    """Return `x` with a share `rate` of its elements zeroed, and the rest scaled up to keep the mean."""
    if not rate or not x.is_cpu:
        return F.dropout(x, rate)
    mask, scale = _draw_mask(x, rate)
    return x * mask.mul_(scale)


def dropout_add(x: Tensor, branch: Tensor, rate: float) -> Tensor:
    """Return `x + dropped(branch, rate)`, computed in one pass."""
    if not rate or not x.is_cpu:
        return x + F.dropout(branch, rate)
    mask, scale = _draw_mask(x, rate)
    return torch.addcmul(x, branch, mask.mul_(scale))


def uniform(like: Tensor) -> Tensor:
    """Draw a tensor of the shape of `like` from [0, 1), with the generator of the dropout masks."""
    return torch.from_numpy(np.random.Generator(_random.bits).random(like.shape, np.float32)).to(like.device)


def draw_seed() -> int:
    """Draw a 63-bit seed with the generator of the dropout masks."""
    return int(_random.bits.random_raw()) >> 1


def _draw_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """Return a mask and its scale. A byte for each element is enough, where torch draws a double."""
    threshold = min(round(rate * 256), 255)
    words = (like.numel() + 7) // 8
    draws = _random.bits.random_raw(words).view(np.uint8)[: like.numel()]
    kept = torch.from_numpy((draws >= threshold).view(np.uint8))
    return kept.view(like.shape).to(like.dtype), 256 / (256 - threshold)
