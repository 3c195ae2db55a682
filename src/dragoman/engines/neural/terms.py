"""Terminology enforcement: making a network's translations hold the terms of a glossary.

Constrained decoding fits the neighbouring words to a term. But a small network that is made to write a strange word can
lose its place, and drop or repeat part of the sentence. So its attention also gives a draft, which is its own
translation with the terms in place of its own words, and search may not stray far from that.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dragoman.core.kernels import Array
from dragoman.engines.neural.attention import normalize_by_source
from dragoman.engines.neural.sessions.options import SearchOptions, SearchResult
from dragoman.engines.neural.sessions.session import InferenceSession
from dragoman.search.beam_kernels import Hypothesis
from dragoman.search.lexical_constraints import BoundaryTokens, LexicalConstraint, missing_terms
from dragoman.text.pipeline import Pipeline, Sentence, Term

_MIN_ATTENTION = 0.15  # that a word which mostly attends elsewhere must give a term to stand for it
_MAX_CHANGE_DISTANCE = 2  # words on each side of a term, such as its article and an adjective

_Word = tuple[int, ...]


def enforce_terms(
    session: InferenceSession,
    pipeline: Pipeline,
    sentences: Sequence[Sentence],
    unconstrained_results: Sequence[SearchResult],
    options: SearchOptions,
) -> list[SearchResult]:
    """Return the search results, after constrained decoding of each sentence whose translation lacks a term."""
    results = list(unconstrained_results)
    revisions: dict[int, _Revision] = {}
    for row, (sentence, result) in enumerate(zip(sentences, unconstrained_results, strict=True)):
        if sentence.terms and result.hypotheses:
            revision = _Revision(session.word_boundaries, pipeline, sentence, result.hypotheses[0])
            nbest = result.hypotheses[: options.nbest]
            results[row] = SearchResult(nbest)
            if any(
                missing_terms(hypothesis.tokens, revision.constraints, session.word_boundaries) for hypothesis in nbest
            ):
                revisions[row] = revision
    if not revisions:
        return results
    pairs = [(sentences[row].ids, revision.unconstrained.tokens) for row, revision in revisions.items()]
    for revision, attention in zip(revisions.values(), session.attention(pairs), strict=True):
        revision.make_draft(normalize_by_source(attention))
    sources = [source for source, _ in pairs]
    constrained = session.constrained_search(
        sources, [revision.constraints for revision in revisions.values()], options
    )
    for (row, revision), result in zip(revisions.items(), constrained, strict=True):
        results[row] = SearchResult(revision.choose(result.hypotheses, session, options) or results[row].hypotheses)
    return results


class _Revision:
    """The work of putting one sentence's terms into its unconstrained translation."""

    def __init__(
        self, boundaries: BoundaryTokens, pipeline: Pipeline, sentence: Sentence, unconstrained: Hypothesis
    ) -> None:
        self._boundaries = boundaries
        self._pipeline = pipeline
        self._sentence = sentence
        self.unconstrained = unconstrained
        # Placeholders are constraints too, since one that was left out would be put back anywhere, even inside a term.
        placeholders = [LexicalConstraint(((token,),)) for token in sentence.ids if token in pipeline.placeholder_ids]
        self.constraints = [*(LexicalConstraint(term.spellings) for term in sentence.terms), *placeholders]
        self._draft: list[int] | None = None
        self._inserted_words = set[_Word]()
        self._replaced_words = set[_Word]()

    def make_draft(self, attention: Array) -> None:
        """Put each missing term in place of the words that attend to it. `attention` is [target, source tokens].

        There is a draft only if every missing term finds its place.
        """
        terms = self._sentence.terms
        words = self._split_words(self.unconstrained.tokens)
        word_attention = np.add.reduceat(attention, np.cumsum([0, *map(len, words[:-1])]))
        for index in missing_terms(self.unconstrained.tokens, self.constraints, self._boundaries):
            positions = _aligned_words(word_attention, terms[index]) if index < len(terms) else []
            if not positions:
                continue
            spellings = terms[index].spellings
            first = positions[0]
            self.constraints[index] = LexicalConstraint(spellings, rival=words[first][0])
            needs_capital = first == 0 and self._pipeline.target_spellings(words[0])[0].lstrip("▁")[:1].isupper()
            spelling = spellings[-1] if needs_capital else spellings[0]
            self._replaced_words.update(words[first : positions[-1] + 1])
            # Empty words keep the positions of the later ones.
            words[first : positions[-1] + 1] = [spelling, *[()] * (len(positions) - 1)]
            self._inserted_words.update(self._split_words(spelling))
            word_attention[positions] = 0
        draft = [token for word in words for token in word]
        self._draft = None if missing_terms(draft, self.constraints, self._boundaries) else draft

    def choose(
        self, hypotheses: list[Hypothesis], session: InferenceSession, options: SearchOptions
    ) -> list[Hypothesis]:
        """Rank the draft and the hypotheses near it by the network, which knows how a term inflects its neighbours."""
        if self._draft is None:
            return hypotheses
        near = (hypothesis for hypothesis in hypotheses if self._is_near_draft(hypothesis.tokens))
        totals = {tuple(hypothesis.tokens): hypothesis.log_probability for hypothesis in near}
        if tuple(self._draft) not in totals:
            (model_scores,) = session.force([(self._sentence.ids, self._draft)])
            totals[tuple(self._draft)] = float(np.dot(model_scores, options.weights))
        normaliser = (len(self._draft) + 1) ** options.length_penalty
        rescored = [Hypothesis(list(tokens), total, total / normaliser) for tokens, total in totals.items()]
        return sorted(rescored, key=lambda hypothesis: -hypothesis.score)

    def _split_words(self, tokens: Sequence[int]) -> list[_Word]:
        inner, continuing = self._boundaries
        starts = [
            position
            for position, token in enumerate(tokens)
            if position == 0 or not (tokens[position - 1] in inner or token in continuing)
        ]
        return [tuple(tokens[start:end]) for start, end in pairwise([*starts, len(tokens)])]

    def _is_near_draft(self, tokens: Sequence[int]) -> bool:
        """Tell whether the terms are where the draft has them, and only their neighbours differ from it."""
        draft_words = self._split_words(self._draft or [])
        words = self._split_words(tokens)
        if len(words) != len(draft_words):
            return False
        term_positions = [position for position, word in enumerate(draft_words) if word in self._inserted_words]
        changed = [position for position, word in enumerate(words) if word != draft_words[position]]
        if any(words[position] in self._replaced_words for position in changed):
            return False  # the network's own word for a term has pushed out a neighbour
        distances = (min((abs(position - term) for term in term_positions), default=0) for position in changed)
        return all(0 < distance <= _MAX_CHANGE_DISTANCE for distance in distances)


def _aligned_words(word_attention: Array, term: Term) -> list[int]:
    """Return the run of target words that stand for `term`, which is no longer than the term is in the source."""
    weights = word_attention[:, term.start : term.end].sum(axis=1)
    focus = word_attention.argmax(axis=1)
    looks_elsewhere = (focus < term.start) | (focus >= term.end)
    weights[looks_elsewhere & ((weights < _MIN_ATTENTION) | (~looks_elsewhere).any())] = 0
    positions = [int(weights.argmax())] if weights.any() else []
    while 0 < len(positions) < term.words:
        neighbours = [
            position
            for position in (positions[0] - 1, positions[-1] + 1)
            if 0 <= position < len(weights) and weights[position] > weights.max() / 3
        ]
        if not neighbours:
            break
        positions = sorted([*positions, max(neighbours, key=weights.__getitem__)])
    return positions
