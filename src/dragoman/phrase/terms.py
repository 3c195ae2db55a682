"""A glossary's terms as further entries of a phrase table, and as demands on the search of a sentence."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.phrase.features import Sources
from dragoman.phrase.table import PhraseTable

_SCORE = math.log(0.2)  # of a fair entry, so that a longer phrase that holds the term can still win


def with_entries(table: PhraseTable, targets: Ragged, scored: int) -> PhraseTable:
    """The first `scored` columns are probabilities. Each word is linked to the first of the term."""
    links = Ragged(np.stack([0 * targets.places, targets.places], 1), targets.offsets)
    return table.with_entries(targets, _SCORE * (np.arange(table.scores.shape[1]) < scored), links)


def list_demands(sources: Ragged, entries: Mapping[tuple[int, ...], int]) -> Ragged:
    """For each source [terms, 3]: where a term begins and ends, and the entry that its translation must hold."""
    rows: Sequence[Sequence[tuple[int, int, int]]] = [()] * len(sources)
    if entries and isinstance(sources, Sources):
        rows = [[(term.start, term.end, entries[term.spellings[0]]) for term in own.terms] for own in sources.sentences]
    return Ragged.from_lengths(
        np.array([term for own in rows for term in own], np.int64).reshape(-1, 3), map(len, rows)
    )
