"""Stack decoding of many sentences in step, so that each feature scores all their candidates in one batch."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.lattice.graph import Lattice
from dragoman.phrase.features import PhraseFeature, Phrases
from dragoman.phrase.options import NO_OPTION, Scoring, TranslationOptions, collect_options, compute_future_costs
from dragoman.phrase.stacks import Stacks, cube_prune, init_stacks, recombine_and_prune

WeightedFeature = tuple[PhraseFeature[Any], Array]

_SIGNATURE_FACTOR = 0x100000001B3  # any large odd number keeps the features' signatures apart


class Workspace(NamedTuple):
    """The preallocated arrays that the search of one sentence fills."""

    options: TranslationOptions
    stacks: Stacks

    def lattice(self, source_length: int) -> Lattice:
        """Return the search graph of the decoded sentence. Its last node is the goal."""
        options, stacks = self
        arcs = stacks.arcs[: stacks.arc_offsets[source_length + 1]]
        best_arcs = stacks.best_arcs[: stacks.offsets[source_length + 1]]
        return Lattice(arcs, best_arcs, options.words, options.word_offsets)


class FeatureScorer:
    """The weighted sum of some features, on one batch of sentences. Features without weight are never called."""

    def __init__(self, features: Sequence[WeightedFeature], sources: Ragged) -> None:
        self._features = []
        initial_states = []
        for feature, weights in features:
            if weights.any():
                memory, states = feature.start(sources)
                self._features.append((feature, weights, memory))
                initial_states.append(states)
        self.initial_states = np.array(initial_states, np.int64).reshape(-1, len(sources))  # [features, sentences]

    def estimate(self, phrases: Phrases) -> Array:
        """Return each phrase's weighted score without context, for future costs."""
        estimates = (feature.estimate(memory, phrases) @ weights for feature, weights, memory in self._features)
        return sum(estimates, np.zeros(len(phrases)))

    def extend(self, states: Array, phrases: Phrases, closing: Array) -> tuple[Array, Array]:
        """Return the weighted scores and recombination signatures, and advance `states` [features, phrases]."""
        scores = np.zeros(len(phrases))
        signatures = np.zeros(len(phrases), np.int64)
        for index, (feature, weights, memory) in enumerate(self._features):
            values, states[index], feature_signatures = feature.extend(memory, states[index], phrases, closing)
            scores += values @ weights
            signatures = signatures * _SIGNATURE_FACTOR + feature_signatures
        return scores, signatures


