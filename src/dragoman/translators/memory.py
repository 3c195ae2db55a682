"""A translator that gives a segment's stored human translation, where it has one."""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from dragoman.core.corpus import Pair
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.formats.inline_codes import PLACEHOLDER
from dragoman.text.characters import normalize
from dragoman.text.words import split_at_spaces
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.segments import TranslatorWrapper, checked_texts

_MAX_ALIGNED_CHARACTERS = 1000  # the work is quadratic
_MIN_SIMILARITY = 0.75
_ARGUMENT_NUMBER = re.compile(r"(?<=%)\d{1,3}\$")
_STAND_IN = re.compile(r"\{x\d+\}")


class WithMemory(TranslatorWrapper):
    """A translator with a translation memory in front of it.

    A segment matches if it is the same but for spacing and the composition of accents.
    """

    def __init__(self, translator: Translator, pairs: Iterable[Pair]) -> None:
        super().__init__(translator)
        self._targets = _commonest_targets((_key(source), _key(target)) for source, target in pairs)
        # A document's inline codes reach a translator as {x1}, {x2} and so on, whatever they hold.
        self._targets_with_stand_ins = dict(_with_stand_ins(self._targets.items()))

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
        key = _key(text)
        target = self._targets.get(key) or self._targets_with_stand_ins.get(key) or self._with_numbered_arguments(key)
        if target is None:
            return None
        leading_spaces = text[: len(text) - len(text.lstrip())]
        trailing_spaces = text[len(text.rstrip()) :]
        translation = Translation(leading_spaces + target + trailing_spaces, 0.0, 0.0)
        if isinstance(self.inner, WithGlossary):
            return self.inner.mend_stored(text, translation)
        return translation

    def _with_numbered_arguments(self, source: str) -> str | None:
        """Look up `%1$s of %2$s`, as a catalogue's message reaches a translator, under `%s of %s`."""
        numbers = _ARGUMENT_NUMBER.findall(source)
        if len(numbers) < 2 or numbers != [f"{position}$" for position in range(1, len(numbers) + 1)]:
            return None
        return self._targets.get(_ARGUMENT_NUMBER.sub("", source))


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


def _key(text: str) -> str:
    return normalize(text).strip()


def _commonest_targets(pairs: Iterable[Pair]) -> dict[str, str]:
    """Return the commonest target of each source, and of equals the latest, since a memory grows at its end."""
    targets: dict[str, str] = {}
    repeated: dict[Pair, int] = {}  # most sources occur once, and need no count
    for source, target in pairs:
        if not source or not target:
            continue
        if leader := targets.get(source):
            leading_count = repeated.setdefault((source, leader), 1)
            count = repeated.get((source, target), 0) + 1
            repeated[source, target] = count
            if count < leading_count:
                continue
        targets[source] = target
    return targets


def _with_stand_ins(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Yield each pair whose sides have the same placeholders, with those numbered in the order of the source."""
    for source, target in pairs:
        placeholders = PLACEHOLDER.findall(source)
        if not placeholders or all(map(_STAND_IN.fullmatch, placeholders)):
            continue
        if sorted(placeholders) == sorted(PLACEHOLDER.findall(target)):
            yield _number(source, placeholders), _number(target, placeholders)


def _number(text: str, placeholders: list[str]) -> str:
    stand_ins: dict[str, list[str]] = {}
    for number, placeholder in reversed(list(enumerate(placeholders, 1))):
        stand_ins.setdefault(placeholder, []).append(f"{{x{number}}}")
    return PLACEHOLDER.sub(lambda match: stand_ins[match[0]].pop(), text)
