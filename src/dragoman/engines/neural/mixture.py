"""The mixture of data in an epoch: real pairs in each direction, and synthetic pairs from monolingual text."""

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
    """The settings of each part's share of an epoch."""

    synthetic_ratio: float = Field(default=1.0, gt=0, le=100)
    """Back-translated pairs in an epoch, for each real one."""
    copy_mono: bool = False
    """Add as many pairs again, whose source is a copy of their target."""
    direction_temperature: float = Field(default=5.0, ge=1)
    """A direction's share of an epoch goes with this root of its size. 1 leaves the sizes as they are."""


@dataclass(frozen=True)
class CorpusPart:
    """Training pairs of one direction and one origin, with their share of an epoch."""

    direction: Direction
    pairs: Sequence[Pair]
    epoch_size: float
    """How many pairs an epoch draws from this part, which may be more than it has."""
    kind: Literal["real", "synthetic", "bridge"] = "real"
    """The origin, which is also in the names of the encoded files.

    A synthetic pair is back-translated or copied. A "bridge" is an online back-translation for a zero-shot direction.
    """


def plan_parts(run: Run, data: Dataset) -> list[CorpusPart]:
    """Divide the data into parts, the first of which is the real pairs of the run's own direction.

    The directions are balanced by temperature sampling (Arivazhagan et al. 2019).
    """
    settings = run.settings(MixtureSettings)
    real = {run.direction: data.training} | {direction: other.training for direction, other in data.others.items()}
    weights = [len(pairs) ** (1 / settings.direction_temperature) for pairs in real.values()]
    real_count = sum(map(len, real.values()))
    parts = [
        CorpusPart(direction, pairs, real_count * (weight / sum(weights)))
        for (direction, pairs), weight in zip(real.items(), weights, strict=True)
    ]
    copies = doubled(data.mono if settings.copy_mono else ())
    for pairs in (data.synthetic, copies):
        if pairs:
            parts.append(CorpusPart(run.direction, pairs, settings.synthetic_ratio * parts[0].epoch_size, "synthetic"))
    return parts


def plan_zero_shot_parts(data: Dataset, parts: Sequence[CorpusPart], share: float) -> list[CorpusPart]:
    """Return a part for each direction without a corpus. Together they are a `share` of an epoch with `parts`."""
    total_size = sum(part.epoch_size for part in parts) * share / (1 - share)
    return [
        CorpusPart(direction, pairs, max(round(total_size / len(data.zero_shot)), 1), "bridge")
        for direction, pairs in data.zero_shot.items()
        if pairs
    ]


def oversampling_factor(parts: Sequence[CorpusPart]) -> float:
    """Return how much more often a typical example is seen than in a plain pass over all the pairs.

    It is the geometric mean of the parts' factors, weighted by their shares of an epoch.
    """
    pair_count = sum(len(part.pairs) for part in parts)
    epoch_size = sum(part.epoch_size for part in parts)
    shares = [part.epoch_size / epoch_size for part in parts]
    weighted_logs = (
        share * math.log(share * pair_count / len(part.pairs)) for share, part in zip(shares, parts, strict=True)
    )
    return math.exp(sum(weighted_logs))


def draw_rows(size: int, start: int, stop: int, seed: Sequence[int]) -> Ints:
    """Return the stretch from `start` to `stop` of an endless run of shuffles of `size` rows, sorted.

    No row recurs before all have come.
    """
    rows = [np.zeros(0, np.int64)]
    for shuffle in range(start // size, (stop + size - 1) // size):
        permutation = np.random.default_rng([*seed, shuffle]).permutation(size)
        offset = shuffle * size
        rows.append(permutation[max(start - offset, 0) : stop - offset])
    return np.sort(np.concatenate(rows))
