"""The model pool: a translator for each direction of several models, with the glossaries and memories that fit it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dragoman.core.corpus import Corpus, StrPath, Unit, all_units
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translator
from dragoman.engines.base import LoadOptions, ModelRef
from dragoman.engines.registry import resolve
from dragoman.formats.corpora import read_corpora
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import (
    Direction,
    MissingDirectionError,
    covers_language,
    language_distance,
    parse_directions,
    short_code,
)
from dragoman.loading.loader import load_translator
from dragoman.runtime.hardware import Hardware

_MAX_DIRECTIONS = 30  # Each holds a copy of its model's weights.


class Aids(NamedTuple):
    """The files that help a translator, and their encoding."""

    glossaries: Sequence[Path]
    memories: Sequence[Path]
    encoding: str | None


class _ModelOffer(NamedTuple):
    """This is a direction that one of the models translates."""

    direction: Direction
    model: ModelRef
    is_zero_shot: bool


def load_all(
    models: Sequence[StrPath], directions: str | Sequence[str], aids: Aids, options: LoadOptions
) -> list[Translator]:
    """Load the models' directions, or only those in `directions` if it names any.

    For each direction, a model that was trained for it goes before a zero-shot one, and otherwise the first serves.
    """
    chosen = _choose_models(list(map(resolve, models)), parse_directions(directions))
    served = list(chosen)
    encoding = aids.encoding
    glossaries = _assign_files(
        aids.glossaries, served, lambda path, direction: [read_glossary(path, direction, encoding)]
    )
    memories = _assign_files(aids.memories, served, lambda path, direction: read_corpora([path], direction, encoding))
    translators: list[Translator] = []
    for direction, model in chosen.items():
        directed = replace(options, source=direction.source, target=direction.target)
        read_memory = partial(_read_units, memories[direction], encoding) if memories[direction] else None
        translators.append(load_translator(model, directed, glossaries[direction], encoding, read_memory))
    return translators


def _read_units(paths: Sequence[Path], encoding: str | None, direction: Direction) -> Iterable[Unit]:
    return all_units(read_corpora(paths, direction, encoding))


def _choose_models(models: Sequence[ModelRef], requested: list[Direction]) -> dict[Direction, ModelRef]:
    offers = [offer for model in models for offer in _offers_of(model, requested)]
    offers.sort(key=lambda offer: offer.is_zero_shot)
    chosen = [offer for offer in offers if not requested or any(asked.matches(offer.direction) for asked in requested)]
    for asked in requested:
        if not any(asked.matches(offer.direction) for offer in chosen):
            chosen.append(_covering_offer(offers, asked))
    # Models spell a direction in several ways, such as `zho:eng` and `zh:en`, and only one of those could be reached.
    distinct: dict[tuple[str, str], _ModelOffer] = {}
    for offer in chosen:
        distinct.setdefault((short_code(offer.direction.source), short_code(offer.direction.target)), offer)
    if len(distinct) > _MAX_DIRECTIONS and not requested:
        raise DragomanError(f"The models have {len(distinct):,} directions. Choose some with --directions.")
    return {offer.direction: offer.model for offer in distinct.values()}


def _offers_of(model: ModelRef, requested: list[Direction]) -> list[_ModelOffer]:
    offers = []
    for source, target, is_zero_shot in model.engine.offers(model):
        if source and target:
            direction = Direction(source, target)
        elif len(requested) == 1:
            direction = requested[0]
        else:
            model.engine.load(model, LoadOptions(Hardware(1)))  # says what is wrong, if it is no translator at all
            raise DragomanError(f"{model} does not say what it translates. Name that alone with --directions.")
        offers.append(_ModelOffer(direction, model, is_zero_shot))
    return offers


def _covering_offer(offers: list[_ModelOffer], asked: Direction) -> _ModelOffer:
    """Return an offer of `asked` from a model whose source is a group, such as `mul`, or a macrolanguage."""
    for offer in offers:
        if (
            covers_language(offer.direction.source, asked.source)
            and language_distance(asked.target, offer.direction.target) is not None
        ):
            return offer._replace(direction=Direction(asked.source, offer.direction.target))
    raise DragomanError(f"No model translates {asked.code}. Add one, or leave that out of --directions.")


def _assign_files(
    paths: Sequence[Path], directions: list[Direction], read: Callable[[Path, Direction], list[Corpus]]
) -> dict[Direction, list[Path]]:
    """Return the files that fit each direction. One that names no languages fits only if there is one direction."""
    fitting: dict[Direction, list[Path]] = {direction: [] for direction in directions}
    for path in paths:
        for direction in directions:
            try:
                if len(directions) == 1 or all(corpus.names_languages for corpus in read(path, direction)):
                    fitting[direction].append(path)
            except MissingDirectionError:
                continue
        if not any(path in assigned for assigned in fitting.values()):
            raise DragomanError(f"{path} names no two languages that are served. Give it a header, such as en,de.")
    return fitting
