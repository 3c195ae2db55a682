"""The phrase decoder: a model and its weights, and the translations that search finds with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.lattice.graph import NONE, Lattice, PathFinder, best_paths
from dragoman.ngram.model import NO_CONTEXT, NgramModel
from dragoman.phrase.batched import BatchedSearch, Room
from dragoman.phrase.coverage import MAX_JUMP
from dragoman.phrase.derivations import STEP, Derivations
from dragoman.phrase.features import PhraseFeature, Phrases
from dragoman.phrase.options import Options, Scoring, Weights, estimate_futures, gather_options
from dragoman.phrase.reordering import PREVIOUS_BLOCK, ReorderingModel, charges
from dragoman.phrase.rescoring import Rescoring, rescore_lattices
from dragoman.phrase.stacks import Stacks, begin, commit, propose
from dragoman.phrase.table import PhraseTable
from dragoman.phrase.terms import list_demands, with_entries

MAX_TABLE_LIMIT = 1000
_SUFFIXES_A_WORD = 16  # for each entry of an n-best list


class SearchSettings(SettingsGroup):
    distortion_limit: int = Field(default=6, ge=0, le=MAX_JUMP)
    """The longest jump in the source from one phrase to the next. With 0 the order is kept."""
    table_limit: int = Field(default=20, ge=1, le=MAX_TABLE_LIMIT)
    """Search considers this many translations of a source phrase."""
    proposals: int = Field(default=4, ge=1, le=20)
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
    terms: Mapping[tuple[int, ...], int] = field(default_factory=dict)
    """The entry of each translation in a glossary, by its words."""
    expanded: bool = False
    """Whether the table's last two scores are those of guessed entries, and a feature of their own."""

    @property
    def score_widths(self) -> list[int]:
        columns = self.table.scores.shape[1]
        return [columns - 2, 2] if self.expanded else [columns]

    @property
    def widths(self) -> list[int]:
        """Of each group of weights, in the order of `Derivations.values`."""
        turns, further = ([part.width for part in parts] for parts in (self.reordering_models, self.features))
        return [*turns, 1, 1, 1, 1, *self.score_widths, *further, 1]


def score_fluencies(table: PhraseTable, language_model: NgramModel) -> Array:
    return score_without_context(table.targets, language_model)


def score_without_context(phrases: Ragged, language_model: NgramModel) -> Array:
    return language_model.score_phrases(np.full(len(phrases), NO_CONTEXT), phrases)[0].astype(np.float32)


def with_terms(tables: Tables, targets: Sequence[tuple[int, ...]]) -> Tables:
    """With an entry for each of `targets`, which only a sentence's own terms can call for."""
    rows, first = Ragged.from_rows(targets), tables.table.size
    fluencies = np.append(tables.fluencies, score_without_context(rows, tables.language_model))
    entries = {own: entry for entry, own in enumerate(targets, first)}
    table = with_entries(tables.table, rows, tables.score_widths[0])
    return replace(tables, table=table, fluencies=fluencies, terms=entries)


class _Found(NamedTuple):
    """Room for derivations, and in `sizes` how many there are."""

    steps: Array
    offsets: Array
    sentences: Array
    totals: Array
    sizes: Array

    @classmethod
    def with_room(cls, paths: int, steps: int) -> Self:
        offsets, sentences, sizes = (np.zeros(size, np.int64) for size in (paths + 1, paths, 1))
        return cls(np.empty(steps, STEP), offsets, sentences, np.empty(paths), sizes)