class BatchedSearch:
    """Stack decoding with features that run in Python, between cube pruning and recombination."""

    def __init__(
        self,
        scoring: Scoring,
        features: Sequence[WeightedFeature],
        sources: Ragged,
        constraints: Ragged,
        workspaces: Sequence[Workspace],
    ) -> None:
        self.sources = sources
        self.workspaces = workspaces
        self._scoring = scoring
        self._source_lengths = sources.lengths.tolist()
        option_counts = [
            collect_options(scoring, sources[row], constraints[row], workspace.options)
            for row, workspace in enumerate(workspaces)
        ]
        self.options = self._options_as_phrases(option_counts)
        self.option_offsets = np.cumsum([0, *option_counts])
        self._scorer = FeatureScorer(features, sources)
        self._node_offsets = np.cumsum([0, *(len(workspace.stacks.hypotheses) for workspace in workspaces)])
        # [features, the hypotheses of all sentences]
        self._states = np.empty((len(self._scorer.initial_states), self._node_offsets[-1]), np.int64)
        self._states[:, self._node_offsets[:-1]] = self._scorer.initial_states

    def run(self) -> None:
        """Decode every sentence, and leave its stacks in its workspace."""
        estimates = np.split(self._scorer.estimate(self.options), self.option_offsets[1:-1])
        for row, (options, stacks) in enumerate(self.workspaces):
            _add_estimates(options, estimates[row])
            compute_future_costs(options, self._source_lengths[row])
            init_stacks(self._scoring, options, stacks, self._source_lengths[row])

        for covered in range(1, max(self._source_lengths) + 1):
            candidates = {}
            for row, (options, stacks) in enumerate(self.workspaces):
                if covered <= self._source_lengths[row]:
                    count = cube_prune(self._scoring, options, stacks, self._source_lengths[row], covered)
                    candidates[row] = stacks.candidates[:count]
            if any(map(len, candidates.values())):
                states = self._score_candidates(covered, candidates)
            else:  # a glossary term of several words can leave a stack empty
                states = [self._states[:, :0]] * len(candidates)
            self._fill_stacks(covered, candidates, states)

    def _options_as_phrases(self, option_counts: Sequence[int]) -> Phrases:
        """Return the translation options of all the sentences as one batch."""
        records = []
        words = []
        for (options, _), count in zip(self.workspaces, option_counts, strict=True):
            records.append(options.records[:count])
            words.append(Ragged(options.words[: options.word_offsets[count]], options.word_offsets[: count + 1]))
        starts = np.concatenate([part["start"] for part in records])
        ends = np.concatenate([part["end"] for part in records])
        entries = np.concatenate([part["entry"] for part in records])
        sentences = np.repeat(np.arange(len(option_counts)), option_counts)
        table = self._scoring.table
        return Phrases(sentences, starts, ends, Ragged.concatenate(words), lambda rows: table.links(entries[rows]))

    def _score_candidates(self, covered: int, candidates: Mapping[int, Array]) -> list[Array]:
        """Add the features' scores to the candidates, and return each sentence's states [features, candidates]."""
        options = []
        parents = []
        for row, sentence_candidates in candidates.items():
            expansions = self.workspaces[row].stacks.expansions
            options.append(sentence_candidates["option"] + self.option_offsets[row])
            parents.append(expansions["parent"][sentence_candidates["expansion"]] + self._node_offsets[row])
        phrases = self.options.take(np.concatenate(options))
        states = self._states[:, np.concatenate(parents)]
        closing = self.sources.lengths[phrases.sentences] == covered
        scores, signatures = self._scorer.extend(states, phrases, closing)

        offsets = accumulate(map(len, candidates.values()), initial=0)
        parts = [slice(start, end) for start, end in pairwise(offsets)]
        for sentence_candidates, part in zip(candidates.values(), parts, strict=True):
            sentence_candidates["score"] += scores[part]
            sentence_candidates["signature"] = signatures[part]
        return [states[:, part] for part in parts]

    def _fill_stacks(self, covered: int, candidates: Mapping[int, Array], states: Sequence[Array]) -> None:
        """Recombine and prune each sentence's candidates, and keep the feature states of the survivors."""
        for row, candidate_states in zip(candidates, states, strict=True):
            options, stacks = self.workspaces[row]
            count = len(candidates[row])
            recombine_and_prune(self._scoring, options, stacks, self._source_lengths[row], covered, count)
            nodes = slice(*stacks.offsets[covered : covered + 2])
            hypothesis_states = self._states[:, self._node_offsets[row] :]
            hypothesis_states[:, nodes] = candidate_states[:, stacks.origins[nodes]]


def _add_estimates(options: TranslationOptions, estimates: Array) -> None:
    """Add the features' `estimates` to those of the options, and sort each span's options again."""
    records = options.records[: len(estimates)]
    records["estimate"] += estimates
    order = np.lexsort((-records["estimate"], records["end"], records["start"]))
    starts = records["start"][order]
    ends = records["end"][order]
    opens_span = np.append(True, (starts[1:] != starts[:-1]) | (ends[1:] != ends[:-1]))
    records["next_best"][order] = np.append(np.where(opens_span[1:], NO_OPTION, order[1:]), NO_OPTION)
    options.best[(ends - starts)[opens_span], starts[opens_span]] = order[opens_span]
