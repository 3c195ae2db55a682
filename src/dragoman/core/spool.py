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
Other = TypeVar("Other")

_BYTES_IN_MEMORY = 2**21
_BYTES_A_WRITE = 2**18
_ITEMS_A_READ = 256
_ITEMS_MEASURED = 100_000


class _Lazy(Sequence[Item]):
    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        return _View(found, self._get) if isinstance(found, range) else self._get(found)

    def _get(self, index: int) -> Item:
        raise NotImplementedError


class Spool(_Lazy[Item]):
    """Grows like a list, into a temporary file. An item is a string, a number, or a tuple or list of those."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._offsets, self._unwritten = array("q", [0]), bytearray()
        for item in items:
            self.append(item)

    def append(self, item: Any) -> None:
        self._unwritten += (record := marshal.dumps(item))
        self._offsets.append(self._offsets[-1] + len(record))
        if len(self._unwritten) > _BYTES_A_WRITE:
            self._write()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Item]:
        for first in range(0, len(self), _ITEMS_A_READ):
            offsets = self._offsets[first : first + _ITEMS_A_READ + 1]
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


class _View(_Lazy[Item]):
    def __init__(self, keys: Sequence[Any] | Ints, look_up: Callable[[Any], Item]) -> None:
        self._keys, self._look_up = keys, look_up

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Item]:
        return map(self._look_up, self._keys)

    def _get(self, index: int) -> Item:
        return self._look_up(self._keys[index])


def select(items: Sequence[Item], rows: Ints) -> Sequence[Item]:
    return _View(rows, items._get if isinstance(items, _Lazy) else items.__getitem__)


def mapped(function: Callable[[Item], Other], items: Sequence[Item]) -> Sequence[Other]:
    return _View(items, function)


def joined(parts: Sequence[Sequence[Item]]) -> Sequence[Item]:
    """One after another."""
    if len(parts := [part for part in parts if part]) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)]).tolist()

    def look_up(index: int) -> Item:
        part = bisect_right(starts, index) - 1
        return parts[part][index - starts[part]]

    return _View(range(starts[-1]), look_up)


def sample(items: Sequence[Item], count: int) -> Sequence[Item]:
    """At most `count` of `items`, always the same ones, in their order."""
    if len(items) <= count:
        return items
    return select(items, np.sort(np.random.default_rng(0).permutation(len(items))[:count]))


def estimate_sum(measure: Callable[[Item], float], items: Sequence[Item]) -> float:
    """Exact up to `_ITEMS_MEASURED` items, and from a sample of that size beyond."""
    measured = sample(items, _ITEMS_MEASURED)
    return sum(map(measure, measured)) * (len(items) / max(len(measured), 1))


def _close(file: Any) -> None:
    with suppress(OSError):  # it flushes, and the disk may be full
        file.close()
