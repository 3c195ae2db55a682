"""Sentence pairs packed into one array of bytes, which loads at once and takes a third of the room of strings."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape, require_offsets
from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged


class PackedPairs:
    """A sequence of pairs, as rows of UTF-8 in which sources and targets take turns."""

    def __init__(self, texts: Ragged) -> None:
        self._texts = texts

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> Self:
        """Pack `pairs`."""
        content = bytearray()
        offsets = array("q", [0])
        for pair in pairs:
            for text in pair:
                content += text.encode()
                offsets.append(len(content))
        return cls(Ragged(np.frombuffer(content, np.uint8), np.frombuffer(offsets, np.int64)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> Self:
        """Take the arrays that `arrays` gave. Raise ValueError if they are damaged."""
        texts = Ragged(arrays[name], arrays[f"{name}_offsets"])
        require_dtype_and_shape(texts.values, np.uint8, None)
        require_offsets(texts.offsets, len(texts.values))
        return cls(texts)

    def arrays(self, name: str) -> dict[str, Array]:
        """Return the arrays to store, under names that begin with `name`."""
        return {name: self._texts.values, f"{name}_offsets": self._texts.offsets}

    def __len__(self) -> int:
        return len(self._texts) // 2

    def __getitem__(self, row: int) -> Pair:
        source, target = (self._texts[2 * row + side].tobytes().decode(errors="replace") for side in (0, 1))
        return source, target

    def __iter__(self) -> Iterator[Pair]:
        return map(self.__getitem__, range(len(self)))
