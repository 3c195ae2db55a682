"""The output layer gives log-probabilities over the whole vocabulary, or over each sentence's shortlist."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ints
from dragoman.nn.mixer import Cache
from dragoman.nn.packed import row_kernels as kernels
from dragoman.nn.packed.buffers import DeferredTensor, TensorLike
from dragoman.nn.packed.matmul import ELEMENT_COST, as_panels, matmul, quantize_inputs, quantize_weights
from dragoman.nn.packed.tape import current_tape


def packed_log_softmax(logits: DeferredTensor) -> DeferredTensor:
    """Record a log-softmax of `logits` [sentences, rows, tokens] in place, and return them."""
    current_tape().add(kernels.log_softmax, 3 * ELEMENT_COST * math.prod(logits.shape), *logits.shape[1:], logits)
    return logits


class ShortlistOutput(nn.Module):
    """The `common` tokens are one matmul for the whole batch. Each sentence adds a small one for its own candidates."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: int, common: Ints) -> None:
        super().__init__()
        self.precision = precision
        self.common = common
        self.quantized = quantize_weights(weight, bias, precision)
        self.common_panels = self._gather_panels(common)
        self.tokens_key = nn.Identity()  # only a key to the cache

    def restrict(self, cache: Cache, candidates: Ints) -> None:
        """Allow each sentence its `candidates` [sentences, any] too, none of which is common."""
        common = np.broadcast_to(self.common, (len(candidates), len(self.common)))
        tokens = np.concatenate([common, candidates], axis=1, dtype=np.int64)
        cache.sentence_states[self] = self._gather_panels(candidates)
        cache.sentence_states[self.tokens_key] = torch.from_numpy(tokens)

    def __call__(self, states: TensorLike, cache: Cache) -> DeferredTensor:
        assert cache.beams
        tape = current_tape()
        sentences, rows, _ = states.shape
        tokens = cache.sentence_states[self.tokens_key]
        live_ids = torch.from_numpy(cache.beams.live_ids)
        common_count = len(self.common)
        list_size = tokens.shape[1]
        vocabulary_size = len(self.quantized)

        inputs = quantize_inputs(states, self.precision)
        logits = tape.empty(sentences, rows, list_size)
        candidate_panels = cache.sentence_states[self]
        matmul(self.precision, inputs, self.common_panels, common_count, logits)
        matmul(self.precision, inputs, candidate_panels, list_size - common_count, logits, common_count, live_ids)
        out = tape.empty(sentences, rows, vocabulary_size)
        scores = packed_log_softmax(logits)
        operands = (rows, list_size, scores, live_ids, tokens, vocabulary_size, out)
        tape.add(kernels.scatter_shortlist, ELEMENT_COST * math.prod(out.shape), *operands)
        return out

    def _gather_panels(self, tokens: Ints) -> Tensor:
        return as_panels(torch.from_numpy(self.quantized.numpy().take(tokens, axis=0))).contiguous()
