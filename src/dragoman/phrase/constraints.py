"""A glossary's terms as constraints on the decoding of a sentence."""

from collections.abc import Mapping, Sequence

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.phrase.features import Sources


def term_constraints(sources: Ragged, term_entries: Mapping[tuple[int, ...], int]) -> Ragged:
    """Return for each source [terms, 3]: where a term begins and ends, and the entry that its translation must hold."""
    constraints: Sequence[Sequence[tuple[int, int, int]]] = [()] * len(sources)
    if term_entries and isinstance(sources, Sources):
        constraints = [
            [(term.start, term.end, term_entries[term.spellings[0]]) for term in sentence.terms]
            for sentence in sources.sentences
        ]
    flat = np.array([constraint for row in constraints for constraint in row], np.int64).reshape(-1, 3)
    return Ragged.from_lengths(flat, map(len, constraints))
