"""Making a network's translations hold the terms of a glossary.

Constrained search fits the neighbouring words to a term. But a small network that is made to write a strange word can
lose its place, and drop or repeat part of the sentence. So its attention also gives a draft, which is its own
translation with the terms in place of its own words, and search may not stray far from that.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dragoman.core.kernels import Array
from dragoman.search.beam import Hypothesis
from dragoman.search.constrained import Joints, Wanted, missing_terms
from dragoman.systems.attention import claims
from dragoman.systems.engine import Engine, Found, Query
from dragoman.text.pipeline import Pipeline, Sentence, Term

_LEAST_CLAIM = 0.15  # of a word that has a better one elsewhere, where no other word stands for the term
_REACH = 2  # words on each side of a term, such as its article and an adjective


def with_terms(
    engine: Engine, pipeline: Pipeline, sentences: Sequence[Sentence], found: Sequence[Found], query: Query
) -> list[Found]:
    """A translation that has its terms already stays as it is, and only the others are searched for again."""
    results, revisions = list(found), dict[int, _Revision]()
    for row, (sentence, own) in enumerate(zip(sentences, found, strict=True)):
        if sentence.terms and own.hypotheses:
            revision, results[row] = (
                _Revision(engine.joints, pipeline, sentence, own.hypotheses[0]),
                Found(own.hypotheses[: query.n]),
            )
            if any(missing_terms(one.tokens, revision.wanted, engine.joints) for one in results[row].hypotheses):
                revisions[row] = revision
    if not revisions:
        return results
    pairs = [(sentences[row].ids, own.first.tokens) for row, own in revisions.items()]
    for revision, attention in zip(revisions.values(), engine.attend(pairs), strict=True):
        revision.place_terms(claims(attention.numpy()))
    again = engine.constrain([source for source, _ in pairs], [own.wanted for own in revisions.values()], query)
    for (row, revision), own in zip(revisions.items(), again, strict=True):
        results[row] = Found(revision.choose(own.hypotheses, engine, query) or results[row].hypotheses)
    return results


class _Revision:
    """Of one sentence's `first` translation."""

    def __init__(self, joints: Joints, pipeline: Pipeline, sentence: Sentence, first: Hypothesis) -> None:
        self._joints, self._pipeline, self._sentence, self.first = joints, pipeline, sentence, first
        # The slots too, since one that was left out would be put back anywhere, even inside a term.
        slots = [Wanted(((token,),)) for token in sentence.ids if token in pipeline.slot_ids]
        self.wanted = [*(Wanted(term.spellings) for term in sentence.terms), *slots]
        self._draft: list[int] | None = None
        self._put_in = set[tuple[int, ...]]()
        """The words of the terms that the draft has in place of the network's own."""

    def place_terms(self, claimed: Array) -> None:
        """`claimed` is [target tokens, source tokens]. There is a draft only if every missing term finds its place."""
        words, missing = self._words(self.first.tokens), missing_terms(self.first.tokens, self.wanted, self._joints)
        by_word = np.add.reduceat(claimed, np.cumsum([0, *map(len, words[:-1])]))
        for number in (number for number in missing if number < len(self._sentence.terms)):
            if places := _own_words(by_word, term := self._sentence.terms[number]):
                self.wanted[number] = Wanted(term.spellings, rival=words[places[0]][0])
                opens = places[0] == 0 and self._pipeline.target_spellings(words[0])[0].lstrip("▁")[:1].isupper()
                words[places[0] : places[-1] + 1] = [term.spellings[-1 if opens else 0], *[()] * (len(places) - 1)]
                self._put_in.update(self._words(words[places[0]]))
                by_word[places] = 0
        draft = [token for word in words for token in word]
        self._draft = None if missing_terms(draft, self.wanted, self._joints) else draft

    def choose(self, hypotheses: list[Hypothesis], engine: Engine, query: Query) -> list[Hypothesis]:
        """The draft and those near it, by the network's own probability, which knows how a term inflects others."""
        if self._draft is None:
            return hypotheses
        totals = {tuple(own.tokens): own.total for own in hypotheses if self._is_near(own.tokens)}
        if tuple(self._draft) not in totals:
            (values,) = engine.force([(self._sentence.ids, self._draft)])
            totals[tuple(self._draft)] = float(np.dot(values.numpy(), query.weights))
        length = (len(self._draft) + 1) ** query.length_penalty
        near = [Hypothesis(list(tokens), total, total / length) for tokens, total in totals.items()]
        return sorted(near, key=lambda own: -own.score)

    def _words(self, tokens: Sequence[int]) -> list[tuple[int, ...]]:
        inner, continuing = self._joints
        starts = [
            at for at, token in enumerate(tokens) if not at or not (tokens[at - 1] in inner or token in continuing)
        ]
        return [tuple(tokens[start:end]) for start, end in pairwise([*starts, len(tokens)])]

    def _is_near(self, tokens: Sequence[int]) -> bool:
        """To the draft: the terms are where that has them, and only their neighbours have changed."""
        old, new = self._words(self._draft or []), self._words(tokens)
        places = [at for at, word in enumerate(old) if word in self._put_in]
        changed = [at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other]
        distances = [min((abs(at - place) for place in places), default=0) for at in changed]
        return len(old) == len(new) and all(0 < own <= _REACH for own in distances)


def _own_words(by_word: Array, term: Term) -> list[int]:
    """The run of words that stand for `term`: around the one with the best claim, and no more than it has itself."""
    worth = by_word[:, term.start : term.end].sum(axis=1)
    looks_elsewhere = (by_word.argmax(axis=1) < term.start) | (by_word.argmax(axis=1) >= term.end)
    worth[looks_elsewhere & ((worth < _LEAST_CLAIM) | (~looks_elsewhere).any())] = 0
    places = [int(worth.argmax())] if worth.any() else []
    while 0 < len(places) < term.words:
        beside = [at for at in (places[0] - 1, places[-1] + 1) if 0 <= at < len(worth) and worth[at] > worth.max() / 3]
        if not beside:
            break
        places = sorted([*places, max(beside, key=worth.__getitem__)])
    return places
