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
from dragoman.search.beam_kernels import Scores, extend_beam, finish_hypotheses

_MAX_PADDED_FIRST_ROWS = 24


class Hypothesis(NamedTuple):
    """A finished translation, as token ids."""

    tokens: list[int]
    """The token ids, without BOS and EOS."""
    log_probability: float
    """The scorer's sum over the tokens and EOS."""
    score: float
    """The length-normalised score, `total / length ** length_penalty`, where the length counts EOS."""


@dataclass(frozen=True)
class BeamSearch:
    """Beam search over a batch of sentences.

    A sentence is done when its best open hypothesis, as it stands, is not among the `beam` best finished ones.
    If only the `nbest` best are needed, it stops early, as soon as no continuation could change those.
    """

    scorer: Scorer[Any]
    device: torch.device
    beam: int
    length_penalty: float = 1.0
    nbest: int | None = None

    @torch.inference_mode()
    def __call__(self, sources: Ragged, max_lengths: Sequence[int]) -> list[list[Hypothesis]]:
        """Return the finished hypotheses of each source, the best first. None is longer than its maximum length.

        Each sentence is searched on its own terms, so its result does not depend on the batch.
        """
        finished: list[list[Hypothesis]] = [[] for _ in max_lengths]
        finished_scores = np.full((len(max_lengths), self.beam), -np.inf)  # the best first
        limits = np.array(max_lengths, np.int64)
        length_penalty = float(self.length_penalty)
        nbest = self.nbest or self.beam
        state = self.scorer.start(sources)
        active = np.arange(len(sources), dtype=np.int64)
        # A few dead hypotheses cost less than a first step with a shape of its own, which is recorded apart.
        first_width = self.beam if len(active) * self.beam <= _MAX_PADDED_FIRST_ROWS else 1
        self.scorer.select(state, active, np.zeros((len(active), first_width), np.int64))
        prefixes: Ints = np.full((len(active), first_width, 1), BOS, np.int64)  # [active, hypotheses, length]
        totals: Scores = np.zeros((len(active), first_width), np.float32)  # [active, hypotheses]
        totals[:, 1:] = -np.inf
        while len(active):
            last_tokens = torch.from_numpy(prefixes[:, :, -1]).to(self.device)
            scores, tokens = self._to_host(self.scorer.step(state, last_tokens))
            _, width, length = prefixes.shape  # the length is that of a hypothesis that ends here, with EOS
            eos_totals = totals + scores[:, :, EOS]

            shape = (len(active), min(self.beam, width * scores.shape[2]))
            next_totals: Scores = np.empty(shape, np.float32)
            parents: Ints = np.empty(shape, np.int64)
            next_prefixes: Ints = np.empty((*shape, length + 1), np.int64)
            extend_beam(scores, tokens, totals, prefixes, next_totals, parents, next_prefixes)

            ended, open_rows = finish_hypotheses(
                next_totals, eos_totals, length, active, limits, finished_scores, length_penalty, nbest
            )
            for row, column in ended:
                total = eos_totals.item(row, column)
                score = total / length**self.length_penalty
                finished[active[row]].append(Hypothesis(prefixes[row, column, 1:].tolist(), total, score))

            totals = next_totals
            prefixes = next_prefixes
            kept = np.array(open_rows, np.int64)
            if len(kept) < len(active):
                active = active[kept]
                totals = totals[kept]
                parents = parents[kept]
                prefixes = prefixes[kept]
            if len(active):
                self.scorer.select(state, kept, parents)
        return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score) for hypotheses in finished]

    def _to_host(self, scores: Tensor) -> tuple[Scores, Ints | None]:
        return (scores.numpy(), None) if scores.is_cpu else top_k_tokens(scores, self.beam)


def top_k_tokens(scores: Tensor, k: int) -> tuple[Scores, Ints]:
    """Return the scores and the ids of the special tokens and of the `k` best others.

    They are all that search can use, and so all that need leave a GPU.
    """
    sentences, hypotheses, vocabulary_size = scores.shape
    best = scores[:, :, SPECIALS:].topk(min(k, vocabulary_size - SPECIALS), sorted=False).indices + SPECIALS
    specials = torch.arange(SPECIALS, device=scores.device).expand(sentences, hypotheses, -1)
    tokens = torch.cat([specials, best], dim=2)
    return scores.gather(2, tokens).cpu().numpy(), tokens.cpu().numpy()
