"""Saving and loading named NumPy arrays in the safetensors format, and validating those that were read."""

import json
import math
import os
import struct
import zlib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dragoman.core.files import atomic_writer
from dragoman.core.kernels import Array

_DTYPES = {"F64": "<f8", "I64": "<i8", "F32": "<f4", "I32": "<i4", "I16": "<i2", "I8": "|i1", "U8": "|u1"}
_DTYPE_NAMES = {code: name for name, code in _DTYPES.items()}
_CACHE_LINE = 64
_COMPRESSED = "compressed"
"""The key of a file's metadata that holds the type, the shape and the coding of each compressed array."""
_SCALES = ":scales"
_USED_ROWS = ":used"
_MAX_COLUMNS_APART = 64
_VALUES_SAMPLED = 2**16
_ZLIB_LEVEL = 4


def aligned_empty(shape: tuple[int, ...], dtype: type) -> Array:
    """Return an uninitialised array that begins at a cache line. What is never touched takes no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # The slack also keeps arrays too far apart for a vectorised loop to suspect an overlap.
    memory = np.empty(size + 16 * _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def save_arrays(path: Path, arrays: Mapping[str, Array], metadata: Mapping[str, str] | None = None) -> None:
    """Write `arrays` to a safetensors file, atomically.

    The safetensors library would first copy all of them, and a phrase table may fill half the memory.
    """
    # Each then starts aligned to its type, and to a cache line if it fills whole ones.
    widest_first = sorted(arrays.items(), key=lambda named: (bool(named[1].nbytes % _CACHE_LINE), -named[1].itemsize))
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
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


def save_compressed(
    path: Path, arrays: Mapping[str, Array], metadata: Mapping[str, str], quantised: Container[str] = ()
) -> None:
    """Write a file that reads as `save_arrays`' does, with each array as a zlib stream.

    The matrices that are named in `quantised` keep 8 bits of each value, with a scale for each row.
    """
    codings: dict[str, dict[str, Any]] = {}
    streams = {}
    for name, array in arrays.items():
        if name in quantised:
            scales = np.maximum(np.abs(array).max(axis=1, keepdims=True), np.finfo(np.float32).tiny * 127) / 127
            streams[name + _SCALES] = scales.astype(np.float32)
            array = np.rint(array / scales).astype(np.int8)
        codings[name] = {"dtype": _DTYPE_NAMES[array.dtype.str], "shape": array.shape}
        if array.ndim == 2 and array.dtype == np.int32:  # perhaps a hash table, whose empty slots are rows of -1
            is_used = (array != -1).any(axis=1)
            streams[name + _USED_ROWS] = np.packbits(is_used)
            array = array[is_used]
        streams[name], codings[name]["differenced"] = _compress(array)
    save_arrays(path, streams, {**metadata, _COMPRESSED: json.dumps(codings)})


def read_metadata(path: Path) -> dict[str, str]:
    """Return the texts that were saved with the arrays."""
    return _parse_header(np.asarray(np.memmap(path, np.uint8, mode="r"))).get("__metadata__", {})


def is_compressed(path: Path) -> bool:
    """Tell whether `save_compressed` wrote the file."""
    return _COMPRESSED in read_metadata(path)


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
    return _decode(arrays, content)


def map_arrays(path: Path) -> dict[str, Array]:
    """Map the arrays, for a brief look or from a file that no user handles. The process crashes if it shrinks."""
    content = np.asarray(np.memmap(path, np.uint8, mode="c"))
    return _decode(_view_arrays(content), content)


def _header_end(content: Array) -> int:
    return 8 + int.from_bytes(content[:8].tobytes(), "little")


def _parse_header(content: Array) -> dict[str, Any]:
    return json.loads(content[8 : _header_end(content)].tobytes())


def _view_arrays(content: Array) -> dict[str, Array]:
    data = content[_header_end(content) :]
    return {
        name: data[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in _parse_header(content).items()
        if name != "__metadata__"
    }


def _decode(streams: dict[str, Array], content: Array) -> dict[str, Array]:
    """Return the arrays of a file, which are its `streams` themselves unless the file is compressed."""
    codings = json.loads(_parse_header(content).get("__metadata__", {}).get(_COMPRESSED, "null"))
    if codings is None:
        return streams
    arrays = {}
    for name, coding in codings.items():
        if name in streams:
            array = aligned_empty(tuple(coding["shape"]), np.dtype(_DTYPES[coding["dtype"]]).type)
            if name + _USED_ROWS in streams:
                is_used = np.unpackbits(streams[name + _USED_ROWS], count=len(array)).astype(bool)
                rows = array[is_used]
                _decompress(streams[name], coding["differenced"], out=rows)
                array[:] = -1
                array[is_used] = rows
            else:
                _decompress(streams[name], coding["differenced"], out=array)
            arrays[name] = array * streams[name + _SCALES] if name + _SCALES in streams else array
    return arrays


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


def _compress(array: Array) -> tuple[Array, list[bool]]:
    """Return the stream, and for each column whether it holds differences. A wide matrix counts as one column."""
    width = array.shape[1] if array.ndim == 2 and 0 < array.shape[1] <= _MAX_COLUMNS_APART else 1
    columns = _view_columns(np.ascontiguousarray(array), width).copy()
    differenced = [_is_smaller_differenced(column[:_VALUES_SAMPLED]) for column in columns]
    columns[differenced, 1:] = np.diff(columns[differenced])
    return np.frombuffer(_deflate(columns), np.uint8), differenced


def _decompress(stream: Array, differenced: list[bool], out: Array) -> None:
    """Fill `out`, which has the type and the shape of the array that was compressed. Damage raises ValueError."""
    inflater = zlib.decompressobj()
    try:
        planes = np.frombuffer(inflater.decompress(stream.tobytes(), out.nbytes + 1), np.uint8)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not inflater.eof:
        raise ValueError("a compressed array is incomplete")
    width = len(differenced)
    rows = out.size // width
    out_bytes = out.reshape(-1).view(np.uint8).reshape(rows, width, out.itemsize)
    out_bytes[:] = planes.reshape(width, out.itemsize, rows).transpose(2, 0, 1)
    for column, is_differenced in zip(_view_columns(out, width), differenced, strict=True):
        if is_differenced:
            column[:] = np.cumsum(column, dtype=column.dtype)


def _view_columns(array: Array, width: int) -> Array:
    """Return the array's bits as [columns, rows] of unsigned integers."""
    return array.reshape(-1, width).view(f"<u{array.itemsize}").T


def _is_smaller_differenced(column: Array) -> bool:
    return len(_deflate(np.diff(column)[None])) < 0.9 * len(_deflate(column[None]))


def _deflate(columns: Array) -> bytes:
    """Bytes of like significance go together, since the high ones of neighbouring values are alike."""
    planes = columns.view(np.uint8).reshape(*columns.shape, columns.itemsize).transpose(0, 2, 1)
    return zlib.compress(planes.tobytes(), _ZLIB_LEVEL)
