"""Rows of different lengths in two flat arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Ragged:
    """A ragged array holds rows of different lengths. Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Ints
    offsets: Ints

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]]) -> Self:
        """Build a ragged array of int32 from a sequence of rows."""
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), np.int32), map(len, rows))

    @classmethod
    def from_lengths(cls, values: Ints, lengths: Iterable[int]) -> Self:
        """Split flat `values` into rows of these `lengths`."""
        return cls(values, np.cumsum([0, *lengths], dtype=np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        """Concatenate the rows of all `parts`."""
        lengths = np.concatenate([[0], *(part.lengths for part in parts)])
        return cls(np.concatenate([part.values for part in parts]), np.cumsum(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Ints]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> Ints:
        """The length of each row."""
        return np.diff(self.offsets)

    @property
    def rows(self) -> Ints:
        """The index of the row that each value is in."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def places(self) -> Ints:
        """The position of each value within its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def sums(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the sum over each row of `values`, which is parallel to `self.values`."""
        return np.bincount(self.rows, values, len(self)).astype(np.float64, copy=False)

    def take(self, rows: Ints) -> "Ragged":
        """Return the `rows` with these indices, in that order."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return Ragged(self.values[positions], offsets)

    def to_lists(self) -> list[Any]:
        """Return the rows as Python lists."""
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]

    def to_stream(self, end: int) -> Ints:
        """Return the rows as one flat stream, each followed by the token `end`."""
        return np.insert(self.values, self.offsets[1:], end)

    def terminated(self, end: int | NDArray[Any], rows: NDArray[np.bool_]) -> "Ragged":
        """Return a copy with the token `end` appended to each row for which the mask `rows` is true."""
        values = np.insert(self.values, self.offsets[1:][rows], end, axis=0) if rows.any() else self.values
        return Ragged(values, self.offsets + np.append(0, np.cumsum(rows)))

    def padded(self, padding: int, end: int | None = None) -> Ints:
        """Return the rows as a matrix that is filled up with `padding`, each followed by `end` if that is given."""
        lengths = self.lengths
        width = lengths.max(initial=0) + (end is not None)
        matrix = np.full((len(self), width), padding, np.int64)
        matrix[np.arange(width) < lengths[:, None]] = self.values
        if end is not None:
            matrix[np.arange(len(self)), lengths] = end
        return matrix
