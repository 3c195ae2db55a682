"""Hard constraints against the ways in which weak models fail: repetition, empty output and stray placeholders."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD, UNK
from dragoman.search.beam_kernels import Scores, brief_kernel
from dragoman.search.log_linear import force_by_steps

_MAX_PERIOD = 16  # the longest run of tokens whose repetition is blocked

# The columns of a hypothesis's history.
_RECENT_TOKENS = 0  # the latest first
_MATCH_LENGTHS = _MAX_PERIOD  # for each period, how many tokens in a row have equalled the one that far before
_OPEN_PLACEHOLDERS = 2 * _MAX_PERIOD  # a bit for each placeholder of the source that is yet to be written
_MAY_REPEAT = _OPEN_PLACEHOLDERS + 1
_COLUMNS = _MAY_REPEAT + 1


@dataclass
class GuardState:
    """What a `Guard` remembers of each hypothesis."""

    histories: Ints  # [sentences, hypotheses, columns]


class Guard:
    """A `Constraint` that scores zero for what is allowed, and minus infinity for:

    - special tokens, banned tokens, and an empty translation;
    - a placeholder that the source lacks, or one that has been written already;
    - the same tokens twice running, unless the source repeats itself so, or the training text does.
    """

    def __init__(
        self,
        vocabulary_size: int,
        placeholder_ids: range,
        repeatable_ids: Collection[int] | None,
        inner_ids: Collection[int],
        device: torch.device,
        banned_ids: Collection[int] = (),
        *,
        allows_unk: bool = False,
    ) -> None:
        """`repeatable_ids` may stand twice running, like `die die`. If they are not known, anything may.

        `inner_ids` are the tokens that do not end a word. A model of whole words needs UNK for an OOV word.
        """
        self._vocabulary_size = vocabulary_size
        self._placeholder_ids = placeholder_ids
        self._device = device
        self._banned_ids = np.array([PAD, PAD if allows_unk else UNK, BOS, *banned_ids], np.int64)
        self._is_inner = np.zeros(max([vocabulary_size - 1, *inner_ids]) + 1, bool)
        self._is_inner[list(inner_ids)] = True
        # Up to which period each token may complete one repetition. Within a word that is spelling: "ss", "anana".
        periods = np.full(vocabulary_size, _MAX_PERIOD if repeatable_ids is None else 0, np.int64)
        periods[list(repeatable_ids or ())] = 1
        self._tolerated_periods = np.maximum(periods, 2 * self._is_inner[:vocabulary_size])

    def start(self, sources: Ragged) -> GuardState:
        tokens = sources.values.astype(np.int64)
        histories = np.zeros((len(sources), 1, _COLUMNS), np.int64)
        placeholders = self._placeholder_ids
        _scan_sources(tokens, sources.offsets, placeholders.start, len(placeholders), self._is_inner, histories)
        return GuardState(histories)

    def step(self, state: GuardState, tokens: Tensor) -> Tensor:
        return self.constrain(state, tokens, torch.zeros(*tokens.shape, self._vocabulary_size, device=self._device))

    def constrain(self, state: GuardState, tokens: Tensor, scores: Tensor) -> Tensor:
        last_tokens = np.ascontiguousarray(tokens.cpu().numpy())
        placeholders = self._placeholder_ids
        max_forbidden = _MAX_PERIOD + len(placeholders) + len(self._banned_ids) + 1
        forbidden = np.empty((*last_tokens.shape, max_forbidden), np.int64)
        _list_forbidden(
            state.histories,
            last_tokens,
            placeholders.start,
            len(placeholders),
            self._tolerated_periods,
            self._banned_ids,
            forbidden,
        )
        if not scores.is_cpu:
            return scores.scatter_(2, torch.from_numpy(forbidden).to(self._device), -torch.inf)
        _mask_scores(scores.numpy(), forbidden)
        return scores

    def select(self, state: GuardState, sentences: Ints, parents: Ints) -> None:
        state.histories = state.histories[sentences[:, None], parents]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return force_by_steps(self, sources, targets, self._device)


@brief_kernel
def _scan_sources(
    tokens: Ints,
    offsets: Ints,
    first_placeholder: int,
    placeholder_count: int,
    is_inner: NDArray[np.bool],
    histories: Ints,
) -> None:
    """Record in `histories` which placeholders each source has, and whether it repeats itself."""
    for sentence in range(len(histories)):
        start = offsets[sentence]
        end = offsets[sentence + 1]
        for position in range(start, end):
            placeholder = tokens[position] - first_placeholder
            if 0 <= placeholder < placeholder_count:
                histories[sentence, 0, _OPEN_PLACEHOLDERS] |= 1 << placeholder
        for period in range(1, _MAX_PERIOD + 1):
            match_length = 0
            inner_length = 0
            for position in range(start + period, end):
                token = tokens[position]
                match_length = match_length + 1 if token == tokens[position - period] else 0
                inner_length = inner_length + 1 if token < len(is_inner) and is_inner[token] else 0
                if match_length >= period and (period > 2 or inner_length < period):
                    histories[sentence, 0, _MAY_REPEAT] = 1


@brief_kernel
def _list_forbidden(
    histories: Ints,
    last_tokens: Ints,
    first_placeholder: int,
    placeholder_count: int,
    tolerated_periods: Ints,
    banned_ids: Ints,
    forbidden: Ints,
) -> None:
    """Add each hypothesis's last token to its history, and list what it may not write next, padded with PAD."""
    sentences, hypotheses = last_tokens.shape
    for sentence in range(sentences):
        for hypothesis in range(hypotheses):
            history = histories[sentence, hypothesis]
            blocked = forbidden[sentence, hypothesis]
            token = last_tokens[sentence, hypothesis]
            for lag in range(_MAX_PERIOD - 1, -1, -1):
                match_length = history[_MATCH_LENGTHS + lag] + 1 if history[_RECENT_TOKENS + lag] == token else 0
                history[_MATCH_LENGTHS + lag] = match_length
                history[_RECENT_TOKENS + lag] = history[_RECENT_TOKENS + lag - 1] if lag else token
                # The token one period back would extend that period's repetition.
                period = lag + 1
                repeating_token = history[_RECENT_TOKENS + lag]
                limit = 2 * period if period <= tolerated_periods[repeating_token] else period
                blocked[lag] = repeating_token if match_length + 1 >= limit and not history[_MAY_REPEAT] else PAD
            for placeholder in range(placeholder_count):
                if token == first_placeholder + placeholder:
                    history[_OPEN_PLACEHOLDERS] &= ~(1 << placeholder)
                is_open = history[_OPEN_PLACEHOLDERS] >> placeholder & 1
                blocked[_MAX_PERIOD + placeholder] = PAD if is_open else first_placeholder + placeholder
            for index in range(len(banned_ids)):
                blocked[_MAX_PERIOD + placeholder_count + index] = banned_ids[index]
            blocked[-1] = EOS if token == BOS else PAD


@brief_kernel
def _mask_scores(scores: Scores, forbidden: Ints) -> None:
    for sentence in range(forbidden.shape[0]):
        for hypothesis in range(forbidden.shape[1]):
            for token in forbidden[sentence, hypothesis]:
                scores[sentence, hypothesis, token] = -np.inf
