"""Embeddings are initialised from co-occurrence counts, since a short run meets a rare token too seldom to place it."""

import numpy as np
import torch
from torch import Tensor

from dragoman.core.cooccurrence import CONTEXT_OFFSETS, cooccurrence_vectors
from dragoman.core.ragged import Ints

_MAX_COUNTED_TOKENS = 2_000_000
_COUNTED_WEIGHT = 0.9  # the rest stays random, and keeps apart tokens that have the same contexts


def initialize_from_cooccurrence(table: Tensor, text: Ints) -> None:
    """Move the embeddings `table` [tokens, width] towards unit vectors made from each token's contexts in `text`."""
    tokens, width = table.shape
    text = text[:_MAX_COUNTED_TOKENS]
    cooccurrences = (
        (text, index * tokens + np.roll(text, offset).astype(np.int64)) for index, offset in enumerate(CONTEXT_OFFSETS)
    )
    vectors = cooccurrence_vectors(cooccurrences, tokens, width)
    table.lerp_(torch.from_numpy(vectors), _COUNTED_WEIGHT)
