"""Following a glossary with any engine: its terms go to search with each segment, and forbidden ones are kept out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import regex

from dragoman.core.translator import Progress, Translation
from dragoman.text.characters import has_letters, normalize
from dragoman.text.glossary import Glossary, Match
from dragoman.text.spans import literal_spans
from dragoman.text.words import split_at_spaces
from dragoman.translators.segments import SearchRequest, Segment, SegmentTranslator, TranslatorWrapper, checked_texts

_ALTERNATIVES = 30
_MAX_LOSS = 5.0  # in log-probability for each term. A candidate that is less likely has a wrong word, not a synonym.
_OUTER_PUNCTUATION = regex.compile(r"^\p{P}+|\p{P}+$")


class _Violation(NamedTuple):
    """A forbidden term in a translation, and the allowed one, if the glossary has any."""

    start: int
    end: int
    allowed: str | None


class WithGlossary(TranslatorWrapper):
    """A translator that writes a glossary's terms, and replaces each forbidden term by the allowed one.

    If none is allowed, the best candidate without the term is taken. If none is plausible, the source's word is left.
    The inner translator is not changed, so it may serve several glossaries at once.
    """

    inner: SegmentTranslator

    def __init__(self, translator: SegmentTranslator, glossary: Glossary) -> None:
        super().__init__(translator)
        self.glossary = glossary
        self._sources_of: defaultdict[str, list[str]] = defaultdict(list)
        for source, term in glossary.forbidden:
            self._sources_of[term].append(source)
        self._source_terms = Glossary((source, source) for source, _ in glossary.forbidden)
        # An allowed term is looked for too, since it may hold a forbidden one, as "E-Mail" holds "Mail".
        allowed = glossary.targets if glossary.forbidden else set()
        self._target_terms = Glossary((term, term) for term in [*self._sources_of, *sorted(allowed)])
        self._allowed = allowed

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        """Return up to `n` translations of each text, none of which holds a forbidden term."""
        texts = checked_texts(texts)
        segments = [Segment(text, self.glossary) for text in texts]
        results = self.inner.translate_segments(segments, SearchRequest(n, beam, progress, details))
        if not self.glossary.forbidden:
            return results
        stuck = [row for row, text in enumerate(texts) if self._count_irreplaceable(text, results[row][0])]
        if stuck:
            request = SearchRequest(max(n, _ALTERNATIVES), beam, details=True)
            longer_lists = self.inner.translate_segments([segments[row] for row in stuck], request)
            for row, candidates in zip(stuck, longer_lists, strict=True):
                results[row] = candidates
        return [self._select(text, candidates)[:n] for text, candidates in zip(texts, results, strict=True)]

    def lattices(self, text: str, *, beam: int | None = None) -> Iterator[dict[str, Any]]:
        return self.inner.segment_lattices(Segment(text, self.glossary), beam)

    def mend_stored(self, source: str, translation: Translation) -> Translation | None:
        """Put the allowed terms into a translation from a memory, or return None if some term has no replacement."""
        return None if self._count_irreplaceable(source, translation) else self._mend(source, translation)

    def is_followed(self, source: str, translation: str) -> bool:
        """Tell whether a translation has each term of its source, perhaps in a longer word, and no forbidden one."""
        return not self.find_missing_terms(source, translation) and not self._violations(source, translation)

    def find_missing_terms(self, source: str, translation: str) -> list[str]:
        """List the translations of the source's terms that a translation lacks."""
        terms = self.glossary.find(normalize(source), ignores_case=source.isupper())
        folded = translation.casefold()
        return [term.target for term in terms if term.target.casefold() not in folded]

    def _select(self, source: str, candidates: list[Translation]) -> list[Translation]:
        """Mend the candidates with the fewest terms that have no replacement, and drop the others."""
        counts = [self._count_irreplaceable(source, candidate) for candidate in candidates]
        best = candidates[0]
        plausible = [
            (candidate, count)
            for candidate, count in zip(candidates, counts, strict=True)
            if count == counts[0] or best.log_probability - candidate.log_probability <= _MAX_LOSS * (counts[0] - count)
        ]
        fewest = min(count for _, count in plausible)
        mended: dict[str, Translation] = {}
        for candidate, count in plausible:
            if count == fewest:
                translation = self._mend(source, candidate)
                mended.setdefault(translation.text, translation)
        return list(mended.values())

    def _count_irreplaceable(self, source: str, candidate: Translation) -> int:
        return sum(violation.allowed is None for violation in self._violations(source, candidate.text))

    def _violations(self, source: str, translation: str) -> list[_Violation]:
        matches = self._target_terms.find(translation, ignores_case=translation.isupper())
        matches = [match for match in matches if match.target in self._sources_of]
        if not matches:
            return []
        source = normalize(source)
        required = {match.target for match in self.glossary.find(source, ignores_case=source.isupper())}
        present = {match.target for match in self._source_terms.find(source, ignores_case=source.isupper())}
        literals = literal_spans(translation, pretokenized=self.pretokenized)
        violations = []
        for match in matches:
            sources = self._sources_of[match.target]
            forbidding = [term for term in sources if term in present]
            # A word may be wrong for one concept and right for another.
            is_right_elsewhere = match.target in required or (match.target in self._allowed and not forbidding)
            if is_right_elsewhere or _is_inside(match, literals):
                continue
            allowed = next(filter(None, map(self.glossary.translation_of, forbidding or sources)), None)
            violations.append(_Violation(match.start, match.end, allowed))
        return violations

    def _mend(self, source: str, candidate: Translation) -> Translation:
        for violation in reversed(self._violations(source, candidate.text)):
            start, end, allowed = violation
            if allowed is None:
                allowed = self._source_words(source, candidate, violation)
            elif source.isupper() and candidate.text[start:end].isupper():
                allowed = allowed.upper()
            elif candidate.text[start].isupper() and _opens_sentence(candidate.text[:start]) and allowed.islower():
                allowed = allowed[0].title() + allowed[1:]
            candidate = _with_replacement(candidate, start, end, allowed)
        return candidate

    def _source_words(self, source: str, candidate: Translation, violation: _Violation) -> str:
        """Return the words that a forbidden term translates, or an ellipsis if those are unknown or forbidden too."""
        first, last = _word_range(candidate.text, violation.start, violation.end)
        words = split_at_spaces(source)
        linked = sorted({origin for origin, word in candidate.alignment if first <= word <= last})
        text = _OUTER_PUNCTUATION.sub("", " ".join(words[origin] for origin in linked if origin < len(words)))
        return text if text and not self._violations(source, text) else "…"


def _is_inside(match: Match, spans: Sequence[tuple[int, int]]) -> bool:
    """Tell whether a term is only a part of an address, a placeholder or the like."""
    term = match.start, match.end
    return any(start <= match.start and match.end <= end and (start, end) != term for start, end in spans)


def _opens_sentence(before: str) -> bool:
    return not has_letters(before) or before.rstrip(" \"'“„«(")[-1:] in (".", "!", "?")


def _word_range(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the indices of the first and the last word, as spaces part them, that a span of `text` touches."""
    return len(split_at_spaces(text[: start + 1])) - 1, len(split_at_spaces(text[:end])) - 1


def _with_replacement(translation: Translation, start: int, end: int, replacement: str) -> Translation:
    """Replace a span of a translation. The new words inherit the links of the old ones."""
    first, last = _word_range(translation.text, start, end)
    new_last = first + replacement.count(" ")
    links = set[tuple[int, int]]()
    for origin, word in translation.alignment:
        if first <= word <= last:
            links.update((origin, new_word) for new_word in range(first, new_last + 1))
        else:
            links.add((origin, word if word < first else word + new_last - last))
    text = translation.text[:start] + replacement + translation.text[end:]
    return replace(translation, text=text, alignment=tuple(sorted(links)), token_links=())
