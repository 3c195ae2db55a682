"""From the name of a model to a translator of whichever engine it has. Each engine is imported when it is needed."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.methods import Exact, Sampling
from dragoman.core.translator import Translator
from dragoman.formats.glossaries import Termbase, read_glossary
from dragoman.formats.languages import Direction
from dragoman.systems.folder import FORWARD, HYBRID, LANGUAGE_MODELS, architecture_of, engine_of
from dragoman.systems.forbidden_terms import avoid_forbidden_terms
from dragoman.text.characters import normalize
from dragoman.text.glossary import Glossary

logger = logging.getLogger(__name__)


class Running(NamedTuple):
    precision: str
    device: str | None
    threads: int | None
    batch_size: int | None
    glossaries: Sequence[Path] = ()
    encoding: str | None = None

    def glossary(self, direction: Direction) -> Glossary | None:
        """Read all the glossary files into one glossary, if there are any."""
        termbases = [read_glossary(path, direction, self.encoding) for path in self.glossaries]
        terms = (pair for termbase in termbases for pair in _terms_of(termbase))
        forbidden = (pair for termbase in termbases for pair in termbase.forbidden)
        return Glossary(terms, forbidden) if termbases else None


class ForNetworks(NamedTuple):
    """What only a neural translator can be asked for."""

    others: Sequence[Path] = ()
    search: Sampling | Exact | None = None
    length_penalty: float | None = None
    unknown: str | None = None
    shortlist: bool | None = None

    @property
    def flags(self) -> list[str]:
        """Those that were given."""
        names = "--with", "--search", "--length-penalty", "--unknown", "--shortlist"
        values = self.others or None, self.search, self.length_penalty, self.unknown, self.shortlist or None
        return [name for name, value in zip(names, values, strict=True) if value is not None]


def _terms_of(termbase: Termbase) -> list[Pair]:
    """List the terms to enforce. A row that lacks a side is a term that has no translation yet."""
    terms = [pair for pair in termbase.pairs if all(normalize(side).strip() for side in pair)]
    if not terms and not termbase.forbidden:
        logger.warning(f"{termbase.name} has no row with both a term and its translation, so it changes nothing.")
    return terms


def load_model(model: Path, source: str | None, target: str | None, running: Running, asked: ForNetworks) -> Translator:
    if architecture_of(model) == HYBRID:
        from dragoman.systems.hybrid.folder import system_for

        model = system_for(model, source, target, asked.flags)
    if (architecture := architecture_of(model)) in LANGUAGE_MODELS:
        raise DragomanError(f"{model} is a language model, which cannot translate. Use it with `dragoman lm`.")
    if architecture == "phrase":
        return _load_phrases(model, source, target, running, asked)

    from dragoman.core.allocator import tune_allocator
    from dragoman.nn.hardware import choose_device

    tune_allocator()
    choose_device(running.device)
    if architecture == HYBRID:
        return _load_hybrid(model, running, asked)
    return _load_network(model, source, target, running, asked)


def _load_phrases(
    model: Path, source: str | None, target: str | None, running: Running, asked: ForNetworks
) -> Translator:
    from dragoman.systems.phrase.opening import open_phrases
    from dragoman.systems.phrase.translator import PhraseTranslator

    if asked.shortlist:
        raise DragomanError(f"{model} has no shortlist. Leave out --shortlist.")
    if asked.flags:
        raise DragomanError(f"{asked.flags[0]} is for neural translators, and {model} is phrase-based. Leave it out.")
    opened = open_phrases(model, source, target)
    if glossary := running.glossary(opened.manifest.run.direction):
        opened = opened.with_glossary(glossary)
    (translator := PhraseTranslator(opened, batch_size=running.batch_size, threads=running.threads)).warm_up()
    return avoid_forbidden_terms(translator, glossary)


def _load_hybrid(model: Path, running: Running, asked: ForNetworks) -> Translator:
    from dragoman.systems.hybrid.opening import open_hybrid
    from dragoman.systems.hybrid.translator import HybridTranslator

    opened = open_hybrid(model, running.precision)
    if asked.flags:
        on_one_core = running._replace(device="cpu", threads=1, batch_size=None)
        opened = replace(opened, proposer=_load_network(model / FORWARD, None, None, on_one_core, asked))
    if glossary := running.glossary(opened.phrases.manifest.run.direction):
        opened = opened.with_glossary(glossary)
    (translator := HybridTranslator(opened, batch_size=running.batch_size, threads=running.threads)).warm_up()
    return avoid_forbidden_terms(translator, glossary)


def _load_network(
    model: Path, source: str | None, target: str | None, running: Running, asked: ForNetworks
) -> Translator:
    from dragoman.nn.hardware import choose_device
    from dragoman.systems.engine import Tuning
    from dragoman.systems.ensemble import open_ensemble
    from dragoman.systems.neural import Decoding, NeuralTranslator
    from dragoman.systems.opening import open_model

    opened = open_model(model, source, target)
    if asked.shortlist and opened.shortlist is None:
        raise DragomanError(f"{model} has no shortlist. Leave out --shortlist.")
    if asked.unknown and opened.manifest.settings.units != "words":
        raise DragomanError(f"{model} has subwords, and so no unknown words. Leave out --unknown.")
    opened.network.to(choose_device(running.device))
    ensemble = open_ensemble(opened, model, [engine_of(other, FORWARD) for other in asked.others])
    glossary = running.glossary(opened.manifest.run.direction)
    # A shortlist would forbid what another member or a term needs, or what sampling and exact search should reach.
    tuning = Tuning(
        running.precision, bool(asked.shortlist) if asked.others or asked.search or glossary else asked.shortlist
    )
    decoding = Decoding(asked.search, asked.length_penalty, asked.unknown or "dictionary")
    translator = NeuralTranslator(
        opened, tuning, decoding, ensemble, batch_size=running.batch_size, threads=running.threads
    )
    if glossary:
        translator.use_glossary(glossary)
    del opened, ensemble  # or they would keep weights that the packed ones replace
    translator.warm_up()
    return avoid_forbidden_terms(translator, glossary)
