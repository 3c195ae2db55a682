"""The lean copy of a model folder, which holds what translating needs and nothing else, compressed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from dragoman.core.arrays import load_arrays, read_metadata, save_compressed
from dragoman.core.files import PARTIAL_SUFFIX, atomic_folder, explain_damage
from dragoman.core.kernels import Array
from dragoman.store import layout
from dragoman.store.manifest import FORMAT_VERSION
from dragoman.training.progress import LOG

_MIN_VALUES_TO_QUANTISE = 2**20  # in a file; with fewer, that saves under 3 MB, and each value matters more
_MIN_ARRAY_SIZE = 2**12


def write_lean(model: Path, destination: Path, *, keeps_pairs: bool, quantises: bool) -> None:
    """Copy a model without its training state. Unless it `keeps_pairs`, its memory and learnt pairs stay behind."""
    left_out = layout.TRAINING_FILES | {layout.LOCK, LOG, layout.SYNTHETIC_STAGES}
    left_out |= set() if keeps_pairs else {layout.MEMORY, layout.LEARNT}
    files = _list_files(model, left_out)
    with atomic_folder(destination) as folder:
        for path in files:
            copy = folder / path.relative_to(model)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with explain_damage(path, sqlite3.Error):
                _copy_file(path, copy, quantises)


def _list_files(folder: Path, left_out: set[str]) -> list[Path]:
    files = []
    for path in sorted(folder.iterdir()):
        # SQLite's journal and a part that was being written are no files of the model.
        if path.name not in left_out and not path.name.endswith((PARTIAL_SUFFIX, "-journal", "-wal", "-shm")):
            files += _list_files(path, left_out) if path.is_dir() else [path]
    return files


def _copy_file(path: Path, copy: Path, quantises: bool) -> None:
    if path.name == layout.MANIFEST:
        copy.write_text(json.dumps(json.loads(path.read_bytes()) | {"dragoman_format": FORMAT_VERSION}, indent=2))
    elif path.name == layout.LEARNT:
        # Unlike a copy of the bytes, this is whole while a server learns, and has no trace of forgotten pairs.
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
    elif path.suffix == ".safetensors":
        arrays = load_arrays(path)
        large = [name for name, array in arrays.items() if array.dtype == np.float32 and array.size >= _MIN_ARRAY_SIZE]
        if not quantises or sum(arrays[name].size for name in large) < _MIN_VALUES_TO_QUANTISE:
            large = []
        if path.name != layout.NETWORK_WEIGHTS:
            arrays |= {name: _round_scores(arrays[name]) for name in large}
        is_network = path.name == layout.NETWORK_WEIGHTS and (path.parent / layout.MANIFEST).exists()
        matrices = [name for name in large if is_network and arrays[name].ndim == 2]
        save_compressed(copy, arrays, read_metadata(path), quantised=matrices)
    else:
        shutil.copyfile(path, copy)


def _round_scores(scores: Array) -> Array:
    """Round to the 8 significant bits of bfloat16, so that half the bytes are zero. Counts stay as they are."""
    rounded = ((scores.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    return np.where((scores == np.rint(scores)) | np.isnan(scores), scores, rounded)
