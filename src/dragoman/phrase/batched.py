"""Search over many sentences a stack at a time, so that each feature scores all their candidates in one batch."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.lattice.graph import Lattice
from dragoman.phrase.features import PhraseFeature, Phrases
from dragoman.phrase.options import LAST, Options, Scoring, estimate_futures, gather_options
from dragoman.phrase.stacks import Stacks, begin, commit, propose

Weighted = tuple[PhraseFeature[Any], Array]

_SIGNATURE_FACTOR = 0x100000001B3  # any large odd number keeps the features' signatures apart


class Room(NamedTuple):
    """For the search of one sentence."""

    options: Options
    stacks: Stacks

    def lattice(self, size: int) -> Lattice:
        """All that search kept of a sentence of `size` words. The last node is the goal."""
        options, stacks = self
        arcs, best_arcs = stacks.arcs[: stacks.arc_offsets[size + 1]], stacks.best_arcs[: stacks.offsets[size + 1]]
        return Lattice(arcs, best_arcs, options.words, options.word_offsets)


class Panel:
    """Features with their weights, at work on some sentences."""

    def __init__(self, features: Sequence[Weighted], sources: Ragged) -> None:
        started = [(feature, weights, *feature.start(sources)) for feature, weights in features if weights.any()]
        self._members = [member[:3] for member in started]
        self.first_states = np.array([member[3] for member in started], np.int64).reshape(-1, len(sources))
        """[features, sentences]"""

    def estimate(self, phrases: Phrases) -> Array:
        guesses = (feature.estimate(memory, phrases) @ weights for feature, weights, memory in self._members)
        return sum(guesses, np.zeros(len(phrases)))

    def extend(self, states: Array, phrases: Phrases, closing: Array) -> tuple[Array, Array]:
        """The weighted scores and the signatures. `states` [features, phrases] are advanced in place."""
        scores, signatures = np.zeros(len(phrases)), np.zeros(len(phrases), np.int64)
        for index, (feature, weights, memory) in enumerate(self._members):
            values, states[index], own_signatures = feature.extend(memory, states[index], phrases, closing)
            scores += values @ weights
            signatures = signatures * _SIGNATURE_FACTOR + own_signatures
        return scores, signatures


class BatchedSearch:
    def __init__(
        self, scoring: Scoring, features: Sequence[Weighted], sources: Ragged, demands: Ragged, rooms: Sequence[Room]
    ) -> None:
        self._scoring, self.sources, self.rooms, self._sizes = scoring, sources, rooms, sources.lengths.tolist()
        counts = [gather_options(scoring, sources[row], demands[row], room.options) for row, room in enumerate(rooms)]
        self.options, self.first_options = self._list_options(counts), np.cumsum([0, *counts])
        self._panel = Panel(features, sources)
        self._first_nodes = np.cumsum([0, *(len(room.stacks.hypotheses) for room in rooms)])
        self._states = np.empty((len(self._panel.first_states), self._first_nodes[-1]), np.int64)
        self._states[:, self._first_nodes[:-1]] = self._panel.first_states

    def run(self) -> None:
        """Fill the rooms."""
        guesses = np.split(self._panel.estimate(self.options), self.first_options[1:-1])
        for room, size, own in zip(self.rooms, self._sizes, guesses, strict=True):
            _revise_estimates(room.options, own)
            estimate_futures(room.options, size)
            begin(self._scoring, *room, size)
        for covered in range(1, max(self._sizes) + 1):
            candidates = self._propose(covered)
            # A term of several words can leave a stack empty.
            has_any = any(map(len, candidates.values()))
            self._commit(
                covered,
                candidates,
                self._extend(covered, candidates) if has_any else [self._states[:, :0]] * len(candidates),
            )

    def _list_options(self, counts: Sequence[int]) -> Phrases:
        filled = [(room.options, count) for room, count in zip(self.rooms, counts, strict=True)]
        starts, ends, entries = (
            np.concatenate([options.records[field][:count] for options, count in filled])
            for field in ("start", "end", "entry")
        )
        words = [Ragged(own.words[: own.word_offsets[count]], own.word_offsets[: count + 1]) for own, count in filled]
        sentences, table = np.repeat(np.arange(len(counts)), counts), self._scoring.table
        return Phrases(sentences, starts, ends, Ragged.join(words), lambda rows: table.links(entries[rows]))

    def _propose(self, covered: int) -> dict[int, Array]:
        """The candidates of each sentence that is not finished."""
        return {
            row: room.stacks.candidates[: propose(self._scoring, *room, size, covered)]
            for row, (room, size) in enumerate(zip(self.rooms, self._sizes, strict=True))
            if covered <= size
        }

    def _extend(self, covered: int, candidates: Mapping[int, Array]) -> list[Array]:
        """Add the features' scores to the candidates. Returns each sentence's states [features, candidates]."""
        options = np.concatenate([own["option"] + self.first_options[row] for row, own in candidates.items()])
        parents = np.concatenate(
            [
                self.rooms[row].stacks.rows["parent"][own["row"]] + self._first_nodes[row]
                for row, own in candidates.items()
            ]
        )
        phrases, states = self.options.take(options), self._states[:, parents]
        scores, signatures = self._panel.extend(states, phrases, self.sources.lengths[phrases.sentences] == covered)
        parts = [slice(*ends) for ends in pairwise(accumulate(map(len, candidates.values()), initial=0))]
        for own, part in zip(candidates.values(), parts, strict=True):
            own["score"] += scores[part]
            own["signature"] = signatures[part]
        return [states[:, part] for part in parts]

    def _commit(self, covered: int, candidates: Mapping[int, Array], states: Sequence[Array]) -> None:
        for (row, own), own_states in zip(candidates.items(), states, strict=True):
            options, stacks = self.rooms[row]
            commit(self._scoring, options, stacks, self._sizes[row], covered, len(own))
            nodes = slice(*stacks.offsets[covered : covered + 2])
            self._states[:, self._first_nodes[row] :][:, nodes] = own_states[:, stacks.origins[nodes]]


def _revise_estimates(options: Options, changes: Array) -> None:
    """And put each span's options in their new order."""
    records = options.records[: len(changes)]
    records["estimate"] += changes
    order = np.lexsort((-records["estimate"], records["end"], records["start"]))
    starts, ends = records["start"][order], records["end"][order]
    opens = np.append(True, (starts[1:] != starts[:-1]) | (ends[1:] != ends[:-1]))
    records["worse"][order] = np.append(np.where(opens[1:], LAST, order[1:]), LAST)
    options.best[(ends - starts)[opens], starts[opens]] = order[opens]
