"""Phrase pairs that come with a sentence, and not from the table: a glossary's terms, learnt phrases and back-off."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.ngram.model import NO_CONTEXT, NgramModel
from dragoman.phrase.table import PhraseTable

_SPARE_ENTRIES = 2**16
_SPARE_WORDS_PER_ENTRY = 4


class SuppliedPhrase(NamedTuple):
    """A translation of one span of a sentence."""

    start: int
    end: int
    words: tuple[int, ...]
    scores: float | Array
    """All the entry's scores, or one log-probability for each of the table's probabilities."""
    is_required: bool
    """Whether the translation must hold it, as it must a glossary's term. Else it is one more option."""


class ExtendedTable(NamedTuple):
    """A table that holds the supplied phrases of a batch."""

    table: PhraseTable
    lm_estimates: Array
    constraints: Ragged
    """For each sentence [phrases, 4]: a start, an end, an entry and whether it is required, in the order given."""


def estimate_lm_scores(phrases: Ragged, language_model: NgramModel) -> Array:
    """Return the language model's score of each phrase without context, which future costs use."""
    scores, _ = language_model.score_phrases(np.full(len(phrases), NO_CONTEXT), phrases)
    return scores.astype(np.float32)


class TableExtender:
    """An extender writes supplied phrases into spare entries at the end of a copy of the table.

    No entry is written twice, so other threads may go on reading. When the room is used up, a new copy is made.
    """

    def __init__(
        self, table: PhraseTable, lm_estimates: Array, language_model: NgramModel, probability_columns: int
    ) -> None:
        self._original = table, lm_estimates
        self._language_model = language_model
        self._probability_columns = probability_columns
        self._table = table
        self._lm_estimates = lm_estimates
        self._used = table.size
        self._lock = threading.Lock()

    def extend(self, supplied: Sequence[Sequence[SuppliedPhrase]]) -> ExtendedTable:
        """Return a table with an entry for each phrase of each sentence."""
        phrases = [phrase for sentence in supplied for phrase in sentence]
        if not phrases:
            return ExtendedTable(*self._original, Ragged.from_lengths(np.empty((0, 4), np.int64), map(len, supplied)))
        targets = Ragged.from_rows([phrase.words for phrase in phrases])
        with self._lock:
            first = self._make_room(targets)
            table = self._table
            lm_estimates = self._lm_estimates
            entries = slice(first, self._used)
            offsets = table.target_offsets[first] + targets.offsets
            table.target_offsets[first + 1 : self._used + 1] = offsets[1:]
            table.target_words[offsets[0] : offsets[-1]] = targets.values
        for entry, phrase in enumerate(phrases, first):
            table.scores[entry, : self._probability_columns if isinstance(phrase.scores, float) else None] = (
                phrase.scores
            )
        lm_estimates[entries] = estimate_lm_scores(targets, self._language_model)
        table.link_rows[entries] = len(self._original[0].link_patterns) + targets.lengths
        rows = [(phrase.start, phrase.end, entry, phrase.is_required) for entry, phrase in enumerate(phrases, first)]
        return ExtendedTable(table, lm_estimates, Ragged.from_lengths(np.array(rows, np.int64), map(len, supplied)))

    def _make_room(self, targets: Ragged) -> int:
        """Reserve entries for `targets`, and return the first."""
        spare_words = len(self._table.target_words) - self._table.target_offsets[self._used]
        if self._used + len(targets) > self._table.size or len(targets.values) > spare_words:
            table, lm_estimates = self._original
            count = len(targets) + _SPARE_ENTRIES
            self._table = table.with_spare_entries(count, len(targets.values) + _SPARE_WORDS_PER_ENTRY * _SPARE_ENTRIES)
            self._lm_estimates = np.append(lm_estimates, np.zeros(count, np.float32))
            self._used = table.size
        self._used += len(targets)
        return self._used - len(targets)
