"""CTranslate2's `model.bin`: named arrays after a short header, all little-endian."""

import struct
from collections.abc import Iterator, Mapping

import numpy as np

_BINARY_VERSION = 6
_SPECIFICATION = "TransformerSpec"
_REVISION = 7
_TYPES = ("float32", "int8", "int16", "int32")


def serialize_model(variables: Mapping[str, np.ndarray]) -> Iterator[bytes]:
    """Yield the bytes of a CTranslate2 `model.bin`. An array that is given under several names is stored once."""
    first_names: dict[int, str] = {}
    for name, array in variables.items():
        first_names.setdefault(id(array), name)
    aliases = {name: first for name, array in variables.items() if (first := first_names[id(array)]) != name}

    yield (
        struct.pack("<I", _BINARY_VERSION)
        + _pack_string(_SPECIFICATION)
        + struct.pack("<II", _REVISION, len(first_names))
    )
    for name in first_names.values():
        array = variables[name]
        kind = _TYPES.index(array.dtype.name)
        yield _pack_string(name) + struct.pack(f"<B{array.ndim}IBI", array.ndim, *array.shape, kind, array.nbytes)
        yield array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    yield struct.pack("<I", len(aliases))
    yield from (_pack_string(alias) + _pack_string(name) for alias, name in aliases.items())


def _pack_string(text: str) -> bytes:
    content = text.encode() + b"\0"
    return struct.pack("<H", len(content)) + content
