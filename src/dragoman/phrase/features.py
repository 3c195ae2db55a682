"""The interface of a feature function that is scored outside the decoder's kernels, and two simple ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.ngram.model import NO_CONTEXT, NgramModel, begin_sentence_state
from dragoman.phrase.constraints import SuppliedPhrase
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.text.pipeline import Sentence

Memory = TypeVar("Memory")


@dataclass(frozen=True, eq=False)
class Sources(Ragged):
    """Source sentences as word ids, together with their text for the features that read it."""

    sentences: Sequence[Sentence] = ()
    supplied: Sequence[Sequence[SuppliedPhrase]] = ()
    """For each sentence its terms in order, and then its learnt phrases. It may be empty if there are none at all."""

    @classmethod
    def of(cls, sentences: Sequence[Sentence], supplied: Sequence[Sequence[SuppliedPhrase]] = ()) -> "Sources":
        """Return `sentences` as one batch."""
        ids = Ragged.from_rows([sentence.ids for sentence in sentences])
        return cls(ids.values, ids.offsets, sentences, supplied)


@dataclass(frozen=True, eq=False)
class Phrases:
    """A batch of phrases, from any of the sentences that are being translated. A whole translation can be one."""

    sentences: Array
    """The source sentence of each phrase."""
    starts: Array
    ends: Array
    """The bounds of each phrase's source span."""
    words: Ragged
    """The target words of each phrase."""
    find_links: Callable[[Array], Ragged]
    """A function from rows to their word alignments, which is lazy since most features need none."""
    texts: Sequence[str] | None = None
    """The text of whole translations, which may have words without ids."""

    @classmethod
    def whole(
        cls, sources: Ragged, sentences: Array, words: Ragged, links: Ragged, texts: Sequence[str] | None = None
    ) -> "Phrases":
        """Return whole translations, each as a single phrase that spans its source."""
        return cls(sentences, np.zeros_like(sentences), sources.lengths[sentences], words, links.take, texts)

    @classmethod
    def of_corpus(cls, corpus: AlignedCorpus) -> "Phrases":
        """Return each sentence pair of `corpus` as a single phrase."""
        return cls.whole(corpus.sources, np.arange(len(corpus.sources)), corpus.targets, corpus.links)

    def __len__(self) -> int:
        return len(self.sentences)

    @cached_property
    def links(self) -> Ragged:
        """The word alignment of each phrase, as [links, 2]: a source and a target position within the phrase."""
        return self.find_links(np.arange(len(self)))

    def take(self, rows: Array) -> "Phrases":
        """Return the phrases at `rows`."""
        return Phrases(
            self.sentences[rows],
            self.starts[rows],
            self.ends[rows],
            self.words.take(rows),
            lambda subset: self.find_links(rows[subset]),
        )


class Extended(NamedTuple):
    """What a feature returns for a batch of hypotheses, each extended by one phrase."""

    values: Array
    """The feature's values, as [phrases, width]."""
    states: Array
    """The state after each phrase."""
    signatures: Array
    """Hypotheses are recombined only if these agree, and the winner keeps its state. Zeros leave that to the rest."""


class PhraseFeature(Protocol[Memory]):
    """A stateful feature function of the log-linear model, which scores a batch of phrases at a time.

    A state is an integer. If it takes more, the integer can point into the feature's `Memory` of the batch.
    """

    @property
    def width(self) -> int:
        """The number of the feature's values, each of which has a weight."""

    def start(self, sources: Ragged) -> tuple[Memory, Array]:
        """Return what the feature keeps while `sources` are translated, and the initial state of each."""

    def estimate(self, memory: Memory, phrases: Phrases) -> Array:
        """Return an estimate [phrases, width] of the values without context, for future costs."""

    def extend(self, memory: Memory, states: Array, phrases: Phrases, closing: Array) -> Extended:
        """Append each phrase to its state. Where `closing` is true, the translation ends with it."""


@dataclass(frozen=True, eq=False)
class NgramFeature:
    """A further n-gram language model, beside the one that the kernels query."""

    model: NgramModel
    width = 1

    def start(self, sources: Ragged) -> tuple[None, Array]:
        return None, np.full(len(sources), begin_sentence_state(self.model), np.int64)

    def estimate(self, memory: None, phrases: Phrases) -> Array:
        scores, _ = self.model.score_phrases(np.full(len(phrases.words), NO_CONTEXT), phrases.words)
        return scores[:, None]

    def extend(self, memory: None, states: Array, phrases: Phrases, closing: Array) -> Extended:
        scores, states = self.model.score_phrases(states, phrases.words.terminated(EOS, closing))
        return Extended(scores[:, None], states, signatures=states)


class WordPenalty:
    """The word penalty of a rescoring pass, which must weigh length afresh against the features that it adds."""

    width = 1

    def start(self, sources: Ragged) -> tuple[None, Array]:
        return None, np.zeros(len(sources), np.int64)

    def estimate(self, memory: None, phrases: Phrases) -> Array:
        return -phrases.words.lengths[:, None].astype(float)

    def extend(self, memory: None, states: Array, phrases: Phrases, closing: Array) -> Extended:
        return Extended(self.estimate(memory, phrases), states, signatures=np.zeros_like(states))


def score_whole_translations(feature: PhraseFeature[Memory], sources: Ragged, translations: Phrases) -> Array:
    """Return the values [translations, width] of `feature` for whole translations of `sources`."""
    memory, states = feature.start(sources)
    closing = np.ones(len(translations), bool)
    return feature.extend(memory, states[translations.sentences], translations, closing).values
