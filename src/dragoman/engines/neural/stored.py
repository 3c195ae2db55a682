"""A neural model whose weights are still in their files. Opening one needs no torch."""

from collections import UserDict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.arrays import map_arrays
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.engines.neural.folder import (
    NeuralManifest,
    read_dictionary,
    read_neural_manifest,
    read_pipeline,
    read_shortlist,
)
from dragoman.models.shortlist import Shortlist
from dragoman.nn.settings import LOW_RANK_GAIN
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.text.pipeline import Pipeline


class StoredWeights(NamedTuple):
    """The weights of a network, under the names that its modules give them."""

    read: Callable[[], Mapping[str, Array]]
    explain_damage: Callable[[], AbstractContextManager[Any]]
    """Gives a context in which an error in reading or using the weights is reported as damage to their files."""
    files: list[Path]
    recipe: str
    """All else that the weights depend on."""


@dataclass(frozen=True)
class StoredModel:
    """A network's manifest, text pipeline and tables, and the way to its weights."""

    manifest: NeuralManifest
    pipeline: Pipeline
    weights: StoredWeights
    shortlist: Shortlist | None = None
    dictionary: dict[str, str] = field(default_factory=dict)
    """A translation for each source word, with which a model of whole words replaces OOV words."""


class LazyArrays(UserDict[str, Any]):
    """This mapping holds a function for each array, and calls it at each lookup."""

    def __getitem__(self, key: str) -> Array:
        return self.data[key]()


def read_stored_model(
    folder: Path, source: str | None = None, target: str | None = None, *, adapted: bool = True
) -> StoredModel:
    """Read a model folder. The languages choose among its directions.

    Unless it is `adapted`, a network that was fine-tuned by low-rank updates is as it was before.
    """
    manifest = read_neural_manifest(folder)
    direction = manifest.run.choose_direction(source, target)
    manifest.run.source = direction.source
    manifest.run.target = direction.target
    pipeline = read_pipeline(folder, manifest)
    if not adapted and manifest.added_subwords:
        added = range(pipeline.target_tokens - manifest.added_subwords, pipeline.target_tokens)
        pipeline.unwritable_ids = [*pipeline.unwritable_ids, *added]
    path = (folder / NETWORK_WEIGHTS).absolute()
    merges = adapted and bool(manifest.settings.lora_rank)
    explain = partial(explain_damage, folder / NETWORK_WEIGHTS, RuntimeError, AttributeError)
    weights = StoredWeights(partial(_read_weights, path, merges), explain, [path], f"merged: {merges}")
    shortlist = read_shortlist(folder, pipeline) if manifest.has_shortlist else None
    return StoredModel(manifest, pipeline, weights, shortlist, read_dictionary(folder, manifest))


def _read_weights(path: Path, merges: bool) -> Mapping[str, Array]:
    """Return copies of the plain weights. If it `merges`, each has its low-rank update added."""
    arrays = map_arrays(path)
    updated = {name.removesuffix(".up.weight") for name in arrays if name.endswith(".up.weight")}
    if merges and not updated:
        raise ValueError("it has no low-rank updates")

    def read(name: str) -> Array:
        weight = np.array(arrays[name], np.float32)
        layer = name.removesuffix(".weight")
        if merges and layer in updated:
            row_scales = LOW_RANK_GAIN * np.sqrt(np.square(weight).mean(axis=1, keepdims=True))
            weight += (arrays[f"{layer}.up.weight"] * row_scales) @ arrays[f"{layer}.down.weight"]
        return weight

    return LazyArrays(
        {name: partial(read, name) for name in arrays if not name.endswith((".up.weight", ".down.weight"))}
    )
