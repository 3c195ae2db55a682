"""The Transformer's mixers."""

import torch
from torch import Tensor, nn

from dragoman.nn.attend import attend
from dragoman.nn.mixer import Cache, Mixer


class SelfAttention(Mixer):
    def __init__(self, width: int, heads: int, *, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        rows, time, width = x.shape
        memory = projected = self.query_key_value(x)  # [rows, time, 3 × width]
        if not self.causal:
            lengths = torch.full((rows,), time, device=x.device) if cache.lengths is None else cache.lengths
            visible = lengths[:, None]
        else:
            history = cache.extend(self, projected[..., width:])  # [rows, position + time, 2 × width]
            memory = history if cache.position else projected
            visible = torch.arange(cache.position + 1, cache.position + time + 1, device=x.device)[None]
        return self.output(attend(projected, memory, visible, self.heads, width))


class CrossAttention(Mixer):
    """Attention to the encoder's output, whose keys and values are computed once for each sentence."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.memory is not None and cache.memory_lengths is not None
        if self not in cache.of_sentences:
            cache.of_sentences[self] = self.key_value(cache.memory)  # [sentences, source time, 2 × width]
        memory, width = cache.of_sentences[self], x.shape[-1]
        # Queries do not see each other, so a sentence's hypotheses can share its row.
        queries = self.query(x).view(len(memory), -1, width)
        blended = attend(queries, memory, cache.memory_lengths[:, None], self.heads, width)
        return self.output(blended.reshape(x.shape))
