"""The model pool: a translator for each direction of several models, with the glossaries and memories that fit it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translator
from dragoman.formats.corpora import read_corpora
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction, MissingDirectionError, covers, distance, short_code
from dragoman.systems.api import load
from dragoman.systems.chain import list_offers
from dragoman.systems.request import parse_directions

_MAX_DIRECTIONS = 30  # Each holds a copy of its model's weights.


class Aids(NamedTuple):
    """The files that help a translator, and their encoding."""

    glossaries: Sequence[Path]
    memories: Sequence[Path]
    encoding: str | None


class _Offer(NamedTuple):
    direction: Direction
    model: Path
    is_zero_shot: bool


def load_all(models: Sequence[Path], directions: str | Sequence[str], aids: Aids, **options: Any) -> list[Translator]:
    """Load the models' directions, or only those in `directions` if it names any. `options` go to `load`.

    For each direction, a model that was trained for it goes before a zero-shot one, and otherwise the first serves.
    """
    chosen = _choose_models(models, parse_directions(directions))
    served = list(chosen)
    encoding = aids.encoding
    glossaries = _assign_files(
        aids.glossaries, served, lambda path, direction: [read_glossary(path, direction, encoding)]
    )
    memories = _assign_files(aids.memories, served, lambda path, direction: read_corpora([path], direction, encoding))
    return [
        load(
            model,
            source=direction.source,
            target=direction.target,
            glossary=glossaries[direction],
            memory=[*memories[direction]],
            encoding=encoding,
            **options,
        )
        for direction, model in chosen.items()
    ]


def _choose_models(models: Sequence[Path], wanted: list[Direction]) -> dict[Direction, Path]:
    offers = [offer for model in models for offer in _offers_of(model, wanted)]
    offers.sort(key=lambda offer: offer.is_zero_shot)
    chosen = [offer for offer in offers if not wanted or any(asked.matches(offer.direction) for asked in wanted)]
    for asked in wanted:
        if not any(asked.matches(offer.direction) for offer in chosen):
            chosen.append(_covering_offer(offers, asked))
    # Models spell a direction in several ways, such as `zho:eng` and `zh:en`, and only one of those could be reached.
    distinct: dict[tuple[str, str], _Offer] = {}
    for offer in chosen:
        distinct.setdefault((short_code(offer.direction.source), short_code(offer.direction.target)), offer)
    if len(distinct) > _MAX_DIRECTIONS and not wanted:
        raise DragomanError(f"The models have {len(distinct):,} directions. Choose some with --directions.")
    return {offer.direction: offer.model for offer in distinct.values()}


def _offers_of(model: Path, wanted: list[Direction]) -> list[_Offer]:
    offers = []
    for (source, target), cost in list_offers(model):
        if source and target:
            direction = Direction(source, target)
        elif len(wanted) == 1:
            direction = wanted[0]
        else:
            load(model)  # This says what is wrong, if the model is no translator at all.
            raise DragomanError(f"{model} does not say what it translates. Name that alone with --directions.")
        offers.append(_Offer(direction, model, is_zero_shot=bool(cost)))
    return offers


def _covering_offer(offers: list[_Offer], asked: Direction) -> _Offer:
    """Return an offer of `asked` from a model whose source is a group, such as `mul`, or a macrolanguage."""
    for offer in offers:
        if covers(offer.direction.source, asked.source) and distance(asked.target, offer.direction.target) is not None:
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
