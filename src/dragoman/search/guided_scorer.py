"""Guidance as a scorer, for the networks that run in torch and for ensembles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.nn.packed.logits import Logits
from dragoman.search.guidance import Guidance, describe_choices
from dragoman.search.guidance_kernels import PackedGuidance
from dragoman.search.log_linear import force_by_steps


@dataclass
class GuidedState:
    """The state of the scorer that is guided, and what guidance remembers of each hypothesis."""

    inner: Any
    sentences: Ints
    """The row in the guidance of each sentence that is left."""
    prefixes: Ints  # [sentences, hypotheses, length]
    guidance: PackedGuidance | None = None


class GuidedScorer:
    """A `Scorer` that guides another, whose scores must be log-probabilities. Its sources are those of `guidance`."""

    def __init__(self, scorer: Scorer[Any], guidance: Guidance, device: torch.device) -> None:
        self._scorer = scorer
        self._guidance = guidance
        self._device = device

    def start(self, sources: Ragged) -> GuidedState:
        prefixes = np.empty((len(sources), 1, 0), np.int64)
        return GuidedState(self._scorer.start(sources), np.arange(len(sources)), prefixes)

    def step(self, state: GuidedState, tokens: Tensor) -> Tensor:
        network_scores = self._scorer.step(state.inner, tokens).float().cpu()
        state.prefixes = np.concatenate([state.prefixes, tokens.cpu().numpy()[:, :, None]], axis=2)
        sentence_count, hypotheses, length = state.prefixes.shape
        rows = np.arange(sentence_count * hypotheses)
        scores = network_scores.numpy().reshape(len(rows), -1)
        prefix_bounds = length * (rows[:, None] + (0, 1))
        sentences = state.sentences.repeat(hypotheses)
        state.guidance = state.guidance or self._guidance.pack(scores.shape[1])
        prefixes = state.prefixes.reshape(-1)
        choices = describe_choices(state.guidance, sentences, prefixes, prefix_bounds, Logits.of(scores), rows)
        bonuses, log_sums = choices.rescore(self._guidance.weights)
        scores[rows[:, None], choices.tokens] += bonuses
        scores -= log_sums[:, None]
        return torch.from_numpy(scores).view(network_scores.shape).to(self._device)

    def select(self, state: GuidedState, sentences: Ints, parents: Ints) -> None:
        self._scorer.select(state.inner, sentences, parents)
        state.sentences = state.sentences[sentences]
        state.prefixes = state.prefixes[sentences[:, None], parents]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return force_by_steps(self, sources, targets, self._device)
