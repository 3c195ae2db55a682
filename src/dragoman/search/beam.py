"""Batched beam search under any scorer. With a beam of one it is greedy search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS, SPECIALS
from dragoman.nn.packed.logits import Logits
from dragoman.search.beam_kernels import (
    EXTENSION,
    BeamOptions,
    Hypothesis,
    Scores,
    clear_beam,
    offer_extensions,
    settle_step,
)


@dataclass(frozen=True)
class BeamSearch:
    """Beam search over a batch of sentences, which take their steps together."""

    scorer: Scorer[Any]
    device: torch.device
    options: BeamOptions

    @torch.inference_mode()
    def __call__(self, sources: Ragged, max_lengths: Sequence[int]) -> list[list[Hypothesis]]:
        """Return the finished hypotheses of each source, the best first. None is longer than its maximum length.

        Each sentence is searched on its own terms, so its result does not depend on the batch.
        """
        options = self.options
        finished: list[list[Hypothesis]] = [[] for _ in max_lengths]
        finished_scores = np.full((len(sources), options.beam), -np.inf)
        limits = np.array(max_lengths, np.int64)
        state = self.scorer.start(sources)
        active = np.arange(len(sources))
        prefixes: Ints = np.full((len(active), 1, 1), BOS, np.int64)  # [active, hypotheses, length]
        totals: Scores = np.zeros((len(active), 1), np.float32)  # [active, hypotheses]
        while len(active):
            last_tokens = torch.from_numpy(prefixes[:, :, -1]).to(self.device)
            scores, tokens = self._to_host(self.scorer.step(state, last_tokens))
            length = prefixes.shape[2]  # that of a hypothesis that ends here, with EOS
            eos_totals = totals + scores[:, :, EOS]
            extensions = np.empty((len(active), min(options.beam, scores[0].size)), EXTENSION)
            sizes = np.empty(len(active), np.int64)
            logits = Logits.of(scores.reshape(totals.size, -1))
            _step(options, logits, totals, extensions, eos_totals, finished_scores, length, limits, sizes)
            for row, column in np.argwhere(eos_totals > -np.inf).tolist():
                total = eos_totals.item(row, column)
                score = total / length**options.length_penalty
                finished[active[row]].append(Hypothesis(prefixes[row, column, 1:].tolist(), total, score))

            kept = np.flatnonzero(sizes)
            extensions = extensions[kept]
            parents = extensions["parent"].astype(np.int64)
            columns = extensions["column"]
            next_tokens = columns if tokens is None else tokens[kept[:, None], parents, columns]
            prefixes = np.dstack([prefixes[kept[:, None], parents], next_tokens])
            totals = np.where(np.arange(parents.shape[1]) < sizes[kept, None], extensions["total"], -np.inf)
            active, finished_scores, limits = (array[kept] for array in (active, finished_scores, limits))
            if len(active):
                self.scorer.select(state, kept, parents)
        return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score) for hypotheses in finished]

    def _to_host(self, scores: Tensor) -> tuple[Scores, Ints | None]:
        return (scores.numpy(), None) if scores.is_cpu else top_k_tokens(scores, self.options.beam)


@kernel
def _step(
    options: BeamOptions,
    logits: Logits,
    totals: Scores,
    extensions: Array,
    eos_totals: Scores,
    finished_scores: Scores,
    length: int,
    max_lengths: Ints,
    sizes: Ints,
) -> None:
    """Fill in each sentence's `extensions`, and in `sizes` how many of them go on."""
    sentences, hypotheses = totals.shape
    for sentence in range(sentences):
        beam = extensions[sentence]
        clear_beam(beam)
        for parent in range(hypotheses):
            row = sentence * hypotheses + parent
            offer_extensions(beam, parent, totals[sentence, parent], logits.scores[row], logits.maxima[row])
        sizes[sentence] = settle_step(
            options, beam, eos_totals[sentence], finished_scores[sentence], length, max_lengths[sentence]
        )


def top_k_tokens(scores: Tensor, k: int) -> tuple[Scores, Ints]:
    """Return the scores and the ids of the special tokens and of the `k` best others.

    They are all that search can use, and so all that need leave a GPU.
    """
    sentences, hypotheses, vocabulary_size = scores.shape
    best = scores[:, :, SPECIALS:].topk(min(k, vocabulary_size - SPECIALS), sorted=False).indices + SPECIALS
    specials = torch.arange(SPECIALS, device=scores.device).expand(sentences, hypotheses, -1)
    tokens = torch.cat([specials, best], dim=2)
    return scores.gather(2, tokens).cpu().numpy(), tokens.cpu().numpy()
