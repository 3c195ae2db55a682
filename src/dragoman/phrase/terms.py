"""A glossary's terms as further entries of a phrase table, and as demands on the search of a sentence."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.phrase.features import Sources
from dragoman.phrase.table import PhraseTable

_SCORE = math.log(0.2)  # of a fair entry, so that a longer phrase that holds the term can still win


def with_entries(table: PhraseTable, targets: Ragged) -> PhraseTable:
    """They come last, and belong to no source phrase. Each word is linked to the first of the term."""
    count = len(targets)
    links = Ragged(np.stack([0 * targets.places, targets.places], 1), targets.offsets)
    patterns, words = (
        Ragged.join([Ragged(table.link_values, table.link_offsets), links]),
        Ragged.join([table.targets, targets]),
    )

    def extended(array: np.ndarray, rows: np.ndarray | float, added: int = count) -> np.ndarray:
        return np.concatenate([array, np.broadcast_to(rows, (added, *array.shape[1:])).astype(array.dtype)])

    return table._replace(
        target_words=words.values.astype(np.int32),
        target_offsets=words.offsets,
        scores=extended(table.scores, _SCORE),
        counts=extended(table.counts, 1),
        reordering_rows=extended(table.reordering_rows, len(table.reordering)),
        reordering=extended(table.reordering, table.reordering[table.reordering_rows[:10_000]].mean(axis=0), 1),
        link_rows=extended(table.link_rows, len(table.link_offsets) - 1 + np.arange(count)),
        link_values=patterns.values.astype(np.uint8),
        link_offsets=patterns.offsets,
    )


def list_demands(sources: Ragged, entries: Mapping[tuple[int, ...], int]) -> Ragged:
    """For each source [terms, 3]: where a term begins and ends, and the entry that its translation must hold."""
    rows: Sequence[Sequence[tuple[int, int, int]]] = [()] * len(sources)
    if entries and isinstance(sources, Sources):
        rows = [[(term.start, term.end, entries[term.spellings[0]]) for term in own.terms] for own in sources.sentences]
    return Ragged.from_lengths(
        np.array([term for own in rows for term in own], np.int64).reshape(-1, 3), map(len, rows)
    )
