"""Hard constraints against the ways in which weak models fail: repetition, empty output and stray placeholders."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, brief_kernel, inlined, record
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD, UNK

_MAX_PERIOD = 16  # the longest run of tokens whose repetition is blocked
_LICENCE = record(placeholders=np.int64, may_repeat=np.int64)


class GuardRules(NamedTuple):
    """The rules forbid:

    - special tokens, banned tokens, and an empty translation;
    - a placeholder that the source lacks, or one that has been written already;
    - the same tokens twice running, unless the source repeats itself so, or the training text does.
    """

    first_placeholder: int
    placeholder_count: int
    banned_ids: Array
    is_inner: Array
    tolerated_periods: Array
    """Up to which period each token may complete one repetition. Within a word that is spelling: "ss", "anana"."""

    @classmethod
    def of(
        cls,
        vocabulary_size: int,
        placeholder_ids: range,
        repeatable_ids: Collection[int] | None,
        inner_ids: Collection[int],
        banned_ids: Collection[int] = (),
        *,
        allows_unk: bool = False,
    ) -> Self:
        """`repeatable_ids` may stand twice running, like `die die`. If they are not known, anything may.

        `inner_ids` are the tokens that do not end a word. A model of whole words needs UNK for an OOV word.
        """
        banned = np.array([PAD, PAD if allows_unk else UNK, BOS, *banned_ids], np.int64)
        is_inner = np.zeros(max([vocabulary_size - 1, *inner_ids]) + 1, bool)
        is_inner[list(inner_ids)] = True
        periods = np.full(vocabulary_size, _MAX_PERIOD if repeatable_ids is None else 0, np.int8)
        periods[list(repeatable_ids or ())] = 1
        periods = np.maximum(periods, 2 * is_inner[:vocabulary_size]).astype(np.int8)
        return cls(placeholder_ids.start, len(placeholder_ids), banned, is_inner, periods)

    @property
    def max_forbidden(self) -> int:
        """The most tokens that `list_forbidden` lists."""
        return _MAX_PERIOD + self.placeholder_count + len(self.banned_ids) + 1

    def licences(self, sources: Ragged) -> Array:
        """Return what each source allows: a bit for each of its placeholders, and whether it repeats itself."""
        licences = np.zeros(len(sources), _LICENCE)
        _scan_sources(self, sources.values.astype(np.int32), sources.offsets, licences)
        return licences


@brief_kernel
def _scan_sources(rules: GuardRules, tokens: Array, offsets: Array, licences: Array) -> None:
    for sentence in range(len(licences)):
        start = offsets[sentence]
        end = offsets[sentence + 1]
        for position in range(start, end):
            placeholder = tokens[position] - rules.first_placeholder
            if 0 <= placeholder < rules.placeholder_count:
                licences[sentence].placeholders |= 1 << int(placeholder)
        for period in range(1, _MAX_PERIOD + 1):
            match_length = 0
            inner_length = 0
            for position in range(start + period, end):
                token = tokens[position]
                match_length = match_length + 1 if token == tokens[position - period] else 0
                inner_length = inner_length + 1 if token < len(rules.is_inner) and rules.is_inner[token] else 0
                if match_length >= period and (period > 2 or inner_length < period):
                    licences[sentence].may_repeat = 1


@inlined
def list_forbidden(rules: GuardRules, licence: Any, prefix: Array, forbidden: Array) -> int:
    """List in `forbidden` what may not follow `prefix`, which begins with BOS, and return how many those are."""
    count = 0
    length = len(prefix)
    for period in range(1, 1 if licence.may_repeat else min(_MAX_PERIOD, length) + 1):
        token = prefix[length - period]  # it would extend this period's repetition
        limit = 2 * period if period <= rules.tolerated_periods[token] else period
        matched = 1
        while matched < limit and matched + period <= length and prefix[-matched] == prefix[-matched - period]:
            matched += 1
        if matched == limit:
            forbidden[count] = token
            count += 1
    unwritten = licence.placeholders
    for position in range(length if unwritten else 0):
        placeholder = prefix[position] - rules.first_placeholder
        if 0 <= placeholder < rules.placeholder_count:
            unwritten &= ~(1 << int(placeholder))
    for placeholder in range(rules.placeholder_count):
        if not unwritten >> placeholder & 1:
            forbidden[count] = rules.first_placeholder + placeholder
            count += 1
    for token in rules.banned_ids:
        forbidden[count] = token
        count += 1
    forbidden[count] = EOS if length == 1 else PAD
    return count + 1
