"""Saving and loading named NumPy arrays in the safetensors format, and validating those that were read."""

import json
import math
import os
import struct
from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np

from dragoman.core.files import atomic_writer
from dragoman.core.kernels import Array

_DTYPES = {"F64": "<f8", "I64": "<i8", "F32": "<f4", "I32": "<i4", "I16": "<i2", "U8": "|u1"}
_DTYPE_NAMES = {code: name for name, code in _DTYPES.items()}
_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: type) -> Array:
    """Return an uninitialised array that begins at a cache line. What is never touched takes no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # The slack also keeps arrays too far apart for a vectorised loop to suspect an overlap.
    memory = np.empty(size + 16 * _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write `arrays` to a safetensors file, atomically.

    The safetensors library would first copy all of them, and a phrase table may fill half the memory.
    """
    # Each then starts aligned to its type, and to a cache line if it fills whole ones.
    widest_first = sorted(arrays.items(), key=lambda named: (bool(named[1].nbytes % _CACHE_LINE), -named[1].itemsize))
    header = {}
    start = 0
    for name, array in widest_first:
        end = start + array.nbytes
        header[name] = {"dtype": _DTYPE_NAMES[array.dtype.str], "shape": array.shape, "data_offsets": [start, end]}
        start = end
    encoded = json.dumps(header).encode()
    encoded += b" " * (-(8 + len(encoded)) % _CACHE_LINE)
    with atomic_writer(path) as stream:
        stream.write(struct.pack("<Q", len(encoded)) + encoded)
        for _, array in widest_first:
            stream.write(np.ascontiguousarray(array).reshape(-1).data)


def load_arrays(path: Path, without: Container[str] = ()) -> dict[str, Array]:
    """Read the arrays into memory, so that nothing that happens to the file afterwards can affect them."""
    with path.open("rb") as file:
        content = aligned_empty((os.fstat(file.fileno()).st_size,), np.uint8)
        file.readinto(content[:8].data)
        file.readinto(content[8 : _header_end(content)].data)
        arrays = {name: array for name, array in _view_arrays(content).items() if name not in without}
        for array in arrays.values():
            file.seek(array.ctypes.data - content.ctypes.data if array.size else 0)
            if file.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
                raise ValueError("it shrank while it was read")
        return arrays


def map_arrays(path: Path) -> dict[str, Array]:
    """Map the arrays, for a brief look or from a file that no user handles. The process crashes if it shrinks."""
    return _view_arrays(np.asarray(np.memmap(path, np.uint8, mode="c")))


def _header_end(content: Array) -> int:
    return 8 + int.from_bytes(content[:8].tobytes(), "little")


def _view_arrays(content: Array) -> dict[str, Array]:
    start = _header_end(content)
    data = content[start:]
    return {
        name: data[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(content[8:start].tobytes()).items()
        if name != "__metadata__"
    }


def require_dtype_and_shape(array: Array, dtype: type, *shape: int | None) -> None:
    """Raise ValueError unless `array` has this type and shape, in which None stands for any size.

    Kernels do not check their indices, so what is read from a file is checked before they see it.
    """
    has_shape = len(shape) == array.ndim and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not has_shape:
        raise ValueError("an array has the wrong type or shape")


def require_indices(indices: Array, limit: int) -> None:
    """Raise ValueError unless all `indices` are in `range(limit)`."""
    if indices.size and not 0 <= indices.min() <= indices.max() < limit:
        raise ValueError("an index is out of range")


def require_offsets(offsets: Array, total: int) -> None:
    """Raise ValueError unless `offsets` run from 0 to `total` and never fall."""
    require_dtype_and_shape(offsets, np.int64, None)
    if offsets[0] != 0 or offsets[-1] != total or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("offsets are out of order")
