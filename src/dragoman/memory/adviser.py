"""What learnt pairs say about a new sentence: which of them are related to it, and how they translate its phrases.

Nothing is extracted when a pair is learnt. As in suffix-array phrase tables (Callison-Burch et al. 2005), a sentence
finds the latest pairs that share its rarer words, and only those are aligned.
"""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.translator import Match
from dragoman.formats.languages import Direction, base_language
from dragoman.memory.alignment import AlignedPair, align_pair, is_content_word
from dragoman.memory.examples import Example, find_examples
from dragoman.memory.hints import extract_hints
from dragoman.memory.index import WORD, hash_words
from dragoman.memory.store import TranslationMemory, find_matches
from dragoman.text.pipeline import Hint

_MAX_CACHED = 20_000
_MATCHES = 4
_MIN_RELEVANCE = 0.4
_MIN_VOCABULARY = 1000
_WORDS_SAMPLED = 50_000
_FUNCTION_WORD_SHARE = 0.07  # of the sentences


class Allowance(NamedTuple):
    """How many learnt pairs are aligned for a sentence, and how many may have been learnt after one of them."""

    per_sentence: int
    max_age: float = math.inf

    def covers(self, example: Example) -> bool:
        """Tell whether the example is to be aligned."""
        return example.rank < self.per_sentence and example.age <= self.max_age


class Adviser:
    """An adviser reads the learnt `memories`, the later first, for one engine. Threads may share it."""

    def __init__(
        self,
        associate: Callable[[Sequence[Pair]], list[Array]],
        knows: Callable[[str], bool],
        direction: Direction,
        allowance: Allowance,
        background: Sequence[TranslationMemory] = (),
    ) -> None:
        """`associate` gives what `align_pair` needs for each pair, and `knows` whether the engine has seen a word.

        The `background` only shows which words are rare.
        """
        self.memories: Sequence[TranslationMemory] = ()
        self._associate = associate
        self._knows = knows
        self._language = base_language(direction.target)
        self._allowance = allowance
        self._background = background
        self._aligned: dict[Pair, AlignedPair] = {}
        self._examples: dict[tuple[int, ...], list[Example]] = {}
        self._hints: dict[str, tuple[Hint, ...]] = {}
        self._lock = threading.RLock()

    def follow(self, memories: Sequence[TranslationMemory]) -> None:
        """Read these memories from now on."""
        with self._lock:
            if memories is not self.memories:
                self.memories = memories
                self._examples = {}
                self._hints = {}

    def matches(self, text: str) -> list[Match]:
        """Return the learnt pairs that are nearest to a sentence."""
        return find_matches(self.memories, text, _MATCHES)

    def examples(self, text: str) -> list[Example]:
        """Return the learnt pairs that share words with a sentence, the latest first."""
        if not self.memories:
            return []
        with self._lock:
            if len(self._examples) > _MAX_CACHED:
                self._examples = {}
            key = tuple(hash_words(text))  # the same for the network and the phrases, whose truecasing differs
            if key not in self._examples:
                self._examples[key] = find_examples(self.memories, self._background, text)
            return self._examples[key]

    def hints(self, texts: Sequence[str]) -> list[tuple[Hint, ...]]:
        """Return the learnt translations of each sentence's phrases."""
        with self._lock:
            if max(len(self._hints), len(self._aligned)) > _MAX_CACHED:
                self._hints = {}
                self._aligned = {}
            examples = {text: self._choose_examples(text) for text in texts if text not in self._hints}
            pairs = dict.fromkeys(example.pair for found in examples.values() for example in found)
            new_pairs = [pair for pair in pairs if pair not in self._aligned]
            for pair, associations in zip(new_pairs, self._associate(new_pairs) if new_pairs else (), strict=True):
                self._aligned[pair] = align_pair(pair, associations)
            for text, found in examples.items():
                aligned = [(example, self._aligned[example.pair]) for example in found]
                self._hints[text] = tuple(
                    extract_hints(text, aligned, self._knows, self._is_function_word, self._language)
                )
            return [self._hints[text] for text in texts]

    def _choose_examples(self, text: str) -> list[Example]:
        """Return those to align. An imported pair that is unlike the sentence does harm, unless it has a new word."""
        words = zip(WORD.findall(text), hash_words(text), strict=True)
        new_words = {word_hash for word, word_hash in words if word.isalpha() and not self._knows(word)}
        return [
            example
            for example in filter(self._allowance.covers, self.examples(text))
            if not example.is_imported or example.relevance >= _MIN_RELEVANCE or not new_words.isdisjoint(example.words)
        ]

    @cached_property
    def _has_varied_background(self) -> bool:
        samples = (memory.records.columns["words"].values[:_WORDS_SAMPLED] for memory in self._background)
        return any(len(np.unique(words)) >= _MIN_VOCABULARY for words in samples)

    def _is_function_word(self, word: str) -> bool:
        """Judge by the word's frequency, or by its length where there is too little text to count."""
        if not self._has_varied_background:
            return not is_content_word(word)
        hashes = np.array(hash_words(word), np.int32)
        count = sum(int(memory.index.count_occurrences(hashes)[0]) for memory in self._background)
        return count > _FUNCTION_WORD_SHARE * sum(len(memory.records) for memory in self._background)
