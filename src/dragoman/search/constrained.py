"""Lexically constrained decoding, by dynamic beam allocation (Post and Vilar 2018).

A hypothesis that has written a term scores worse than one that puts it off, so they do not compete: the beam is
shared out among banks of hypotheses, by how many of the terms' tokens they have written.

That alone lets a model write its own word for a term, and tack the term on wherever it costs least. So a term may
name a rival, the token that the model would begin its own word with, and gains wherever that is likely.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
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

_MAX_STATES = 200  # in checking a finished translation
# Were a term's later tokens dearer, the length penalty would reward padding the translation.
_MIN_CONTINUATION_SCORE = -0.5


class LexicalConstraint(NamedTuple):
    """A lexical constraint: a term that the translation must hold as whole words."""

    spellings: Sequence[tuple[int, ...]]
    """The token ids of each form of the term. Any form after the first may only open the sentence."""
    rival: int | None = None
    """The first token of the word that the model would write instead."""


class WordBoundaries(NamedTuple):
    """What tells word boundaries among subwords. A term must have a boundary at both of its ends."""

    inner: Set[int] = frozenset()
    """The tokens that do not end a word."""
    continuing: Set[int] = frozenset()
    """The tokens that do not begin a word."""


class _ConstraintState(NamedTuple):
    """How far a hypothesis has come with its constraints."""

    missing: tuple[int, ...]
    """The indices of the terms that are yet to be begun."""
    remaining_tokens: tuple[int, ...] = ()
    """The rest of the term that has been begun, which must come next."""
    has_rival: bool = False
    """Whether the term that has been begun has a rival."""
    ends_term: bool = False
    """Whether the latest token was the last of a term."""


class _Transition(NamedTuple):
    """A token that may come next, and the state that it leads to."""

    token: int
    rival: int | None
    state: _ConstraintState


class _PartialHypothesis(NamedTuple):
    """An unfinished translation in the beam."""

    guided_score: float
    """The log-probability, with the terms' tokens made cheaper. Search ranks by this."""
    log_probability: float
    tokens: tuple[int, ...]
    state: _ConstraintState
    parent: int = 0

    @property
    def last_token(self) -> int:
        return self.tokens[-1] if self.tokens else BOS


class _ConstraintAutomaton:
    """An automaton that tracks which of a sentence's terms a hypothesis has written."""

    def __init__(self, terms: Sequence[LexicalConstraint], boundaries: WordBoundaries) -> None:
        self._terms = terms
        self._boundaries = boundaries
        self.start = _ConstraintState(tuple(range(len(terms))))

    def unmet_tokens(self, state: _ConstraintState) -> int:
        """Count the tokens of terms that must still be written."""
        return len(state.remaining_tokens) + sum(len(self._terms[index].spellings[0]) for index in state.missing)

    def term_transitions(self, state: _ConstraintState, last_token: int) -> Iterator[_Transition]:
        """Yield a transition for each token that continues a term or begins one."""
        if state.remaining_tokens:
            token, *rest = state.remaining_tokens
            yield _Transition(token, None, _ConstraintState(state.missing, tuple(rest), state.has_rival, not rest))
        elif last_token not in self._boundaries.inner:
            # Equal terms are written in their order, so only the first of them can begin.
            first_indices = {self._terms[index]: index for index in reversed(state.missing)}
            for term, index in first_indices.items():
                missing = tuple(other for other in state.missing if other != index)
                spellings = term.spellings if last_token == BOS else term.spellings[:1]
                for token, *rest in spellings:
                    next_state = _ConstraintState(missing, tuple(rest), term.rival is not None, not rest)
                    yield _Transition(token, term.rival, next_state)

    def after_free_token(self, state: _ConstraintState, token: int) -> _ConstraintState | None:
        """Return the state after a token that is no part of a term, or None if that token may not come."""
        is_barred = state.remaining_tokens or (state.ends_term and token in self._boundaries.continuing)
        return None if is_barred else _ConstraintState(state.missing)


def missing_terms(
    tokens: Sequence[int], terms: Sequence[LexicalConstraint], boundaries: WordBoundaries
) -> tuple[int, ...]:
    """Return the indices of the fewest terms that `tokens` lack, if each must be whole words apart from the others."""
    automaton = _ConstraintAutomaton(terms, boundaries)
    states = [automaton.start]
    for last_token, token in zip([BOS, *tokens], tokens, strict=False):
        successors = set[_ConstraintState]()
        for state in states:
            transitions = automaton.term_transitions(state, last_token)
            successors.update(transition.state for transition in transitions if transition.token == token)
            if free_state := automaton.after_free_token(state, token):
                successors.add(free_state)
        states = sorted(successors, key=lambda state: (automaton.unmet_tokens(state), state))[:_MAX_STATES]
    outcomes = (state.missing for state in states if not state.remaining_tokens)
    return min(outcomes, key=len, default=automaton.start.missing)


