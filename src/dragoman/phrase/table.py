"""The phrase table, as flat arrays that kernels read and that loading only maps."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape, require_indices, require_offsets
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie

LOWEST_SCORE = -100.0
"""The floor of a log-probability, as in Moses."""

_MAX_SPARE_LENGTH = 64


class PhraseTable(NamedTuple):
    """A phrase table with its reordering table. An entry is a phrase pair, and scores are natural logs.

    The fields' names are those of the stored arrays.
    """

    source_keys: Array
    """The keys of the trie of source phrases."""
    entry_offsets: Array
    """Where the entries of each node of that trie begin."""
    target_words: Array
    target_offsets: Array
    """Where the target words of each entry begin."""
    scores: Array
    """[entries, any]. Training gives p(source | target), its lexical weight, p(target | source), and its weight."""
    counts: Array
    """[entries, 3 or none]: how often the target, the source and the pair were seen."""
    reordering_rows: Array
    """Each entry's row of `reordering`. Most entries were seen once, and share a few rows."""
    reordering: Array
    """The lexicalised reordering scores, as [rows, the columns of all reordering models]."""
    link_rows: Array
    """Each entry's row of `link_patterns`."""
    link_values: Array
    """[links, 2]: the positions of a source and a target word within their phrases."""
    link_offsets: Array
    """Where the links of each pattern begin."""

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
        """Return a table whose entries belong to the ascending `nodes` of `sources`.

        `reordering` and `links` each hold the row of every entry, and then the rows.
        """
        reordering_rows, reordering_scores = reordering
        link_rows, link_patterns = links
        return cls(
            source_keys=sources.keys,
            entry_offsets=np.searchsorted(nodes, np.arange(len(sources) + 1)),
            target_words=targets.values.astype(np.int32, copy=False),
            target_offsets=targets.offsets,
            scores=np.maximum(scores, LOWEST_SCORE).astype(np.float32, order="C", copy=False),
            counts=counts.astype(np.float32, order="C", copy=False),
            reordering_rows=reordering_rows.astype(np.int32),
            reordering=np.maximum(reordering_scores, LOWEST_SCORE).astype(np.float32, order="C"),
            link_rows=link_rows.astype(np.int32),
            link_values=link_patterns.values.astype(np.uint8, order="C"),
            link_offsets=link_patterns.offsets,
        )

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.scores)

    @property
    def sources(self) -> Trie:
        """The trie of source phrases."""
        return Trie(self.source_keys)

    @property
    def targets(self) -> Ragged:
        """The target phrase of each entry."""
        return Ragged(self.target_words, self.target_offsets)

    @property
    def link_patterns(self) -> Ragged:
        """The distinct word alignments within phrase pairs, which entries share."""
        return Ragged(self.link_values, self.link_offsets)

    def source_nodes(self, entries: Array) -> Array:
        """Return the node of each entry's source phrase in `sources`."""
        return np.searchsorted(self.entry_offsets, entries, side="right") - 1

    def links(self, entries: Array) -> Ragged:
        """Return the word alignment of each entry. A negative entry is an OOV word, which is linked to its copy."""
        oov_link = np.zeros((1, 2), np.uint8)
        return take_with_oovs(lambda listed: self.link_patterns.take(self.link_rows[listed]), entries, oov_link)

    def with_entries(self, targets: Ragged, scores: Array, links: Ragged) -> Self:
        """Return the table with further entries at its end, which belong to no source phrase.

        Each counts as seen once, and has average reordering scores.
        """
        words = Ragged.concatenate([self.targets, targets])
        patterns = Ragged.concatenate([self.link_patterns, links])
        mean_reordering = self.reordering[self.reordering_rows[:10_000]].mean(axis=0)

        def append(array: Array, rows: Array | float, count: int = len(targets)) -> Array:
            return np.concatenate([array, np.broadcast_to(rows, (count, *array.shape[1:])).astype(array.dtype)])

        return self._replace(
            target_words=words.values.astype(np.int32),
            target_offsets=words.offsets,
            scores=append(self.scores, scores),
            counts=append(self.counts, 1),
            reordering_rows=append(self.reordering_rows, len(self.reordering)),
            reordering=append(self.reordering, mean_reordering, count=1),
            link_rows=append(self.link_rows, len(self.link_patterns) + np.arange(len(targets))),
            link_values=patterns.values.astype(np.uint8),
            link_offsets=patterns.offsets,
        )

    def with_scores(self, further: Array) -> Self:
        """Return the table with `further` [entries, any] after its scores."""
        return self._replace(scores=np.hstack([self.scores, further], dtype=np.float32))

    def with_spare_entries(self, count: int, word_count: int) -> Self:
        """Return the table with `count` more entries and room for their words, all of which are yet to be written.

        It has a further link pattern for each length of a target phrase, which links every word to the source's first.
        """
        lengths = np.zeros(count, np.int64)
        lengths[: _MAX_SPARE_LENGTH + 1] = np.arange(_MAX_SPARE_LENGTH + 1)
        places = Ragged.from_lengths(np.zeros(lengths.sum(), np.int32), lengths).places
        links = Ragged.from_lengths(np.stack([np.zeros_like(places), places], 1), lengths)
        no_words = Ragged(np.zeros(0, np.int32), np.zeros(count + 1, np.int64))
        table = self.with_entries(no_words, np.zeros(self.scores.shape[1]), links)
        return table._replace(target_words=np.append(table.target_words, np.zeros(word_count, np.int32)))

    def has_stray_links(self) -> Array:
        """Return whether each entry has a link to a position beyond its source or target phrase."""
        patterns = self.link_patterns
        min_lengths = np.zeros((2, len(patterns)), np.int16)
        for side in (0, 1):
            np.maximum.at(min_lengths[side], patterns.rows, self.link_values[:, side] + np.int16(1))
        levels = self.sources.level_offsets()
        source_lengths = np.repeat(np.arange(len(levels) - 1, dtype=np.int16), np.diff(self.entry_offsets[levels]))
        beyond_source = min_lengths[0][self.link_rows] > source_lengths
        beyond_target = min_lengths[1][self.link_rows] > self.targets.lengths
        return beyond_source | beyond_target

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], vocabulary_size: int) -> Self:
        """Return the table in stored `arrays`, after checking every index that a kernel will trust."""
        table = cls(*(arrays[name] for name in cls._fields))
        require_dtype_and_shape(table.source_keys, np.int64, len(table.entry_offsets) - 1)
        require_dtype_and_shape(table.target_words, np.int32, None)
        require_dtype_and_shape(table.scores, np.float32, len(table.target_offsets) - 1, None)
        require_dtype_and_shape(table.counts, np.float32, table.size, None)
        require_dtype_and_shape(table.reordering, np.float32, None, None)
        require_dtype_and_shape(table.link_values, np.uint8, None, 2)
        require_offsets(table.entry_offsets, table.size)
        require_offsets(table.target_offsets, len(table.target_words))
        require_offsets(table.link_offsets, len(table.link_values))
        require_indices(table.target_words, vocabulary_size)
        require_dtype_and_shape(table.reordering_rows, np.int32, table.size)
        require_indices(table.reordering_rows, len(table.reordering))
        require_dtype_and_shape(table.link_rows, np.int32, table.size)
        require_indices(table.link_rows, len(table.link_offsets) - 1)
        if not (np.isfinite(table.scores).all() and np.isfinite(table.reordering).all()):
            raise ValueError("a score is not a number")
        if table.source_keys[0] != -1 or (table.sources.parents >= np.arange(len(table.source_keys))).any():
            raise ValueError("the source phrases are out of order")
        if table.has_stray_links().any():
            raise ValueError("a link is outside its phrases")
        return table


def take_with_oovs(take: Callable[[Array], Ragged], entries: Array, oov_values: Array) -> Ragged:
    """Return the row that `take` gives for each entry. A negative one is an OOV word, and gets one of `oov_values`."""
    is_listed = entries >= 0
    rows = take(entries[is_listed])
    lengths = np.ones(len(entries), np.int64)
    lengths[is_listed] = rows.lengths
    from_table = np.repeat(is_listed, lengths)
    values = np.empty((lengths.sum(), *oov_values.shape[1:]), np.int32)
    values[from_table] = rows.values
    values[~from_table] = oov_values
    return Ragged(values, np.append(0, np.cumsum(lengths)))
