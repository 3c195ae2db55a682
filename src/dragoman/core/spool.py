"""Sequences of texts that need not fit in memory, and views of them that copy nothing."""

import marshal
import tempfile
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dragoman.core.files import explain_write_errors
from dragoman.core.ragged import Ints

Item = TypeVar("Item")
Mapped = TypeVar("Mapped")

_BYTES_IN_MEMORY = 2**21
_BYTES_PER_WRITE = 2**18
_ITEMS_PER_READ = 256
_MAX_ITEMS_MEASURED = 100_000


class _LazySequence(Sequence[Item]):
    """A lazy sequence fetches each item when it is asked for, and its slices are views."""

    def __getitem__(self, index: Any) -> Any:
        selection = range(len(self))[index]
        return _View(selection, self._get) if isinstance(selection, range) else self._get(selection)

    def _get(self, index: int) -> Item:
        raise NotImplementedError


class Spool(_LazySequence[Item]):
    """A spool grows like a list, into a temporary file. An item is a string, a number, or a tuple or list of those."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._offsets = array("q", [0])
        self._unwritten = bytearray()
        for item in items:
            self.append(item)

    def append(self, item: Any) -> None:
        """Add `item` at the end."""
        record = marshal.dumps(item)
        self._unwritten += record
        self._offsets.append(self._offsets[-1] + len(record))
        if len(self._unwritten) > _BYTES_PER_WRITE:
            self._write()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Item]:
        for first in range(0, len(self), _ITEMS_PER_READ):
            offsets = self._offsets[first : first + _ITEMS_PER_READ + 1]
            block = memoryview(self._read(offsets[0], offsets[-1]))
            yield from [marshal.loads(block[start - offsets[0] :]) for start in offsets[:-1]]

    def _get(self, index: int) -> Item:
        return marshal.loads(self._read(self._offsets[index], self._offsets[index + 1]))

    def _read(self, start: int, end: int) -> bytes:
        if self._unwritten:
            self._write()
        self._file.seek(start)
        return self._file.read(end - start)

    def _write(self) -> None:
        with explain_write_errors(Path(tempfile.gettempdir())):
            self._file.seek(self._offsets[-1] - len(self._unwritten))
            self._file.write(self._unwritten)
            self._file.flush()
        self._unwritten.clear()


class _View(_LazySequence[Item]):
    """A view has `look_up(key)` for each of its keys."""

    def __init__(self, keys: Sequence[Any] | Ints, look_up: Callable[[Any], Item]) -> None:
        self._keys = keys
        self._look_up = look_up

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Item]:
        return map(self._look_up, self._keys)

    def _get(self, index: int) -> Item:
        return self._look_up(self._keys[index])


def select(items: Sequence[Item], rows: Ints) -> Sequence[Item]:
    """Return a view of the `items` at the indices `rows`."""
    return _View(rows, items._get if isinstance(items, _LazySequence) else items.__getitem__)


def mapped(function: Callable[[Item], Mapped], items: Sequence[Item]) -> Sequence[Mapped]:
    """Return a view that applies `function` to each of `items` when it is read."""
    return _View(items, function)


def concatenated(parts: Sequence[Sequence[Item]]) -> Sequence[Item]:
    """Return a view of the concatenation of `parts`."""
    parts = [part for part in parts if part]
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)]).tolist()

    def look_up(index: int) -> Item:
        part = bisect_right(starts, index) - 1
        return parts[part][index - starts[part]]

    return _View(range(starts[-1]), look_up)


def sample(items: Sequence[Item], count: int) -> Sequence[Item]:
    """Return a random sample of at most `count` items, in their order. It is the same at every call."""
    if len(items) <= count:
        return items
    return select(items, np.sort(np.random.default_rng(0).permutation(len(items))[:count]))


def estimate_sum(measure: Callable[[Item], float], items: Sequence[Item]) -> float:
    """Return the sum of `measure` over `items`. Beyond `_MAX_ITEMS_MEASURED` it is extrapolated from a sample."""
    measured = sample(items, _MAX_ITEMS_MEASURED)
    return sum(map(measure, measured)) * (len(items) / max(len(measured), 1))


def _close(file: Any) -> None:
    with suppress(OSError):  # it flushes, and the disk may be full
        file.close()
