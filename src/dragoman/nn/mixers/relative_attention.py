"""Transformer-XL attends by relative position, across segments (Dai et al. 2019)."""

import torch
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.positions import sinusoids


class RelativeAttention(Mixer):
    """This is causal attention to the last `memory_length` positions, scored by their content and their distance.

    It leaves its latest keys and values in the cache, and a later call with that cache goes on from them. Since
    each position sees equally far back, where a text is cut into calls changes nothing.
    """

    def __init__(self, width: int, heads: int, memory_length: int) -> None:
        super().__init__()
        self.heads = heads
        self.memory_length = memory_length
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.distance_key = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(width))  # u in the paper
        self.distance_bias = nn.Parameter(torch.zeros(width))  # v in the paper
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        queries = self.query(x)
        keys_values = self.key_value(x)
        if beams := cache.plain_beams:
            beams.remember(self, keys_values)
            distances = range(min(beams.length, self.memory_length + 1))[::-1]
            keys_values = beams.recall(self, distances)
            context = self._attend(queries.flatten(0, 1)[:, None], keys_values.flatten(0, 1))
            return self.output(context.view_as(queries))
        if self in cache.sentence_states:
            keys_values = torch.cat([cache.sentence_states[self], keys_values], dim=1)
        cache.sentence_states[self] = keys_values[:, -self.memory_length :].detach()
        return self.output(self._attend(queries, keys_values))

    def _attend(self, queries: Tensor, keys_values: Tensor) -> Tensor:
        """Attend from `queries` [rows, time, width], the last positions of `keys_values` [rows, keys, 2 × width]."""
        _, time, width = queries.shape
        positions = torch.arange(keys_values.shape[1], device=keys_values.device)
        max_distance = min(len(positions) - 1, self.memory_length)
        scale = (width // self.heads) ** -0.5
        keys, values = map(self._split_heads, keys_values.chunk(2, dim=2))
        distance_embeddings = sinusoids(max_distance, width, keys_values.device)[None, : max_distance + 1]
        distance_keys = self.distance_key(distance_embeddings.to(self.content_bias))
        by_content = self._split_heads((queries + self.content_bias) * scale) @ keys.mT  # [rows, heads, time, keys]
        by_distance = self._split_heads((queries + self.distance_bias) * scale) @ self._split_heads(distance_keys).mT
        distances = positions[-time:, None] - positions
        scores = by_content + by_distance.gather(3, distances.clamp(0, max_distance).expand_as(by_content))
        scores += torch.where((distances < 0) | (distances > max_distance), -torch.inf, 0)
        return (scores.softmax(dim=3) @ values).transpose(1, 2).flatten(2)

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [rows, heads, time, head width]
