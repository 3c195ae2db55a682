"""From the name of a model to a translator, with its glossary and its memories."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from dragoman.core.corpus import Unit
from dragoman.core.translator import Translator
from dragoman.engines.base import LoadOptions, ModelRef
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction
from dragoman.memory.learnt import LearntPairs
from dragoman.memory.store import TranslationMemory
from dragoman.store.layout import MEMORY
from dragoman.store.learnt import open_learnt
from dragoman.text.characters import normalize
from dragoman.text.glossary import Glossary
from dragoman.translators.confidence import read_confidence_models
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.memory import WithMemory
from dragoman.translators.pivot import PivotTranslator
from dragoman.translators.segments import SegmentTranslator

logger = logging.getLogger(__name__)


def load_translator(
    model: ModelRef,
    options: LoadOptions,
    glossaries: Sequence[Path] = (),
    encoding: str | None = None,
    read_memory: Callable[[Direction], Iterable[Unit]] | None = None,
) -> WithMemory:
    """Load a model of any engine with its own memories and any that is given, and make it ready for its first text."""
    translator = _load_with_glossary(model, options, glossaries, encoding)
    direction = Direction(translator.source, translator.target)
    given = TranslationMemory.of(read_memory(direction), direction) if read_memory else None
    if options.neural.search:  # sampling and exact search ask about a network's own probabilities
        return WithMemory(translator, given)
    return with_memories(model, translator, given)


def with_memories(model: ModelRef, translator: Translator, given: TranslationMemory | None = None) -> WithMemory:
    """Put in front of a model's translator all that its folder holds of stored pairs."""
    direction = Direction(translator.source, translator.target)
    if not model.run:  # another tool's model, which has no place for ours
        return WithMemory(translator, given)
    confidence_model = read_confidence_models(model.path).get(direction.code)
    learnt = open_learnt(model.path, model.run, direction)
    return WithMemory(translator, given, read_own_memory(model), learnt, confidence_model)


def read_own_memory(model: ModelRef) -> TranslationMemory | None:
    """Read the pairs that a model has kept from its training, if it has any."""
    path = model.path / MEMORY
    return TranslationMemory.read(path) if model.run and path.exists() else None


def chain_translators(
    first: Translator, others: Sequence[Translator], given: TranslationMemory | None = None
) -> WithMemory:
    """Return the translator that goes through all of these in turn. The first one's folder keeps what that learns."""
    chained = reduce(PivotTranslator, others, first)
    direction = Direction(chained.source, chained.target)
    path = first.learnt.path if isinstance(first, WithMemory) else None
    return WithMemory(chained, given, learnt=LearntPairs(path, direction, direction.code))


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
    return WithGlossary(translator, read_glossaries(glossaries, direction, encoding))


def read_glossaries(paths: Sequence[Path], direction: Direction, encoding: str | None) -> Glossary:
    """Read the terms of all the files into one glossary."""
    termbases = [read_glossary(path, direction, encoding) for path in paths]
    terms = []
    for termbase in termbases:
        # A row that lacks a side is a term that has no translation yet.
        complete = [pair for pair in termbase.pairs if all(normalize(side).strip() for side in pair)]
        if not complete and not termbase.forbidden:
            logger.warning(f"{termbase.name} has no row with both a term and its translation, so it changes nothing.")
        terms += complete
    forbidden = (pair for termbase in termbases for pair in termbase.forbidden)
    return Glossary(terms, forbidden)
