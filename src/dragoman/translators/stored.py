"""The stored translation of a text, from the memories of a translator as they are at one moment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dragoman.core.translator import Match, Query, Recalled, Translation
from dragoman.formats.languages import Direction, base_language
from dragoman.memory.index import hash_words
from dragoman.memory.recall import Hit, Lookup
from dragoman.memory.records import INNER_STOP
from dragoman.memory.repair import has_same_placeholders
from dragoman.memory.store import TranslationMemory
from dragoman.text.characters import has_letters
from dragoman.text.sentences import split_sentences
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.segments import SegmentTranslator

_MAX_RUN = 3  # sentences that a translator may have joined in one
_REPAIRED_CONFIDENCE = 95.0
_OTHER_CONTEXT_CONFIDENCE = 85.0

Piece = tuple[str, Translation | None]
"""A stretch of a text, and its stored translation if it has one."""


@dataclass(frozen=True)
class Memories:
    """Corrections outrank the memory that the user has `given`, and that the pairs which the model was `trained_on`."""

    direction: Direction
    learnt: Sequence[TranslationMemory]
    given: TranslationMemory | None
    trained_on: TranslationMemory | None
    engine: SegmentTranslator | None
    glossary: WithGlossary | None

    def __bool__(self) -> bool:
        return bool(self.learnt or self.given or self.trained_on)

    def recall(self, query: Query) -> Recalled | None:
        """Return the stored translation of a whole text. An exact one goes before any that needs repair."""
        hits = list(self._search(query))
        if not hits:
            return None
        hit, is_users = min(hits, key=lambda found: bool(found[0].repairs))
        if query.context.key and hit.unit.context.key and not hit.fits_context:  # it was meant for another message
            fitting = (found for found in hits if found[0].fits_context and not found[0].repairs)
            hit, is_users = next(fitting, (hit, is_users))
        translation = _as_translation(hit, query.text)
        mended = self.glossary.mend_stored(query.text, translation) if self.glossary else translation
        if mended is None:
            return None
        is_intact = mended.text == translation.text
        is_final = is_users and is_intact and hit.is_whole and hit.fits_context and not hit.repairs
        tags, origins = (hit.tags, hit.tag_origins) if is_intact else ((), ())
        return Recalled(mended, tags, origins, hit.fits_context, is_final)

    def cut(self, text: str) -> list[Piece]:
        """Return the text in pieces, so that each stored sentence is one. Without any, it stays whole."""
        if not self:
            return [(text, None)]
        if recalled := self.recall(Query(text)):
            return [(text, recalled.translation)]
        if not INNER_STOP.search(text) or "</" in text:  # a cut might part a pair of tags
            return [(text, None)]
        parts = list(split_sentences(text, base_language(self.direction.source)))
        sentences = [index for index, part in enumerate(parts) if has_letters(part)]
        pieces: list[Piece] = []
        done = 0
        for number, start in enumerate(sentences):
            for last in reversed(sentences[number : number + _MAX_RUN] if start >= done else []):
                stretch = "".join(parts[start : last + 1])
                if stretch != text and (recalled := self.recall(Query(stretch))):
                    pieces += [("".join(parts[done:start]), None), (stretch, recalled.translation)]
                    done = last + 1
                    break
        if not pieces:
            return [(text, None)]
        pieces.append(("".join(parts[done:]), None))
        return [trimmed for piece in pieces for trimmed in _with_edges_apart(piece) if trimmed[0]]

    def _search(self, query: Query) -> Iterator[tuple[Hit, bool]]:
        """Yield the best hit of each memory in order, and whether the user has vouched for it."""
        lookup = Lookup(query, self.direction)
        for memories in (self.learnt, [self.given] if self.given else []):
            if memories and (hit := lookup.search(memories)):
                yield hit, True
        hit = lookup.search([self.trained_on]) if self.trained_on else None
        if hit and self._is_sound(query.text, hit.text):
            yield hit, False

    def _is_sound(self, source: str, target: str) -> bool:
        """Tell whether a training pair has its source's terms, placeholders and protected spans."""
        if self.glossary and not self.glossary.is_followed(source, target):
            return False
        protected = self.engine.pipeline.rules.protected_spans(source) if self.engine else []
        return all(source[start:end] in target for start, end in protected) and has_same_placeholders(source, target)


def _with_edges_apart(piece: Piece) -> list[Piece]:
    """Make pieces of the spaces around one, so that joining can suit them to the target's script."""
    text, stored = piece
    leading, body, trailing = text.partition(text.strip()) if text.strip() else (text, "", "")
    return [(leading, None), (body, stored and replace(stored, text=stored.text.strip())), (trailing, None)]


def _as_translation(hit: Hit, source: str) -> Translation:
    unit = hit.unit
    translation = Translation(hit.text, 0.0, 0.0, confidence=100.0, origin="memory", match=Match(*unit[:2], 100))
    if hit.repairs:
        old_words, words = hash_words(unit.source), hash_words(source)
        shared = sum((Counter(old_words) & Counter(words)).values())
        match = Match(*unit[:2], min(100 * shared // max(len(old_words), len(words)), 99))
        warning = f"stored translation adapted: {', '.join(hit.repairs)}"
        return replace(translation, confidence=_REPAIRED_CONFIDENCE, match=match, warnings=[warning])
    if not hit.fits_context and unit.context.key:
        return replace(translation, confidence=_OTHER_CONTEXT_CONFIDENCE, warnings=["stored for another context"])
    return translation
