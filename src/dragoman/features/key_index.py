"""Consecutive ids for keys that arrive in batches, and arrays that grow with them."""

import numpy as np

from dragoman.core.kernels import Array, hash_capacity, hash_combine, kernel

_VACANT = -1
_KEY, _ID = range(2)  # columns of the hash table


class KeyIndex:
    """A hash table with linear probing, which gives a key the next id when it is first seen."""

    def __init__(self, first_id: int = 0) -> None:
        self.next_id = first_id
        self._table = np.full((hash_capacity(2**12), 2), _VACANT, np.int64)

    def add(self, keys: Array) -> tuple[Array, Array]:
        """Return the id of each key, and for each new id in turn the position in `keys` where it first occurs."""
        min_capacity = 2 * (self.next_id + len(keys))
        if min_capacity > len(self._table):
            larger = np.full((hash_capacity(min_capacity), 2), _VACANT, np.int64)
            _rehash(self._table, larger)
            self._table = larger
        ids, new_positions = np.empty((2, len(keys)), np.int64)
        added = _insert(self._table, self.next_id, keys, ids, new_positions)
        self.next_id += added
        return ids, new_positions[:added]


def ensure_capacity(array: Array, rows: int, used: int) -> Array:
    """Return `array`, or if it has fewer than `rows`, a larger one that begins with its first `used` rows."""
    if rows <= len(array):
        return array
    larger = np.empty((3 * rows, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


@kernel
def _find_bucket(table: Array, key: int) -> int:
    bucket = hash_combine(key, 0) & (len(table) - 1)
    while table[bucket, _ID] != _VACANT and table[bucket, _KEY] != key:
        bucket = (bucket + 1) & (len(table) - 1)
    return bucket


@kernel
def _insert(table: Array, next_id: int, keys: Array, ids: Array, new_positions: Array) -> int:
    added = 0
    for position in range(len(keys)):
        bucket = _find_bucket(table, keys[position])
        if table[bucket, _ID] == _VACANT:
            table[bucket, _KEY] = keys[position]
            table[bucket, _ID] = next_id + added
            new_positions[added] = position
            added += 1
        ids[position] = table[bucket, _ID]
    return added


@kernel
def _rehash(old: Array, new: Array) -> None:
    for old_bucket in range(len(old)):
        if old[old_bucket, _ID] != _VACANT:
            bucket = _find_bucket(new, old[old_bucket, _KEY])
            new[bucket, _KEY] = old[old_bucket, _KEY]
            new[bucket, _ID] = old[old_bucket, _ID]
