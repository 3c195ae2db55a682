"""A translation memory: the stored translation of a source, and the stored pairs that are nearest to one."""

import re
import threading
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import load_arrays, require_dtype_and_shape, require_indices, require_offsets, save_arrays
from dragoman.core.corpus import Pair
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.formats.inline_codes import PLACEHOLDER
from dragoman.formats.languages import Direction, base_language
from dragoman.memory.index import FuzzyIndex, hash_words
from dragoman.memory.texts import PackedPairs
from dragoman.text.characters import has_letters, normalize
from dragoman.text.sentences import join_translations, split_sentences

MIN_SIMILARITY = 0.3
"""A stored pair that is less like a sentence than this is no match for it."""

_ARGUMENT_NUMBER = re.compile(r"(?<=%)\d{1,3}\$")
_STAND_IN = re.compile(r"\{x\d+\}")
_INNER_STOP = re.compile(r"[.!?।؟]\W*\s|[。！？].")


class Match(NamedTuple):
    """A stored pair, and how like some sentence its source is, from 0 to 1."""

    source: str
    target: str
    similarity: float


class _Searchable(NamedTuple):
    """What a memory needs for near matches."""

    sentences: PackedPairs
    """The sentences of those pairs that have equally many on both sides."""
    words: Ragged
    """The source words of the pairs, and then of the `sentences`."""


class TranslationMemory:
    """A memory holds one translation for each source. Sources are the same if only spacing or composition differs."""

    def __init__(
        self, pairs: PackedPairs, keys: Array, direction: Direction, searchable: _Searchable | None = None
    ) -> None:
        """`keys` ascend, and each holds the hash of a source above the row of its pair."""
        self.pairs = pairs
        self._keys = keys
        self._direction = direction
        self._searchable = searchable
        self._index: FuzzyIndex | None = None
        self._lock = threading.RLock()

    @classmethod
    def of(cls, pairs: Iterable[Pair], direction: Direction) -> Self:
        """Keep the commonest target of each source, and of equals the latest, since a memory grows at its end."""
        targets = _commonest_targets((_key(source), _key(target)) for source, target in pairs)
        hashes = np.fromiter(map(_hash_source, targets), np.int64, len(targets))
        return cls(PackedPairs.of(targets.items()), np.sort(hashes << 32 | np.arange(len(targets))), direction)

    @classmethod
    def read(cls, path: Path, direction: Direction) -> Self:
        """Load the file that `write` made."""
        with explain_damage(path):
            arrays = load_arrays(path)
            pairs = PackedPairs.from_arrays(arrays, "pairs")
            sentences = PackedPairs.from_arrays(arrays, "sentences")
            words = Ragged(arrays["words"], arrays["words_offsets"])
            require_dtype_and_shape(words.values, np.int32, None)
            require_dtype_and_shape(words.offsets, np.int64, len(pairs) + len(sentences) + 1)
            require_offsets(words.offsets, len(words.values))
            require_dtype_and_shape(arrays["keys"], np.int64, len(pairs))
            require_indices(arrays["keys"] & 0xFFFFFFFF, len(pairs))
        return cls(pairs, arrays["keys"], direction, _Searchable(sentences, words))

    def write(self, path: Path) -> None:
        """Store the memory, with what near matches need."""
        sentences, words = self._prepare_search()
        texts = self.pairs.arrays("pairs") | sentences.arrays("sentences")
        save_arrays(path, texts | {"keys": self._keys, "words": words.values, "words_offsets": words.offsets})

    def without(self, pairs: Iterable[Pair]) -> "TranslationMemory":
        """Return the memory less these pairs, so that it can be tuned on them."""
        left_out = {(_key(source), _key(target)) for source, target in pairs}
        if not any(self.look_up(source) == target for source, target in left_out):
            return self
        return self.of((pair for pair in self.pairs if pair not in left_out), self._direction)

    def look_up(self, text: str) -> str | None:
        """Return the stored translation of `text`, if there is one."""
        key = _key(text)
        digest = _hash_source(key)
        start, end = np.searchsorted(self._keys, [digest << 32, (digest + 1) << 32])
        targets = dict(self.pairs[row] for row in (self._keys[start:end] & 0xFFFFFFFF).tolist())
        # A document's inline codes reach a translator as {x1}, {x2} and so on, whatever they hold.
        return (
            targets.get(key)
            or dict(_with_stand_ins(targets.items())).get(key)
            or targets.get(_without_argument_numbers(key))
        )

    def look_up_sentences(self, text: str) -> str | None:
        """Translate a text whose sentences are all stored one by one, as cleaning stores those of a long paragraph."""
        if not _INNER_STOP.search(text):
            return None
        parts = list(split_sentences(text.strip(), base_language(self._direction.source)))
        is_sentence = list(map(has_letters, parts))
        targets = []
        for part, is_translated in zip(parts, is_sentence, strict=True):
            target = self.look_up(part) if is_translated else part
            if target is None:
                return None
            targets.append(target)
        return join_translations(targets, is_sentence) if any(is_sentence) else None

    def near_matches(self, text: str, count: int) -> list[Match]:
        """Return up to `count` stored pairs, or sentences of such, whose sources are like `text`: the nearest first."""
        with self._lock:
            sentences, words = self._prepare_search()
            self._index = self._index or FuzzyIndex(words)
        found = self._index.search(hash_words([text]).values, count, MIN_SIMILARITY)
        whole_count = len(self.pairs)
        return [
            Match(*(self.pairs[row] if row < whole_count else sentences[row - whole_count]), similarity)
            for row, similarity in found
        ]

    def _prepare_search(self) -> _Searchable:
        with self._lock:
            if not self._searchable:
                split = (split_pair(pair, self._direction) for pair in self.pairs)
                sentences = PackedPairs.of(dict.fromkeys(chain.from_iterable(parts for parts in split if parts[1:])))
                words = hash_words(source for source, _ in chain(self.pairs, sentences))
                self._searchable = _Searchable(sentences, words)
            return self._searchable


