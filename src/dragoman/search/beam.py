"""Batched beam search. With a beam of one it is greedy search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS, SPECIALS
from dragoman.search.beam_kernels import Scores, extend, settle

_ROWS_FOR_FREE = 24


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Without BOS and EOS."""
    total: float
    """The scorer's sum over the tokens and EOS."""
    score: float
    """`total / length ** length_penalty`, EOS counted."""


@dataclass(frozen=True)
class BeamSearch:
    """A sentence is done when its best open hypothesis, as it stands, is not among the `beam` best that ended.

    If only the `needed` best are wanted, it is done as soon as no way of going on could change those.
    """

    scorer: Scorer[Any]
    device: torch.device
    beam: int
    length_penalty: float = 1.0
    needed: int | None = None

    @torch.inference_mode()
    def __call__(self, sources: Ragged, limits: Sequence[int]) -> list[list[Hypothesis]]:
        """For each source, the hypotheses that ended, the best first. None is longer than its limit.

        Each sentence is searched on its own terms, so its result does not depend on the batch.
        """
        finished: list[list[Hypothesis]] = [[] for _ in limits]
        finished_scores = np.full((len(limits), self.beam), -np.inf)  # the best first
        rules = (np.array(limits, np.int64), finished_scores, float(self.length_penalty), self.needed or self.beam)
        state = self.scorer.start(sources)
        active = np.arange(len(sources), dtype=np.int64)
        # A few dead hypotheses cost less than a first step with a shape of its own, which is recorded apart.
        hypotheses = self.beam if len(active) * self.beam <= _ROWS_FOR_FREE else 1
        self.scorer.select(state, active, np.zeros((len(active), hypotheses), np.int64))
        prefixes: Ints = np.full((len(active), hypotheses, 1), BOS, np.int64)  # [active, hypotheses, length]
        totals: Scores = np.zeros((len(active), hypotheses), np.float32)  # [active, hypotheses]
        totals[:, 1:] = -np.inf
        while len(active):
            latest = torch.from_numpy(prefixes[:, :, -1]).to(self.device)
            scores, tokens = self._on_host(self.scorer.step(state, latest))
            length = prefixes.shape[2]  # of a hypothesis that ends here, EOS counted
            endings = totals + scores[:, :, EOS]
            totals, parents, extended = self._best_extensions(scores, tokens, totals, prefixes)
            ended, going = settle(totals, endings, length, active, *rules)
            for row, hypothesis in ended:
                total = endings.item(row, hypothesis)
                found = Hypothesis(prefixes[row, hypothesis, 1:].tolist(), total, total / length**self.length_penalty)
                finished[active[row]].append(found)
            prefixes, kept = extended, np.array(going, np.int64)
            if len(going) < len(active):
                active, totals, parents, prefixes = active[kept], totals[kept], parents[kept], prefixes[kept]
            if len(active):
                self.scorer.select(state, kept, parents)
        return [sorted(own, key=lambda hypothesis: -hypothesis.score) for own in finished]

    def _best_extensions(
        self, scores: Scores, tokens: Ints | None, totals: Scores, prefixes: Ints
    ) -> tuple[Scores, Ints, Ints]:
        """Their totals, parents and prefixes, each [active, at most `beam`, ...], the best first."""
        active, hypotheses, length = prefixes.shape
        shape = (active, min(self.beam, hypotheses * scores.shape[2]))
        best = np.empty(shape, np.float32), np.empty(shape, np.int64), np.empty((*shape, length + 1), np.int64)
        extend(scores, tokens, totals, prefixes, *best)
        return best

    def _on_host(self, scores: Tensor) -> tuple[Scores, Ints | None]:
        return (scores.numpy(), None) if scores.is_cpu else best_columns(scores, self.beam)


def best_columns(scores: Tensor, count: int) -> tuple[Scores, Ints]:
    """The special tokens' scores and the `count` best others, and which tokens those are.

    They are all that search can use, and all that need leave a GPU.
    """
    best = scores[:, :, SPECIALS:].topk(min(count, scores.shape[2] - SPECIALS), sorted=False).indices + SPECIALS
    tokens = torch.cat([torch.arange(SPECIALS, device=scores.device).expand(*best.shape[:2], -1), best], dim=2)
    return scores.gather(2, tokens).cpu().numpy(), tokens.cpu().numpy()
