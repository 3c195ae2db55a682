"""From the name of a model to a translator of whichever engine it has. Each engine is imported when it is needed."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.errors import DragomanError
from dragoman.core.methods import Exact, Sampling
from dragoman.core.translator import Translator
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction
from dragoman.systems.folder import FORWARD, HYBRID, LANGUAGE_MODELS, architecture_of, engine_of
from dragoman.text.characters import normalize
from dragoman.text.glossary import MAX_TERM_LENGTH, Glossary

logger = logging.getLogger(__name__)


class Running(NamedTuple):
    precision: str
    device: str | None
    threads: int | None
    batch_size: int | None
    glossaries: Sequence[Path] = ()
    encoding: str | None = None

    def glossary(self, direction: Direction) -> Glossary | None:
        corpora = [read_glossary(path, direction, self.encoding) for path in self.glossaries]
        return Glossary(pair for corpus in corpora for pair in _terms_of(corpus)) if corpora else None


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


def _terms_of(corpus: Corpus) -> list[Pair]:
    """A row that lacks a side is a term that has no translation yet."""
    for line, pair in zip(corpus.lines, corpus.pairs, strict=True):
        if max(map(len, pair)) > MAX_TERM_LENGTH:
            raise DragomanError(
                f"{corpus.name}, line {line}: a term is over the limit of {MAX_TERM_LENGTH} characters. "
                "Give whole segments with --memory."
            )
    terms = [pair for pair in corpus.pairs if all(normalize(side).strip() for side in pair)]
    if not terms:
        logger.warning(f"{corpus.name} has no row with both a term and its translation, so it changes nothing.")
    return terms


def load_model(model: Path, source: str | None, target: str | None, running: Running, asked: ForNetworks) -> Translator:
    if architecture_of(model) == HYBRID:
        from dragoman.systems.hybrid.folder import system_for

        model = system_for(model, source, target, asked.flags)
    if (architecture := architecture_of(model)) in LANGUAGE_MODELS:
        raise DragomanError(f"{model} is a language model, which cannot translate. Use it with `dragoman lm`.")
    if architecture == "phrase":
        return _load_phrases(model, source, target, running, asked)

    from dragoman.nn.hardware import choose_device, tune_memory

    tune_memory()
    choose_device(running.device)
    return (
        _load_hybrid(model, running) if architecture == HYBRID else _load_network(model, source, target, running, asked)
    )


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
    return translator


def _load_hybrid(model: Path, running: Running) -> Translator:
    from dragoman.systems.hybrid.opening import open_hybrid
    from dragoman.systems.hybrid.translator import HybridTranslator

    opened = open_hybrid(model, running.precision)
    if glossary := running.glossary(opened.phrases.manifest.run.direction):
        opened = opened.with_glossary(glossary)
    (translator := HybridTranslator(opened, batch_size=running.batch_size, threads=running.threads)).warm_up()
    return translator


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
    return translator
