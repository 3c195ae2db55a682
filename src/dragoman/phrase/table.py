"""The phrase table, as flat arrays that kernels read and that loading only maps."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import require_form, require_indices, require_offsets
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie

LOWEST_SCORE = -100.0
"""Where Moses floors the log of a probability."""


class PhraseTable(NamedTuple):
    """An entry is a source phrase with one of its translations. Scores are natural logs."""

    source_keys: Array
    """Of the trie of source phrases."""
    entry_offsets: Array
    """Where the entries of each node of that trie begin."""
    target_words: Array
    target_offsets: Array
    scores: Array
    """[entries, any number]. In our own: p(source | target), its lexical weight, p(target | source), and its."""
    counts: Array
    """[entries, 3 or none]: how often the target, the source and the pair were seen."""
    reordering_rows: Array
    """Each entry's row of `reordering`. Most entries were seen once, and share a few rows."""
    reordering: Array
    """[rows, the columns of all reordering models]"""
    link_rows: Array
    """Each entry's row of links."""
    link_values: Array
    """[links, 2]: the places of a source and a target word within their phrases."""
    link_offsets: Array

    @classmethod
    def build(
        cls,
        sources: Trie,
        nodes: Array,
        targets: Ragged,
        scores: Array,
        counts: Array,
        reordering: tuple[Array, Array],
        links: tuple[Array, Ragged],
    ) -> Self:
        """`nodes` ascend, and say whose entry each is. The last two are each entry's row, and the rows."""
        return cls(
            sources.keys,
            np.searchsorted(nodes, np.arange(len(sources) + 1)),
            targets.values.astype(np.int32, copy=False),
            targets.offsets,
            np.maximum(scores, LOWEST_SCORE).astype(np.float32, order="C", copy=False),
            counts.astype(np.float32, order="C", copy=False),
            reordering[0].astype(np.int32),
            np.maximum(reordering[1], LOWEST_SCORE).astype(np.float32, order="C"),
            links[0].astype(np.int32),
            links[1].values.astype(np.uint8, order="C"),
            links[1].offsets,
        )

    @property
    def size(self) -> int:
        return len(self.scores)

    @property
    def sources(self) -> Trie:
        return Trie(self.source_keys)

    @property
    def targets(self) -> Ragged:
        return Ragged(self.target_words, self.target_offsets)

    def source_nodes(self, entries: Array) -> Array:
        return np.searchsorted(self.entry_offsets, entries, side="right") - 1

    def links(self, entries: Array) -> Ragged:
        """A negative entry is a word that is copied, and linked to itself."""
        return merged(entries >= 0, self._patterns, entries, np.zeros((1, 2), np.uint8))

    def _patterns(self, entries: Array) -> Ragged:
        return Ragged(self.link_values, self.link_offsets).take(self.link_rows[entries])

    def with_entries(self, targets: Ragged, scores: Array, links: Ragged) -> Self:
        """They come last and belong to no source phrase. Each counts as seen once, and reorders as is usual."""
        words = Ragged.join([self.targets, targets])
        patterns = Ragged.join([Ragged(self.link_values, self.link_offsets), links])
        usual = self.reordering[self.reordering_rows[:10_000]].mean(axis=0)

        def extended(array: Array, rows: Array | float, added: int = len(targets)) -> Array:
            return np.concatenate([array, np.broadcast_to(rows, (added, *array.shape[1:])).astype(array.dtype)])

        return self._replace(
            target_words=words.values.astype(np.int32),
            target_offsets=words.offsets,
            scores=extended(self.scores, scores),
            counts=extended(self.counts, 1),
            reordering_rows=extended(self.reordering_rows, len(self.reordering)),
            reordering=extended(self.reordering, usual, 1),
            link_rows=extended(self.link_rows, len(self.link_offsets) - 1 + np.arange(len(targets))),
            link_values=patterns.values.astype(np.uint8),
            link_offsets=patterns.offsets,
        )

    def regrouped(self, sources: Trie, nodes: Array, order: Array) -> Self:
        """With each entry under its node of other `sources`. `order` sorts `nodes`."""
        reordering = self.reordering_rows[order], self.reordering
        links = self.link_rows[order], Ragged(self.link_values, self.link_offsets)
        by_entry = nodes[order], self.targets.take(order), self.scores[order], self.counts[order]
        return self.build(sources, *by_entry, reordering, links)

    def stray_links(self) -> Array:
        """Whether each entry has a link to a word that it lacks."""
        levels, patterns = self.sources.level_offsets(), Ragged(self.link_values, self.link_offsets)
        needed = np.zeros((2, len(patterns)), np.int16)
        for side in (0, 1):
            np.maximum.at(needed[side], patterns.rows, self.link_values[:, side] + np.int16(1))
        source_lengths = np.repeat(np.arange(len(levels) - 1, dtype=np.int16), np.diff(self.entry_offsets[levels]))
        return (needed[0][self.link_rows] > source_lengths) | (needed[1][self.link_rows] > self.targets.lengths)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], words: int) -> Self:
        """`words` is the size of the vocabulary."""
        table = cls(*(arrays[name] for name in cls._fields))
        require_form(table.source_keys, np.int64, len(table.entry_offsets) - 1)
        require_form(table.target_words, np.int32, None)
        require_form(table.scores, np.float32, len(table.target_offsets) - 1, None)
        require_form(table.counts, np.float32, table.size, None)
        require_form(table.reordering, np.float32, None, None)
        require_form(table.link_values, np.uint8, None, 2)
        require_offsets(table.entry_offsets, table.size)
        require_offsets(table.target_offsets, len(table.target_words))
        require_offsets(table.link_offsets, len(table.link_values))
        require_indices(table.target_words, words)
        for rows, limit in (
            (table.reordering_rows, len(table.reordering)),
            (table.link_rows, len(table.link_offsets) - 1),
        ):
            require_form(rows, np.int32, table.size)
            require_indices(rows, limit)
        if not (np.isfinite(table.scores).all() and np.isfinite(table.reordering).all()):
            raise ValueError("a score is not a number")
        if table.source_keys[0] != -1 or (table.sources.parents >= np.arange(len(table.source_keys))).any():
            raise ValueError("the source phrases are out of order")
        if table.stray_links().any():
            raise ValueError("a link is outside its phrases")
        return table


def merged(known: Array, look_up: Callable[[Array], Ragged], entries: Array, others: Array) -> Ragged:
    """For each of `entries`, the row that `look_up` gives if it is `known`, or else one of `others`."""
    rows, lengths = look_up(entries[known]), np.ones(len(entries), np.int64)
    lengths[known] = rows.lengths
    values, from_table = np.empty((lengths.sum(), *others.shape[1:]), np.int32), np.repeat(known, lengths)
    values[from_table], values[~from_table] = rows.values, others
    return Ragged(values, np.append(0, np.cumsum(lengths)))
