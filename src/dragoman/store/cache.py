"""The user's cache of arrays that take long to derive from a model's files, such as its packed weights."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path

from dragoman.core.arrays import map_arrays, save_arrays
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array

CACHE_VARIABLE = "DRAGOMAN_CACHE"
"""The environment variable that names another folder for the cache, or says `off`."""

Result = TypeVar("Result")

_MIN_FILE_BYTES = 2**24  # smaller files are read as quickly as their entry would be
_MAX_CACHE_BYTES = 2**32
_SUFFIX = ".packed"
_ORIGINS = "__origins__"
_STATES = "__states__"
_UNUSABLE = (OSError, ValueError, LookupError, TypeError, DragomanError)


def with_cached_arrays(
    files: Sequence[Path],
    recipe: str,
    derive: Callable[[], dict[str, Array]],
    use: Callable[[dict[str, Array]], Result],
) -> Result:
    """Return `use(derive())`, with the arrays mapped from the cache if they were derived from these files before.

    `recipe` must tell apart all else that the arrays depend on. The cache is never needed: an entry that `use` refuses
    is made again, and one that cannot be written is left out.
    """
    setting = os.environ.get(CACHE_VARIABLE)
    states = _states_of(files)
    if setting == "off" or states[:, 0].sum() < _MIN_FILE_BYTES:
        return use(derive())
    folder = Path(setting) if setting else user_cache_path("dragoman")
    origins = b"\0".join(os.fsencode(path.resolve()) for path in files)
    entry = folder / (hashlib.sha256(origins + recipe.encode()).hexdigest()[:32] + _SUFFIX)
    _evict(folder, entry)
    with suppress(*_UNUSABLE):
        arrays = map_arrays(entry)
        if np.array_equal(arrays[_STATES], states):
            with suppress(OSError):
                entry.touch()
            return use(arrays)
    arrays = derive()
    result = use(arrays)
    with suppress(*_UNUSABLE):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        entry.touch(0o600)  # it holds what a model has learnt, and what replaces a file keeps its mode
        save_arrays(entry, arrays | {_ORIGINS: np.frombuffer(origins, np.uint8), _STATES: states})
        _evict(folder, entry)
    return result


def _states_of(files: Sequence[Path]) -> Array:
    """Return for each file its size, and what else changes when it is written."""
    return np.array([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)], np.int64)


def _evict(folder: Path, needed: Path) -> None:
    """Delete the entries whose files have changed or gone, and the longest unused ones beyond the cache's size."""
    room = _MAX_CACHE_BYTES
    with suppress(OSError):
        for entry in sorted(folder.glob(f"*{_SUFFIX}"), key=lambda path: (path != needed, -path.stat().st_mtime)):
            room -= entry.stat().st_size
            if entry != needed and (room < 0 or not _is_current(entry)):
                entry.unlink()


def _is_current(entry: Path) -> bool:
    try:
        arrays = map_arrays(entry)
        files = [Path(os.fsdecode(name)) for name in arrays[_ORIGINS].tobytes().split(b"\0")]
        return np.array_equal(arrays[_STATES], _states_of(files))
    except _UNUSABLE:
        return False
