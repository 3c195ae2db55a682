"""Beam search for translations that hold given terms, by dynamic beam allocation (Post and Vilar 2018).

A hypothesis that has written a term scores worse than one that puts it off, so they do not compete: the beam is
shared out among the hypotheses by how many of the terms' tokens they have written.

That alone lets a model write its own word for a term, and tack the term on wherever it costs least. So a term may
name a rival, the token that the model would begin its own word with, and gains wherever that is likely.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch

from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.search.beam import Hypothesis
from dragoman.search.beam_kernels import Scores

_MOST_STATES = 200  # in checking a finished translation
# For a term's later tokens. Were they dearer, the length penalty would reward padding the translation.
_LEAST_SCORE = -0.5


class Wanted(NamedTuple):
    spellings: Sequence[tuple[int, ...]]
    """Any after the first may only open the sentence."""
    rival: int | None = None


class Joints(NamedTuple):
    """How subwords show that a word goes on, which it must not at either end of a term."""

    inner: Set[int] = frozenset()
    """The tokens that do not end a word."""
    continuing: Set[int] = frozenset()
    """Those that do not begin one."""


class _State(NamedTuple):
    missing: tuple[int, ...]
    """The terms that are yet to be begun."""
    rest: tuple[int, ...] = ()
    """Of the term that has been begun, which must come next."""
    is_guided: bool = False
    """Whether that has a rival."""
    is_at_an_end: bool = False
    """Of a term."""


class _Open(NamedTuple):
    merit: float
    """`total`, with the terms' tokens made cheaper."""
    total: float
    tokens: tuple[int, ...]
    state: _State
    parent: int = 0


class _Terms:
    def __init__(self, terms: Sequence[Wanted], joints: Joints) -> None:
        self._terms, self._joints, self.first = terms, joints, _State(tuple(range(len(terms))))

    def owed(self, state: _State) -> int:
        """The tokens that must still be written."""
        return len(state.rest) + sum(len(self._terms[term].spellings[0]) for term in state.missing)

    def moves(self, state: _State, latest: int) -> Iterator[tuple[int, int | None, _State]]:
        """Each token that goes on with a term or begins one, with any rival of that, and the state after it."""
        if state.rest:
            yield state.rest[0], None, _State(state.missing, state.rest[1:], state.is_guided, len(state.rest) == 1)
        elif latest not in self._joints.inner:
            for own, term in {self._terms[term]: term for term in state.missing[::-1]}.items():  # equals go in order
                missing = tuple(other for other in state.missing if other != term)
                for first, *rest in own.spellings[: None if latest == BOS else 1]:
                    yield first, own.rival, _State(missing, tuple(rest), own.rival is not None, not rest)

    def apart(self, state: _State, token: int) -> _State | None:
        """The state after a token that is no part of a term, if that may come."""
        is_barred = state.rest or (state.is_at_an_end and token in self._joints.continuing)
        return None if is_barred else _State(state.missing)


def missing_terms(tokens: Sequence[int], terms: Sequence[Wanted], joints: Joints) -> tuple[int, ...]:
    """The fewest that `tokens` lack, if each must be whole words and stand apart from the others."""
    rules = _Terms(terms, joints)
    states = [rules.first]
    for latest, token in zip([BOS, *tokens], tokens, strict=False):
        moved = (after for state in states for own, _, after in rules.moves(state, latest) if own == token)
        states = sorted(
            {*moved, *filter(None, (rules.apart(state, token) for state in states))},
            key=lambda own: (rules.owed(own), own),
        )[:_MOST_STATES]
    return min((state.missing for state in states if not state.rest), key=len, default=rules.first.missing)


@dataclass(frozen=True)
class ConstrainedSearch:
    scorer: Scorer[Any]
    device: torch.device
    beam: int
    length_penalty: float
    joints: Joints

    @torch.inference_mode()
    def __call__(self, source: Sequence[int], limit: int, terms: Sequence[Wanted]) -> list[Hypothesis]:
        """Those that ended, the best first. They may be longer than `limit` by the terms' tokens."""
        rules, finished = _Terms(terms, self.joints), list[Hypothesis]()
        beam, state = [_Open(0.0, 0.0, (), rules.first)], self.scorer.start(Ragged.from_rows([source]))
        width, limit = self.beam + rules.owed(rules.first), limit + rules.owed(rules.first)
        while beam and not self._is_settled(finished, beam):
            rows = beam + beam[:1] * (width - len(beam))  # one shape throughout, which a tape can replay
            self.scorer.select(state, np.zeros(1, np.int64), np.array([[own.parent for own in rows]], np.int64))
            latest = torch.tensor([[own.tokens[-1] if own.tokens else BOS for own in rows]], device=self.device)
            scores, length = (
                self.scorer.step(state, latest)[0, : len(beam)].cpu().numpy().copy(),
                len(beam[0].tokens) + 1,
            )
            for own, row in zip(beam, scores, strict=True):
                # As in plain search, it may end only if that is among the best things to do.
                may_end = not rules.owed(own.state) and (end := row.item(EOS)) > -np.inf
                if may_end and (np.sum(row > end) < self.beam or length > limit):
                    finished.append(
                        Hypothesis(list(own.tokens), own.total + end, (own.merit + end) / length**self.length_penalty)
                    )
            scores[:, [PAD, EOS]] = -np.inf
            extended = self._extensions(rules, beam, scores)
            beam = _allot(rules, (own for own in extended if length + rules.owed(own.state) <= limit), width)
        return sorted(finished, key=lambda hypothesis: -hypothesis.score)

    def _is_settled(self, finished: list[Hypothesis], beam: list[_Open]) -> bool:
        if len(finished) < self.beam:
            return False
        as_it_stands = max(own.merit for own in beam) / len(beam[0].tokens) ** self.length_penalty
        return as_it_stands <= sorted(own.score for own in finished)[-self.beam]

    def _extensions(self, rules: _Terms, beam: list[_Open], scores: Scores) -> Iterator[_Open]:
        """Each hypothesis by the tokens that the terms call for, and outside a term by its likeliest ones."""
        count = min(self.beam, scores.shape[1])
        likeliest = np.argpartition(scores, -count)[:, -count:].tolist()
        for parent, (own, row) in enumerate(zip(beam, scores, strict=True)):
            moves = list(rules.moves(own.state, own.tokens[-1] if own.tokens else BOS))
            whole = {token for token, _, after in moves if not after.rest}  # a term of one token cannot be put off
            free = ((token, rules.apart(own.state, token)) for token in likeliest[parent] if token not in whole)
            moves += [(token, None, after) for token, after in free if after]
            for token, rival, after in moves:
                if (score := row.item(token)) > -np.inf:
                    merit = _merit(score, None if rival is None else row.item(rival), own.state)
                    yield _Open(own.merit + merit, own.total + score, (*own.tokens, token), after, parent)


def _merit(score: float, rival: float | None, before: _State) -> float:
    """A term's first token goes half by its rival, for the place, and half by itself, for the words before it."""
    if rival is not None:
        return (max(score, rival) + score) / 2
    return max(score, _LEAST_SCORE) if before.is_guided and before.rest else score


def _allot(rules: _Terms, candidates: Iterator[_Open], width: int) -> list[_Open]:
    """The best of each bank, then the second best of each, and so on, from the bank that owes the least."""
    banks = defaultdict(list)
    for candidate in sorted(candidates, key=lambda own: -own.merit):
        banks[rules.owed(candidate.state)].append(candidate)
    return list(filter(None, chain.from_iterable(zip_longest(*(banks[owed] for owed in sorted(banks))))))[:width]
