"""N-gram models of a translation's word classes and of its minimum translation units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.features.translation_units import TranslationUnits
from dragoman.features.word_classes import induce_classes
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.phrase.features import Extended, NgramFeature, Phrases
from dragoman.phrase.lexicon import AlignedCorpus

_MAX_CLASSES = 200


@dataclass(frozen=True, eq=False)
class RecodedNgrams(ABC):
    """A `PhraseFeature` that rewrites each phrase in another vocabulary, and scores that with a Kneser-Ney model."""

    model: NgramModel
    codes: Array
    """The table by which a subclass recodes phrases."""
    vocabulary_size: int
    order: ClassVar[int]
    width = 1

    @classmethod
    def train(cls, corpus: AlignedCorpus, vocabulary_size: int) -> Self:
        """Learn the codes from `corpus`, and estimate the n-gram model of the recoded corpus."""
        codes = cls._learn_codes(corpus, vocabulary_size)
        texts = cls._recode(codes, vocabulary_size, corpus.sources, Phrases.of_corpus(corpus))
        return cls(NgramModel.compile(estimate_kneser_ney(texts, cls.order, quiet=True)), codes, vocabulary_size)

    def start(self, sources: Ragged) -> tuple[Ragged, Array]:
        _, states = NgramFeature(self.model).start(sources)
        return sources, states

    def estimate(self, memory: Ragged, phrases: Phrases) -> Array:
        return NgramFeature(self.model).estimate(None, self._recoded(memory, phrases))

    def extend(self, memory: Ragged, states: Array, phrases: Phrases, closing: Array) -> Extended:
        return NgramFeature(self.model).extend(None, states, self._recoded(memory, phrases), closing)

    def _recoded(self, sources: Ragged, phrases: Phrases) -> Phrases:
        return replace(phrases, words=self._recode(self.codes, self.vocabulary_size, sources, phrases))

    @staticmethod
    @abstractmethod
    def _learn_codes(corpus: AlignedCorpus, vocabulary_size: int) -> Array:
        """Return the table that `_recode` works from."""

    @staticmethod
    @abstractmethod
    def _recode(codes: Array, vocabulary_size: int, sources: Ragged, phrases: Phrases) -> Ragged:
        """Return each phrase as ids of the n-gram model."""


class ClassNgrams(RecodedNgrams):
    """A class-based n-gram model, whose `codes` are the class of each word.

    A small corpus has few of the possible n-grams of words, but most of those of classes.
    """

    order = 6

    @staticmethod
    def _learn_codes(corpus: AlignedCorpus, vocabulary_size: int) -> Array:
        word_types = len(np.unique(corpus.targets.values))
        num_classes = min(math.ceil(0.8 * word_types**0.5), _MAX_CLASSES)
        return induce_classes(corpus.targets, vocabulary_size, num_classes).astype(np.int64) + SPECIALS

    @staticmethod
    def _recode(codes: Array, vocabulary_size: int, sources: Ragged, phrases: Phrases) -> Ragged:
        words = phrases.words.values
        classes = codes[np.where(words < len(codes), words, UNK)]
        return Ragged(classes.astype(np.int32), phrases.words.offsets)


class UnitNgrams(RecodedNgrams):
    """A trigram model of minimum translation units (Hu et al. 2014), whose `codes` are the units' sorted digests."""

    order = 3

    @staticmethod
    def _learn_codes(corpus: AlignedCorpus, vocabulary_size: int) -> Array:
        units = TranslationUnits.extract(corpus.sources, Phrases.of_corpus(corpus), vocabulary_size)
        return np.unique(units.digests())

    @staticmethod
    def _recode(codes: Array, vocabulary_size: int, sources: Ragged, phrases: Phrases) -> Ragged:
        return TranslationUnits.extract(sources, phrases, vocabulary_size).to_ids(codes)
