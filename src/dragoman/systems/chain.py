"""Direct pivoting: one translator's output as the next one's input."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from operator import itemgetter
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.formats.languages import covers, distance, is_language_code
from dragoman.systems.assembly import listed
from dragoman.systems.folder import LANGUAGE_MODELS, MANIFEST, architecture_of, read_begun

logger = logging.getLogger(__name__)

Leg = tuple[str | None, str | None]
"""A model's source and target, as far as they are known."""


class Chain(Translator):
    """Only the first translator's best goes on. The scores are those of both, added up."""

    def __init__(self, first: Translator, second: Translator) -> None:
        self._first, self._second = first, second
        self.source, self.target, self.pretokenized = first.source, second.target, second.pretokenized
        if first.pretokenized != second.pretokenized:
            logger.warning("Only one of these models is for tokenised text, so the second may not know its words.")

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        first, second = (progress and partial(_half, progress, half) for half in (0, 1))
        pivots = [best for best, *_ in self._first.nbest(texts, 1, beam=beam, progress=first, details=details)]
        found = self._second.nbest([one.text for one in pivots], n, beam=beam, progress=second, details=details)
        return [[_joined(pivot, one) for one in own] for pivot, own in zip(pivots, found, strict=True)]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Of each target together with the best pivot, which is a lower bound on that of the target."""
        pivots = self._first.translate(sources := listed(sources))
        return list(map(float.__add__, self._first.score(sources, pivots), self._second.score(pivots, targets)))

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        return self._second.count_off_target(translations)


def plan_legs(models: Sequence[Path], source: str | None, via: Sequence[str], target: str | None) -> list[Leg]:
    """The direction that each model takes. A model of several takes one that it was trained for, if it can."""
    if via and len(via) != len(models) - 1:
        raise DragomanError("Give --via once for each --then, or not at all.")
    stops = [source, *(via[place] if via else None for place in range(len(models) - 1)), target]
    routes: list[tuple[float, list[Leg]]] = [(0, [])]
    for model, start, end in zip(models, stops, stops[1:], strict=False):
        cheapest: dict[str | None, tuple[float, list[Leg]]] = {}  # by the language reached
        for (total, legs), ((reads, writes), zero_shot) in product(routes, list_offers(model)):
            before = legs[-1][1] if legs else None
            gap = distance(end, writes) if end and writes else 0
            if _can_read(reads, start) and _can_read(reads, before) and gap is not None:
                cost = zero_shot + gap / 10  # so that `pt` takes `por` before `pob`
                leg = reads or start or before, writes or end
                if leg[1] not in cheapest or total + cost < cheapest[leg[1]][0]:
                    cheapest[leg[1]] = total + cost, [*legs, leg]
        routes = list(cheapest.values())
    if not routes:
        offers = (f"{model} translates {_describe(model)}" for model in dict.fromkeys(models))
        raise DragomanError(f"These models do not join up: {'; '.join(offers)}. Check their order, --from and --to.")
    legs = min(routes, key=itemgetter(0))[1]
    return [(reads, writes or then) for (reads, writes), (then, _) in zip(legs, [*legs[1:], (None, None)], strict=True)]


def list_offers(model: Path) -> list[tuple[Leg, int]]:
    """Its directions, each with 1 if it is zero-shot. A Moses system does not say which it has."""
    if (architecture := architecture_of(model)) not in LANGUAGE_MODELS and (begun := read_begun(model)):
        if begun.run.corpus:
            return [((one.source, one.target), one in begun.run.zero_shot) for one in begun.run.offered]
    elif architecture == "transformer" and not (model / MANIFEST).exists():
        from dragoman.systems.opening import declared_directions

        declared = declared_directions(model)
        return [((one.source, one.target), 0) for one in declared] or [((None, None), 0)]
    return [((None, None), 0)]


def _can_read(declared: str | None, language: str | None) -> bool:
    """A corpus's own label matches only itself, but OPUS's name for a group, such as `ROMANCE`, is in capitals."""
    if not declared or not language:
        return True
    if is_language_code(declared) or declared.isupper():
        return covers(declared, language)
    return distance(declared, language) is not None


def _describe(model: Path) -> str:
    return ", ".join(f"{source or '?'}:{target or '?'}" for (source, target), _ in list_offers(model)[:12])


def _half(progress: Progress, half: int, share: float) -> None:
    progress((half + share) / 2)


def _joined(first: Translation, second: Translation) -> Translation:
    onwards = defaultdict(list)
    for pivot, target in second.alignment:
        onwards[pivot].append(target)
    links = tuple(sorted({(source, target) for source, pivot in first.alignment for target in onwards[pivot]}))
    total = first.log_probability + second.log_probability
    return Translation(second.text, first.score + second.score, total, alignment=links, exact=first.exact)