@dataclass(frozen=True)
class ConstrainedSearch:
    """Beam search over one sentence, for translations that hold all of its terms."""

    scorer: Scorer[Any]
    device: torch.device
    beam: int
    length_penalty: float
    boundaries: WordBoundaries

    @torch.inference_mode()
    def __call__(self, source: Sequence[int], limit: int, terms: Sequence[LexicalConstraint]) -> list[Hypothesis]:
        """Return the finished hypotheses, the best first. They may be longer than `limit` by the terms' tokens."""
        automaton = _ConstraintAutomaton(terms, self.boundaries)
        term_tokens = automaton.unmet_tokens(automaton.start)
        width = self.beam + term_tokens
        max_length = limit + term_tokens
        scorer_state = self.scorer.start(Ragged.from_rows([source]))
        beam = [_PartialHypothesis(0.0, 0.0, (), automaton.start)]
        finished: list[Hypothesis] = []
        while beam and not self._can_stop(finished, beam):
            scores = self._step(scorer_state, beam, width)
            length = len(beam[0].tokens) + 1
            for hypothesis, token_scores in zip(beam, scores, strict=True):
                end_score = token_scores.item(EOS)
                may_end = not automaton.unmet_tokens(hypothesis.state) and end_score > -np.inf
                # As in plain search, a hypothesis ends only if that is among the best things to do.
                if may_end and (np.sum(token_scores > end_score) < self.beam or length > max_length):
                    score = (hypothesis.guided_score + end_score) / length**self.length_penalty
                    finished.append(Hypothesis(list(hypothesis.tokens), hypothesis.log_probability + end_score, score))
            scores[:, [PAD, EOS]] = -np.inf
            candidates = [
                candidate
                for candidate in self._extensions(automaton, beam, scores)
                if length + automaton.unmet_tokens(candidate.state) <= max_length
            ]
            beam = _allocate_beam(automaton, candidates, width)
        return sorted(finished, key=lambda hypothesis: -hypothesis.score)

    def _step(self, scorer_state: Any, beam: list[_PartialHypothesis], width: int) -> Scores:
        """Return the scores [hypotheses, vocabulary] of the next token."""
        padded = beam + beam[:1] * (width - len(beam))  # one shape throughout, which a tape can replay
        parents = np.array([[hypothesis.parent for hypothesis in padded]], np.int64)
        self.scorer.select(scorer_state, np.zeros(1, np.int64), parents)
        last_tokens = torch.tensor([[hypothesis.last_token for hypothesis in padded]], device=self.device)
        return self.scorer.step(scorer_state, last_tokens)[0, : len(beam)].cpu().numpy().copy()

    def _can_stop(self, finished: list[Hypothesis], beam: list[_PartialHypothesis]) -> bool:
        """Tell whether a beam's worth of finished hypotheses beat every partial one as it stands."""
        if len(finished) < self.beam:
            return False
        best_partial = max(partial.guided_score for partial in beam) / len(beam[0].tokens) ** self.length_penalty
        return best_partial <= sorted(hypothesis.score for hypothesis in finished)[-self.beam]

    def _extensions(
        self, automaton: _ConstraintAutomaton, beam: list[_PartialHypothesis], scores: Scores
    ) -> Iterator[_PartialHypothesis]:
        """Extend each hypothesis by the tokens that the terms call for, and outside a term by its likeliest ones."""
        count = min(self.beam, scores.shape[1])
        likeliest = np.argpartition(scores, -count)[:, -count:].tolist()
        for parent, (hypothesis, token_scores) in enumerate(zip(beam, scores, strict=True)):
            transitions = list(automaton.term_transitions(hypothesis.state, hypothesis.last_token))
            # A token that completes a term always counts as that term.
            completing = {token for token, _, state in transitions if not state.remaining_tokens}
            for token in likeliest[parent]:
                if token not in completing and (free_state := automaton.after_free_token(hypothesis.state, token)):
                    transitions.append(_Transition(token, None, free_state))
            for token, rival, state in transitions:
                score = token_scores.item(token)
                if score > -np.inf:
                    rival_score = None if rival is None else token_scores.item(rival)
                    guided_score = hypothesis.guided_score + _guided_score(score, rival_score, hypothesis.state)
                    tokens = (*hypothesis.tokens, token)
                    yield _PartialHypothesis(guided_score, hypothesis.log_probability + score, tokens, state, parent)


def _guided_score(score: float, rival_score: float | None, previous: _ConstraintState) -> float:
    """Score a term's first token half by its rival, for the place, and half by itself, for the words before it."""
    if rival_score is not None:
        return (max(score, rival_score) + score) / 2
    return max(score, _MIN_CONTINUATION_SCORE) if previous.has_rival and previous.remaining_tokens else score


def _allocate_beam(
    automaton: _ConstraintAutomaton, candidates: Iterable[_PartialHypothesis], width: int
) -> list[_PartialHypothesis]:
    """Take the best of each bank, then the second best of each, and so on, from the bank with the least left to do."""
    banks = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.guided_score):
        banks[automaton.unmet_tokens(candidate.state)].append(candidate)
    rounds = zip_longest(*(banks[unmet] for unmet in sorted(banks)))
    return list(filter(None, chain.from_iterable(rounds)))[:width]
