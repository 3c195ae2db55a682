"""The checks of a whole bilingual file, whose other segments show what is usual in its languages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

import regex
from translate.filters.checks import CheckerConfig, FilterFailure, StandardChecker

from dragoman.checks.segments import Fault, find_lost_literals, without_codes
from dragoman.formats.bilingual import SMALL_COUNT, BilingualSegment
from dragoman.formats.languages import Direction, base_language
from dragoman.text.characters import SPACELESS_CHARACTER, has_letters, normalize
from dragoman.text.conventions.accelerators import remove_accelerator
from dragoman.text.glossary import Glossary
from dragoman.text.placeholders import Masked
from dragoman.text.spans import literal_spans

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+")
_ENDING = regex.compile(r"[\p{Sentence_Terminal}:：…][\s\p{Quotation_Mark})\]]*$")
_TOOLKIT_CHECKS = ("emails", "newlines", "tabs")
_INNER_BREAKS = regex.compile(r"(?<=\S)\s*+(?<=\n[^\S\n]*)(?=\S)")
_MAX_TOOLKIT_CHARACTERS = 10_000
_MIN_SEGMENTS_FOR_RATIO = 10
_LENGTH_SLACK = 4  # characters, added to both sides, since short texts vary most
_USUAL_RATIO_WITHOUT_SPACES = 0.4
_WEIGHT_OF_WORDS = 0.4
_MIN_SHARE = 0.71  # of the usual length
_MIN_SHARE_IF_CUT_OFF = 0.85
_COUNT = re.compile(r"%(?:\d\$)?'?(?:ll?|[zj])?[diu]|%n|%1|%?\{\{?(?:count|n|0)\}?\}")


class FileChecker:
    """A checker knows the segments of one file, and finds the faults of each."""

    def __init__(
        self, segments: Sequence[BilingualSegment], direction: Direction, glossary: Glossary | None = None
    ) -> None:
        self._glossary = glossary
        self._forbidden = Glossary((term, term) for _, term in glossary.forbidden) if glossary else None
        self._toolkit = StandardChecker(CheckerConfig(targetlanguage=base_language(direction.target)))
        self._first_of: dict[tuple[str, str], BilingualSegment] = {}
        self._kept = Counter[str]()
        self._translated = Counter[str]()
        ratios = []
        endings = []
        capitals = []
        for segment in segments:
            source, target = _plain(segment.source), _plain(segment.target)
            if not target or source == target:
                continue
            self._first_of.setdefault((normalize(segment.source).strip(), segment.key or ""), segment)
            target_words = set(_WORD.findall(target.casefold()))
            for word in set(_WORD.findall(source.casefold())):
                (self._kept if word in target_words else self._translated)[word] += 1
            ratios.append(_length_ratio(source, target))
            if _ENDING.search(source):
                endings.append(bool(_ENDING.search(target)))
            if source[:1].isupper():
                capitals.append(_can_open(target))
        self._keeps_capitals = _is_usual(capitals)
        self._usual_ratio = median(ratios) if len(ratios) >= _MIN_SEGMENTS_FOR_RATIO else None
        self._keeps_endings = _is_usual(endings)

    def check(self, segment: BilingualSegment) -> list[Fault]:
        """Return the faults of one of the file's segments."""
        source, target = _plain(segment.source), _plain(segment.target)
        if not segment.target.strip():
            return [Fault("untranslated", "untranslated")] if has_letters(source) else []
        if source == target:
            is_wrong = self._needs_translating(source)
            return [*self._check_literals(segment), *[Fault("untranslated", "the source is copied")] * is_wrong]
        return [
            *self._check_literals(segment),
            *self._check_terms(source, target),
            *self._check_length(source, target),
            *self._check_consistency(segment),
            *self._check_by_toolkit(segment),
        ]

    def _check_literals(self, segment: BilingualSegment) -> list[Fault]:
        faults = list(find_lost_literals(segment.source, segment.target))
        if not faults or segment.other_form is None:
            return faults
        # The form for a single number may spell that out, or show what only the plural's source shows.
        models = [segment.other_form]
        if segment.key and SMALL_COUNT.search(segment.key):
            models.append(_COUNT.sub("", segment.source, 1))
        return faults if all(any(find_lost_literals(model, segment.target)) for model in models) else []

    def _needs_translating(self, source: str) -> bool:
        """Tell whether a text has a word that is no name or code, and that the file's other segments do not keep."""
        source, _ = remove_accelerator(source, lambda word: word.istitle() or word.casefold() in self._translated)
        prose = " ".join(Masked.around(source, literal_spans(source)).plain)
        for word in _WORD.findall(prose):
            kept, translated = (counts[word.casefold()] for counts in (self._kept, self._translated))
            looks_like_code = word[1:] != word[1:].lower()
            if translated > kept or not (kept or looks_like_code):
                return True
        return False

    def _check_terms(self, source: str, target: str) -> Iterator[Fault]:
        if not self._glossary or not self._forbidden:
            return
        folded = target.casefold()
        required = self._glossary.find(source, ignores_case=source.isupper())
        source_words = set(_WORD.findall(source.casefold()))
        terms = {match.target: source[match.start : match.end] for match in required}
        for term, source_term in terms.items():
            # A singular and its plural each need an occurrence, while a repeated form may become a pronoun.
            forms = sum(
                word.startswith(_stem(source_term.casefold())) and abs(len(word) - len(source_term)) <= 2
                for word in source_words
            )
            if any(folded.count(_stem(word)) < max(forms, 1) for word in term.casefold().split()):
                yield Fault("term", f"term missing: {source_term} should be {term}")
        in_source = source.casefold()
        for _, _, term in self._forbidden.find(target):
            is_forbidden = any(
                word == term and concept.casefold() in in_source for concept, word in self._glossary.forbidden
            )
            if is_forbidden and not any(term.casefold() in match.target.casefold() for match in required):
                yield Fault("term", f"forbidden term: {term}")

    def _check_length(self, source: str, target: str) -> Iterator[Fault]:
        usual = self._usual_ratio
        if usual is None:
            is_spaceless = [bool(SPACELESS_CHARACTER.search(text)) for text in (source, target)]
            usual = _USUAL_RATIO_WITHOUT_SPACES ** (is_spaceless[1] - is_spaceless[0])
        share = _length_ratio(source, target) / usual
        lacks_ending = self._keeps_endings and _ENDING.search(source) and not _ENDING.search(target)
        lacks_opening = self._keeps_capitals and source[:1].isupper() and not _can_open(target)
        if share < (_MIN_SHARE_IF_CUT_OFF if lacks_ending or lacks_opening else _MIN_SHARE):
            yield Fault("omission", f"part of the text may be missing: it has {share:.0%} of the usual length")

    def _check_consistency(self, segment: BilingualSegment) -> Iterator[Fault]:
        first = self._first_of.get((normalize(segment.source).strip(), segment.key or ""), segment)
        if normalize(first.target).strip() != normalize(segment.target).strip():
            yield Fault("inconsistent", f"inconsistent with line {first.line}, which has the same source")

    def _check_by_toolkit(self, segment: BilingualSegment) -> Iterator[Fault]:
        if len(segment.source + segment.target) > _MAX_TOOLKIT_CHARACTERS:
            return
        texts = segment.source, segment.target
        if "\n" in segment.source.strip():  # a translator wraps such a text anew
            texts = _INNER_BREAKS.sub(" ", segment.source), _INNER_BREAKS.sub(" ", segment.target)
        for name in _TOOLKIT_CHECKS:
            try:
                getattr(self._toolkit, name)(*texts)
            except FilterFailure as failure:
                yield Fault(name, str(failure).lower())


def _is_usual(observations: Sequence[bool]) -> bool:
    """Tell whether most are true. A few segments show nothing, and then the habits of most languages hold."""
    return len(observations) < _MIN_SEGMENTS_FOR_RATIO or 2 * sum(observations) > len(observations)


def _can_open(target: str) -> bool:
    """Tell whether a target can be the beginning of a sentence."""
    return not target[:1].islower() and target[:1] not in ",.;:)"


def _plain(text: str) -> str:
    return normalize(without_codes(text)).strip()


def _length_ratio(source: str, target: str) -> float:
    """Compare the characters and, where spaces part them, the words, since half a text may have the long ones."""
    characters = (len(target) + _LENGTH_SLACK) / (len(source) + _LENGTH_SLACK)
    if SPACELESS_CHARACTER.search(source + target):
        return characters
    words = (target.count(" ") + 2) / (source.count(" ") + 2)
    return float(characters ** (1 - _WEIGHT_OF_WORDS) * words**_WEIGHT_OF_WORDS)


def _stem(word: str) -> str:
    """Return a word of a term without the letters that inflection may change."""
    return word[: max(len(word) - 2, 4)]
