"""The parts of a mixture as token ids, on the disk if they are large, and dealt out a slice of an epoch at a time."""

import math
from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from dragoman.core.arrays import map_arrays, require_indices, require_offsets, save_arrays
from dragoman.core.corpus import Pair
from dragoman.core.files import explain_damage, explain_write_errors
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.spool import sample
from dragoman.core.vocabulary import BOS
from dragoman.engines.neural.folder import pipeline_towards
from dragoman.engines.neural.mixture import Part, draw_rows
from dragoman.engines.neural.noise import Noise, NoiseSettings
from dragoman.store.layout import ENCODED
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.pipeline import Pipeline
from dragoman.text.subwords import SYNTHETIC_TAG
from dragoman.training.batches import Examples
from dragoman.training.journal import training_bar

Sides = tuple[Ragged, Ragged]

PAIRS_AT_ONCE = 100_000
"""In memory, and in each file."""

_DAMAGED = f"Delete the folder {ENCODED}, and run the command again."


def encode_pairs(pipeline: Pipeline, pairs: Iterable[Pair]) -> Sides:
    ids, ends = (array("i"), array("i")), (array("q", [0]), array("q", [0]))
    for pair in pairs:
        for side, tokens in enumerate(pipeline.encode_pair(*pair)):
            ids[side].extend(tokens)
            ends[side].append(len(ids[side]))
    return Ragged(np.array(ids[0]), np.array(ends[0])), Ragged(np.array(ids[1]), np.array(ends[1]))


def as_examples(pipeline: Pipeline, sides: Sides) -> Examples:
    """With a column for the token that the decoder starts from, if that is a language's tag."""
    if pipeline.start_id == BOS:
        return sides
    return sides[0], Ragged(np.full(len(sides[0]), pipeline.start_id), np.arange(len(sides[0]) + 1)), sides[1]


def join_examples(parts: Sequence[Examples]) -> Examples:
    return tuple(map(Ragged.join, zip(*parts, strict=True)))


class Encoded:
    """One part."""

    def __init__(self, pipeline: Pipeline, part: Part) -> None:
        self.part, self.pipeline = part, pipeline_towards(pipeline, part.direction)
        self._files: list[Path] = []

    @cached_property
    def sample(self) -> Sides:
        """All of a small part."""
        return encode_pairs(self.pipeline, sample(self.part.pairs, PAIRS_AT_ONCE))

    def store(self, folder: Path, name: str) -> None:
        """Write those files of a large part that are not there yet."""
        if len(pairs := self.part.pairs) <= PAIRS_AT_ONCE:
            return
        starts = range(0, len(pairs), PAIRS_AT_ONCE)
        self._files = [folder / f"{name}.{start}-of-{len(pairs)}.safetensors" for start in starts]
        kind = np.int16 if len(self.pipeline.source_vocabulary) <= 2**15 >= self.pipeline.target_tokens else np.int32
        with explain_write_errors(folder):
            folder.mkdir(exist_ok=True)
        with training_bar("Encoding") as show:
            for start, path in zip(starts, self._files, strict=True):
                show(f"{len(pairs):,} pairs", start / len(pairs))
                if not path.exists():
                    sides = enumerate(encode_pairs(self.pipeline, islice(pairs[start:], PAIRS_AT_ONCE)))
                    arrays = [{f"ids{at}": own.values.astype(kind), f"offsets{at}": own.offsets} for at, own in sides]
                    save_arrays(path, arrays[0] | arrays[1])

    def take(self, rows: Ints) -> Examples:
        """The `rows` ascend."""
        if not self._files:
            return tuple(side.take(rows) for side in self.sample)
        shares = np.split(rows, np.searchsorted(rows, PAIRS_AT_ONCE * np.arange(1, len(self._files))))
        return join_examples(
            [self._read(path, own % PAIRS_AT_ONCE) for path, own in zip(self._files, shares, strict=True)]
        )

    def _read(self, path: Path, rows: Ints) -> Examples:
        """Each file is mapped for as long as it is read, so that its pages do not add up in this process."""
        sides, sizes = [], (len(self.pipeline.source_vocabulary), self.pipeline.target_tokens)
        with explain_damage(path, remedy=_DAMAGED):
            arrays = map_arrays(path)
            for side, size in enumerate(sizes):
                require_offsets(offsets := arrays[f"offsets{side}"], len(ids := arrays[f"ids{side}"]))
                taken = Ragged(ids, offsets).take(rows)
                require_indices(taken.values, size)
                sides.append(Ragged(taken.values.astype(np.int32), taken.offsets))
        return tuple(sides)


class Mixture:
    """An `ExampleSource`."""

    def __init__(self, parts: Sequence[Encoded], settings: NoiseSettings, seed: int, folder: Path) -> None:
        self._parts, self._seed = parts, seed
        self.slices = math.ceil(sum(own.part.drawn for own in parts) / PAIRS_AT_ONCE)
        self._noises = [_noise(own, settings) for own in parts]
        for number, own in enumerate(parts):
            own.store(folder / ENCODED, f"{number}-{own.part.kind}")

    def __call__(self, rng: np.random.Generator, number: int) -> Examples:
        drawn = []
        for index, (own, noise) in enumerate(zip(self._parts, self._noises, strict=True)):
            start, stop = (math.floor(own.part.drawn * at / self.slices) for at in (number, number + 1))
            sources, targets = own.take(draw_rows(len(own.part.pairs), start, stop, (self._seed, index)))
            sources, targets = noise(sources, targets, rng) if noise else (sources, targets)
            drawn.append(as_examples(own.pipeline, (_marked(sources, own), targets)))
        return join_examples(drawn)


def _noise(own: Encoded, settings: NoiseSettings) -> Noise | None:
    return Noise(*own.sample, own.pipeline.subwords, settings) if isinstance(own.pipeline, BpePipeline) else None


def _marked(sources: Ragged, own: Encoded) -> Ragged:
    pipeline = own.pipeline
    if (
        own.part.kind != "synthetic"
        or not isinstance(pipeline, BpePipeline)
        or SYNTHETIC_TAG not in pipeline.subwords.tags
    ):
        return sources
    (tag,) = pipeline.source_vocabulary.encode([SYNTHETIC_TAG])
    values = np.insert(sources.values, sources.offsets[:-1] + len(pipeline.prompt_ids), tag)
    return Ragged(values, sources.offsets + np.arange(len(sources.offsets)))
