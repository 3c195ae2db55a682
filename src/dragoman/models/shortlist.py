"""A lexical shortlist limits the softmax to the common target tokens, and those that co-occur with the source's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, brief_kernel
from dragoman.core.ragged import Ints, Ragged
from dragoman.nn.simd import Floats

_CANDIDATES_PER_TOKEN = 64
_MAX_SENTENCES_PER_TOKEN = 500
_SIZE_MULTIPLE = 32  # of tokens, which fills whole panels
_LIST_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4)  # of the vocabulary, tried in turn
_CANDIDATE_SHARE = 0.4  # of the list
_MIN_COVERAGE = 0.97
_MIN_VOCABULARY = 1000  # a smaller vocabulary costs less than choosing from it


@dataclass(frozen=True, eq=False)
class Shortlist:
    """A shortlist selects each sentence's vocabulary. The names of its fields are those of the stored arrays."""

    by_frequency: Ints
    """Every target token, with those that are always allowed first."""
    sizes: Ints
    """How many tokens are common, and how many more each sentence gets."""
    candidates: Ints
    """The uncommon target tokens that are seen most with each source token, [source tokens, any]."""
    chances: Floats
    """For each of `candidates`, the share of the source token's sentences in which it is seen."""

    @classmethod
    def learn(
        cls, training: tuple[Ragged, Ragged], held_out: tuple[Ragged, Ragged], tokens: tuple[int, int], always: int
    ) -> Self | None:
        """Return the smallest list that holds nearly all the tokens of the `held_out` targets, if any is small enough.

        `tokens` has the sizes of the source and target vocabularies. Ids below `always` are always allowed.
        """
        _, target_tokens = tokens
        _, targets = training
        if target_tokens < _MIN_VOCABULARY:
            return None
        counts = np.bincount(targets.values, minlength=target_tokens)
        counts[:always] = counts.max() + 1
        by_frequency = np.argsort(-counts, kind="stable")
        split = np.array([1 - _CANDIDATE_SHARE, _CANDIDATE_SHARE])
        sizes_to_try = [
            _SIZE_MULTIPLE * np.ceil(share * target_tokens / _SIZE_MULTIPLE * split).astype(int)
            for share in _LIST_SHARES
        ]
        min_common = sizes_to_try[0][0]
        candidates, chances = _count_candidates(*training, tokens, common=by_frequency[:min_common])
        for sizes in sizes_to_try:
            shortlist = cls(by_frequency, sizes, candidates, chances)
            if shortlist.coverage(*held_out) >= _MIN_COVERAGE:
                return shortlist
        return None

    def check(self, source_tokens: int, target_tokens: int) -> None:
        """Raise ValueError unless the arrays fit these vocabularies, since native code indexes by them unchecked."""
        is_valid = (
            np.array_equal(np.sort(self.by_frequency), np.arange(target_tokens))
            and self.sizes.shape == (2,)
            and 0 < self.sizes.min() < self.sizes.sum() <= target_tokens
            and self.candidates.shape == self.chances.shape == (source_tokens, _CANDIDATES_PER_TOKEN)
            and self.chances.min() >= 0
            and 0 <= self.candidates.min() <= self.candidates.max() < target_tokens
        )
        if not is_valid:
            raise ValueError("it does not fit the vocabulary")

    @property
    def common(self) -> Ints:
        """Return the tokens that every sentence is allowed."""
        return self.by_frequency[: self.sizes[0]]

    def select_candidates(self, sources: Ragged) -> Ints:
        """Return each sentence's likeliest uncommon tokens, [sentences, size]. Frequent ones fill the gaps."""
        common_count, candidate_count = self.sizes
        selected = np.empty((len(sources), candidate_count), np.int32)
        votes = np.zeros(len(self.by_frequency), np.float32)
        votes[self.common] = -np.inf
        ranking = np.empty(len(votes), heap.ENTRY)
        tables = self.candidates, self.chances, self.by_frequency[common_count:]
        _select(sources.values.astype(np.int32), sources.offsets, *tables, votes, ranking, selected)
        return selected

    def coverage(self, sources: Ragged, targets: Ragged) -> float:
        """Return the share of the tokens of `targets` that their sources' lists hold."""
        allowed = np.zeros((len(sources), len(self.by_frequency)), bool)
        allowed[:, self.common] = True
        np.put_along_axis(allowed, self.select_candidates(sources), True, axis=1)
        return float(allowed[targets.rows, targets.values].mean())


@brief_kernel
def _select(
    tokens: Ints,
    offsets: Ints,
    candidates: Ints,
    chances: Floats,
    uncommon: Ints,
    votes: Floats,
    ranking: Array,
    selected: Ints,
) -> None:
    """Fill in `selected`. The `votes` are zero for the `uncommon` tokens, before and after."""
    for sentence in range(len(selected)):
        count = 0
        for token in tokens[offsets[sentence] : offsets[sentence + 1]]:
            for place, candidate in enumerate(candidates[token]):
                if votes[candidate] == 0 and chances[token, place] > 0:
                    ranking[count].index = candidate
                    count += 1
                votes[candidate] += chances[token, place]
        for candidate in uncommon:
            if count >= selected.shape[1]:
                break
            if votes[candidate] == 0:
                ranking[count].index = candidate
                count += 1
        for entry in ranking[:count]:
            entry.priority = -votes[entry.index]
            votes[entry.index] = 0
        heap.heapify(ranking, count)
        while count > selected.shape[1]:
            count = heap.pop(ranking, count)
        for place in range(count):
            selected[sentence, place] = ranking[place].index


def _count_candidates(sources: Ragged, targets: Ragged, tokens: tuple[int, int], common: Ints) -> tuple[Ints, Floats]:
    """Return the `candidates` and `chances` of a shortlist, from co-occurrence in sentence pairs."""
    source_tokens, target_tokens = tokens
    order = np.argsort(sources.values, kind="stable")
    sentences_by_token = Ragged.from_lengths(sources.rows[order], np.bincount(sources.values, minlength=source_tokens))
    candidates = np.zeros((source_tokens, _CANDIDATES_PER_TOKEN), np.int32)
    chances = np.zeros((source_tokens, _CANDIDATES_PER_TOKEN), np.float32)
    shared = np.arange(min(tokens))
    candidates[shared, 0] = shared  # names are copied
    chances[shared, 0] = 1
    for token in np.flatnonzero(sentences_by_token.lengths).tolist():
        stride = len(sentences_by_token[token]) // _MAX_SENTENCES_PER_TOKEN + 1
        sentences = sentences_by_token[token][::stride]
        # The sentence added to the count distrusts a token that is seen once or twice.
        shares = np.bincount(targets.take(sentences).values, minlength=target_tokens) / (len(sentences) + 1)
        shares[common] = 0
        seen = np.flatnonzero(shares)
        best = seen[np.argsort(-shares[seen], kind="stable")[: _CANDIDATES_PER_TOKEN - 1]]
        candidates[token, 1 : len(best) + 1] = best
        chances[token, 1 : len(best) + 1] = shares[best]
    return candidates, chances
