"""Numbering sequences of words: the n-grams of a language model, and the phrases of a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, inlined
from dragoman.core.ragged import Ragged

ROOT, ABSENT = 0, -1
_LOW_HALF = 0xFFFFFFFF


class Level(NamedTuple):
    """The sequences of one length."""

    keys: Array
    starts: Array
    """Where they occur among the tokens."""
    nodes: Array
    """Which one occurs at each of `starts`."""


@dataclass(frozen=True, eq=False)
class Trie:
    """A node for each sequence and for each of its prefixes, the shorter first. The empty one is ROOT."""

    keys: Array
    """For each node, `parent << 32 | last word`. They ascend, so a child is found by bisection."""

    @classmethod
    def of_levels(cls, keys: list[Array]) -> Self:
        return cls(np.concatenate([np.array([-1], np.int64), *keys]))

    @classmethod
    def of_spans(cls, tokens: Array, starts: Array, lengths: Array) -> tuple[Self, Array]:
        """The trie of some stretches of `tokens`, and the node of each."""
        reach = np.zeros(len(tokens) + 1, lengths.dtype)
        np.maximum.at(reach, starts, lengths)
        keys, nodes, node_at = [], np.zeros(len(starts), np.int32), np.zeros(len(tokens), np.int32)
        for length, level in enumerate(levels(tokens, reach), 1):
            keys.append(level.keys)
            node_at[level.starts] = level.nodes
            ending = np.flatnonzero(lengths == length)
            nodes[ending] = node_at[starts[ending]]
        return cls.of_levels(keys), nodes

    @classmethod
    def of_rows(cls, rows: Ragged) -> tuple[Self, Array]:
        return cls.of_spans(rows.values, rows.offsets[:-1], rows.lengths)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def parents(self) -> Array:
        return self.keys >> 32

    @property
    def words(self) -> Array:
        return self.keys & _LOW_HALF

    def level_offsets(self) -> list[int]:
        """The nodes of length `n` are those from `offsets[n]` up to `offsets[n + 1]`."""
        offsets = [0, 1]
        while offsets[-1] < len(self):
            offsets.append(int(np.searchsorted(self.keys, offsets[-1] << 32)))
        return offsets

    def spell(self, nodes: Array) -> Ragged:
        """The words of each of `nodes`."""
        lengths = np.searchsorted(self.level_offsets(), nodes, side="right") - 1
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        words, places = np.empty(offsets[-1], np.int32), offsets[1:]
        while (unfinished := nodes != ROOT).any():
            keys, places = self.keys[nodes[unfinished]], places[unfinished] - 1
            words[places], nodes = keys & _LOW_HALF, keys >> 32
        return Ragged(words, offsets)


def levels(tokens: Array, reach: Array) -> Iterator[Level]:
    """Of the trie that has, from each place in `tokens`, the next `reach[place]` of them."""
    starts = np.flatnonzero(reach)
    nodes, numbered, length = np.full(len(starts), ROOT, np.int64), 1, 0
    while len(starts):
        keys, ranks = np.unique(nodes << 32 | tokens[starts + length], return_inverse=True)
        nodes, numbered, length = ranks + numbered, numbered + len(keys), length + 1
        yield Level(keys, starts, nodes)
        longer = reach[starts] > length
        starts, nodes = starts[longer], nodes[longer]


@inlined
def find_child(keys: Array, node: int, word: int) -> int:
    key, low, high = node << 32 | int(word), node, len(keys)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return low if keys[low] == key else ABSENT
