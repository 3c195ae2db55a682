"""Derivations: translations as sequences of phrase pairs, from which their words, links and feature values follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dragoman.core.kernels import Array, kernel, record
from dragoman.core.ragged import Ragged
from dragoman.phrase.coverage import HYPOTHESIS, clear_coverage, extend_coverage, orientations
from dragoman.phrase.features import PhraseFeature, Phrases
from dragoman.phrase.options import OOV_ENTRY, OOV_SCORE, Scoring
from dragoman.phrase.reordering import NEXT, NEXT_BLOCK, PREVIOUS
from dragoman.phrase.table import PhraseTable, take_with_oovs

STEP = record(entry=np.int32, start=np.int16, end=np.int16)
"""One phrase of a derivation: its entry in the phrase table, and its source span."""


@dataclass(frozen=True, eq=False)
class Derivations:
    """The n-best derivations of each of `sources`, the best first."""

    scoring: Scoring
    features: Sequence[PhraseFeature[Any]]
    sources: Ragged
    sentences: Array
    """The source that each derivation translates."""
    steps: Ragged
    """A STEP for each phrase, in target order."""
    totals: Array
    """The model score that search gave each derivation."""

    @cached_property
    def words(self) -> Ragged:
        """The target words of each derivation."""
        return self._by_derivation(self._phrase_words)

    @cached_property
    def links(self) -> Ragged:
        """The word alignment of each derivation, as [links, 2]: a source position and a target position."""
        steps: Array = self.steps.values
        phrase_links = self.scoring.table.links(steps["entry"])
        target_starts = self._phrase_words.offsets[:-1] - np.repeat(self.words.offsets[:-1], self.steps.lengths)
        shifts = np.repeat(np.stack([steps["start"], target_starts], 1), phrase_links.lengths, axis=0)
        return self._by_derivation(Ragged(phrase_links.values + shifts, phrase_links.offsets))

    @property
    def values(self) -> Array:
        """The feature values, as [derivations, weights].

        The order is: lexicalised reordering, distortion, language model, word penalty, phrase penalty, the phrase
        table's scores, the further features, and the unknown-word penalty. The further features are computed afresh,
        since recombination may have swapped their states.
        """
        table = self.scoring.table
        count = len(self.steps)
        reordering = np.zeros((count, table.reordering.shape[1]))
        distortion = np.zeros(count)
        translation = np.zeros((count, table.scores.shape[1]))
        oov_penalty = np.zeros(count)
        hypotheses = np.empty(self.steps.lengths.max() + 1, HYPOTHESIS)
        _sum_phrase_features(
            table,
            self.scoring.reordering_columns,
            self.steps.values,
            self.steps.offsets,
            hypotheses,
            reordering,
            distortion,
            translation,
            oov_penalty,
        )
        lm_scores = self.scoring.language_model.score_sentences(self.words)
        word_penalty = -self.words.lengths
        phrase_penalty = self.steps.lengths
        further = map(self.force, self.features)
        return np.column_stack(
            [reordering, distortion, lm_scores, word_penalty, phrase_penalty, translation, *further, oov_penalty]
        )

    @cached_property
    def _phrase_words(self) -> Ragged:
        """The target words of each step. An OOV word is copied from the source."""
        steps: Array = self.steps.values
        source_positions = np.repeat(self.sources.offsets[self.sentences], self.steps.lengths) + steps["start"]
        oov_words = self.sources.values[source_positions[steps["entry"] == OOV_ENTRY]]
        return take_with_oovs(self.scoring.table.targets.take, steps["entry"], oov_words)

    def _by_derivation(self, by_step: Ragged) -> Ragged:
        return Ragged(by_step.values, by_step.offsets[self.steps.offsets])

    def as_single_phrases(self) -> Phrases:
        """Return each translation as a single phrase that spans its source."""
        starts = np.zeros_like(self.sentences)
        ends = self.sources.lengths[self.sentences]
        return Phrases(self.sentences, starts, ends, self.words, lambda rows: self.links.take(rows))

    def iter_steps(self) -> Iterator[tuple[Array, Phrases, Array]]:
        """Yield for each step in turn: the derivations that go so far, their phrases, and whether each is the last."""
        steps: Array = self.steps.values
        lengths = self.steps.lengths
        table = self.scoring.table
        sentences = np.repeat(self.sentences, lengths)
        phrases = Phrases(
            sentences, steps["start"], steps["end"], self._phrase_words, lambda rows: table.links(steps["entry"][rows])
        )
        for position in range(lengths.max()):
            active = np.flatnonzero(lengths > position)
            yield active, phrases.take(self.steps.offsets[active] + position), lengths[active] == position + 1

    def force(self, feature: PhraseFeature[Any]) -> Array:
        """Return the values [derivations, width] of `feature`, scored phrase by phrase as in forced decoding."""
        memory, initial_states = feature.start(self.sources)
        states = initial_states[self.sentences]
        values = np.zeros((len(self.steps), feature.width))
        for active, phrases, closing in self.iter_steps():
            extended = feature.extend(memory, states[active], phrases, closing)
            values[active] += extended.values
            states[active] = extended.states
        return values


@kernel
def _sum_phrase_features(
    table: PhraseTable,
    reordering_columns: Array,
    steps: Array,
    offsets: Array,
    hypotheses: Array,
    reordering: Array,
    distortion: Array,
    translation: Array,
    oov_penalty: Array,
) -> None:
    """Replay each derivation in `hypotheses`, and add its feature values to its row of the last four arrays."""
    for row in range(len(offsets) - 1):
        clear_coverage(hypotheses[0])
        previous_entry = OOV_ENTRY  # like an OOV word, the start of a sentence has no reordering scores
        for position in range(offsets[row + 1] - offsets[row]):
            step = steps[offsets[row] + position]
            to_phrase, to_block, of_next_block = orientations(hypotheses[position], step.start, step.end)
            for index in range(len(reordering_columns)):
                column = reordering_columns[index, 0]
                neighbour = reordering_columns[index, 1]
                entry = previous_entry if neighbour in (NEXT, NEXT_BLOCK) else step.entry
                if neighbour in (PREVIOUS, NEXT):
                    orientation = to_phrase
                elif neighbour == NEXT_BLOCK:
                    orientation = of_next_block
                else:
                    orientation = to_block
                if entry != OOV_ENTRY and orientation == reordering_columns[index, 2]:
                    reordering[row, column] += table.reordering[table.reordering_rows[entry], column]
            distortion[row] -= abs(step.start - hypotheses[position].end)
            if step.entry == OOV_ENTRY:
                oov_penalty[row] += OOV_SCORE
            else:
                for column in range(translation.shape[1]):
                    translation[row, column] += table.scores[step.entry, column]
            extend_coverage(hypotheses, position, int(step.start), int(step.end), hypotheses[position + 1])
            previous_entry = step.entry
