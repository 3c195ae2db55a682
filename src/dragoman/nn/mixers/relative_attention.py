"""The mixer of Transformer-XL (Dai et al. 2019)."""

import torch
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.positions import sinusoids


class RelativeAttention(Mixer):
    """Causal attention to the `memory` positions before, scored by their content and by their distance.

    It leaves its latest keys and values in the cache, and a later call with that cache goes on from them. Since
    each position sees equally far back, where a text is cut into calls changes nothing.
    """

    def __init__(self, width: int, heads: int, memory: int) -> None:
        super().__init__()
        self.heads, self.memory = heads, memory
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.distance_key = nn.Linear(width, width, bias=False)
        self.content_bias, self.distance_bias = (nn.Parameter(torch.zeros(width)) for _ in range(2))
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        queries, seen = self.query(x), self.key_value(x)
        if beams := cache.plain_beams:
            beams.remember(self, seen)
            seen = beams.recall(self, range(min(beams.length, self.memory + 1))[::-1])
            return self.output(self._attend(queries.flatten(0, 1)[:, None], seen.flatten(0, 1)).view_as(queries))
        if self in cache.of_sentences:
            seen = torch.cat([cache.of_sentences[self], seen], dim=1)
        cache.of_sentences[self] = seen[:, -self.memory :].detach()
        return self.output(self._attend(queries, seen))

    def _attend(self, queries: Tensor, seen: Tensor) -> Tensor:
        """`queries` [rows, time, width] stand at the last positions of `seen` [rows, keys, 2 × width]."""
        (_, time, width), positions = queries.shape, torch.arange(seen.shape[1], device=seen.device)
        reach, scale = min(len(positions) - 1, self.memory), (width // self.heads) ** -0.5
        keys, values = map(self._by_head, seen.chunk(2, dim=2))
        distance_keys = self.distance_key(sinusoids(reach, width, seen.device)[None, : reach + 1].to(self.content_bias))
        by_content = self._by_head((queries + self.content_bias) * scale) @ keys.mT  # [rows, heads, time, keys]
        by_distance = self._by_head((queries + self.distance_bias) * scale) @ self._by_head(distance_keys).mT
        distances = positions[-time:, None] - positions
        scores = by_content + by_distance.gather(3, distances.clamp(0, reach).expand_as(by_content))
        scores += torch.where((distances < 0) | (distances > reach), -torch.inf, 0)
        return (scores.softmax(dim=3) @ values).transpose(1, 2).flatten(2)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [rows, heads, time, head width]
