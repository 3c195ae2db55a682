"""What an epoch is made of: real pairs in each direction, and pairs that were made from text in one language."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from dragoman.core.corpus import Pair, doubled
from dragoman.core.ragged import Ints
from dragoman.core.settings import SettingsGroup
from dragoman.data.dataset import Dataset
from dragoman.formats.languages import Direction
from dragoman.store.manifest import Run


class MixtureSettings(SettingsGroup):
    synthetic_ratio: float = Field(default=1.0, gt=0, le=100)
    """Back-translated pairs in an epoch, for each real one."""
    copy_mono: bool = False
    """Add as many pairs again, whose source is a copy of their target."""
    direction_temperature: float = Field(default=5.0, ge=1)
    """A direction's share of an epoch goes with this root of its size. 1 leaves the sizes as they are."""


@dataclass(frozen=True)
class Part:
    direction: Direction
    pairs: Sequence[Pair]
    drawn: float
    """How many of them an epoch has."""
    kind: Literal["real", "synthetic", "bridge"] = "real"


def plan_parts(run: Run, data: Dataset) -> list[Part]:
    """The first is the real pairs of the run's own direction."""
    direction, settings = run.direction, run.settings(MixtureSettings)
    real = {direction: data.training} | {other: own.training for other, own in data.others.items()}
    weights = [len(pairs) ** (1 / settings.direction_temperature) for pairs in real.values()]
    total = sum(map(len, real.values()))
    parts = [Part(*own, total * (weight / sum(weights))) for own, weight in zip(real.items(), weights, strict=True)]
    made = [data.synthetic, doubled(data.mono if settings.copy_mono else ())]
    return parts + [
        Part(direction, pairs, settings.synthetic_ratio * parts[0].drawn, "synthetic") for pairs in made if pairs
    ]


def plan_zero_shot_parts(data: Dataset, parts: Sequence[Part], share: float) -> list[Part]:
    """Return a part for each direction without a corpus. Together they are a `share` of an epoch with `parts`."""
    drawn = sum(part.drawn for part in parts) * share / (1 - share)
    return [
        Part(direction, pairs, max(round(drawn / len(data.zero_shot)), 1), "bridge")
        for direction, pairs in data.zero_shot.items()
        if pairs
    ]


def count_repetition(parts: Sequence[Part]) -> float:
    """How much more often a typical example comes round than it would in a plain pass over all the pairs."""
    pairs, drawn = sum(len(part.pairs) for part in parts), sum(part.drawn for part in parts)
    return math.exp(sum(part.drawn / drawn * math.log(part.drawn / drawn * pairs / len(part.pairs)) for part in parts))


def draw_rows(size: int, start: int, stop: int, seed: Sequence[int]) -> Ints:
    """A stretch of an endless run of shuffles of `size` rows, in ascending order. None recurs before all have come."""
    shuffles = range(start // size, -(-stop // size))
    rows = [
        np.random.default_rng([*seed, number]).permutation(size)[max(start - number * size, 0) : stop - number * size]
        for number in shuffles
    ]
    return np.sort(np.concatenate([np.zeros(0, np.int64), *rows]))
