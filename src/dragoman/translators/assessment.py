"""What a reviewer is told of a machine translation: its nearest stored pair, its confidence and its warnings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import regex

from dragoman.checks.segments import find_lost_literals
from dragoman.core.translator import Match, Translation
from dragoman.formats.tags import split_tags
from dragoman.memory.index import WORD, hash_words
from dragoman.memory.store import TranslationMemory, find_matches
from dragoman.text.characters import SPACED_WORD
from dragoman.translators.confidence import ConfidenceModel, Signals, estimate_confidence, gather_signals
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.segments import SegmentTranslator

_MIN_SHOWN_SIMILARITY = 50
_WHOLE_WORD = regex.compile(rf"(?<![\w'’])[[{SPACED_WORD}]--\d]{{2,}}(?![\w'’])", regex.V1)
_MAX_WORDS_NAMED = 5
_MAX_WORD_LENGTH = 40
_MAX_ASSESSED_CHARACTERS = 20_000


@dataclass(frozen=True)
class Assessor:
    """An assessor judges the translations of one engine, which may be a chain of several and so be unknown."""

    engine: SegmentTranslator | None
    memories: Sequence[TranslationMemory]
    learnt: Sequence[TranslationMemory] = ()
    confidence_model: ConfidenceModel | None = None
    glossary: WithGlossary | None = None

    def assess(self, source: str, candidates: Sequence[Translation]) -> list[Translation]:
        """Return the candidates for a text with their confidence, their match and their warnings."""
        if not any(map(str.isalpha, source)):
            return [replace(candidate, confidence=100.0) for candidate in candidates]
        match = self._find_match(source)
        unknown = self._find_unknown_words(source)
        return [
            replace(
                candidate,
                confidence=candidate.confidence
                or estimate_confidence(self._signals(source, candidate, match, unknown), self.confidence_model),
                match=_if_near(match),
                warnings=list(dict.fromkeys([*candidate.warnings, *self._warn(source, candidate.text, unknown)])),
            )
            for candidate in candidates
        ]

    def signals(self, source: str, translation: Translation) -> Signals:
        """Return all that confidence is estimated from."""
        return self._signals(source, translation, self._find_match(source), self._find_unknown_words(source))

    def find_near_match(self, source: str) -> Match | None:
        """Return the stored pair that is nearest to a text, if it is near enough to be of use to a person."""
        return _if_near(self._find_match(source))

    def _find_match(self, source: str) -> Match | None:
        return next(iter(find_matches([*self.learnt, *self.memories], split_tags(source)[0], 1)), None)

    def _signals(self, source: str, translation: Translation, match: Match | None, unknown: Sequence[str]) -> Signals:
        from_engine = self.engine.signals_of(translation) if self.engine else {}
        return gather_signals(source, translation.text, match, from_engine, len(unknown))

    def _find_unknown_words(self, source: str) -> list[str]:
        """List the words that neither training nor learning has shown the model."""
        engine = self.engine
        if not engine:
            return []
        source = source[:_MAX_ASSESSED_CHARACTERS]
        plain = " ".join(engine.pipeline.rules.mask_literals(source).plain)
        words = [word for word in dict.fromkeys(_WHOLE_WORD.findall(plain)) if not engine.knows(word)]
        for memory in self.learnt if words else ():
            hashes = np.array([hash_words(word)[0] for word in words], np.int32)
            rows = memory.index.find_occurrences(hashes, 1)[:, 0, 0].tolist()
            words = [word for word, row in zip(words, rows, strict=True) if row < 0]
        return words

    def _warn(self, source: str, text: str, unknown: Sequence[str]) -> Iterator[str]:
        written = set(WORD.findall(text.casefold())) if unknown else set()
        for verb, is_copied in (("copied", True), ("guessed", False)):
            words = [word[:_MAX_WORD_LENGTH] for word in unknown if (word.casefold() in written) == is_copied]
            if words:
                more = f" and {len(words) - _MAX_WORDS_NAMED} more" if len(words) > _MAX_WORDS_NAMED else ""
                yield f"unknown word {verb}: {', '.join(words[:_MAX_WORDS_NAMED])}{more}"
        if len(source) <= _MAX_ASSESSED_CHARACTERS:
            yield from (fault.message for fault in find_lost_literals(source, text))
        for term in self.glossary.find_missing_terms(source, text) if self.glossary else ():
            yield f"term missing: {term}"


def _if_near(match: Match | None) -> Match | None:
    return match if match and match.similarity >= _MIN_SHOWN_SIMILARITY else None
