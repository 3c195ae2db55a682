"""Teaching a model of several languages the directions that it has no corpus for, from its own translations.

Left alone, a network that only ever turned German into English learns to do so whatever its tag says. So halfway
through training it turns the English of its English-French pairs into German, and learns from those pairs too
(Gu et al. 2019; Zhang et al. 2020).
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dragoman.core.corpus import Pair, flipped
from dragoman.core.spool import sample
from dragoman.formats.languages import Direction
from dragoman.systems.folder import SYNTHETIC, Run
from dragoman.systems.hardware import Hardware
from dragoman.systems.mixture import Part
from dragoman.systems.settings import Settings
from dragoman.systems.synthetic.backtranslation import is_written, sides_of
from dragoman.systems.synthetic.writing import read_written, write_sample, writer_for

logger = logging.getLogger(__name__)

HALFWAY = 0.5

_MOST_PAIRS = 200_000  # of all the bridges together


class _Bridge(NamedTuple):
    direction: Direction
    taken: Direction
    """The trained direction that makes its pairs."""
    pairs: Sequence[Pair]
    """Their first sides are to be translated."""

    @property
    def written(self) -> Direction:
        """The languages of the translations, and of the sides that stay."""
        return self.direction if self.taken.target == self.direction.source else self.direction.reversed()


class Bridges:
    def __init__(self, folder: Path, run: Run, parts: Sequence[Part], settings: Settings) -> None:
        self._folder, self._seed, self._settings = folder, run.seed, settings
        self._drawn = sum(part.drawn for part in parts) * settings.bridge_share / (1 - settings.bridge_share)
        real = {part.direction: part.pairs for part in parts if part.kind == "real"}
        found = (_find_bridge(direction, real) for direction in run.zero_shot if settings.bridge_share)
        self._bridges = [bridge for bridge in found if bridge]

    def __bool__(self) -> bool:
        return bool(self._bridges)

    def are_written(self) -> bool:
        return all(is_written(self._files(bridge)) for bridge in self._bridges)

    def write(self, seconds: float, hardware: Hardware) -> None:
        """With the weights that the folder holds."""
        count = len(self._bridges)
        for bridge in self._bridges:
            if not is_written(files := self._files(bridge)):
                logger.info(f"Making pairs from {bridge.direction}, by translating {bridge.taken}.")
                writer = writer_for(self._folder, self._settings, self._seed).model_copy(update=vars(bridge.taken))
                write_sample(
                    writer, sample(bridge.pairs, _MOST_PAIRS // count), files, seconds / count, self._seed, hardware
                )

    def parts(self) -> list[Part]:
        parts, drawn = [], max(round(self._drawn / len(self._bridges)), 1)
        for bridge in self._bridges:
            if pairs := read_written(self._files(bridge), bridge.written, self._settings):
                pairs = pairs if bridge.written == bridge.direction else flipped(pairs)
                parts.append(Part(bridge.direction, pairs, drawn, "bridge"))
        return parts

    def _files(self, bridge: _Bridge) -> tuple[Path, Path]:
        name = f"{bridge.direction.source}-to-{bridge.direction.target}"
        return sides_of(self._folder / SYNTHETIC / name / "text", bridge.written)


def _find_bridge(direction: Direction, real: dict[Direction, Sequence[Pair]]) -> _Bridge | None:
    """One whose targets are real, if there is one. Otherwise its sources are."""
    for one, pairs in real.items():
        if one.target == direction.target and (taken := Direction(one.source, direction.source)) in real:
            return _Bridge(direction, taken, pairs)
    for one, pairs in real.items():
        if one.source == direction.source and (taken := Direction(one.target, direction.target)) in real:
            return _Bridge(direction, taken, flipped(pairs))
    return None
