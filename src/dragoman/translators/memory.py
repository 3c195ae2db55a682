"""A translator that gives a segment's stored human translation, where it has one."""

import string
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from dragoman.core.translator import Progress, Translation, Translator
from dragoman.memory.store import TranslationMemory, has_same_placeholders
from dragoman.text.words import split_at_spaces
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.segments import SegmentTranslator, TranslatorWrapper, checked_texts

_MAX_ALIGNED_CHARACTERS = 1000  # the work is quadratic
_MIN_SIMILARITY = 0.75


class WithMemory(TranslatorWrapper):
    """A translator with translation memories in front of it, whose near matches also guide it if it can be guided.

    The memory that the user `gives` outranks the one that the model was `trained_on`, and is trusted further.
    """

    def __init__(
        self, translator: Translator, given: TranslationMemory | None, trained_on: TranslationMemory | None = None
    ) -> None:
        super().__init__(translator)
        self._given = given
        self._trained_on = trained_on
        engine = translator.inner if isinstance(translator, WithGlossary) else translator
        self._engine = engine if isinstance(engine, SegmentTranslator) else None
        for memory in (trained_on, given):
            if memory and self._engine:
                self._engine.consult(memory)

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        """Return the stored translation of each text that has one, and up to `n` machine translations of the others."""
        texts = checked_texts(texts)
        hits = list(map(self.look_up, texts))
        misses = [text for text, hit in zip(texts, hits, strict=True) if hit is None]
        translated = iter(self.inner.nbest(misses, n, beam=beam, progress=progress, details=details))
        if details:
            hits = self._with_links(texts, hits, beam)
        return [next(translated) if hit is None else [hit] for hit in hits]

    def _with_links(
        self, texts: list[str], hits: list[Translation | None], beam: int | None
    ) -> list[Translation | None]:
        """Align each stored translation with its source, so that a document's tags find their words."""
        stored = {row: hit for row, hit in enumerate(hits) if hit and len(hit.text) <= _MAX_ALIGNED_CHARACTERS}
        machine_lists = self.inner.nbest([texts[row] for row in stored], 1, beam=beam, details=True)
        linked = list(hits)
        for (row, hit), (machine, *_) in zip(stored.items(), machine_lists, strict=True):
            linked[row] = replace(hit, alignment=_align_by_analogy(texts[row], hit.text, machine))
        return linked

    def look_up(self, text: str) -> Translation | None:
        """Return the stored translation of `text`, if there is one."""
        target = self._given.look_up(text) if self._given else None
        target = target or self._look_up_training_pair(text)
        if target is None:
            return None
        leading_spaces = text[: len(text) - len(text.lstrip())]
        trailing_spaces = text[len(text.rstrip()) :]
        translation = Translation(leading_spaces + target + trailing_spaces, 0.0, 0.0)
        if isinstance(self.inner, WithGlossary):
            return self.inner.mend_stored(text, translation)
        return translation

    def _look_up_training_pair(self, text: str) -> str | None:
        """Return the training target of `text`, unless it lacks a term, a placeholder or a protected span."""
        memory = self._trained_on
        target = (memory.look_up(text) or memory.look_up_sentences(text)) if memory else None
        if target is None or (isinstance(self.inner, WithGlossary) and not self.inner.is_followed(text, target)):
            return None
        protected = self._engine.pipeline.rules.protected_spans(text) if self._engine else []
        keeps_spans = all(text[start:end] in target for start, end in protected)
        return target if keeps_spans and has_same_placeholders(text, target) else None


def _align_by_analogy(source: str, target: str, machine: Translation) -> tuple[tuple[int, int], ...]:
    """Link each source word to the target word that resembles it, or that resembles its machine translation.

    The words that are left on the two sides are linked by their positions in the sentence.
    """
    source_words, target_words, machine_words = map(_bare_words, (source, target, machine.text))
    forms = [*enumerate(source_words), *((origin, machine_words[word]) for origin, word in machine.alignment)]

    def offset(origin: int, position: int) -> float:
        return abs((origin + 0.5) / len(source_words) - (position + 0.5) / len(target_words))

    candidates = []
    for origin, form in forms:
        for match in set(get_close_matches(form, target_words, cutoff=_MIN_SIMILARITY)):
            positions = (position for position, word in enumerate(target_words) if word == match)
            candidates += [(match != form, offset(origin, position), origin, position) for position in positions]
    origins: dict[int, int] = {}  # by position in the target
    for *_, origin, position in sorted(candidates):
        if position not in origins and origin not in origins.values():
            origins[position] = origin
    unlinked = set(range(len(source_words))) - set(origins.values())
    free = set(range(len(target_words))) - set(origins)
    links = {(origin, position) for position, origin in origins.items()}
    if free and unlinked:
        links |= {(origin, min(free, key=partial(offset, origin))) for origin in unlinked}
        links |= {(min(unlinked, key=partial(offset, position=position)), position) for position in free}
    return tuple(sorted(links))


def _bare_words(text: str) -> list[str]:
    return [word.strip(string.punctuation).casefold() or word for word in split_at_spaces(text)]
