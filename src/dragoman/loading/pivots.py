"""Choosing the direction that each model of a chain takes, so that one's output is the next one's input."""

from collections.abc import Sequence
from itertools import pairwise, product
from operator import itemgetter

from dragoman.core.errors import DragomanError, require
from dragoman.engines.base import ModelRef
from dragoman.formats.languages import covers_language, is_language_code, language_distance

Leg = tuple[str | None, str | None]
"""A model's source and target, as far as they are known."""

_OFFERS_LISTED = 12


def plan_legs(models: Sequence[ModelRef], source: str | None, via: Sequence[str], target: str | None) -> list[Leg]:
    """Return the direction that each model takes. A model of several takes one that it was trained for, if it can."""
    require(not via or len(via) == len(models) - 1, "Give --via once for each --then, or not at all.")
    between: Sequence[str | None] = via or [None for _ in models[1:]]
    stops = [source, *between, target]
    routes: list[tuple[float, list[Leg]]] = [(0, [])]  # each with its cost
    for model, (start, end) in zip(models, pairwise(stops), strict=True):
        cheapest: dict[str | None, tuple[float, list[Leg]]] = {}  # by the language reached
        for (cost, legs), offer in product(routes, model.engine.offers(model)):
            reached = legs[-1][1] if legs else None
            gap = language_distance(end, offer.target) if end and offer.target else 0
            if gap is None or not (_can_read(offer.source, start) and _can_read(offer.source, reached)):
                continue
            new_cost = cost + offer.is_zero_shot + gap / 10  # so that `pt` takes `por` before `pob`
            language = offer.target or end
            if language not in cheapest or new_cost < cheapest[language][0]:
                cheapest[language] = new_cost, [*legs, (offer.source or start or reached, language)]
        routes = list(cheapest.values())
    if not routes:
        offers = "; ".join(dict.fromkeys(map(_describe_offers, models)))
        raise DragomanError(f"These models do not join up: {offers}. Check their order, --from and --to.")
    _, legs = min(routes, key=itemgetter(0))
    return [(reads, writes or next_reads) for (reads, writes), (next_reads, _) in pairwise([*legs, (None, None)])]


def _can_read(declared: str | None, language: str | None) -> bool:
    """Tell whether a model whose source is `declared` reads `language`.

    A corpus's own label matches only itself, but OPUS's name for a group, such as `ROMANCE`, is in capitals.
    """
    if not declared or not language:
        return True
    if is_language_code(declared) or declared.isupper():
        return covers_language(declared, language)
    return language_distance(declared, language) is not None


def _describe_offers(model: ModelRef) -> str:
    offers = model.engine.offers(model)[:_OFFERS_LISTED]
    directions = ", ".join(f"{offer.source or '?'}:{offer.target or '?'}" for offer in offers)
    return f"{model} translates {directions}"
