"""Collecting a sentence's guides: the phrase decoder's candidates, its near matches, terms and learnt pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dragoman.engines.guided.settings import GuidanceSettings
from dragoman.engines.neural.guides import encode_match, example_guides, term_guides, weigh_match
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.memory.adviser import Adviser
from dragoman.memory.store import TranslationMemory, find_matches
from dragoman.search.guidance import Guide
from dragoman.search.guidance_kernels import MATCHES, PHRASES
from dragoman.text.pipeline import Pipeline, Sentence
from dragoman.translators.segments import Segment

_POSTERIOR_SHARPNESS = 3.0  # MERT leaves the decoder's weights summing to about one
_CLOSE_SIMILARITY = 60
_DECODER_BEAM = 40


class Suggestion(NamedTuple):
    """A translation of a sentence that does not come from the network."""

    tokens: list[int]
    score: float
    """The phrase decoder's score less that of its best candidate, or a match's similarity."""


class Suggestions(NamedTuple):
    """What the phrases and the memory suggest for a sentence, the best first."""

    phrases: list[Suggestion]
    matches: list[Suggestion]
    examples: list[Guide]

    def as_guides(self, sentence: Sentence) -> Iterator[Guide]:
        """Yield the sentence's guides. A candidate weighs its posterior probability, and a match its nearness."""
        likelihoods = [math.exp(_POSTERIOR_SHARPNESS * score) for _, score in self.phrases]
        total = sum(likelihoods)
        for (tokens, _), likelihood in zip(self.phrases, likelihoods, strict=True):
            yield Guide(PHRASES, tokens, likelihood / total)
        for tokens, similarity in self.matches:
            yield Guide(MATCHES, tokens, weigh_match(similarity))
        yield from term_guides(sentence)
        yield from self.examples


@dataclass(frozen=True)
class Suggester:
    """The phrases and the memories, as far as the settings let them guide."""

    phrases: PhraseTranslator
    memories: Sequence[TranslationMemory]
    """Of matches that are equally near, that of the earlier memory comes first."""
    settings: GuidanceSettings
    adviser: Adviser | None = None

    @property
    def _all_memories(self) -> list[TranslationMemory]:
        return [*(self.adviser.memories if self.adviser else ()), *self.memories]

    def suggest(self, pipeline: Pipeline, sentences: Sequence[Sentence]) -> list[Suggestions]:
        """Return the suggestions for sentences of the network's `pipeline`, in its tokens."""
        return [
            Suggestions(
                phrases,
                self._matches(pipeline, sentence),
                example_guides(pipeline, sentence, self.adviser) if self.adviser else [],
            )
            for sentence, phrases in zip(sentences, self._candidates(pipeline, sentences), strict=True)
        ]

    def has_close_match(self, sentence: Sentence) -> bool:
        """Tell whether a memory holds a source that is much like the sentence."""
        return self.similarity_to_memory(sentence.masked.whole) >= _CLOSE_SIMILARITY

    def similarity_to_memory(self, text: str) -> int:
        """Return the similarity of the nearest stored source, from 0 to 100."""
        return max((match.similarity for match in find_matches(self._all_memories, text, 1)), default=0)

    def _candidates(self, pipeline: Pipeline, sentences: Sequence[Sentence]) -> list[list[Suggestion]]:
        if not self.settings.phrase_guides:
            return [[] for _ in sentences]
        segments = [Segment(sentence.masked.whole, sentence.glossary) for sentence in sentences]
        sketches = self.phrases.sketch(segments, self.settings.phrase_guides, _DECODER_BEAM)
        return [
            [
                Suggestion(pipeline.encode_translation(sentence, text), score - max(sketch.values()))
                for text, score in sketch.items()
            ]
            for sentence, sketch in zip(sentences, sketches, strict=True)
        ]

    def _matches(self, pipeline: Pipeline, sentence: Sentence) -> list[Suggestion]:
        count = self.settings.match_guides
        matches = find_matches(self._all_memories, sentence.masked.whole, count) if count else []
        return [Suggestion(encode_match(pipeline, sentence, match), match.similarity / 100) for match in matches]
