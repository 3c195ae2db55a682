"""The phrase-based decoder: a log-linear model with its weights, and the search for its best translations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.lattice.graph import NONE, Lattice, PathFinder, best_paths
from dragoman.ngram.model import NgramModel
from dragoman.phrase.backoff import Backoff
from dragoman.phrase.batched import BatchedSearch, Workspace
from dragoman.phrase.constraints import TableExtender
from dragoman.phrase.coverage import MAX_DISTORTION
from dragoman.phrase.derivations import STEP, Derivations
from dragoman.phrase.features import PhraseFeature, Phrases, Sources
from dragoman.phrase.options import Scoring, TranslationOptions, Weights, collect_options, compute_future_costs
from dragoman.phrase.reordering import PREVIOUS_BLOCK, ReorderingModel, reordering_columns
from dragoman.phrase.rescoring import Rescoring, rescore_lattices
from dragoman.phrase.stacks import Stacks, cube_prune, init_stacks, recombine_and_prune
from dragoman.phrase.table import PhraseTable

MAX_TABLE_LIMIT = 1000
_SUFFIXES_PER_WORD = 16  # for each entry of an n-best list


class SearchSettings(SettingsGroup):
    """The limits of the phrase-based decoder's search."""

    distortion_limit: int = Field(default=6, ge=0, le=MAX_DISTORTION)
    """The longest jump in the source between phrases. With 0 the order is kept. By default, as the corpus needs."""
    table_limit: int = Field(default=20, ge=1, le=MAX_TABLE_LIMIT)
    """Search considers this many translations of a source phrase."""
    proposals: int = Field(default=4, ge=1, le=20)
    """Candidates that are scored for each place in the beam."""


@dataclass(frozen=True, eq=False)
class Tables:
    """The components of a phrase-based model: everything but its weights."""

    table: PhraseTable
    reordering_models: Sequence[ReorderingModel]
    language_model: NgramModel
    lm_estimates: Array
    """For each entry of the table, the language model's score of its target phrase without context."""
    features: Sequence[PhraseFeature[Any]] = field(default=())
    """The features that are scored outside the kernels."""
    further_scores: Sequence[int] = ()
    """The width of each feature that the table's scores make up after its probabilities."""
    backoff: Backoff | None = None

    @property
    def score_widths(self) -> list[int]:
        """The number of the phrase table's scores in each feature that they make up."""
        return [self.table.scores.shape[1] - sum(self.further_scores), *self.further_scores]

    @property
    def widths(self) -> list[int]:
        """The number of weights of each feature, in the order of `Derivations.values`."""
        reordering = [model.width for model in self.reordering_models]
        features = [feature.width for feature in self.features]
        return [*reordering, 1, 1, 1, 1, *self.score_widths, *features, 1]


class _DerivationBuffer(NamedTuple):
    """The arrays of `Derivations`, for a kernel to fill."""

    steps: Array
    offsets: Array
    sentences: Array
    totals: Array
    size: Array
    """[1]: the number of derivations so far."""


