"""N-gram models of a translation's word classes and of its minimum translation units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.features.units import Units
from dragoman.features.word_classes import induce_classes
from dragoman.ngram.kneser_ney import estimate
from dragoman.ngram.model import NgramModel
from dragoman.phrase.features import Extended, NgramFeature, Phrases
from dragoman.phrase.lexicon import AlignedCorpus

_MOST_CLASSES = 200


@dataclass(frozen=True, eq=False)
class RecodedNgrams(ABC):
    model: NgramModel
    codes: Array
    vocabulary: int
    order: ClassVar[int]
    width = 1

    @classmethod
    def count(cls, corpus: AlignedCorpus, vocabulary: int) -> Self:
        codes = cls._learn_codes(corpus, vocabulary)
        texts = cls._recode(codes, vocabulary, corpus.sources, Phrases.of_corpus(corpus))
        return cls(NgramModel.compile(estimate(texts, cls.order, quiet=True)), codes, vocabulary)

    def start(self, sources: Ragged) -> tuple[Ragged, Array]:
        return sources, NgramFeature(self.model).start(sources)[1]

    def estimate(self, memory: Ragged, phrases: Phrases) -> Array:
        return NgramFeature(self.model).estimate(None, self._recoded(memory, phrases))

    def extend(self, memory: Ragged, states: Array, phrases: Phrases, closing: Array) -> Extended:
        return NgramFeature(self.model).extend(None, states, self._recoded(memory, phrases), closing)

    def _recoded(self, sources: Ragged, phrases: Phrases) -> Phrases:
        return replace(phrases, words=self._recode(self.codes, self.vocabulary, sources, phrases))

    @staticmethod
    @abstractmethod
    def _learn_codes(corpus: AlignedCorpus, vocabulary: int) -> Array: ...

    @staticmethod
    @abstractmethod
    def _recode(codes: Array, vocabulary: int, sources: Ragged, phrases: Phrases) -> Ragged: ...


class ClassNgrams(RecodedNgrams):
    """Little text has few of the n-grams of words that it could have, but most of those of classes."""

    order = 6

    @staticmethod
    def _learn_codes(corpus: AlignedCorpus, vocabulary: int) -> Array:
        count = min(math.ceil(0.8 * len(np.unique(corpus.targets.values)) ** 0.5), _MOST_CLASSES)
        return induce_classes(corpus.targets, vocabulary, count).astype(np.int64) + SPECIALS

    @staticmethod
    def _recode(codes: Array, vocabulary: int, sources: Ragged, phrases: Phrases) -> Ragged:
        words = phrases.words.values
        return Ragged(codes[np.where(words < len(codes), words, UNK)].astype(np.int32), phrases.words.offsets)


class UnitNgrams(RecodedNgrams):
    order = 3

    @staticmethod
    def _learn_codes(corpus: AlignedCorpus, vocabulary: int) -> Array:
        return np.unique(Units.of(corpus.sources, Phrases.of_corpus(corpus), vocabulary).digests())

    @staticmethod
    def _recode(codes: Array, vocabulary: int, sources: Ragged, phrases: Phrases) -> Ragged:
        return Units.of(sources, phrases, vocabulary).numbered(codes)
