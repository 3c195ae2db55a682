"""The base of every engine's translator: it splits segments into sentences, and joins their translations."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dragoman.core.errors import DragomanError, require
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.store.manifest import Run
from dragoman.text.glossary import Glossary
from dragoman.text.pipeline import Pipeline, Sentence
from dragoman.translators.sentences import Candidate, join_nbest_lists

MAX_BEAM = 1000
MAX_SCORED_TOKENS = 2048  # the work is quadratic, and a given pair cannot be cut into pieces

_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Segment(NamedTuple):
    """What an engine translates: a text, and what else is known about it."""

    text: str
    glossary: Glossary | None = None
    """The terms to enforce in this text."""


@dataclass(frozen=True)
class SearchRequest:
    """What a caller asks of search. The fields are the arguments of `Translator.nbest`."""

    n: int = 1
    beam: int | None = None
    progress: Progress | None = None
    details: bool = False

    def __post_init__(self) -> None:
        is_in_range = 1 <= self.n <= MAX_BEAM and (self.beam is None or 1 <= self.beam <= MAX_BEAM)
        require(is_in_range, f"The beam and the length of an n-best list must be from 1 to {MAX_BEAM}.")


class SegmentTranslator(Translator):
    """A translator whose engine works on one sentence at a time."""

    averages_scores = False
    """Whether a text's score is the mean of its sentences' scores, and not their sum."""
    always_aligns = False
    """Whether word links come for free, and so are given without being asked for."""

    def __init__(self, run: Run, pipeline: Pipeline, max_length: int) -> None:
        """A sentence of over `max_length` tokens is translated in pieces."""
        self.source = run.source
        self.target = run.target
        self.pretokenized = run.pretokenized
        self.pipeline = pipeline
        self.max_length = max_length

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        segments = list(map(Segment, checked_texts(texts)))
        return self.translate_segments(segments, SearchRequest(n, beam, progress, details))

    def translate_segments(self, segments: Sequence[Segment], request: SearchRequest) -> list[list[Translation]]:
        """Return an n-best list for each segment."""
        parts_by_segment = list(map(self.split, segments))
        sentences = [part for parts in parts_by_segment for part in parts if isinstance(part, Sentence)]
        nbest_lists = iter(self.translate_sentences(sentences, request))
        return [
            self._join(segment.text, parts, nbest_lists, request)
            for segment, parts in zip(segments, parts_by_segment, strict=True)
        ]

    def lattices(self, text: str, *, beam: int | None = None) -> Iterator[dict[str, Any]]:
        return self.segment_lattices(Segment(text), beam)

    def segment_lattices(self, segment: Segment, beam: int | None) -> Iterator[dict[str, Any]]:
        """Yield the lattice of each sentence of a segment, if this engine's search makes any."""
        return super().lattices(segment.text)

    def split(self, segment: Segment) -> list[str | Sentence]:
        """Split a segment into sentences to translate, and between them strings to copy."""
        return self.pipeline.with_glossary(segment.glossary).segment(segment.text, self.max_length)

    @abstractmethod
    def translate_sentences(self, sentences: Sequence[Sentence], request: SearchRequest) -> Iterable[list[Candidate]]:
        """Give from one to `request.n` different candidates for each sentence, the best first."""

    def empty_translation(self, request: SearchRequest) -> Translation:
        """Return the translation of no sentence at all, which has each of the features at zero."""
        return Translation("", 0.0, 0.0)

    def _join(
        self, text: str, parts: Sequence[str | Sentence], nbest_lists: Iterator[list[Candidate]], request: SearchRequest
    ) -> list[Translation]:
        choices = [part if isinstance(part, str) else next(nbest_lists) for part in parts]
        aligns = request.details or self.always_aligns
        match parts, choices:
            case [Sentence() as sentence], [list() as candidates]:
                tokens_are_words = self.pretokenized and sentence.masked.slotted == text
                if tokens_are_words or not aligns:
                    return [candidate.translation for candidate in candidates]
        empty = self.empty_translation(request)
        return join_nbest_lists(text, choices, request.n, empty, aligns=aligns, averages_scores=self.averages_scores)

    def _encode_scored(self, sources: Iterable[str], targets: Iterable[str]) -> list[tuple[list[int], list[int]]]:
        sources = checked_texts(sources)
        targets = checked_texts(targets)
        require(len(sources) == len(targets), f"There are {len(sources)} sources but {len(targets)} targets to score.")
        pairs = list(map(self.pipeline.encode_pair, sources, targets))
        for number, pair in enumerate(pairs, 1):
            if max(map(len, pair)) > MAX_SCORED_TOKENS:
                raise DragomanError(f"Pair {number} is over the limit of {MAX_SCORED_TOKENS} tokens. Split it.")
        return pairs


class TranslatorWrapper(Translator):
    """A translator that changes the n-best lists of another, and leaves all else to that."""

    def __init__(self, inner: Translator) -> None:
        self.inner = inner
        self.source = inner.source
        self.target = inner.target
        self.pretokenized = inner.pretokenized

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        return self.inner.score(sources, targets)

    def lattices(self, text: str, *, beam: int | None = None) -> Iterator[dict[str, Any]]:
        return self.inner.lattices(text, beam=beam)

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        return self.inner.count_off_target(translations)


def checked_texts(texts: Iterable[str]) -> list[str]:
    """Return the texts as a list. A lone string is refused, and so is one that is not Unicode text."""
    if isinstance(texts, str):
        raise TypeError("Expected a list of texts. Put a single one in a list: [text].")
    texts = list(texts)
    for number, text in enumerate(texts, 1):
        if _SURROGATE.search(text):
            raise DragomanError(f"Text {number} holds half of a surrogate pair, which is no character. Remove it.")
    return texts
