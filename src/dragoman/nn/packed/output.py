"""From a decoder's states to log-probabilities: over the whole vocabulary, or over each sentence's shortlist."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ints
from dragoman.nn.mixer import Cache
from dragoman.nn.packed import row_kernels as kernels
from dragoman.nn.packed.buffers import Pending, Value
from dragoman.nn.packed.matmul import ROW_COST, PackedLayer, as_panels, as_words, multiply, prepare
from dragoman.nn.packed.selection import pack_linear
from dragoman.nn.packed.tape import current_tape


class PackedOutput(PackedLayer):
    def __init__(self, weight: Tensor, bias: Tensor | None, form: int) -> None:
        super().__init__()
        self.project = pack_linear(weight, bias, form)

    def __call__(self, states: Value) -> Pending:
        return _log_softmax(self.project(states))


class ShortlistOutput(PackedLayer):
    """The `common` tokens are one product for the whole batch. Each sentence adds a small one of its own."""

    def __init__(self, weight: Tensor, bias: Tensor | None, form: int, common: Ints) -> None:
        super().__init__()
        self.form, self.common, self.words = form, common, as_words(weight, bias, form)
        self.common_panels = self._panels(common)
        self.tokens = nn.Identity()  # only a key to the cache

    def restrict(self, cache: Cache, own: Ints) -> None:
        """Allow each sentence the tokens `own` [sentences, any] too, none of which is common."""
        common = np.broadcast_to(self.common, (len(own), len(self.common)))
        cache.of_sentences[self] = self._panels(own)
        cache.of_sentences[self.tokens] = torch.from_numpy(np.concatenate([common, own], axis=1, dtype=np.int64))

    def __call__(self, states: Value, cache: Cache) -> Pending:
        assert cache.beams
        tape, (sentences, per, _), inputs = current_tape(), states.shape, prepare(states, self.form)
        tokens, slots = cache.of_sentences[self.tokens], torch.from_numpy(cache.beams.slots)
        common, listed, vocabulary = len(self.common), tokens.shape[1], len(self.words)
        logits = tape.empty(sentences, per, listed)
        multiply(self.form, inputs, self.common_panels, common, logits)
        multiply(self.form, inputs, cache.of_sentences[self], listed - common, logits, common, slots)
        out = tape.empty(sentences, per, vocabulary)
        operands = (per, listed, _log_softmax(logits), slots, tokens, vocabulary, out)
        tape.add(kernels.spread, ROW_COST * math.prod(out.shape), *operands)
        return out

    def _panels(self, tokens: Ints) -> Tensor:
        return as_panels(torch.from_numpy(self.words.numpy().take(tokens, axis=0))).contiguous()


def _log_softmax(logits: Pending) -> Pending:
    current_tape().add(kernels.log_softmax, 3 * ROW_COST * math.prod(logits.shape), *logits.shape[1:], logits)
    return logits
