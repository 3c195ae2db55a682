"""Learning merges from word counts."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from dragoman.text.subwords.bpe import END, MAX_WORD_LENGTH, Codes, Merge, characters_of

MAX_MERGES = 500_000  # each symbol takes a code point of its own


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


class _Alphabet(dict[str, str]):
    """A letter for each symbol. Spelt in these, a word is searched and merged by the methods of `str`."""

    def __init__(self) -> None:
        self.symbols: dict[str, str] = {}

    def __missing__(self, symbol: str) -> str:
        letter = chr(len(self))
        self[symbol] = letter
        self.symbols[letter] = symbol
        return letter


class _PairIndex:
    """How often each pair of neighbouring symbols occurs, and in which words."""

    def __init__(self, word_counts: Mapping[str, int]) -> None:
        self._letters = _Alphabet()
        self._frequencies = list(word_counts.values())
        self._spellings: list[str] = []
        # A word is listed once for each occurrence, and never removed: a stale entry costs less than finding it.
        self._words: defaultdict[Merge, list[int]] = defaultdict(list)
        for word, symbols in enumerate(map(characters_of, word_counts)):
            self._spellings.append("".join(map(self._letters.__getitem__, symbols)))
            for pair in pairwise(symbols):
                self._words[pair].append(word)
        self.counts = defaultdict(int, {pair: self._total(words) for pair, words in self._words.items()})

    def merge(self, left: str, right: str) -> list[Merge]:
        """Join the pair wherever it stands, and return the pairs that this creates."""
        spellings = self._spellings
        joined = left + right
        apart = self._letters[left] + self._letters[right]
        together = self._letters[joined]
        # For each letter, the words in which it is the pair's neighbour on that side.
        before: defaultdict[str, list[int]] = defaultdict(list)
        after: defaultdict[str, list[int]] = defaultdict(list)
        for word in self._words.pop((left, right)):
            head, occurrence, tail = spellings[word].partition(apart)
            if occurrence:
                spellings[word] = head + together + tail
                if head:
                    before[head[-1]].append(word)
                if tail:
                    after[tail[0]].append(word)
        symbols = self._letters.symbols
        created = []
        for letter, words in before.items():
            created.append(self._move(words, (symbols[letter], left), (symbols[letter], joined)))
        for letter, words in after.items():
            created.append(self._move(words, (right, symbols[letter]), (joined, symbols[letter])))
        self.counts[left, right] = 0
        return created

    def _move(self, words: list[int], old: Merge, new: Merge) -> Merge:
        total = self._total(words)
        self.counts[old] -= total
        self.counts[new] += total
        self._words[new] += words
        return new

    def _total(self, words: list[int]) -> int:
        return sum(map(self._frequencies.__getitem__, words))


class _Ranking:
    """A bucket queue of pairs by count.

    No merge creates a pair more frequent than itself, so the top only moves down. A pair whose count has
    fallen stays in its old bucket, and is moved when it comes up.
    """

    def __init__(self, counts: Mapping[Merge, int], min_count: int) -> None:
        self._counts = counts
        self._min_count = max(min_count, 1)
        self._buckets: defaultdict[int, list[Merge]] = defaultdict(list)
        self._top = 0
        self._sorted_length = 0
        for pair in counts:
            self.add(pair)

    def add(self, pair: Merge) -> None:
        if (count := self._counts[pair]) >= self._min_count:
            self._buckets[count].append(pair)

    def pop(self) -> Merge | None:
        while self._buckets:
            if self._top not in self._buckets:
                self._top = max(self._buckets)
                self._sorted_length = 0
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
