"""Lexically constrained decoding, by dynamic beam allocation (Post and Vilar 2018).

A hypothesis that has written a term scores worse than one that puts it off, so they do not compete: the beam is
shared out among banks of hypotheses, by how many of the terms' tokens they have written.

That alone lets a model write its own word for a term, and tack the term on wherever it costs least. So a term may
name a rival, the token that the model would begin its own word with, and gains wherever that is likely.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch

from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.search.beam_kernels import Hypothesis, Scores
from dragoman.search.lexical_constraints import (
    BoundaryTokens,
    ConstraintAutomaton,
    ConstraintState,
    LexicalConstraint,
    Transition,
)

# Were a term's later tokens dearer, the length penalty would reward padding the translation.
_MIN_CONTINUATION_SCORE = -0.5


class _PartialHypothesis(NamedTuple):
    """An unfinished translation in the beam."""

    guided_score: float
    """The log-probability, with the terms' tokens made cheaper. Search ranks by this."""
    log_probability: float
    tokens: tuple[int, ...]
    state: ConstraintState
    parent: int = 0

    @property
    def last_token(self) -> int:
        return self.tokens[-1] if self.tokens else BOS


@dataclass(frozen=True)
class ConstrainedSearch:
    """Beam search over one sentence, for translations that hold all of its terms."""

    scorer: Scorer[Any]
    device: torch.device
    beam: int
    length_penalty: float
    boundaries: BoundaryTokens

    @torch.inference_mode()
    def __call__(self, source: Sequence[int], limit: int, terms: Sequence[LexicalConstraint]) -> list[Hypothesis]:
        """Return the finished hypotheses, the best first. They may be longer than `limit` by the terms' tokens."""
        automaton = ConstraintAutomaton(terms, self.boundaries)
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
        self, automaton: ConstraintAutomaton, beam: list[_PartialHypothesis], scores: Scores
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
                    transitions.append(Transition(token, None, free_state))
            for token, rival, state in transitions:
                score = token_scores.item(token)
                if score > -np.inf:
                    rival_score = None if rival is None else token_scores.item(rival)
                    guided_score = hypothesis.guided_score + _guided_score(score, rival_score, hypothesis.state)
                    tokens = (*hypothesis.tokens, token)
                    yield _PartialHypothesis(guided_score, hypothesis.log_probability + score, tokens, state, parent)


def _guided_score(score: float, rival_score: float | None, previous: ConstraintState) -> float:
    """Score a term's first token half by its rival, for the place, and half by itself, for the words before it."""
    if rival_score is not None:
        return (max(score, rival_score) + score) / 2
    return max(score, _MIN_CONTINUATION_SCORE) if previous.has_rival and previous.remaining_tokens else score


def _allocate_beam(
    automaton: ConstraintAutomaton, candidates: Iterable[_PartialHypothesis], width: int
) -> list[_PartialHypothesis]:
    """Take the best of each bank, then the second best of each, and so on, from the bank with the least left to do."""
    banks = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.guided_score):
        banks[automaton.unmet_tokens(candidate.state)].append(candidate)
    rounds = zip_longest(*(banks[unmet] for unmet in sorted(banks)))
    return list(filter(None, chain.from_iterable(rounds)))[:width]
