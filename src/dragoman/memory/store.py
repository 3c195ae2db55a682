"""A translation memory: the stored units that may serve for a source, and the stored pairs that are nearest to one."""

import copy
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import load_arrays, save_arrays
from dragoman.core.corpus import Context, Pair, Unit
from dragoman.core.files import explain_damage
from dragoman.core.translator import Match
from dragoman.formats.languages import Direction
from dragoman.memory.index import FuzzyIndex, hash_words
from dragoman.memory.records import Records, encode_unit, list_probes, split_pair, text_key, with_tags_split

MIN_SIMILARITY = 0.3
"""A stored pair that is less like a sentence than this is no match for it."""

_ROWS_PER_PROBE = 8


class Stored(NamedTuple):
    """A unit of a memory. Of two that suit a source equally, that of the later batch wins, and then the later row."""

    unit: Unit
    is_whole: bool
    batch: int
    row: int


class TranslationMemory:
    """A memory holds translation units, and never changes."""

    def __init__(self, records: Records) -> None:
        self.records = records
        probes = records.columns["probes"]
        self._keys = np.sort(probes.values.astype(np.int64) << 32 | probes.rows)
        self._hidden_rows = frozenset[int]()
        self._index: FuzzyIndex | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, units: Iterable[Unit | Pair], direction: Direction) -> Self:
        """Store `units`. Where no context decides, a source gets its commonest target, and of equals the latest."""
        distinct = _rank_variants(with_tags_split(Unit(*unit)) for unit in units)
        return cls(Records.of(chain.from_iterable(encode_unit(unit, direction) for unit in distinct)))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load the file that `write` made."""
        with explain_damage(path):
            return cls(Records.from_arrays(load_arrays(path)))

    def write(self, path: Path) -> None:
        """Store the memory."""
        save_arrays(path, self.records.arrays())

    def __len__(self) -> int:
        return int(self.records.is_whole.sum())

    def __bool__(self) -> bool:
        return len(self.records) > 0

    def units(self) -> Iterator[Unit]:
        """Yield the units as they were given, but for those that were repeated."""
        return map(self.records.unit, np.flatnonzero(self.records.is_whole).tolist())

    @property
    def index(self) -> FuzzyIndex:
        """The index of the sources' words, which is built at its first use."""
        with self._lock:
            self._index = self._index or FuzzyIndex(self.records.columns["words"])
            return self._index

    def without(self, pairs: Iterable[Pair], direction: Direction) -> Self:
        """Return the memory less these pairs, so that it can be tuned on them."""
        hidden = set[int]()
        for pair in pairs:
            keys = tuple(map(text_key, with_tags_split(Unit(*pair))[:2]))
            for stored in self.find(list_probes(keys[0], Context(), 0)[:2]):
                if tuple(map(text_key, stored.unit[:2])) == keys:
                    sentence_count = len(split_pair(stored.unit[:2], direction)) if stored.is_whole else 0
                    hidden.update(range(stored.row - sentence_count * (sentence_count > 1), stored.row + 1))
        narrowed = copy.copy(self)
        narrowed._hidden_rows = frozenset(hidden)
        return narrowed

    def find(self, probes: Sequence[int]) -> Iterator[Stored]:
        """Yield the latest units that were stored under each of the hashes. Some may only share the hash."""
        bounds = np.searchsorted(self._keys, [(probe + step) << 32 for probe in probes for step in (0, 1)]).tolist()
        rows = set[int]()
        for start, end in zip(bounds[::2], bounds[1::2], strict=True):
            if start < end:
                rows.update((self._keys[max(start, end - _ROWS_PER_PROBE) : end] & 0xFFFFFFFF).tolist())
        records = self.records
        for row in rows - self._hidden_rows:
            yield Stored(records.unit(row), bool(records.is_whole[row]), int(records.batches[row]), row)

    def near_matches(self, text: str, count: int) -> list[Match]:
        """Return up to `count` stored pairs, or sentences of such, whose sources are like `text`: the nearest first."""
        key = text_key(text)
        matches = []
        for row, share in self.index.search(np.array(hash_words(key), np.int32), 2 * count + 1, MIN_SIMILARITY):
            if row not in self._hidden_rows:
                source, target = map(text_key, self.records.pair(row))
                matches.append(Match(source, target, 100 if source == key else min(int(100 * share + 1e-6), 99)))
        return nearest_distinct(matches, count)


def find_matches(memories: Iterable[TranslationMemory], text: str, count: int) -> list[Match]:
    """Return the nearest matches of all the memories. Of equals, that of the earlier memory comes first."""
    return nearest_distinct(chain.from_iterable(memory.near_matches(text, count) for memory in memories), count)


def nearest_distinct(matches: Iterable[Match], count: int) -> list[Match]:
    """Return the `count` nearest of the matches, with only the first for each source."""
    by_source: dict[str, Match] = {}
    for match in matches:
        by_source.setdefault(match.source, match)
    return sorted(by_source.values(), key=lambda match: -match.similarity)[:count]


def _rank_variants(units: Iterable[Unit]) -> Iterator[Unit]:
    """Yield the distinct units of each source, the commonest target last. Only rival targets keep their neighbours."""
    by_source: dict[str, list[Unit]] = {}
    for unit in units:
        if unit.target.strip() and (key := text_key(unit.source)):
            by_source.setdefault(key, []).append(unit)
    for variants in by_source.values():
        counts = Counter(unit.target for unit in variants)
        if len(counts) == 1:
            variants = [unit._replace(context=Context(unit.context.key)) for unit in variants]
        last_places = {unit: place for place, unit in enumerate(variants)}
        yield from sorted(last_places, key=lambda unit: (counts[unit.target], last_places[unit]))
