"""A translator for each direction of several models, with the glossaries and memories that fit it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translator
from dragoman.formats.corpora import read_corpora
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction, MissingDirectionError
from dragoman.systems.api import load
from dragoman.systems.chain import list_offers
from dragoman.systems.request import parse_directions

logger = logging.getLogger(__name__)

_MOST_DIRECTIONS = 30  # each holds a copy of its model's weights


class Aids(NamedTuple):
    glossaries: Sequence[Path]
    memories: Sequence[Path]
    encoding: str | None


def load_all(models: Sequence[Path], listed: Sequence[str], aids: Aids, **options: Any) -> list[Translator]:
    """`listed` narrows the directions. Trained ones come before zero-shot ones, and otherwise earlier models first."""
    chosen = _choose(models, parse_directions(listed))
    directions, encoding = list(chosen), aids.encoding
    glossaries = _sort(aids.glossaries, directions, lambda path, one: [read_glossary(path, one, encoding)])
    memories = _sort(aids.memories, directions, lambda path, one: read_corpora([path], one, encoding))
    return [
        load(model, **vars(one), glossary=glossaries[one], memory=[*memories[one]], encoding=encoding, **options)
        for one, model in chosen.items()
    ]


def _choose(models: Sequence[Path], wanted: list[Direction]) -> dict[Direction, Path]:
    offers: list[tuple[int, Direction, Path]] = []
    for model in models:
        for (source, target), cost in list_offers(model):
            if source and target:
                offers.append((cost, Direction(source, target), model))
            elif len(wanted) == 1:
                offers.append((cost, wanted[0], model))
            else:
                load(model)  # which says what is wrong, if it is no translator at all
                raise DragomanError(f"{model} does not say what it translates. Name that alone with --directions.")
    chosen: dict[Direction, Path] = {}
    for _, direction, model in sorted(offers, key=lambda offer: offer[0]):
        if not wanted or any(map(direction.matches, wanted)):
            chosen.setdefault(direction, model)
    if lacking := [one.code for one in wanted if not any(map(one.matches, chosen))]:
        raise DragomanError(f"No model translates {lacking[0]}. Add one, or leave that out of --directions.")
    if len(chosen) > _MOST_DIRECTIONS and not wanted:
        raise DragomanError(f"The models have {len(chosen):,} directions. Choose some with --directions.")
    return chosen


def _sort(
    paths: Sequence[Path], directions: list[Direction], read: Callable[[Path, Direction], list[Corpus]]
) -> dict[Direction, list[Path]]:
    """A file that does not name its languages will do only where there is one direction."""
    fitting: dict[Direction, list[Path]] = {direction: [] for direction in directions}
    for path in paths:
        for direction in directions:
            try:
                if len(directions) == 1 or all(corpus.names_languages for corpus in read(path, direction)):
                    fitting[direction].append(path)
            except MissingDirectionError:
                continue
        if not any(path in own for own in fitting.values()):
            raise DragomanError(f"{path} names no two languages that are served. Give it a header, such as en,de.")
    return fitting
