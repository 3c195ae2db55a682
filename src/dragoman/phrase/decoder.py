"""The phrase decoder: a model, its weights, and the loop over stacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.lattice.graph import NONE, Lattice, PathFinder, best_paths
from dragoman.ngram.model import NO_CONTEXT, NgramModel
from dragoman.phrase.coverage import MAX_JUMP
from dragoman.phrase.derivations import STEP, Derivations
from dragoman.phrase.features import PhraseFeature, Phrases
from dragoman.phrase.options import LAST, Options, Scoring, Weights, estimate_futures, gather_options
from dragoman.phrase.reordering import PREVIOUS_BLOCK, ReorderingModel, charges
from dragoman.phrase.stacks import Stacks, begin, commit, propose
from dragoman.phrase.table import PhraseTable

MAX_TABLE_LIMIT = 1000
_SUFFIXES_A_WORD = 16  # for each entry of an n-best list


class SearchSettings(SettingsGroup):
    distortion_limit: int = Field(6, ge=0, le=MAX_JUMP)
    """The longest jump in the source from one phrase to the next. With 0 the order is kept."""
    table_limit: int = Field(20, ge=1, le=MAX_TABLE_LIMIT)
    """Search considers this many translations of a source phrase."""
    proposals: int = Field(4, ge=1, le=20)
    """Candidates that are scored for each place in the beam."""


@dataclass(frozen=True, eq=False)
class Tables:
    """All of a model but its weights."""

    table: PhraseTable
    reordering_models: Sequence[ReorderingModel]
    language_model: NgramModel
    fluencies: Array
    """For each entry of the table, the language model's score without context."""
    features: Sequence[PhraseFeature[Any]] = field(default=())

    @property
    def widths(self) -> list[int]:
        """Of each group of weights, in the order of `Derivations.values`."""
        turns, further = ([part.width for part in parts] for parts in (self.reordering_models, self.features))
        return [*turns, 1, 1, 1, 1, self.table.scores.shape[1], *further, 1]


def score_fluencies(table: PhraseTable, language_model: NgramModel) -> Array:
    return language_model.score_phrases(np.full(table.size, NO_CONTEXT), table.targets)[0].astype(np.float32)


class _Found(NamedTuple):
    """Room for derivations, and in `sizes` how many there are."""

    steps: Array
    offsets: Array
    sentences: Array
    totals: Array
    sizes: Array


