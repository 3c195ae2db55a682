"""The base of every engine's translator: it splits segments into sentences, and joins their translations."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError, require
from dragoman.core.kernels import Array
from dragoman.core.translator import Attention, Progress, Translation, Translator
from dragoman.memory.adviser import Adviser, Allowance
from dragoman.memory.alignment import associate_by_analogy
from dragoman.memory.store import TranslationMemory
from dragoman.store.manifest import Run
from dragoman.text.glossary import Glossary
from dragoman.text.pipeline import Pipeline, Sentence
from dragoman.translators.sentences import Candidate, Choice, join_nbest_lists

MAX_BEAM = 1000
MAX_SCORED_TOKENS = 2048  # the work is quadratic, and a given pair cannot be cut into pieces

_MAX_ALTERNATIVES = 12  # candidates that are looked through when the best has a fault
_ALTERNATIVES_PER_BEAM = 4  # whoever asks for a narrow beam wants speed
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
    has_alternatives = True
    """Whether a longer n-best list may be asked for than the user wants."""
    alignment_allowance = Allowance(per_sentence=3, max_age=300)
    """Which learnt pairs `associate_words` is quick enough to be given."""
    _adviser: Adviser | None = None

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
        choices_by_segment = self._translate_parts(self._with_hints(list(map(self.split, segments))), request)
        return [
            self._join(segment.text, choices, request)
            for segment, choices in zip(segments, choices_by_segment, strict=True)
        ]

    def protect(self, patterns: Sequence[str]) -> None:
        """From now on, also copy whatever these regular expressions match."""
        self.pipeline = self.pipeline.protecting(patterns)

    def consult(self, memory: TranslationMemory) -> None:
        """From now on, let the near matches of `memory` guide search, if this engine can. A later one comes first."""

    def take_advice(self, adviser: Adviser) -> None:
        """From now on, give each sentence the terms and the hints that `adviser` has learnt."""
        self._adviser = adviser

    def associate_words(self, pairs: Sequence[Pair]) -> list[Array]:
        """Return for each pair [source words, target words] from 0 to 1: how well each two translate each other.

        The words are those of `WORD`. By default, a target word goes with the source of a like word in our translation.
        """
        texts = [self.split(Segment(source)) for source, _ in pairs]
        request = SearchRequest(beam=1, details=True)
        choices_by_text = self._translate_parts(texts, request)
        return [
            associate_by_analogy(pair, self._join(pair[0], choices, request)[0])
            for pair, choices in zip(pairs, choices_by_text, strict=True)
        ]

    def knows(self, word: str) -> bool:
        """Tell whether the model has learnt from any text with this source word."""
        return True

    def signals_of(self, translation: Translation) -> Mapping[str, float]:
        """Return what this engine knows of the quality of one of its translations."""
        return translation.signals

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

    def _with_hints(self, texts: list[list[str | Sentence]]) -> list[list[str | Sentence]]:
        if not self._adviser or not self._adviser.memories:
            return texts
        sentences = [part for parts in texts for part in parts if isinstance(part, Sentence)]
        hints = iter(self._adviser.hints([sentence.masked.whole for sentence in sentences]))
        return [
            [part if isinstance(part, str) else self.pipeline.with_hints(part, next(hints)) for part in parts]
            for parts in texts
        ]

    def _translate_parts(self, texts: Sequence[Sequence[str | Sentence]], request: SearchRequest) -> list[list[Choice]]:
        """Return the candidates for each part of each text. A sentence with no sound candidate is cut into parts."""
        sentences = [part for parts in texts for part in parts if isinstance(part, Sentence)]
        nbest_lists = list(self.translate_sentences(sentences, request))
        faults = {
            row: fault
            for row, (sentence, (best, *_)) in enumerate(zip(sentences, nbest_lists, strict=True))
            if (fault := self.pipeline.find_fault(sentence, best.translation.text))
        }
        request = replace(request, progress=None)
        alternatives = min(_ALTERNATIVES_PER_BEAM * (request.beam or MAX_BEAM), _MAX_ALTERNATIVES)
        if faults and self.has_alternatives and request.n < alternatives:
            longer_lists = self.translate_sentences(
                [sentences[row] for row in faults], replace(request, n=alternatives)
            )
            for row, candidates in zip(faults, longer_lists, strict=True):
                nbest_lists[row] = candidates
        choices: list[list[Choice]] = [
            [self._finish(sentence, candidates)[: request.n]]
            for sentence, candidates in zip(sentences, nbest_lists, strict=True)
        ]
        if stuck := [row for row in faults if not choices[row][0]]:
            pieces = [self.pipeline.avoid(faults[row], sentences[row], self.max_length) for row in stuck]
            for row, piece_choices in zip(stuck, self._translate_parts(pieces, request), strict=True):
                choices[row] = piece_choices
        by_sentence = iter(choices)
        return [
            [choice for part in parts for choice in ([part] if isinstance(part, str) else next(by_sentence))]
            for parts in texts
        ]

    def _finish(self, sentence: Sentence, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Drop the candidates that have a fault, and give the others what was taken off their source."""
        by_text: dict[str, Candidate] = {}
        for candidate in candidates:
            rendered = candidate.translation.text
            if not self.pipeline.find_fault(sentence, rendered):
                text = self.pipeline.restore(sentence, rendered)
                if text != rendered:
                    candidate = candidate._replace(translation=replace(candidate.translation, text=text))
                by_text.setdefault(text, candidate)
        return list(by_text.values())

    def _join(self, source: str, choices: Sequence[Choice], request: SearchRequest) -> list[Translation]:
        aligns = request.details or self.always_aligns
        if self.pretokenized and len(choices) == 1 and not isinstance(choices[0], str):
            tokens = choices[0][0].tokens
            if not aligns or (tokens and tokens[0] == source.split(" ")):  # then its links are those of the text
                return [candidate.translation for candidate in choices[0]]
        return join_nbest_lists(
            source,
            choices,
            request.n,
            self.empty_translation(request),
            aligns=aligns,
            finish=self.pipeline.rules.finish_text,
            averages_scores=self.averages_scores,
        )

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

    def attention(self, text: str, *, beam: int | None = None) -> list[Attention]:
        return self.inner.attention(text, beam=beam)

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
