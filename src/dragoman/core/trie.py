"""A trie in one sorted array, which numbers the n-grams of a language model and the phrases of a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, inlined
from dragoman.core.ragged import Ragged

ROOT = 0
ABSENT = -1
_LOW_HALF = 0xFFFFFFFF


class Level(NamedTuple):
    """A level of a trie holds its sequences of one length."""

    keys: Array
    starts: Array
    """The positions among the tokens at which the sequences occur."""
    nodes: Array
    """The node of the sequence that occurs at each of `starts`."""


@dataclass(frozen=True, eq=False)
class Trie:
    """A trie has a node for each sequence and for each of its prefixes, the shorter first. The empty one is ROOT."""

    keys: Array
    """For each node, `parent << 32 | last word`. They ascend, so a child is found by bisection."""

    @classmethod
    def from_levels(cls, keys: list[Array]) -> Self:
        """Build a trie from the keys of each of its levels below the root."""
        return cls(np.concatenate([np.array([-1], np.int64), *keys]))

    @classmethod
    def from_spans(cls, tokens: Array, starts: Array, lengths: Array) -> tuple[Self, Array]:
        """Build the trie of some spans of `tokens`, and return it with the node of each span."""
        max_lengths = np.zeros(len(tokens) + 1, lengths.dtype)
        np.maximum.at(max_lengths, starts, lengths)
        keys = []
        nodes = np.zeros(len(starts), np.int32)
        node_at = np.zeros(len(tokens), np.int32)
        for length, level in enumerate(build_levels(tokens, max_lengths), 1):
            keys.append(level.keys)
            node_at[level.starts] = level.nodes
            complete_spans = np.flatnonzero(lengths == length)
            nodes[complete_spans] = node_at[starts[complete_spans]]
        return cls.from_levels(keys), nodes

    @classmethod
    def from_rows(cls, rows: Ragged) -> tuple[Self, Array]:
        """Build the trie of `rows`, and return it with the node of each row."""
        return cls.from_spans(rows.values, rows.offsets[:-1], rows.lengths)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def parents(self) -> Array:
        """The parent of each node, which is its sequence without the last word."""
        return self.keys >> 32

    @property
    def words(self) -> Array:
        """The last word of each node's sequence."""
        return self.keys & _LOW_HALF

    def level_offsets(self) -> list[int]:
        """Return offsets such that the nodes of length `n` are those from `offsets[n]` up to `offsets[n + 1]`."""
        offsets = [0, 1]
        while offsets[-1] < len(self):
            offsets.append(int(np.searchsorted(self.keys, offsets[-1] << 32)))
        return offsets

    def sequences(self, nodes: Array) -> Ragged:
        """Return the sequence of words of each of `nodes`."""
        lengths = np.searchsorted(self.level_offsets(), nodes, side="right") - 1
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        words = np.empty(offsets[-1], np.int32)
        positions = offsets[1:]
        while (unfinished := nodes != ROOT).any():
            keys = self.keys[nodes[unfinished]]
            positions = positions[unfinished] - 1
            words[positions] = keys & _LOW_HALF
            nodes = keys >> 32
        return Ragged(words, offsets)


def build_levels(tokens: Array, max_lengths: Array) -> Iterator[Level]:
    """Yield the levels of the trie that holds `tokens[i : i + max_lengths[i]]` for every position `i`."""
    starts = np.flatnonzero(max_lengths)
    nodes = np.full(len(starts), ROOT, np.int64)
    num_nodes = 1
    length = 0
    while len(starts):
        keys, ranks = np.unique(nodes << 32 | tokens[starts + length], return_inverse=True)
        nodes = ranks + num_nodes
        num_nodes += len(keys)
        length += 1
        yield Level(keys, starts, nodes)
        is_longer = max_lengths[starts] > length
        starts = starts[is_longer]
        nodes = nodes[is_longer]


@inlined
def find_child(keys: Array, node: int, word: int) -> int:
    """Return the child of `node` for `word`, or ABSENT, by binary search in a trie's `keys`."""
    key = node << 32 | int(word)
    low = node
    high = len(keys)
    while high - low > 1:
        middle = (low + high) >> 1
        if keys[middle] <= key:
            low = middle
        else:
            high = middle
    return low if keys[low] == key else ABSENT