class Decoder:
    """Threads may share one. A call runs on the thread that makes it, and no source may be empty."""

    def __init__(self, tables: Tables, weights: Sequence[float] | Array, settings: SearchSettings) -> None:
        self._features, self._proposals, table = tables.features, settings.proposals, tables.table
        groups = np.split(np.array(weights, np.float64), np.cumsum(tables.widths[:-1]))
        turns, counted = len(tables.reordering_models), np.argwhere(charges(tables.reordering_models))
        distortion, language_model, words, phrases = (float(group[0]) for group in groups[turns : turns + 4])
        translation, *self._feature_weights, copies = groups[turns + 4 :]
        reordering = np.concatenate([np.empty(0), *groups[:turns]])
        self._scoring = Scoring(
            table,
            tables.language_model,
            tables.fluencies,
            np.ascontiguousarray(counted),
            Weights(reordering, distortion, language_model, words, phrases, translation, float(copies[0])),
            settings.table_limit,
            settings.distortion_limit,
            PREVIOUS_BLOCK in counted[:, 1],
        )
        self._longest_source = min(max(len(table.sources.level_offsets()) - 2, 1), MAX_JUMP)
        self._longest_target = int(table.targets.lengths.max(initial=1))

    def search(self, sources: Ragged, beam: int, n: int = 1) -> Derivations:
        """For each source, up to `n` translations that read differently. A stack holds `beam` hypotheses."""
        sources, longest = Ragged(sources.values.astype(np.int32), sources.offsets), int(sources.lengths.max())
        finder = PathFinder.with_room(n, n * (longest + 1) * _SUFFIXES_A_WORD)
        paths = n * len(sources)
        steps = np.empty(n * len(sources.values), STEP)
        found = _Found(
            steps, np.zeros(paths + 1, np.int64), np.empty(paths, np.int64), np.empty(paths), np.zeros(1, int)
        )
        if self._features:
            for row, (options, stacks) in enumerate(self._search_together(sources, beam, keeps_losers=n > 1)):
                _report(options, stacks, len(sources[row]), row, finder, found)
        else:
            room = self._room(longest, beam, keeps_losers=n > 1)
            _search_each(self._scoring, sources.values, sources.offsets, *room, finder, found)
        count = found.sizes[0]
        by_derivation = Ragged(steps[: found.offsets[count]], found.offsets[: count + 1])
        return Derivations(
            self._scoring, self._features, sources, found.sentences[:count], by_derivation, found.totals[:count]
        )

    def lattice(self, source: Array, beam: int) -> tuple[Lattice, Array]:
        """All that search kept, and the OPTION that each label is."""
        sources, size = Ragged.from_lengths(source.astype(np.int32), [len(source)]), len(source)
        options, stacks = self._search_together(sources, beam, keeps_losers=True)[0]
        arcs, best_arcs = stacks.arcs[: stacks.arc_offsets[size + 1]], stacks.best_arcs[: stacks.offsets[size + 1]]
        return Lattice(arcs, best_arcs, options.words, options.word_offsets), options.records

    def _room(self, length: int, beam: int, *, keeps_losers: bool) -> tuple[Options, Stacks]:
        spans = min(self._longest_source, length) * min(self._scoring.distortion_limit + 1, length)
        return (
            Options.with_room(length, self._longest_source, self._longest_target, self._scoring.table_limit),
            Stacks.with_room(length, spans, beam, self._proposals * beam, keeps_losers=keeps_losers),
        )

    def _search_together(self, sources: Ragged, beam: int, *, keeps_losers: bool) -> list[tuple[Options, Stacks]]:
        """All sentences a stack at a time, so that each feature scores all their candidates in one batch."""
        scoring, sizes = self._scoring, sources.lengths.tolist()
        rooms = [self._room(size, beam, keeps_losers=keeps_losers) for size in sizes]
        started = [feature.start(sources) for feature in self._features]
        states = [np.empty((len(started), len(stacks.hypotheses)), np.int64) for _, stacks in rooms]  # [feature, node]
        scorers = list(zip(self._features, self._feature_weights, (memory for memory, _ in started), strict=True))

        counts = [
            gather_options(scoring, words.astype(np.int32), room[0]) for words, room in zip(sources, rooms, strict=True)
        ]
        phrases = _phrases(rooms, dict(enumerate(map(np.arange, counts))))
        guesses = np.zeros(sum(counts))
        for feature, weights, memory in scorers:
            guesses += feature.estimate(memory, phrases) @ weights
        for row, ((options, stacks), own) in enumerate(
            zip(rooms, np.split(guesses, np.cumsum(counts[:-1])), strict=True)
        ):
            _revise_estimates(options, own)
            estimate_futures(options, sizes[row])
            begin(scoring, options, stacks, sizes[row])
            states[row][:, 0] = [firsts[row] for _, firsts in started]

        for covered in range(1, max(sizes) + 1):
            proposed = {
                row: stacks.candidates[: propose(scoring, options, stacks, sizes[row], covered)]
                for row, (options, stacks) in enumerate(rooms)
                if covered <= sizes[row]
            }
            phrases = _phrases(rooms, {row: own["option"] for row, own in proposed.items()})
            extended = np.hstack(
                [states[row][:, rooms[row][1].rows["parent"][own["row"]]] for row, own in proposed.items()]
            )
            scores, signatures = np.zeros(len(phrases.words)), np.zeros(len(phrases.words), np.int64)
            for index, (feature, weights, memory) in enumerate(scorers):
                closing = sources.lengths[phrases.sentences] == covered
                values, extended[index], own_signatures = feature.extend(memory, extended[index], phrases, closing)
                scores, signatures = scores + values @ weights, signatures * 0x100000001B3 + own_signatures
            first = 0
            for row, own in proposed.items():
                (options, stacks), first, part = rooms[row], first + len(own), slice(first, first + len(own))
                own["score"] += scores[part]
                own["signature"] = signatures[part]
                commit(scoring, options, stacks, sizes[row], covered, len(own))
                nodes = slice(*stacks.offsets[covered : covered + 2])
                states[row][:, nodes] = extended[:, part][:, stacks.origins[nodes]]
        return rooms


def _phrases(rooms: Sequence[tuple[Options, Stacks]], chosen: Mapping[int, Array]) -> Phrases:
    """The `chosen` options of each sentence."""
    records = np.concatenate([rooms[row][0].records[own] for row, own in chosen.items()])
    words = Ragged.join(
        [Ragged(rooms[row][0].words, rooms[row][0].word_offsets).take(own) for row, own in chosen.items()]
    )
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


@kernel
def _search_each(
    scoring: Scoring, words: Array, offsets: Array, options: Options, stacks: Stacks, finder: PathFinder, found: _Found
) -> None:
    """The loop of `_search_together`, where no feature needs Python."""
    for row in range(len(offsets) - 1):
        size = offsets[row + 1] - offsets[row]
        gather_options(scoring, words[offsets[row] : offsets[row + 1]], options)
        estimate_futures(options, size)
        begin(scoring, options, stacks, size)
        for covered in range(1, size + 1):
            commit(scoring, options, stacks, size, covered, propose(scoring, options, stacks, size, covered))
        _report(options, stacks, size, row, finder, found)


@kernel
def _report(options: Options, stacks: Stacks, size: int, row: int, finder: PathFinder, found: _Found) -> None:
    lattice = Lattice(stacks.arcs, stacks.best_arcs, options.words, options.word_offsets)
    for suffix in finder.found[: best_paths(lattice, stacks.offsets[size], finder)]:
        path = found.sizes[0]
        found.sentences[path], found.totals[path], written = row, finder.suffixes[suffix].total, found.offsets[path]
        while suffix != NONE:
            option, step = options.records[stacks.arcs[finder.suffixes[suffix].arc].label], found.steps[written]
            step.entry, step.start, step.end = option.entry, option.start, option.end
            suffix, written = finder.suffixes[suffix].rest, written + 1
        found.offsets[path + 1], found.sizes[0] = written, path + 1