def split_pair(pair: Pair, direction: Direction) -> list[Pair]:
    """Return the sentence pairs of a pair that has equally many sentences on both sides, and otherwise the pair."""
    if not all(map(_INNER_STOP.search, pair)):
        return [pair]
    sources, targets = (
        [sentence.strip() for sentence in split_sentences(text, base_language(language)) if has_letters(sentence)]
        for text, language in zip(pair, (direction.source, direction.target), strict=True)
    )
    return list(zip(sources, targets, strict=True)) if len(sources) == len(targets) > 1 else [pair]


def has_same_placeholders(source: str, target: str) -> bool:
    """Tell whether a translation has just its source's placeholders, whatever numbers it gives to the arguments."""
    in_source, in_target = (sorted(PLACEHOLDER.findall(_ARGUMENT_NUMBER.sub("", text))) for text in (source, target))
    return in_source == in_target


def _key(text: str) -> str:
    return normalize(text).strip()


def _hash_source(source: str) -> int:
    """Return 30 bits that are the same for sources which differ only in their placeholders."""
    return zlib.crc32(PLACEHOLDER.sub("", source).encode()) >> 2


def _without_argument_numbers(source: str) -> str:
    """Turn `%1$s of %2$s`, as a catalogue's message reaches a translator, into `%s of %s`."""
    numbers = _ARGUMENT_NUMBER.findall(source)
    is_in_order = numbers == [f"{position}$" for position in range(1, len(numbers) + 1)]
    return _ARGUMENT_NUMBER.sub("", source) if len(numbers) > 1 and is_in_order else source


def _commonest_targets(pairs: Iterable[Pair]) -> dict[str, str]:
    targets: dict[str, str] = {}
    repeated: dict[Pair, int] = {}  # most sources occur once, and need no count
    for source, target in pairs:
        if not source or not target:
            continue
        if leader := targets.get(source):
            leading_count = repeated.setdefault((source, leader), 1)
            count = repeated.get((source, target), 0) + 1
            repeated[source, target] = count
            if count < leading_count:
                continue
        targets[source] = target
    return targets


def _with_stand_ins(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Yield each pair whose sides have the same placeholders, with those numbered in the order of the source."""
    for source, target in pairs:
        placeholders = PLACEHOLDER.findall(source)
        if not placeholders or all(map(_STAND_IN.fullmatch, placeholders)):
            continue
        if sorted(placeholders) == sorted(PLACEHOLDER.findall(target)):
            yield _number(source, placeholders), _number(target, placeholders)


def _number(text: str, placeholders: list[str]) -> str:
    stand_ins: dict[str, list[str]] = {}
    for number, placeholder in reversed(list(enumerate(placeholders, 1))):
        stand_ins.setdefault(placeholder, []).append(f"{{x{number}}}")
    return PLACEHOLDER.sub(lambda match: stand_ins[match[0]].pop(), text)
