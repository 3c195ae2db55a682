"""Lexical constraints, and the automaton that tells how far a translation has met them."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from dragoman.core.vocabulary import BOS

_MAX_STATES = 200  # in checking a finished translation


class LexicalConstraint(NamedTuple):
    """A lexical constraint: a term that the translation must hold as whole words."""

    spellings: Sequence[tuple[int, ...]]
    """The token ids of each form of the term. Any form after the first may only open the sentence."""
    rival: int | None = None
    """The first token of the word that the model would write instead."""


class BoundaryTokens(NamedTuple):
    """What tells word boundaries among subwords. A term must have a boundary at both of its ends."""

    inner: Set[int] = frozenset()
    """The tokens that do not end a word."""
    continuing: Set[int] = frozenset()
    """The tokens that do not begin a word."""


class ConstraintState(NamedTuple):
    """How far a hypothesis has come with its constraints."""

    missing: tuple[int, ...]
    """The indices of the terms that are yet to be begun."""
    remaining_tokens: tuple[int, ...] = ()
    """The rest of the term that has been begun, which must come next."""
    has_rival: bool = False
    """Whether the term that has been begun has a rival."""
    ends_term: bool = False
    """Whether the latest token was the last of a term."""


class Transition(NamedTuple):
    """A token that may come next, and the state that it leads to."""

    token: int
    rival: int | None
    state: ConstraintState


class ConstraintAutomaton:
    """An automaton that tracks which of a sentence's terms a hypothesis has written."""

    def __init__(self, terms: Sequence[LexicalConstraint], boundaries: BoundaryTokens) -> None:
        self._terms = terms
        self._boundaries = boundaries
        self.start = ConstraintState(tuple(range(len(terms))))

    def unmet_tokens(self, state: ConstraintState) -> int:
        """Count the tokens of terms that must still be written."""
        return len(state.remaining_tokens) + sum(len(self._terms[index].spellings[0]) for index in state.missing)

    def term_transitions(self, state: ConstraintState, last_token: int) -> Iterator[Transition]:
        """Yield a transition for each token that continues a term or begins one."""
        if state.remaining_tokens:
            token, *rest = state.remaining_tokens
            yield Transition(token, None, ConstraintState(state.missing, tuple(rest), state.has_rival, not rest))
        elif last_token not in self._boundaries.inner:
            # Equal terms are written in their order, so only the first of them can begin.
            first_indices = {self._terms[index]: index for index in reversed(state.missing)}
            for term, index in first_indices.items():
                missing = tuple(other for other in state.missing if other != index)
                spellings = term.spellings if last_token == BOS else term.spellings[:1]
                for token, *rest in spellings:
                    next_state = ConstraintState(missing, tuple(rest), term.rival is not None, not rest)
                    yield Transition(token, term.rival, next_state)

    def after_free_token(self, state: ConstraintState, token: int) -> ConstraintState | None:
        """Return the state after a token that is no part of a term, or None if that token may not come."""
        is_barred = state.remaining_tokens or (state.ends_term and token in self._boundaries.continuing)
        return None if is_barred else ConstraintState(state.missing)


def missing_terms(
    tokens: Sequence[int], terms: Sequence[LexicalConstraint], boundaries: BoundaryTokens
) -> tuple[int, ...]:
    """Return the indices of the fewest terms that `tokens` lack, if each must be whole words apart from the others."""
    automaton = ConstraintAutomaton(terms, boundaries)
    states = [automaton.start]
    for last_token, token in zip([BOS, *tokens], tokens, strict=False):
        successors = set[ConstraintState]()
        for state in states:
            transitions = automaton.term_transitions(state, last_token)
            successors.update(transition.state for transition in transitions if transition.token == token)
            if free_state := automaton.after_free_token(state, token):
                successors.add(free_state)
        states = sorted(successors, key=lambda state: (automaton.unmet_tokens(state), state))[:_MAX_STATES]
    outcomes = (state.missing for state in states if not state.remaining_tokens)
    return min(outcomes, key=len, default=automaton.start.missing)
