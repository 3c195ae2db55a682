"""Search over many sentences a stack at a time, so that each feature scores all their candidates in one batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.phrase.features import PhraseFeature, Phrases
from dragoman.phrase.options import LAST, Options, Scoring, estimate_futures, gather_options
from dragoman.phrase.stacks import Stacks, begin, commit, propose

_SIGNATURE_FACTOR = 0x100000001B3  # any large odd number keeps the features' signatures apart


class Room(NamedTuple):
    """For the search of one sentence."""

    options: Options
    stacks: Stacks


class BatchedSearch:
    def __init__(
        self,
        scoring: Scoring,
        features: Sequence[tuple[PhraseFeature[Any], Array]],
        sources: Ragged,
        rooms: Sequence[Room],
    ) -> None:
        """Each feature comes with its weights."""
        self._scoring, self._sources, self._rooms, self._sizes = scoring, sources, rooms, sources.lengths.tolist()
        self._states = [np.empty((len(features), len(room.stacks.hypotheses)), np.int64) for room in rooms]
        self._features = []
        for index, (feature, weights) in enumerate(features):
            memory, first_states = feature.start(sources)
            self._features.append((feature, weights, memory))
            for states, state in zip(self._states, first_states, strict=True):
                states[index, 0] = state

    def run(self) -> None:
        """Fill the rooms."""
        self._begin()
        for covered in range(1, max(self._sizes) + 1):
            candidates = self._propose(covered)
            self._commit(covered, candidates, self._extend(covered, candidates))

    def _begin(self) -> None:
        counts = [
            gather_options(self._scoring, words, room.options)
            for words, room in zip(self._sources, self._rooms, strict=True)
        ]
        phrases, guesses = self._phrases(dict(enumerate(map(np.arange, counts)))), np.zeros(sum(counts))
        for feature, weights, memory in self._features:
            guesses += feature.estimate(memory, phrases) @ weights
        for room, size, own in zip(self._rooms, self._sizes, Ragged.from_lengths(guesses, counts), strict=True):
            _revise_estimates(room.options, own)
            estimate_futures(room.options, size)
            begin(self._scoring, *room, size)

    def _propose(self, covered: int) -> dict[int, Array]:
        """The candidates of each sentence that is not finished."""
        return {
            row: room.stacks.candidates[: propose(self._scoring, *room, size, covered)]
            for row, (room, size) in enumerate(zip(self._rooms, self._sizes, strict=True))
            if covered <= size
        }

    def _extend(self, covered: int, candidates: Mapping[int, Array]) -> list[Array]:
        """Add the features' scores to the candidates. Returns each sentence's states [features, candidates]."""
        phrases = self._phrases({row: own["option"] for row, own in candidates.items()})
        parents = {row: self._rooms[row].stacks.rows["parent"][own["row"]] for row, own in candidates.items()}
        states = np.hstack([self._states[row][:, own] for row, own in parents.items()])
        closing = self._sources.lengths[phrases.sentences] == covered
        scores, signatures = np.zeros(len(closing)), np.zeros(len(closing), np.int64)
        for index, (feature, weights, memory) in enumerate(self._features):
            values, states[index], own_signatures = feature.extend(memory, states[index], phrases, closing)
            scores += values @ weights
            signatures = signatures * _SIGNATURE_FACTOR + own_signatures
        edges = np.cumsum([len(own) for own in candidates.values()])[:-1]
        for own, score, signature in zip(
            candidates.values(), np.split(scores, edges), np.split(signatures, edges), strict=True
        ):
            own["score"] += score
            own["signature"] = signature
        return np.split(states, edges, axis=1)

    def _commit(self, covered: int, candidates: Mapping[int, Array], states: Sequence[Array]) -> None:
        for (row, own), own_states in zip(candidates.items(), states, strict=True):
            options, stacks = self._rooms[row]
            commit(self._scoring, options, stacks, self._sizes[row], covered, len(own))
            nodes = slice(*stacks.offsets[covered : covered + 2])
            self._states[row][:, nodes] = own_states[:, stacks.origins[nodes]]

    def _phrases(self, chosen: Mapping[int, Array]) -> Phrases:
        """The `chosen` options of each sentence."""
        picks = [(self._rooms[row].options, own) for row, own in chosen.items()]
        records = np.concatenate([options.records[own] for options, own in picks])
        words = Ragged.join([Ragged(options.words, options.word_offsets).take(own) for options, own in picks])
        sentences = np.repeat(list(chosen), [len(own) for own in chosen.values()])
        return Phrases(sentences, records["start"], records["end"], records["entry"], words)


def _revise_estimates(options: Options, changes: Array) -> None:
    """And put each span's options in their new order."""
    records = options.records[: len(changes)]
    records["estimate"] += changes
    order = np.lexsort((-records["estimate"], records["end"], records["start"]))
    starts, ends = records["start"][order], records["end"][order]
    opens = np.append(True, (starts[1:] != starts[:-1]) | (ends[1:] != ends[:-1]))
    records["worse"][order] = np.append(np.where(opens[1:], LAST, order[1:]), LAST)
    options.best[(ends - starts)[opens], starts[opens]] = order[opens]
