"""Exact decoding (Stahlberg and Byrne 2019): a depth-first search that is pruned by the best finished score.

It descends with a block of prefixes at a time, since a network takes hardly longer for many than for one.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS
from dragoman.search.beam_kernels import Hypothesis, Scores

_MAX_BLOCK_PREFIXES = 1024
_MAX_BLOCK_SCORES = 2**22


class _Block(NamedTuple):
    """Prefixes of one length, which are expanded together."""

    prefixes: Ints
    """The tokens [prefixes, length], from BOS on."""
    totals: Scores
    parents: Ints
    """Each prefix's row in the block that it came from."""
    generation: int
    """How many blocks had been expanded when this one was made. The scorer's state fits it until the next is."""


@dataclass(frozen=True)
class ExactSearch:
    """A search of one sentence for the model's true `nbest` best translations, within `max_nodes` prefixes."""

    scorer: Scorer[Any]
    device: torch.device
    max_nodes: int
    length_penalty: float = 1.0
    nbest: int = 1

    @torch.inference_mode()
    def __call__(
        self, source: Sequence[int], max_length: int, initial: Sequence[Hypothesis]
    ) -> tuple[list[Hypothesis], bool]:
        """Return the best hypotheses, and whether the search finished before its nodes ran out.

        The `initial` hypotheses give the first lower bound. The better they are, the fewer prefixes are tried.
        """
        best = self._top_distinct(initial)
        nodes_left = self.max_nodes
        generation = 0
        state = None
        # No score is positive, so at best a prefix keeps its total up to the longest length allowed.
        max_normaliser = (max_length + 1) ** self.length_penalty
        stack = [_Block(np.full((1, 1), BOS), np.zeros(1), np.zeros(1, np.int64), generation=-1)]
        while stack:
            block = stack.pop()
            survives = block.totals > self._lower_bound(best) * max_normaliser
            prefixes = block.prefixes[survives]
            totals = block.totals[survives]
            parents = block.parents[survives]
            if not len(totals):
                continue
            nodes_left -= len(totals)
            if nodes_left < 0:
                return best, False
            if block.generation != generation:
                state, parents = self._rebuild_state(source, prefixes[:, :-1])
            scores = totals[:, None] + self._step(state, parents, prefixes[:, -1])  # [prefixes, vocabulary]
            generation += 1

            length = prefixes.shape[1]
            eos_scores = scores[:, EOS] / length**self.length_penalty
            finished = [
                Hypothesis(prefixes[row, 1:].tolist(), scores.item(row, EOS), eos_scores.item(row))
                for row in np.flatnonzero(eos_scores > self._lower_bound(best))
            ]
            best = self._top_distinct([*best, *finished])
            scores[:, EOS] = -np.inf
            if length <= max_length:
                threshold = self._lower_bound(best) * max_normaliser
                stack += reversed(_expand(prefixes, scores, threshold, nodes_left + 1, generation))
        return best, True

    def _top_distinct(self, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
        distinct = {tuple(hypothesis.tokens): hypothesis for hypothesis in reversed(hypotheses)}
        return heapq.nlargest(self.nbest, distinct.values(), key=lambda hypothesis: hypothesis.score)

    def _lower_bound(self, best: list[Hypothesis]) -> float:
        return best[-1].score if len(best) == self.nbest else -np.inf

    def _step(self, state: Any, parents: Ints, tokens: Ints) -> Scores:
        self.scorer.select(state, np.zeros(1, np.int64), parents[None])
        return self.scorer.step(state, torch.tensor(tokens[None], device=self.device))[0].cpu().numpy()

    def _rebuild_state(self, source: Sequence[int], prefixes: Ints) -> tuple[Any, Ints]:
        """Return a state that has read `prefixes`, and the row of each in it. What they share is read once."""
        state = self.scorer.start(Ragged.from_rows([source]))
        rows = np.zeros(len(prefixes), np.int64)
        for tokens in prefixes.T:
            # A branch is a parent's row in the high half, and a token in the low half.
            branches, rows = np.unique(rows << 32 | tokens, return_inverse=True)
            self._step(state, branches >> 32, branches & 0xFFFFFFFF)
        return state, rows


def _expand(prefixes: Ints, scores: Scores, threshold: float, max_count: int, generation: int) -> list[_Block]:
    """Return the extensions that score above `threshold`, the best first.

    Any beyond the `max_count` best would be pruned, or the nodes would run out before their turn.
    """
    vocabulary_size = scores.shape[1]
    cells = np.flatnonzero(scores > threshold)
    cells = cells[np.argsort(-scores.ravel()[cells])[:max_count]]
    block_size = int(np.clip(_MAX_BLOCK_SCORES // vocabulary_size, 1, _MAX_BLOCK_PREFIXES))
    blocks = []
    for start in range(0, len(cells), block_size):
        rows, tokens = np.divmod(cells[start : start + block_size], vocabulary_size)
        blocks.append(_Block(np.c_[prefixes[rows], tokens], scores[rows, tokens], rows, generation))
    return blocks
