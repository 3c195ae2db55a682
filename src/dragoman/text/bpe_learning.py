"""Learning merges from word counts."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from dragoman.text.bpe import END, MAX_WORD_LENGTH, Codes, Merge, characters_of


def learn_codes(word_counts: Mapping[str, int], merges: int, min_count: int = 2) -> Codes:
    """Merge the most frequent pair of symbols `merges` times, or until none occurs `min_count` times.

    Of equally frequent pairs the greatest goes first, as in subword-nmt.
    """
    pairs = _PairIndex({word: count for word, count in word_counts.items() if len(word) <= MAX_WORD_LENGTH})
    ranking = _Ranking(pairs.counts, min_count)
    learnt: list[Merge] = []
    while len(learnt) < merges and (pair := ranking.pop()):
        left, right = pair
        if (left + right).endswith(END) and not right.endswith(END):
            continue  # a literal "</w>" in the text must never look like the end of a word
        learnt.append(pair)
        for created in pairs.merge(left, right):
            ranking.add(created)
    return Codes(learnt)


class _PairIndex:
    """How often each pair of neighbouring symbols occurs, and in which words."""

    def __init__(self, word_counts: Mapping[str, int]) -> None:
        self.counts: defaultdict[Merge, int] = defaultdict(int)
        # Entries are never removed: a stale one costs less than finding it would.
        self._words: defaultdict[Merge, list[tuple[list[str], int]]] = defaultdict(list)
        for word, count in word_counts.items():
            entry = (characters_of(word), count)
            for pair in pairwise(entry[0]):
                self.counts[pair] += count
                self._words[pair].append(entry)

    def merge(self, left: str, right: str) -> set[Merge]:
        """Join the pair wherever it stands, and return the pairs that this creates."""
        counts, words, joined = self.counts, self._words, left + right
        created = set()
        for entry in words.pop((left, right)):
            symbols, count = entry
            at = -1
            for _ in range(symbols.count(left)):
                try:
                    at = symbols.index(left, at + 1, -1)
                except ValueError:
                    break
                if symbols[at + 1] != right:
                    continue
                symbols[at : at + 2] = [joined]
                if at > 0:
                    before = symbols[at - 1]
                    counts[before, left] -= count
                    counts[pair := (before, joined)] += count
                    words[pair].append(entry)
                    created.add(pair)
                if at + 1 < len(symbols):
                    after = symbols[at + 1]
                    counts[right, after] -= count
                    counts[pair := (joined, after)] += count
                    words[pair].append(entry)
                    created.add(pair)
        counts[left, right] = 0
        return created


class _Ranking:
    """A bucket queue of pairs by count.

    No merge creates a pair more frequent than itself, so the top only moves down. A pair whose count has
    fallen stays in its old bucket, and is moved when it comes up.
    """

    def __init__(self, counts: Mapping[Merge, int], min_count: int) -> None:
        self._counts, self._min_count = counts, max(min_count, 1)
        self._buckets: defaultdict[int, list[Merge]] = defaultdict(list)
        self._top = self._sorted_length = 0
        for pair in counts:
            self.add(pair)

    def add(self, pair: Merge) -> None:
        if (count := self._counts[pair]) >= self._min_count:
            self._buckets[count].append(pair)

    def pop(self) -> Merge | None:
        while self._buckets:
            if self._top not in self._buckets:
                self._top, self._sorted_length = max(self._buckets), 0
            bucket = self._buckets[self._top]
            if len(bucket) != self._sorted_length:
                bucket.sort()
            pair = bucket.pop()
            self._sorted_length = len(bucket)
            if not bucket:
                del self._buckets[self._top]
            if self._counts[pair] == self._top:
                return pair
            self.add(pair)
        return None
