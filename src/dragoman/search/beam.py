"""Batched beam search. With a beam of one it is greedy search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    """Without BOS and EOS."""
    total: float
    """The scorer's sum over the tokens and EOS."""
    score: float
    """`total / length ** length_penalty`, EOS counted."""


@dataclass(frozen=True)
class BeamSearch:
    scorer: Scorer[Any]
    device: torch.device
    beam: int
    length_penalty: float = 1.0

    @torch.inference_mode()
    def __call__(self, sources: Ragged, limits: Sequence[int]) -> list[list[Hypothesis]]:
        """For each source, the hypotheses that ended, the best first. None is longer than its limit.

        Each sentence is searched on its own terms, so its result does not depend on the batch.
        """
        finished: list[list[Hypothesis]] = [[] for _ in limits]
        state = self.scorer.start(sources)
        active = list(range(len(sources)))
        prefixes = torch.full((len(active), 1, 1), BOS, device=self.device)  # [active, hypotheses, length]
        totals = torch.zeros(len(active), 1, device=self.device)  # [active, hypotheses]
        while active:
            scores = self.scorer.step(state, prefixes[:, :, -1])  # [active, hypotheses, vocabulary]
            length = prefixes.shape[2]  # of a hypothesis that ends here, EOS counted
            endings = totals + scores[:, :, EOS]
            scores[:, :, EOS] = -torch.inf
            totals, parents, tokens = self._best_extensions(totals, scores)

            # A hypothesis may end if that is among the `beam` best things to do, or if it has to.
            must_end = torch.tensor([length > limits[sentence] for sentence in active], device=self.device)
            cutoff = torch.cat([totals, endings], dim=1).topk(min(self.beam, totals.shape[1] + 1)).values[:, -1:]
            ends = ((endings >= cutoff) | must_end[:, None]) & endings.isfinite()
            ended = zip(ends.nonzero()[:, 0].tolist(), prefixes[ends].tolist(), endings[ends].tolist(), strict=True)
            for row, prefix, total in ended:
                self._add(finished[active[row]], Hypothesis(prefix[1:], total, self._score(total, length)))

            going = [
                row
                for row, (sentence, total) in enumerate(zip(active, totals[:, 0].tolist(), strict=True))
                if length <= limits[sentence] and self._promising(total, length, finished[sentence])
            ]
            active = [active[row] for row in going]
            if active:
                kept = torch.tensor(going, device=self.device)
                totals, parents, tokens = totals[kept], parents[kept], tokens[kept]
                prefixes = torch.cat([prefixes[kept[:, None], parents], tokens[:, :, None]], dim=2)
                self.scorer.select(state, kept, parents)
        return finished

    def _best_extensions(self, totals: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Their totals, parents and tokens, each [active, at most `beam`], the best first."""
        vocabulary = scores.shape[2]
        candidates = scores.add_(totals[:, :, None]).flatten(1)
        best, index = candidates.topk(min(self.beam, candidates.shape[1]))
        return best, index // vocabulary, index % vocabulary

    def _score(self, total: float, length: int) -> float:
        return total / length**self.length_penalty

    def _add(self, finished: list[Hypothesis], hypothesis: Hypothesis) -> None:
        finished.append(hypothesis)
        finished.sort(key=lambda other: -other.score)

    def _promising(self, total: float, length: int, finished: list[Hypothesis]) -> bool:
        """Whether the best unfinished hypothesis, as it stands, would make the list of finished ones."""
        if len(finished) < self.beam:
            return total > -torch.inf
        return self._score(total, length) > finished[self.beam - 1].score
