"""Lattice rescoring (Auli et al. 2013): each node is split in up to k, which differ in the states of further features.

No arc joins two nodes of one stack, so the arcs into a stack, of all the sentences, are scored in one batch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array, hash_rows
from dragoman.core.ragged import Ragged
from dragoman.lattice.graph import Lattice
from dragoman.phrase.batched import BatchedSearch, FeatureScorer, WeightedFeature, Workspace


class Rescoring(NamedTuple):
    """The log-linear model of a lattice rescoring pass, and its beam."""

    decoder_weight: float
    """The weight of the decoder's score."""
    features: Sequence[WeightedFeature]
    max_states: int
    """The most feature states that are kept at a node."""
    max_gain: float = np.inf
    """How much of each feature's value a path may be hoped to gain on the best one. Those that need more are pruned."""

    @property
    def threshold(self) -> float:
        """How far below its best path the decoder may score one that is rescored."""
        weight = sum(float(np.abs(weights).max()) for _, weights in self.features)
        return self.max_gain * weight / self.decoder_weight if min(weight, self.decoder_weight) > 0 else np.inf


class _Arcs(NamedTuple):
    """The arcs of all the sentences' lattices, with nodes and options numbered through the batch."""

    tails: Array
    heads: Array
    options: Array
    scores: Array

    def take(self, rows: Array) -> "_Arcs":
        return _Arcs(*(column[rows] for column in self))


def rescore_lattices(search: BatchedSearch, rescoring: Rescoring) -> Iterator[Lattice]:
    """Yield the rescored lattice of each sentence of a search that has run, and kept its recombined hypotheses.

    A path whose state is pruned goes on with the best state of its node.
    """
    source_lengths = search.sources.lengths
    lattices = list(map(Workspace.lattice, search.workspaces, source_lengths))
    arcs, node_offsets = _concatenate_lattices(lattices, search.option_offsets, rescoring.threshold)
    scorer = FeatureScorer(rescoring.features, search.sources)
    words_covered = _count_words_covered(arcs, node_offsets[-1], search.options.ends - search.options.starts)

    # The copies of a node are numbered in a row. Each has the best score up to it, and the states of that path.
    first_copies = np.zeros(node_offsets[-1], np.int64)
    copy_counts = np.zeros(node_offsets[-1], np.int64)
    first_copies[node_offsets[:-1]] = np.arange(len(source_lengths))
    copy_counts[node_offsets[:-1]] = 1
    totals = np.zeros(len(source_lengths))
    states = scorer.initial_states  # [features, copies]
    arcs_by_stack = []
    for covered in range(1, source_lengths.max() + 1):
        incoming = arcs.take(np.flatnonzero(words_covered[arcs.heads] == covered))
        if not len(incoming.tails):
            continue
        # An arc is repeated for each copy of its tail.
        repeats = copy_counts[incoming.tails]
        repeated = Ragged(np.arange(repeats.sum()), np.append(0, np.cumsum(repeats)))
        incoming = incoming.take(repeated.rows)
        tails = first_copies[incoming.tails] + repeated.places
        phrases = search.options.take(incoming.options)
        next_states = states[:, tails]
        closing = source_lengths[phrases.sentences] == covered
        feature_scores, _ = scorer.extend(next_states, phrases, closing)
        scores = totals[tails] + rescoring.decoder_weight * incoming.scores + feature_scores

        # Complete paths all recombine into the goal, whatever their states.
        winners, winner_of = _prune_states(incoming.heads, next_states * ~closing, scores, rescoring.max_states)
        nodes, first_winners, counts = np.unique(incoming.heads[winners], return_index=True, return_counts=True)
        first_copies[nodes] = len(totals) + first_winners
        copy_counts[nodes] = counts
        arcs_by_stack.append(_Arcs(tails, len(totals) + winner_of, incoming.options, scores))
        totals = np.append(totals, scores[winners])
        states = np.hstack([states, next_states[:, winners]])

    rescored = _Arcs(*map(np.concatenate, zip(*arcs_by_stack, strict=True)))
    sentences = search.options.sentences[rescored.options]
    for row, lattice in enumerate(lattices):
        arcs = rescored.take(np.flatnonzero(sentences == row))
        _, renumbered = np.unique([arcs.tails, arcs.heads], return_inverse=True)
        tails, heads = renumbered.reshape(2, -1)
        yield lattice.with_arcs(tails, heads, arcs.options - search.option_offsets[row], arcs.scores)


def _concatenate_lattices(lattices: Sequence[Lattice], option_offsets: Array, threshold: float) -> tuple[_Arcs, Array]:
    """Return the arcs of all `lattices` that lead to a goal, and where each lattice's nodes begin."""
    connected = [lattice.connected_arcs(threshold) for lattice in lattices]
    node_offsets = np.cumsum([0, *(arcs["head"][-1] + 1 for arcs in connected)])
    shifted = (
        (arcs["tail"] + first_node, arcs["head"] + first_node, arcs["label"] + first_option, arcs["score"])
        for arcs, first_node, first_option in zip(connected, node_offsets, option_offsets, strict=False)
    )
    return _Arcs(*map(np.concatenate, zip(*shifted, strict=True))), node_offsets


def _count_words_covered(arcs: _Arcs, node_count: int, span_lengths: Array) -> Array:
    """Return the number of source words that each node covers.

    All paths to a node agree, so any one will do. Each pass of pointer jumping doubles the arcs that are summed.
    """
    covered = np.zeros(node_count, np.int64)
    parents = np.arange(node_count)
    covered[arcs.heads] = span_lengths[arcs.options]
    parents[arcs.heads] = arcs.tails
    while covered[parents].any():
        covered = covered + covered[parents]
        parents = parents[parents]
    return covered


def _prune_states(nodes: Array, states: Array, scores: Array, max_states: int) -> tuple[Array, Array]:
    """Recombine the paths that reach a node with equal `states` [features, paths], and keep its `max_states` best.

    Return the winning paths, by node and the best first, and for each path the winner that it joins.
    """
    ranked = np.lexsort((-scores, nodes))
    digests = hash_rows(nodes[ranked], states[:, ranked])
    _, best_of_state, state_of = np.unique(digests, return_index=True, return_inverse=True)
    leaders = np.sort(best_of_state)  # the rank of the best path with each state
    leader_nodes = nodes[ranked[leaders]]
    best_of_node = np.searchsorted(leader_nodes, leader_nodes)
    is_kept = np.arange(len(leaders)) - best_of_node < max_states
    winner_numbers = np.cumsum(is_kept) - 1
    winner_of_leader = np.where(is_kept, winner_numbers, winner_numbers[best_of_node])
    winner_of = np.empty(len(nodes), np.int64)
    winner_of[ranked] = winner_of_leader[np.searchsorted(leaders, best_of_state[state_of])]
    return ranked[leaders[is_kept]], winner_of