class Decoder:
    """A stack decoder for phrase-based models (Koehn et al. 2003).

    Threads may share one. A call runs on the thread that makes it, and no source may be empty.
    """

    def __init__(self, tables: Tables, weights: Sequence[float] | Array, settings: SearchSettings) -> None:
        groups = iter(np.split(np.array(weights, np.float64), np.cumsum(tables.widths[:-1])))
        reordering = np.concatenate([np.empty(0), *(next(groups) for _ in tables.reordering_models)])
        distortion, language_model, word_penalty, phrase_penalty = (float(next(groups)[0]) for _ in range(4))
        translation = np.concatenate([next(groups) for _ in tables.score_widths])
        *self._feature_weights, oov_penalty = groups

        table = tables.table
        columns = reordering_columns(tables.reordering_models)
        self._scoring = Scoring(
            table,
            tables.language_model,
            tables.lm_estimates,
            columns,
            Weights(
                reordering, distortion, language_model, word_penalty, phrase_penalty, translation, float(oov_penalty[0])
            ),
            settings.table_limit,
            settings.distortion_limit,
            is_hierarchical=PREVIOUS_BLOCK in columns[:, 1],
        )
        self._features = tables.features
        self._backoff = tables.backoff
        self._extender = TableExtender(table, tables.lm_estimates, tables.language_model, tables.score_widths[0])
        self._pops_per_hypothesis = settings.proposals
        self._max_source_phrase = min(max(len(table.sources.level_offsets()) - 2, 1), MAX_DISTORTION)
        self._max_target_phrase = int(table.targets.lengths.max(initial=1))

    def search(self, sources: Ragged, beam: int, n: int = 1, rescoring: Rescoring | None = None) -> Derivations:
        """Return up to `n` distinct translations of each source. A stack holds `beam` hypotheses."""
        sources = replace(sources, values=sources.values.astype(np.int32))
        max_length = int(sources.lengths.max())
        max_paths = n * len(sources)
        finder = PathFinder.allocate(n, n * (max_length + 1) * _SUFFIXES_PER_WORD)
        output = _DerivationBuffer(
            steps=np.empty(n * len(sources.values), STEP),
            offsets=np.zeros(max_paths + 1, np.int64),
            sentences=np.zeros(max_paths, np.int64),
            totals=np.empty(max_paths),
            size=np.zeros(1, np.int64),
        )

        scoring, constraints = self._supply(sources)
        if rescoring or any(weights.any() for weights in self._feature_weights):
            search = self._search_batched(
                scoring, sources, constraints, beam, keeps_recombined=n > 1 or rescoring is not None
            )
            lattices: Iterator[Lattice] = map(Workspace.lattice, search.workspaces, sources.lengths)
            if rescoring:
                lattices = rescore_lattices(search, rescoring)
            for row, lattice in enumerate(lattices):
                goal = len(lattice.best_arcs) - 1
                _extract_nbest(search.workspaces[row].options, lattice, goal, row, finder, output)
        else:
            options, stacks = self._allocate(scoring, max_length, constraints, beam, keeps_recombined=n > 1)
            _decode_sentences(
                scoring,
                sources.values,
                sources.offsets,
                constraints.values,
                constraints.offsets,
                options,
                stacks,
                finder,
                output,
            )

        count = output.size[0]
        steps = Ragged(output.steps[: output.offsets[count]], output.offsets[: count + 1])
        sentences = output.sentences[:count]
        return Derivations(scoring, self._features, sources, sentences, steps, output.totals[:count])

    def lattice(self, source: Ragged, beam: int) -> tuple[Lattice, Phrases]:
        """Return the search graph of one sentence, and the translation options that its labels stand for."""
        scoring, constraints = self._supply(source)
        search = self._search_batched(scoring, source, constraints, beam, keeps_recombined=True)
        return search.workspaces[0].lattice(len(source.values)), search.options

    def _supply(self, sources: Ragged) -> tuple[Scoring, Ragged]:
        """Return the model with entries for the sources' own phrases, and where in each source those may be used."""
        supplied = sources.supplied if isinstance(sources, Sources) and sources.supplied else [()] * len(sources)
        if self._backoff:
            supplied = self._backoff.supply(sources, supplied)
        table, lm_estimates, constraints = self._extender.extend(supplied)
        return self._scoring._replace(table=table, lm_estimates=lm_estimates), constraints

    def _allocate(
        self, scoring: Scoring, source_length: int, constraints: Ragged, beam: int, *, keeps_recombined: bool
    ) -> Workspace:
        """Return a workspace for sentences of up to `source_length` words."""
        starts, ends, entries, _ = constraints.values.T
        max_source_phrase = int(np.max(ends - starts, initial=self._max_source_phrase))
        offsets = scoring.table.target_offsets
        max_target_phrase = int(np.max(offsets[entries + 1] - offsets[entries], initial=self._max_target_phrase))
        spans = min(max_source_phrase, source_length) * min(self._scoring.distortion_limit + 1, source_length)
        table_limit = self._scoring.table_limit
        pop_limit = self._pops_per_hypothesis * beam
        return Workspace(
            TranslationOptions.allocate(source_length, max_source_phrase, max_target_phrase, table_limit),
            Stacks.allocate(source_length, spans, beam, pop_limit, keeps_recombined=keeps_recombined),
        )

    def _search_batched(
        self, scoring: Scoring, sources: Ragged, constraints: Ragged, beam: int, *, keeps_recombined: bool
    ) -> BatchedSearch:
        workspaces = [
            self._allocate(scoring, length, constraints, beam, keeps_recombined=keeps_recombined)
            for length in sources.lengths.tolist()
        ]
        features = list(zip(self._features, self._feature_weights, strict=True))
        search = BatchedSearch(scoring, features, sources, constraints, workspaces)
        search.run()
        return search


@kernel
def _decode_sentences(
    scoring: Scoring,
    words: Array,
    offsets: Array,
    constraints: Array,
    constraint_offsets: Array,
    options: TranslationOptions,
    stacks: Stacks,
    finder: PathFinder,
    output: _DerivationBuffer,
) -> None:
    """Decode the sentences in turn. This is the loop of `BatchedSearch`, where no feature needs Python."""
    for row in range(len(offsets) - 1):
        source = words[offsets[row] : offsets[row + 1]]
        source_length = offsets[row + 1] - offsets[row]
        collect_options(scoring, source, constraints[constraint_offsets[row] : constraint_offsets[row + 1]], options)
        compute_future_costs(options, source_length)
        init_stacks(scoring, options, stacks, source_length)
        for covered in range(1, source_length + 1):
            count = cube_prune(scoring, options, stacks, source_length, covered)
            recombine_and_prune(scoring, options, stacks, source_length, covered, count)
        lattice = Lattice(stacks.arcs, stacks.best_arcs, options.words, options.word_offsets)
        _extract_nbest(options, lattice, stacks.offsets[source_length], row, finder, output)


@kernel
def _extract_nbest(
    options: TranslationOptions, lattice: Lattice, goal: int, row: int, finder: PathFinder, output: _DerivationBuffer
) -> None:
    """Append the lattice's best paths to `output`, as derivations of the sentence `row`."""
    count = best_paths(lattice, goal, finder)
    for suffix in finder.paths[:count]:
        path = output.size[0]
        output.sentences[path] = row
        output.totals[path] = finder.suffixes[suffix].total
        cursor = output.offsets[path]
        while suffix != NONE:
            option = options.records[lattice.arcs[finder.suffixes[suffix].arc].label]
            step = output.steps[cursor]
            step.entry = option.entry
            step.start = option.start
            step.end = option.end
            suffix = finder.suffixes[suffix].rest
            cursor += 1
        output.offsets[path + 1] = cursor
        output.size[0] = path + 1
