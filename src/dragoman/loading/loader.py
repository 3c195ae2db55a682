"""From the name of a model to a translator, with its glossary and its memories."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from dragoman.core.corpus import Pair
from dragoman.core.translator import Translator
from dragoman.engines.base import LoadOptions, ModelRef
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction
from dragoman.memory.store import TranslationMemory
from dragoman.store.layout import MEMORY
from dragoman.text.characters import normalize
from dragoman.text.glossary import Glossary
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.memory import WithMemory
from dragoman.translators.segments import SegmentTranslator

logger = logging.getLogger(__name__)


def load_translator(
    model: ModelRef,
    options: LoadOptions,
    glossaries: Sequence[Path] = (),
    encoding: str | None = None,
    read_memory: Callable[[Direction], Iterable[Pair]] | None = None,
) -> Translator:
    """Load a model of any engine with its own memory and any that is given, and make it ready for its first text."""
    translator = _load_with_glossary(model, options, glossaries, encoding)
    direction = Direction(translator.source, translator.target)
    given = TranslationMemory.of(read_memory(direction), direction) if read_memory else None
    # Sampling and exact search ask about a network's own probabilities.
    return with_memories(translator, given, None if options.neural.search else read_own_memory(model))


def read_own_memory(model: ModelRef) -> TranslationMemory | None:
    """Read the pairs that a model has kept from its training, if it has any."""
    path = model.path / MEMORY
    return TranslationMemory.read(path, model.run.direction) if model.run and path.exists() else None


def with_memories(translator: Translator, given: TranslationMemory | None, own: TranslationMemory | None) -> Translator:
    """Put in front of `translator` whichever memories there are."""
    return WithMemory(translator, given, own) if given or own else translator


def _load_with_glossary(
    model: ModelRef, options: LoadOptions, glossaries: Sequence[Path], encoding: str | None
) -> Translator:
    translator = model.engine.load(model, replace(options, takes_glossaries=bool(glossaries)))
    translator.warm_up()
    if patterns := (*(model.run.protect if model.run else ()), *options.protect):
        if not isinstance(translator, SegmentTranslator):
            model.refuse(", which cannot protect spans. Leave out --protect.")
        translator.protect(patterns)
    if not glossaries:
        return translator
    if not isinstance(translator, SegmentTranslator):
        model.refuse(", which cannot follow a glossary. Leave out --glossary.")
    direction = Direction(translator.source, translator.target)
    termbases = [read_glossary(path, direction, encoding) for path in glossaries]
    terms = []
    for termbase in termbases:
        # A row that lacks a side is a term that has no translation yet.
        complete = [pair for pair in termbase.pairs if all(normalize(side).strip() for side in pair)]
        if not complete and not termbase.forbidden:
            logger.warning(f"{termbase.name} has no row with both a term and its translation, so it changes nothing.")
        terms += complete
    forbidden = (pair for termbase in termbases for pair in termbase.forbidden)
    return WithGlossary(translator, Glossary(terms, forbidden))
