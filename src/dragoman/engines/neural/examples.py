"""The training data as token ids, kept on disk if it is large, and drawn a slice of an epoch at a time."""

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
from dragoman.core.vocabulary import BOS, EOS
from dragoman.engines.neural.augmentation import AugmentationSettings, Augmenter
from dragoman.engines.neural.folder import pipeline_for_direction
from dragoman.engines.neural.mixture import CorpusPart, draw_rows
from dragoman.store.layout import ENCODED
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.pipeline import Pipeline
from dragoman.text.subwords.vocabulary import SYNTHETIC_TAG
from dragoman.training.batches import Examples
from dragoman.training.progress import training_bar

EncodedPairs = tuple[Ragged, Ragged]
"""The token ids of some sources, and of their targets."""

PAIRS_AT_ONCE = 100_000
"""The most pairs that are held in memory, and the number in each file."""

_DAMAGE_REMEDY = f"Delete the folder {ENCODED}, and run the command again."


def encode_pairs(pipeline: Pipeline, pairs: Iterable[Pair]) -> EncodedPairs:
    """Turn sentence pairs into token ids."""
    ids = (array("i"), array("i"))
    offsets = (array("q", [0]), array("q", [0]))
    for pair in pairs:
        for side, tokens in enumerate(pipeline.encode_pair(*pair)):
            ids[side].extend(tokens)
            offsets[side].append(len(ids[side]))
    return Ragged(np.array(ids[0]), np.array(offsets[0])), Ragged(np.array(ids[1]), np.array(offsets[1]))


def as_examples(pipeline: Pipeline, pairs: EncodedPairs) -> Examples:
    """Return the pairs as the network's columns, with one for the decoder's start token if that is a language tag."""
    if pipeline.start_id == BOS:
        return pairs
    sources, targets = pairs
    start_tokens = Ragged(np.full(len(sources), pipeline.start_id), np.arange(len(sources) + 1))
    return sources, start_tokens, targets


def join_examples(parts: Sequence[Examples]) -> Examples:
    """Concatenate sets of examples, column by column."""
    return tuple(map(Ragged.concatenate, zip(*parts, strict=True)))


class EncodedPart:
    """One part of the training data as token ids: in memory if it is small, and otherwise in files."""

    def __init__(self, pipeline: Pipeline, part: CorpusPart) -> None:
        self.part = part
        self.pipeline = pipeline_for_direction(pipeline, part.direction)
        self._files: list[Path] = []

    @cached_property
    def sample(self) -> EncodedPairs:
        """As many of the pairs as are held in memory, which is all of a small part."""
        return encode_pairs(self.pipeline, sample(self.part.pairs, PAIRS_AT_ONCE))

    def store(self, folder: Path, name: str) -> None:
        """Write those files of a large part that are not there yet."""
        pairs = self.part.pairs
        if len(pairs) <= PAIRS_AT_ONCE:
            return
        starts = range(0, len(pairs), PAIRS_AT_ONCE)
        self._files = [folder / f"{name}.{start}-of-{len(pairs)}.safetensors" for start in starts]
        vocabulary_size = max(len(self.pipeline.source_vocabulary), self.pipeline.target_tokens)
        dtype = np.int16 if vocabulary_size <= 2**15 else np.int32
        with explain_write_errors(folder):
            folder.mkdir(exist_ok=True)
        with training_bar("Encoding") as show:
            for start, path in zip(starts, self._files, strict=True):
                show(f"{len(pairs):,} pairs", start / len(pairs))
                if path.exists():
                    continue
                arrays: dict[str, np.ndarray] = {}
                for side, texts in enumerate(encode_pairs(self.pipeline, islice(pairs[start:], PAIRS_AT_ONCE))):
                    arrays[f"ids{side}"] = texts.values.astype(dtype)
                    arrays[f"offsets{side}"] = texts.offsets
                save_arrays(path, arrays)

    def take(self, rows: Ints) -> Examples:
        """Return the pairs at `rows`, which must ascend."""
        if not self._files:
            return tuple(side.take(rows) for side in self.sample)
        file_starts = PAIRS_AT_ONCE * np.arange(1, len(self._files))
        rows_by_file = zip(self._files, np.split(rows, np.searchsorted(rows, file_starts)), strict=True)
        return join_examples([self._read(path, file_rows % PAIRS_AT_ONCE) for path, file_rows in rows_by_file])

    def _read(self, path: Path, rows: Ints) -> Examples:
        """Read `rows` of one file. It is mapped only meanwhile, so that the files' pages do not add up in memory."""
        vocabulary_sizes = (len(self.pipeline.source_vocabulary), self.pipeline.target_tokens)
        sides = []
        with explain_damage(path, remedy=_DAMAGE_REMEDY):
            arrays = map_arrays(path)
            for side, vocabulary_size in enumerate(vocabulary_sizes):
                offsets = arrays[f"offsets{side}"]
                ids = arrays[f"ids{side}"]
                require_offsets(offsets, len(ids))
                texts = Ragged(ids, offsets).take(rows)
                require_indices(texts.values, vocabulary_size)
                sides.append(Ragged(texts.values.astype(np.int32), texts.offsets))
        return tuple(sides)


