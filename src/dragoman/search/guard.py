"""The `GuardRules` as a scorer."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dragoman.core.kernels import Array, brief_kernel
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import PAD
from dragoman.search.guard_rules import GuardRules, list_forbidden
from dragoman.search.log_linear import force_by_steps


@dataclass
class GuardState:
    """What a `Guard` remembers of each sentence, and of each hypothesis."""

    licences: Array
    prefixes: Ints  # [sentences, hypotheses, length]


@dataclass(frozen=True, eq=False)
class Guard:
    """A `Constraint` that scores minus infinity for what its rules forbid, and zero for all else."""

    rules: GuardRules
    device: torch.device

    def start(self, sources: Ragged) -> GuardState:
        return GuardState(self.rules.licences(sources), np.empty((len(sources), 1, 0), np.int64))

    def step(self, state: GuardState, tokens: Tensor) -> Tensor:
        vocabulary_size = len(self.rules.tolerated_periods)
        return self.constrain(state, tokens, torch.zeros(*tokens.shape, vocabulary_size, device=self.device))

    def constrain(self, state: GuardState, tokens: Tensor, scores: Tensor) -> Tensor:
        state.prefixes = np.concatenate([state.prefixes, tokens.cpu().numpy()[:, :, None]], axis=2)
        forbidden = np.full((*tokens.shape, self.rules.max_forbidden), PAD, np.int64)
        _list_for_each(self.rules, state.licences, state.prefixes, forbidden)
        return scores.scatter_(2, torch.from_numpy(forbidden).to(self.device), -torch.inf)

    def select(self, state: GuardState, sentences: Ints, parents: Ints) -> None:
        state.licences = state.licences[sentences]
        state.prefixes = state.prefixes[sentences[:, None], parents]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return force_by_steps(self, sources, targets, self.device)


@brief_kernel
def _list_for_each(rules: GuardRules, licences: Array, prefixes: Ints, forbidden: Ints) -> None:
    for sentence in range(len(prefixes)):
        for hypothesis in range(prefixes.shape[1]):
            list_forbidden(rules, licences[sentence], prefixes[sentence, hypothesis], forbidden[sentence, hypothesis])
