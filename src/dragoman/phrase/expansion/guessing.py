"""Candidates for a source phrase are its neighbours in the target's space. A few clues give each a probability.

The clues are weighed afresh for each corpus, on rare phrases that the table has, with their entries hidden.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dragoman.core.cooccurrence import unit_length
from dragoman.core.kernels import Array
from dragoman.phrase.expansion.neighbours import nearest, products
from dragoman.phrase.expansion.space import Space, find, keys_of
from dragoman.phrase.table import PhraseTable

_CANDIDATES, _KIN, _KEPT = 100, 3, 5
_RARE, _MOST_HIDDEN = 2, 3000  # times in the pairs; phrases
_LEAST_SEED = 0.05  # of a pair's two conditional probabilities, multiplied
_FEWEST_HITS = 10
_LEAST_CHANCE, _LEAST_CHANCE_OF_A_PAIR = 0.015, 0.2  # two words have their own translations to fall back on
_SPELLING_SHARE = 0.7
_RIDGE = 0.1
_AT_ONCE = 4096


class Guesses(NamedTuple):
    """Phrases are keys, as in a `Space`."""

    sources: Array
    targets: Array
    probabilities: Array


NO_GUESSES = Guesses(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class _Known(NamedTuple):
    """The table's entries whose sides are both in their spaces, as places there."""

    sources: Array
    targets: Array
    certainties: Array
    counts: Array
    """[entries, 3]: how often the target, the source and the pair were seen."""

    def where(self, kept: Array) -> "_Known":
        return _Known(*(column[kept] for column in self))


