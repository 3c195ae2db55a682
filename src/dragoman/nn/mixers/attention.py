"""The Transformer has multi-head self-attention and cross-attention (Vaswani et al. 2017)."""

from functools import partial

import torch
from torch import Tensor

from dragoman.nn.dot_product_attention import DotProductAttention
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.linear import Linear


class SelfAttention(Mixer):
    """Each position attends to its own sequence, or if `causal` only to itself and the positions before."""

    def __init__(self, width: int, heads: int, head_width: int, *, causal: bool, biases: bool = False) -> None:
        super().__init__()
        self.causal = causal
        self.query_key_value = Linear(width, 3 * heads * head_width, biases)
        self.attend = DotProductAttention(heads, head_width)
        self.output = Linear(heads * head_width, width, biases)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        projected = self.query_key_value(x)  # [sentences, time, 3 × heads × head width]
        if cache.beams:
            return self.output(self.attend.step(projected, cache.beams, cache.position_bias))
        if self.causal:
            key_lengths = torch.arange(1, x.shape[1] + 1, device=x.device)[None]
        else:
            assert cache.lengths is not None
            key_lengths = cache.lengths[:, None]
        return self.output(self.attend(projected, projected, key_lengths, cache.position_bias))


class CrossAttention(Mixer):
    """Each position attends to the encoder's output, whose keys and values are computed once for each sentence."""

    def __init__(self, width: int, heads: int, head_width: int, *, biases: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, heads * head_width, biases)
        self.key_value = Linear(width, 2 * heads * head_width, biases)
        self.attend = DotProductAttention(heads, head_width)
        self.output = Linear(heads * head_width, width, biases)

    def init_cache(self, cache: Cache) -> None:
        cache.sentence_states[self] = self.key_value(cache.memory)  # [sentences, source time, 2 × heads × head width]

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.memory_lengths is not None
        # Queries do not see each other, so hypotheses can stand where positions do, and share the memory.
        queries = self.query(x)
        keys_values = cache.sentence_states[self]
        key_lengths = cache.memory_lengths[:, None]
        if cache.attention is not None:
            cache.attention.append(partial(self._attention_weights, queries, keys_values, key_lengths))
        return self.output(self.attend(queries, keys_values, key_lengths, beams=cache.beams))

    def _attention_weights(self, queries: Tensor, keys_values: Tensor, key_lengths: Tensor) -> Tensor:
        """Return the mean of the heads' attention weights: [sentences, time, source time]."""
        keys, _ = keys_values.chunk(2, dim=2)
        query = queries.float().unflatten(2, (self.heads, -1))
        key = keys.float().unflatten(2, (self.heads, -1))
        scores = torch.einsum("sqhc,skhc->hsqk", query, key) / query.shape[3] ** 0.5
        is_padding = torch.arange(key.shape[1], device=key.device) >= key_lengths
        return scores.masked_fill(is_padding[:, None], -torch.inf).softmax(dim=3).mean(dim=0)
