"""The features that a hybrid trains for its decoder, each in a folder of its own."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from dragoman.core.arrays import load_arrays, require_form, require_indices, require_offsets, save_arrays
from dragoman.core.files import explain_damage, write_atomically
from dragoman.core.ragged import Ragged
from dragoman.features.counted import COUNTED, RecodedNgrams
from dragoman.features.network import FeatureNetwork, Shape
from dragoman.features.reading import Inventory, Kind, Reading
from dragoman.features.recurrent import RecurrentFeature
from dragoman.features.sparse_reordering import SparseReordering
from dragoman.ngram.model import NgramModel
from dragoman.nn.tensor_files import load_tensors
from dragoman.phrase.features import PhraseFeature
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.systems.folder import read_json
from dragoman.systems.neural_folder import WEIGHTS

CORPUS, DESCRIPTION, TOKENS = "corpus.safetensors", "feature.json", "tokens.safetensors"


class _Description(BaseModel):
    kind: Kind
    shape: Shape


def write_all_but_weights(folder: Path, shape: Shape, reading: Reading, source_inventory: Inventory) -> None:
    of_sources = {f"source_{name}": array for name, array in vars(source_inventory).items()}
    save_arrays(folder / TOKENS, {**vars(reading.inventory), **of_sources, "codes": reading.units})
    write_atomically(folder / DESCRIPTION, _Description(kind=reading.kind, shape=shape).model_dump_json(indent=2))


def write_counted(folder: Path, feature: RecodedNgrams) -> None:
    save_arrays(folder / TOKENS, {"codes": feature.codes})
    feature.model.save(folder / WEIGHTS)


def read_feature(folder: Path, vocabulary: int, precision: str) -> PhraseFeature[Any]:
    """The folder's name says which it is."""
    if folder.name == "sparse_reordering":
        with explain_damage(folder / WEIGHTS):
            return SparseReordering.from_arrays(load_arrays(folder / WEIGHTS), vocabulary)
    with explain_damage(folder / TOKENS):
        require_form(codes := (arrays := load_arrays(folder / TOKENS))["codes"], np.int64, None)
        if folder.name == "class_ngram":
            require_indices(codes, 2**31)
        if folder.name in COUNTED:
            return COUNTED[folder.name](NgramModel.load(folder / WEIGHTS), codes, vocabulary)
        described, inventories = read_json(folder / DESCRIPTION, _Description), []
        for prefix, size in (("", described.shape.tokens), ("source_", described.shape.source_tokens)):
            inventories.append(Inventory.from_arrays(arrays, prefix))
            require_indices(inventories[-1].tokens, size)
    with torch.random.fork_rng(devices=[]):
        network = FeatureNetwork(described.shape, torch.ones(described.shape.tokens))
    load_tensors(folder / WEIGHTS, network.state_dict())
    return RecurrentFeature(
        network, Reading(described.kind, vocabulary, inventories[0], codes), inventories[1], precision
    )


def write_corpus(folder: Path, corpus: AlignedCorpus, mono: Ragged) -> None:
    named = vars(corpus) | {"mono": mono}
    save_arrays(
        folder / CORPUS, {f"{name}_{part}": own for name, rows in named.items() for part, own in vars(rows).items()}
    )


def read_corpus(folder: Path) -> tuple[AlignedCorpus, Ragged]:
    """With the further text in the target language."""
    with explain_damage(folder / CORPUS, remedy="Training cannot go on without it. Give -o a new folder."):
        arrays = {f"mono_{part}": own for part, own in vars(Ragged.from_rows([])).items()} | load_arrays(
            folder / CORPUS
        )
        parts = [
            Ragged(arrays[f"{name}_values"], arrays[f"{name}_offsets"])
            for name in ("sources", "targets", "links", "mono")
        ]
        for part in parts:
            require_offsets(part.offsets, len(part.values))
        corpus = AlignedCorpus(*parts[:-1])
        for side in (0, 1):
            require_indices(corpus.linked_tokens(side), len(corpus.sides[side].values))
        return corpus, parts[-1]