class Mixture:
    """An `ExampleSource` that draws from each part in its share of an epoch, and applies data augmentation."""

    def __init__(self, parts: Sequence[EncodedPart], settings: AugmentationSettings, seed: int, folder: Path) -> None:
        self._parts = parts
        self._seed = seed
        self.slices = math.ceil(sum(encoded.part.epoch_size for encoded in parts) / PAIRS_AT_ONCE)
        self._noises = [
            Augmenter(*encoded.sample, encoded.pipeline.subwords, settings)
            if isinstance(encoded.pipeline, BpePipeline)
            else None
            for encoded in parts
        ]
        for index, encoded in enumerate(parts):
            encoded.store(folder / ENCODED, f"{index}-{encoded.part.kind}")

    def target_tokens(self) -> list[int]:
        """List the tokens that a label can be. That is all of them if noise or a sample may hide some."""
        if any(self._noises) or any(len(encoded.part.pairs) > PAIRS_AT_ONCE for encoded in self._parts):
            return list(range(self._parts[0].pipeline.target_tokens))
        return np.unique(np.concatenate([[EOS], *(encoded.sample[1].values for encoded in self._parts)])).tolist()

    def __call__(self, rng: np.random.Generator, slice_number: int) -> Examples:
        """Return the examples of a slice. The slices are numbered on from one epoch to the next."""
        examples = []
        for index, (encoded, noise) in enumerate(zip(self._parts, self._noises, strict=True)):
            part = encoded.part
            start = math.floor(part.epoch_size * slice_number / self.slices)
            stop = math.floor(part.epoch_size * (slice_number + 1) / self.slices)
            sources, targets = encoded.take(draw_rows(len(part.pairs), start, stop, (self._seed, index)))
            if noise:
                sources, targets = noise(sources, targets, rng)
            if part.kind == "synthetic":
                sources = _tag_as_synthetic(sources, encoded.pipeline)
            examples.append(as_examples(encoded.pipeline, (sources, targets)))
        return join_examples(examples)


def _tag_as_synthetic(sources: Ragged, pipeline: Pipeline) -> Ragged:
    """Mark each source for tagged back-translation (Caswell et al. 2019), if the vocabulary has the tag."""
    if not isinstance(pipeline, BpePipeline) or SYNTHETIC_TAG not in pipeline.subwords.tags:
        return sources
    (tag,) = pipeline.source_vocabulary.encode([SYNTHETIC_TAG])
    values = np.insert(sources.values, sources.offsets[:-1] + len(pipeline.prompt_ids), tag)
    return Ragged(values, sources.offsets + np.arange(len(sources.offsets)))
