"""The Transformer's mixers."""

from functools import partial

import torch
from torch import Tensor, nn

from dragoman.nn.attend import Attend
from dragoman.nn.mixer import Cache, Mixer


class SelfAttention(Mixer):
    def __init__(self, width: int, heads: int, head_width: int, *, causal: bool, biases: bool = False) -> None:
        super().__init__()
        self.causal = causal
        self.query_key_value = nn.Linear(width, 3 * heads * head_width, biases)
        self.attend = Attend(heads, head_width)
        self.output = nn.Linear(heads * head_width, width, biases)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        projected = self.query_key_value(x)  # [sentences, time, 3 × heads × head width]
        if cache.beams:
            return self.output(self.attend.to_history(projected, cache.beams, cache.distance_bias))
        if self.causal:
            visible = torch.arange(1, x.shape[1] + 1, device=x.device)[None]
        else:
            assert cache.lengths is not None
            visible = cache.lengths[:, None]
        return self.output(self.attend(projected, projected, visible, cache.distance_bias))


class CrossAttention(Mixer):
    """Attention to the encoder's output, whose keys and values are computed once for each sentence."""

    def __init__(self, width: int, heads: int, head_width: int, *, biases: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, heads * head_width, biases)
        self.key_value = nn.Linear(width, 2 * heads * head_width, biases)
        self.attend = Attend(heads, head_width)
        self.output = nn.Linear(heads * head_width, width, biases)

    def begin(self, cache: Cache) -> None:
        cache.of_sentences[self] = self.key_value(cache.memory)  # [sentences, source time, 2 × heads × head width]

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.memory_lengths is not None
        # Queries do not see each other, so hypotheses can stand where positions do, and share the memory.
        queries, memory, visible = self.query(x), cache.of_sentences[self], cache.memory_lengths[:, None]
        if cache.attention is not None:
            cache.attention.append(partial(self._weights, queries, memory, visible))
        return self.output(self.attend(queries, memory, visible, beams=cache.beams))

    def _weights(self, queries: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        """The mean of the heads'. A packed layer's result is no tensor, and can be read only after its tape."""
        queries, memory = (x if isinstance(x, Tensor) else torch.from_numpy(x.numpy()) for x in (queries, memory))
        query, key = (x.float().unflatten(2, (self.heads, -1)) for x in (queries, memory.chunk(2, dim=2)[0]))
        scores = torch.einsum("sqhc,skhc->hsqk", query, key) / query.shape[3] ** 0.5
        is_padding = torch.arange(key.shape[1], device=key.device) >= visible
        return scores.masked_fill(is_padding[:, None], -torch.inf).softmax(dim=3).mean(dim=0)
