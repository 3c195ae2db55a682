"""The target tokens worth scoring for a sentence: the common ones, and those that go with its own tokens."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.ragged import Ints, Ragged
from dragoman.nn.simd import Floats

_CANDIDATES = 64  # for each source token
_SENTENCES_A_TOKEN = 500
_MULTIPLE = 32  # of tokens, which fills whole panels
_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4)  # of the vocabulary, tried in turn
_OWN_SHARE = 0.4  # of the list
_LEAST_COVERAGE = 0.97
_FEWEST_TOKENS = 1000  # a smaller vocabulary costs less than choosing from it


@dataclass(frozen=True, eq=False)
class Shortlist:
    by_frequency: Ints
    """Every target token, with those that are always allowed first."""
    sizes: Ints
    """How many tokens are common, and how many more each sentence gets."""
    candidates: Ints
    """[source tokens, any]: the uncommon target tokens that are seen most with each."""
    chances: Floats
    """The same shape: the share of the source token's sentences in which the candidate is seen."""

    @classmethod
    def learn(
        cls, training: tuple[Ragged, Ragged], held_out: tuple[Ragged, Ragged], tokens: tuple[int, int], always: int
    ) -> Self | None:
        """The smallest list that holds nearly all the tokens of the `held_out` targets, if any is small enough.

        `tokens` counts the source's and the target's. Those below `always` are always allowed.
        """
        if tokens[1] < _FEWEST_TOKENS:
            return None
        counts = np.bincount(training[1].values, minlength=tokens[1])
        counts[:always] = counts.max() + 1
        by_frequency = np.argsort(-counts, kind="stable")
        sizes = [
            _MULTIPLE * np.ceil(share * tokens[1] / _MULTIPLE * np.array([1 - _OWN_SHARE, _OWN_SHARE])).astype(int)
            for share in _SHARES
        ]
        table = _candidates(*training, tokens, common=by_frequency[: sizes[0][0]])
        lists = (cls(by_frequency, own, *table) for own in sizes)
        return next((one for one in lists if one.coverage(*held_out) >= _LEAST_COVERAGE), None)

    def check(self, source_tokens: int, target_tokens: int) -> None:
        """Native code indexes by these numbers, so they must be sound whatever file they came from."""
        sound = (
            np.array_equal(np.sort(self.by_frequency), np.arange(target_tokens))
            and self.sizes.shape == (2,)
            and 0 < self.sizes.min() < self.sizes.sum() <= target_tokens
            and self.candidates.shape == self.chances.shape == (source_tokens, _CANDIDATES)
            and 0 <= self.candidates.min() <= self.candidates.max() < target_tokens
        )
        if not sound:
            raise ValueError("it does not fit the vocabulary")

    @property
    def common(self) -> Ints:
        return self.by_frequency[: self.sizes[0]]

    def choose(self, sources: Ragged) -> Ints:
        """[sentences, size]: each one's likeliest tokens that are not common. Frequent ones fill the gaps."""
        common, own = self.sizes
        vocabulary = len(self.by_frequency)
        baseline = np.full(vocabulary, -np.inf)
        baseline[self.by_frequency[common:]] = np.arange(vocabulary - common) * -1e-9
        chosen = np.empty((len(sources), own), np.int64)
        for row, source in enumerate(sources):
            votes = np.bincount(self.candidates[source].ravel(), self.chances[source].ravel(), vocabulary) + baseline
            chosen[row] = np.sort(np.argpartition(votes, -own)[-own:])
        return chosen

    def coverage(self, sources: Ragged, targets: Ragged) -> float:
        """The share of the tokens of `targets` that their sources' lists hold."""
        allowed = np.zeros((len(sources), len(self.by_frequency)), bool)
        allowed[:, self.common] = True
        np.put_along_axis(allowed, self.choose(sources), True, axis=1)
        return float(allowed[targets.rows, targets.values].mean())


def _candidates(sources: Ragged, targets: Ragged, tokens: tuple[int, int], common: Ints) -> tuple[Ints, Floats]:
    order = np.argsort(sources.values, kind="stable")
    sentences_of = Ragged.from_lengths(sources.rows[order], np.bincount(sources.values, minlength=tokens[0]))
    candidates, chances = np.zeros((tokens[0], _CANDIDATES), np.int32), np.zeros((tokens[0], _CANDIDATES), np.float32)
    shared = np.arange(min(tokens))
    candidates[shared, 0], chances[shared, 0] = shared, 1  # names are copied
    for token in np.flatnonzero(sentences_of.lengths).tolist():
        sentences = sentences_of[token][:: len(sentences_of[token]) // _SENTENCES_A_TOKEN + 1]
        # The sentence added to the count distrusts a token that is seen once or twice.
        shares = np.bincount(targets.take(sentences).values, minlength=tokens[1]) / (len(sentences) + 1)
        shares[common] = 0
        seen = np.flatnonzero(shares)
        best = seen[np.argsort(-shares[seen], kind="stable")[: _CANDIDATES - 1]]
        candidates[token, 1 : len(best) + 1], chances[token, 1 : len(best) + 1] = best, shares[best]
    return candidates, chances
