"""Ancestral sampling with a temperature, top-k (Fan et al. 2018) and top-p (Holtzman et al. 2020) truncation."""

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
from dragoman.search.beam_kernels import Hypothesis


@dataclass(frozen=True)
class Sampler:
    """A decoder that draws independent `samples` of each sentence's translation, a token at a time."""

    scorer: Scorer[Any]
    device: torch.device
    method: Sampling
    samples: int = 1
    length_penalty: float = 1.0

    @torch.inference_mode()
    def __call__(
        self, sources: Ragged, max_lengths: Sequence[int], sentence_numbers: Sequence[int]
    ) -> list[list[Hypothesis]]:
        """Return the samples of each source, the best first. One that reaches its maximum length ends there.

        A sentence's random draws follow from the seed and its number, and so do not depend on the batch.
        """
        rngs = [np.random.default_rng([self.method.seed, number]) for number in sentence_numbers]
        finished: list[list[Hypothesis]] = [[] for _ in max_lengths]
        state = self.scorer.start(sources)
        active = np.arange(len(max_lengths))
        shape = (len(active), self.samples)
        self.scorer.select(state, active, np.zeros(shape, np.int64))
        prefixes = np.full((*shape, 1), BOS)  # [active, samples, length]
        totals = np.zeros(shape)  # [active, samples]
        while len(active):
            last_tokens = prefixes[:, :, -1]
            scores = self.scorer.step(state, torch.from_numpy(last_tokens).to(self.device)).cpu()
            uniforms = torch.from_numpy(np.stack([rngs[sentence].random(self.samples) for sentence in active]))
            tokens = sample_tokens(scores, uniforms, self.method).numpy()
            length = prefixes.shape[2]
            is_open = last_tokens != EOS
            must_end = length > np.take(max_lengths, active)
            tokens[~is_open | must_end[:, None]] = EOS
            totals += np.take_along_axis(scores.numpy(), tokens[:, :, None], axis=2)[:, :, 0]
            for row, column in np.argwhere(is_open & (tokens == EOS)):
                total = totals.item(row, column)
                score = total / length**self.length_penalty
                finished[active[row]].append(Hypothesis(prefixes[row, column, 1:].tolist(), total, score))
            kept = np.flatnonzero((tokens != EOS).any(axis=1))
            active = active[kept]
            totals = totals[kept]
            prefixes = np.dstack([prefixes, tokens])[kept]
            if len(active):
                self.scorer.select(state, kept, np.tile(np.arange(self.samples), (len(kept), 1)))
        return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score) for hypotheses in finished]


def sample_tokens(scores: Tensor, uniforms: Tensor, method: Sampling) -> Tensor:
    """Draw a token for each row of `scores` [..., vocabulary], by inverting the CDF at `uniforms` [...] from [0, 1)."""
    tokens = None
    if method.top_k or method.top_p < 1:
        vocabulary_size = scores.shape[-1]
        scores, tokens = scores.topk(min(method.top_k or vocabulary_size, vocabulary_size))
    weights = ((scores - scores.amax(dim=-1, keepdim=True)).double() / method.temperature).exp()
    cumulative = weights.cumsum(dim=-1)
    nucleus_end = torch.searchsorted(cumulative, method.top_p * cumulative[..., -1:])
    nucleus_mass = cumulative.gather(-1, nucleus_end)
    columns = torch.searchsorted(cumulative, uniforms[..., None] * nucleus_mass, right=True).minimum(nucleus_end)
    return (columns if tokens is None else tokens.gather(-1, columns))[..., 0]