def guess(table: PhraseTable, source: Space, target: Space, tokens: Sequence[str], threads: int) -> Guesses:
    """For the source phrases that `table` lacks. There are none if it has too little to learn from."""
    listed = keys_of(table.sources.spell(table.source_nodes(np.arange(table.size))))
    sides = find(source.keys, listed), find(target.keys, keys_of(table.targets))
    known = _Known(*sides, np.exp(table.scores[:, 0] + table.scores[:, 2]), table.counts).where(np.minimum(*sides) >= 0)
    lacking, rare = np.flatnonzero(~np.isin(source.keys, listed)), np.unique(known.sources[known.counts[:, 1] <= _RARE])
    hidden = np.sort(np.random.default_rng(0).permutation(rare)[: min(len(rare) // 2, _MOST_HIDDEN)])
    answers, seen = known.where(is_hidden := np.isin(known.sources, hidden)), known.where(~is_hidden)
    if not len(lacking) or min(len(hidden), int(np.sum(seen.certainties > _LEAST_SEED))) < _FEWEST_HITS:
        return NO_GUESSES

    candidates, clues = _Guesser.learn(source, target, seen, threads).propose(hidden)
    hits = np.isin(hidden[:, None] << 32 | candidates, answers.sources << 32 | answers.targets)
    if hits.sum() < _FEWEST_HITS:
        return NO_GUESSES
    weights = _fit_odds(clues.reshape(hits.size, -1), hits.ravel())
    guesser = _Guesser.learn(source, target, known, threads)
    floors, found = _chances_to_beat(source, target, answers, tokens), []
    for phrases in np.split(lacking, range(_AT_ONCE, len(lacking), _AT_ONCE)):
        candidates, clues = guesser.propose(phrases)
        chances = _sigmoid(clues @ weights)
        ranks = np.argsort(np.argsort(-chances, axis=1), axis=1)
        rows, _ = kept = np.nonzero((ranks < _KEPT) & (chances > floors[phrases, None]))
        found.append((source.keys[phrases[rows]], target.keys[candidates[kept]], chances[kept]))
    return Guesses(*map(np.concatenate, zip(*found, strict=True)))


@dataclass(frozen=True, eq=False)
class _Guesser:
    source: Space
    target: Space
    meanings: tuple[Array, Array]
    """Of both sides, in one space."""
    crowding: Array
    """How near each target is to its nearest sources. One that is near to many says little (Conneau et al. 2018)."""
    seeds: _Known
    """The best entry of each source."""
    taken: Array
    """For each target, how surely it is the translation of something else."""
    threads: int

    @classmethod
    def learn(cls, source: Space, target: Space, known: _Known, threads: int) -> "_Guesser":
        sure = known.where(known.certainties > _LEAST_SEED)
        rarer = np.minimum(source.counts[sure.sources], target.counts[sure.targets])
        trust = np.sqrt(sure.certainties * np.log1p(rarer), dtype=np.float32)[:, None]
        maps = _correlate(trust * source.meanings[sure.sources], trust * target.meanings[sure.targets])
        sources, targets = unit_length(source.meanings @ maps[0]), unit_length(target.meanings @ maps[1])
        some = sources[:: len(sources) // 4000 + 1]
        crowding = products(targets, some, nearest(targets, some, 10, threads)).mean(axis=1)
        ranked = sure.where(np.argsort(-sure.certainties, kind="stable"))
        seeds, taken = ranked.where(np.unique(ranked.sources, return_index=True)[1]), np.zeros(len(targets), np.float32)
        np.maximum.at(taken, known.targets, known.certainties)
        return cls(source, target, (sources, targets), crowding, seeds, taken, threads)

    def propose(self, phrases: Array) -> tuple[Array, Array]:
        """Targets [phrases, candidates], and their clues [phrases, candidates, clues]."""
        source, target, seeds = self.source, self.target, self.seeds
        meanings, spellings = self.meanings[0][phrases], source.spellings[phrases]
        # "puppies" is spelt like "puppy", and so its translation may be like that word's.
        kin = nearest(spellings, source.spellings[seeds.sources], _KIN, self.threads)
        kinship = np.maximum(products(spellings, source.spellings, seeds.sources[kin]), 0)[:, :, None] ** 3
        kin_spellings, kin_meanings = (
            (kinship * own[seeds.targets[kin]]).sum(axis=1) for own in (target.spellings, self.meanings[1])
        )
        queries = np.hstack([meanings + kin_meanings, _SPELLING_SHARE * (spellings + kin_spellings)])
        points = np.hstack([self.meanings[1], _SPELLING_SHARE * target.spellings])
        found = nearest(queries, points, _CANDIDATES, self.threads)

        use, look = products(meanings, self.meanings[1], found), products(spellings, target.spellings, found)
        counts, theirs = np.log(source.counts[phrases])[:, None], np.log(target.counts)[found]
        ratio = theirs - counts - np.log(target.counts.sum() / source.counts.sum())
        is_pair, gives_pair = source.is_pair[phrases, None], target.is_pair[found]
        clues = (
            *(use, use * counts, use - use.max(axis=1, keepdims=True), self.crowding[found]),
            *(look, look**2, products(kin_spellings, target.spellings, found)),
            products(kin_meanings, self.meanings[1], found),
            *(counts, ratio, abs(ratio), self.taken[found], is_pair, gives_pair, is_pair & gives_pair, 1),
        )
        return found, np.stack(np.broadcast_arrays(*clues), axis=2, dtype=np.float32)


def _correlate(sources: Array, targets: Array) -> tuple[Array, Array]:
    """A map for each side into one space, where rows that go together agree the most: canonical correlation."""
    whitening = []
    for side in (sources, targets):
        squares, directions = np.linalg.eigh(side.T @ side)
        whitening.append(directions / np.sqrt(squares + _RIDGE * squares.mean() + 1e-6))
    left, agreements, right = np.linalg.svd((sources @ whitening[0]).T @ (targets @ whitening[1]))
    return whitening[0] @ left * agreements**2, whitening[1] @ right.T * agreements**2


def _fit_odds(clues: Array, hits: Array) -> Array:
    """Logistic regression, by Newton's method, with a slight pull towards zero."""
    weights, pull = np.zeros(clues.shape[1]), 0.1 * np.eye(clues.shape[1])
    for _ in range(12):
        chances = _sigmoid(clues @ weights)
        curvature = (clues.T * (chances * (1 - chances))) @ clues + pull
        weights += np.linalg.solve(curvature, (hits - chances) @ clues - pull @ weights)
    return weights


def _sigmoid(odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -odds))


def _chances_to_beat(source: Space, target: Space, answers: _Known, tokens: Sequence[str]) -> Array:
    """For each source phrase. A word without a guess is copied, which may be right for most that have a capital."""
    is_name = np.array([tokens[key & 0xFFFFFFFF][:1].isupper() for key in source.keys.tolist()]) & ~source.is_pair
    names = answers.where(is_name[answers.sources])
    copied = np.sum(source.keys[names.sources] == target.keys[names.targets]) / (len(np.unique(names.sources)) + 1)
    return np.select([source.is_pair, is_name], [_LEAST_CHANCE_OF_A_PAIR, max(copied, _LEAST_CHANCE)], _LEAST_CHANCE)
