"""Drawing from a scorer, token by token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.search_methods import Sampling
from dragoman.core.vocabulary import BOS, EOS
from dragoman.search.beam import Hypothesis


@dataclass(frozen=True)
class Sampler:
    scorer: Scorer[Any]
    device: torch.device
    method: Sampling
    draws: int = 1
    length_penalty: float = 1.0

    @torch.inference_mode()
    def __call__(self, sources: Ragged, limits: Sequence[int], numbers: Sequence[int]) -> list[list[Hypothesis]]:
        """For each source, `draws` independent hypotheses, the best first. One that reaches its limit ends there.

        A sentence's luck follows from the seed and its number, and so does not depend on the batch.
        """
        rngs = [np.random.default_rng([self.method.seed, number]) for number in numbers]
        finished: list[list[Hypothesis]] = [[] for _ in limits]
        state, active, shape = self.scorer.start(sources), np.arange(len(limits)), (len(limits), self.draws)
        self.scorer.select(state, active, np.zeros(shape, np.int64))
        prefixes, totals = np.full((*shape, 1), BOS), np.zeros(shape)  # [active, draws, length], [active, draws]
        while len(active):
            scores = self.scorer.step(state, torch.from_numpy(prefixes[:, :, -1]).to(self.device)).cpu()
            luck = torch.from_numpy(np.stack([rngs[sentence].random(self.draws) for sentence in active]))
            tokens = draw(scores, luck, self.method).numpy()
            length, is_open = prefixes.shape[2], prefixes[..., -1] != EOS
            tokens[~is_open | (length > np.take(limits, active))[:, None]] = EOS
            totals += np.take_along_axis(scores.numpy(), tokens[:, :, None], axis=2)[:, :, 0]
            for row, column in np.argwhere(is_open & (tokens == EOS)):
                total = totals.item(row, column)
                found = Hypothesis(prefixes[row, column, 1:].tolist(), total, total / length**self.length_penalty)
                finished[active[row]].append(found)
            kept = np.flatnonzero((tokens != EOS).any(axis=1))
            active, totals, prefixes = active[kept], totals[kept], np.dstack([prefixes, tokens])[kept]
            if len(active):
                self.scorer.select(state, kept, np.tile(np.arange(self.draws), (len(kept), 1)))
        return [sorted(own, key=lambda hypothesis: -hypothesis.score) for own in finished]


def draw(scores: Tensor, luck: Tensor, method: Sampling) -> Tensor:
    """A column for each row of `scores` [..., vocabulary], given `luck` [...] from [0, 1)."""
    tokens = None
    if method.top_k or method.top_p < 1:
        scores, tokens = scores.topk(min(method.top_k or scores.shape[-1], scores.shape[-1]))
    weights = ((scores - scores.amax(dim=-1, keepdim=True)).double() / method.temperature).exp()
    sums = weights.cumsum(dim=-1)
    last = torch.searchsorted(sums, method.top_p * sums[..., -1:])
    columns = torch.searchsorted(sums, luck[..., None] * sums.gather(-1, last), right=True).minimum(last)
    return (columns if tokens is None else tokens.gather(-1, columns))[..., 0]