class Decoder:
    """Threads may share one. A call runs on the thread that makes it, and no source may be empty."""

    def __init__(self, tables: Tables, weights: Sequence[float] | Array, settings: SearchSettings) -> None:
        self._features, self._proposals, table = tables.features, settings.proposals, tables.table
        groups = np.split(np.array(weights, np.float64), np.cumsum(tables.widths[:-1]))
        turns, counted = len(tables.reordering_models), np.argwhere(charges(tables.reordering_models))
        distortion, language_model, words, phrases = (float(group[0]) for group in groups[turns : turns + 4])
        further = turns + 4 + len(tables.score_widths)
        translation, (*self._feature_weights, copies) = np.concatenate(groups[turns + 4 : further]), groups[further:]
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
        self._terms = tables.terms

    def search(self, sources: Ragged, beam: int, n: int = 1, rescoring: Rescoring | None = None) -> Derivations:
        """For each source, up to `n` translations that read differently. A stack holds `beam` hypotheses."""
        sources, longest = replace(sources, values=sources.values.astype(np.int32)), int(sources.lengths.max())
        finder = PathFinder.with_room(n, n * (longest + 1) * _SUFFIXES_A_WORD)
        found = _Found.with_room(n * len(sources), n * len(sources.values))
        if rescoring or any(weights.any() for weights in self._feature_weights):
            search = self._search_together(sources, beam, keeps_losers=n > 1 or rescoring is not None)
            kept = map(Room.lattice, search.rooms, sources.lengths)
            for row, lattice in enumerate(rescore_lattices(search, rescoring) if rescoring else kept):
                _report(search.rooms[row].options, lattice, len(lattice.best_arcs) - 1, row, finder, found)
        else:
            room = self._room(longest, beam, demands := list_demands(sources, self._terms), keeps_losers=n > 1)
            _search_each(
                self._scoring, sources.values, sources.offsets, demands.values, demands.offsets, *room, finder, found
            )
        count = found.sizes[0]
        by_derivation = Ragged(found.steps[: found.offsets[count]], found.offsets[: count + 1])
        return Derivations(
            self._scoring, self._features, sources, found.sentences[:count], by_derivation, found.totals[:count]
        )

    def lattice(self, source: Ragged, beam: int) -> tuple[Lattice, Phrases]:
        """All that search kept of one sentence, and the phrase that each label is."""
        search = self._search_together(source, beam, keeps_losers=True)
        return search.rooms[0].lattice(len(source.values)), search.options

    def _room(self, length: int, beam: int, demands: Ragged, *, keeps_losers: bool) -> Room:
        longest_source = int(np.max(demands.values[:, 1] - demands.values[:, 0], initial=self._longest_source))
        spans = min(longest_source, length) * min(self._scoring.distortion_limit + 1, length)
        return Room(
            Options.with_room(length, longest_source, self._longest_target, self._scoring.table_limit),
            Stacks.with_room(length, spans, beam, self._proposals * beam, keeps_losers=keeps_losers),
        )

    def _search_together(self, sources: Ragged, beam: int, *, keeps_losers: bool) -> BatchedSearch:
        demands = list_demands(sources, self._terms)
        rooms = [self._room(size, beam, demands, keeps_losers=keeps_losers) for size in sources.lengths.tolist()]
        features = list(zip(self._features, self._feature_weights, strict=True))
        (search := BatchedSearch(self._scoring, features, sources, demands, rooms)).run()
        return search


@kernel
def _search_each(
    scoring: Scoring,
    words: Array,
    offsets: Array,
    demands: Array,
    demand_offsets: Array,
    options: Options,
    stacks: Stacks,
    finder: PathFinder,
    found: _Found,
) -> None:
    """The loop of `BatchedSearch`, where no feature needs Python."""
    for row in range(len(offsets) - 1):
        size = offsets[row + 1] - offsets[row]
        gather_options(
            scoring,
            words[offsets[row] : offsets[row + 1]],
            demands[demand_offsets[row] : demand_offsets[row + 1]],
            options,
        )
        estimate_futures(options, size)
        begin(scoring, options, stacks, size)
        for covered in range(1, size + 1):
            commit(scoring, options, stacks, size, covered, propose(scoring, options, stacks, size, covered))
        lattice = Lattice(stacks.arcs, stacks.best_arcs, options.words, options.word_offsets)
        _report(options, lattice, stacks.offsets[size], row, finder, found)


@kernel
def _report(options: Options, lattice: Lattice, goal: int, row: int, finder: PathFinder, found: _Found) -> None:
    for suffix in finder.found[: best_paths(lattice, goal, finder)]:
        path = found.sizes[0]
        found.sentences[path], found.totals[path], written = row, finder.suffixes[suffix].total, found.offsets[path]
        while suffix != NONE:
            option, step = options.records[lattice.arcs[finder.suffixes[suffix].arc].label], found.steps[written]
            step.entry, step.start, step.end = option.entry, option.start, option.end
            suffix, written = finder.suffixes[suffix].rest, written + 1
        found.offsets[path + 1], found.sizes[0] = written, path + 1
