"""A scorer that forbids the ways in which weak models fail."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD, UNK

_LONGEST_LOOP = 16


@dataclass
class GuardState:
    may_repeat: Tensor  # [sentences, 1, 1]
    spent: Tensor  # [sentences, hypotheses, slots]: the source lacks the slot, or it has been written
    recent: Tensor  # [sentences, hypotheses, periods]: the last tokens, the latest first
    echoes: Tensor  # the same shape: how many tokens in a row have equalled the one a period before


class Guard:
    """Scores zero for what is allowed, and minus infinity for:

    - special tokens, and an empty translation;
    - a slot that the source lacks, or one that has been written already;
    - saying the same tokens twice running, unless the source repeats itself so, or the training text does.
    """

    def __init__(
        self, vocabulary: int, slots: range, doubles: Collection[int], inner: Collection[int], device: torch.device
    ) -> None:
        """`doubles` may stand twice running, like `die die`. `inner` tokens do not end a word."""
        self._vocabulary, self._slots, self._device = vocabulary, slots, device
        self._is_double, self._is_inner = torch.zeros(2, vocabulary, dtype=torch.bool, device=device)
        self._is_double[list(doubles)] = True
        self._is_inner[[token for token in inner if token < vocabulary]] = True
        self._inner = set(inner)
        self._periods = torch.arange(1, _LONGEST_LOOP + 1, device=device)

    def start(self, sources: Ragged) -> GuardState:
        rows = [row.tolist() for row in sources]
        may_repeat = torch.tensor([self._repeats_itself(row) for row in rows], device=self._device)
        lacks = [[[slot not in row for slot in self._slots]] for row in rows]
        recent = torch.full((len(rows), 1, _LONGEST_LOOP), PAD, device=self._device)
        spent = torch.tensor(lacks, dtype=torch.bool, device=self._device)
        return GuardState(may_repeat[:, None, None], spent, recent, torch.zeros_like(recent))

    def step(self, state: GuardState, tokens: Tensor) -> Tensor:
        latest, slots = tokens[:, :, None], self._slots
        state.echoes = (state.echoes + 1) * (state.recent == latest)
        state.recent = torch.cat([latest, state.recent[:, :, :-1]], dim=2)
        state.spent = state.spent | (latest == torch.arange(slots.start, slots.stop, device=self._device))

        # The token one period back would extend that period's echo. Within a word one full echo is
        # ordinary spelling ("ss", "anana"), so there, as for the doubles, it takes two to forbid it.
        lenient = self._is_inner[state.recent] & (self._periods <= 2)
        lenient |= self._is_double[state.recent] & (self._periods == 1)
        stutters = (state.echoes + 1 >= self._periods * (1 + lenient)) & ~state.may_repeat

        scores = torch.zeros(*tokens.shape, self._vocabulary, device=self._device)
        scores.scatter_(2, state.recent.masked_fill(~stutters, PAD), -torch.inf)
        scores[:, :, slots.start : slots.stop].masked_fill_(state.spent, -torch.inf)
        scores[:, :, [PAD, UNK, BOS]] = -torch.inf
        scores[:, :, EOS].masked_fill_(tokens == BOS, -torch.inf)
        return scores

    def select(self, state: GuardState, sentences: Tensor, parents: Tensor) -> None:
        chosen = (sentences[:, None], parents)
        state.may_repeat = state.may_repeat[sentences]
        state.spent, state.recent, state.echoes = state.spent[chosen], state.recent[chosen], state.echoes[chosen]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        labels = torch.from_numpy(targets.padded(PAD, end=EOS)).to(self._device)  # [sentences, time]
        state, totals = self.start(sources), torch.zeros(len(sources), device=self._device)
        previous = torch.full_like(labels[:, :1], BOS)
        for label in labels.split(1, dim=1):
            totals += self.step(state, previous)[:, 0].gather(1, label).masked_fill(label == PAD, 0)[:, 0]
            previous = label
        return totals

    def _repeats_itself(self, tokens: list[int]) -> bool:
        return any(
            period > 2 or not self._inner.issuperset(tokens[start : start + period])
            for period in range(1, _LONGEST_LOOP + 1)
            for start in range(len(tokens) - 2 * period + 1)
            if tokens[start] == tokens[start + period]
            and tokens[start : start + period] == tokens[start + period : start + 2 * period]
        )
