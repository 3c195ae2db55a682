"""A glossary's terms as further entries of a phrase table, and as constraints on the search of a sentence."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.phrase.features import Sources
from dragoman.phrase.table import PhraseTable

_TERM_LOG_PROBABILITY = math.log(0.2)  # that of a fair entry, so that a longer phrase that holds the term can still win


def with_entries(table: PhraseTable, targets: Ragged, scored: int) -> PhraseTable:
    """Return `table` with an entry for each of `targets`. The first `scored` columns of its scores are probabilities.

    Each target word is linked to the first word of the source term.
    """
    links = Ragged(np.stack([np.zeros_like(targets.places), targets.places], 1), targets.offsets)
    is_probability = np.arange(table.scores.shape[1]) < scored
    return table.with_entries(targets, _TERM_LOG_PROBABILITY * is_probability, links)


def list_demands(sources: Ragged, entries: Mapping[tuple[int, ...], int]) -> Ragged:
    """Return for each source [terms, 3]: where a term begins and ends, and the entry that its translation must hold."""
    constraints: Sequence[Sequence[tuple[int, int, int]]] = [()] * len(sources)
    if entries and isinstance(sources, Sources):
        constraints = [
            [(term.start, term.end, entries[term.spellings[0]]) for term in sentence.terms]
            for sentence in sources.sentences
        ]
    flat = np.array([constraint for row in constraints for constraint in row], np.int64).reshape(-1, 3)
    return Ragged.from_lengths(flat, map(len, constraints))
