"""First embeddings from counting. A rare token is met too seldom in a short run for gradients to find it a place."""

import numpy as np
import torch
from torch import Tensor

from dragoman.core.cooccurrence import OFFSETS, vectors_from_meetings
from dragoman.core.ragged import Ints

_TOKENS_COUNTED, _SHARE_COUNTED = 2_000_000, 0.9  # the rest stays random, and keeps twins apart


def vectors_from_neighbours(text: Ints, tokens: int, width: int) -> Tensor:
    """[tokens, width], each of length one."""
    meetings = ((text, side * tokens + np.roll(text, offset).astype(np.int64)) for side, offset in enumerate(OFFSETS))
    return torch.from_numpy(vectors_from_meetings(meetings, tokens, width))


def place_by_neighbours(table: Tensor, text: Ints) -> None:
    table.lerp_(vectors_from_neighbours(text[:_TOKENS_COUNTED], *table.shape), _SHARE_COUNTED)
