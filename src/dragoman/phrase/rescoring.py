"""Lattice rescoring (Auli et al. 2013): each node becomes up to k, which differ in the states of further features.

No arc joins two nodes of one stack, so the arcs into a stack, of all the sentences, are scored in one batch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array, digest_columns
from dragoman.core.ragged import Ragged
from dragoman.lattice.graph import Lattice
from dragoman.phrase.batched import BatchedSearch, Panel, Room, Weighted


class Rescoring(NamedTuple):
    scale: float
    """The weight of the decoder's score."""
    features: Sequence[Weighted]
    states: int
    """The most that are kept at a node."""


class _Arcs(NamedTuple):
    """Of all the sentences."""

    tails: Array
    heads: Array
    options: Array
    scores: Array

    def take(self, rows: Array) -> "_Arcs":
        return _Arcs(*(column[rows] for column in self))


def rescore_lattices(search: BatchedSearch, rescoring: Rescoring) -> Iterator[Lattice]:
    """Of a search that has run, and kept its losers. A path that loses its state goes on with the node's best."""
    lattices = list(map(Room.lattice, search.rooms, search.sources.lengths))
    arcs, starts = _join(lattices, search.first_options)
    panel, sizes = Panel(rescoring.features, search.sources), search.sources.lengths
    covered = _words_covered(arcs, starts[-1], search.options.ends - search.options.starts)

    # The copies of a node are numbered in a row. Each has the best score up to it, and the states of that path.
    first_copies, copies = np.zeros((2, starts[-1]), np.int64)
    first_copies[starts[:-1]], copies[starts[:-1]] = np.arange(len(sizes)), 1
    totals, states, made = np.zeros(len(sizes)), panel.first_states, []
    for words in range(1, sizes.max() + 1):
        stack = arcs.take(np.flatnonzero(covered[arcs.heads] == words))
        if not len(stack.tails):
            continue
        fanned = Ragged(np.arange(copies[stack.tails].sum()), np.append(0, np.cumsum(copies[stack.tails])))
        stack = stack.take(fanned.rows)
        tails, phrases = first_copies[stack.tails] + fanned.places, search.options.take(stack.options)
        reached, closing = states[:, tails], sizes[phrases.sentences] == words
        scores = totals[tails] + rescoring.scale * stack.scores + panel.extend(reached, phrases, closing)[0]

        winners, joins = _best_states(stack.heads, reached * ~closing, scores, rescoring.states)
        nodes, firsts, counts = np.unique(stack.heads[winners], return_index=True, return_counts=True)
        first_copies[nodes], copies[nodes] = len(totals) + firsts, counts
        made.append(_Arcs(tails, len(totals) + joins, stack.options, scores))
        totals, states = np.append(totals, scores[winners]), np.hstack([states, reached[:, winners]])

    arcs = _Arcs(*map(np.concatenate, zip(*made, strict=True)))
    sentences = search.options.sentences[arcs.options]
    for row, lattice in enumerate(lattices):
        own = arcs.take(np.flatnonzero(sentences == row))
        tails, heads = np.unique([own.tails, own.heads], return_inverse=True)[1].reshape(2, -1)
        yield lattice.with_arcs(tails, heads, own.options - search.first_options[row], own.scores)


def _join(lattices: Sequence[Lattice], first_options: Array) -> tuple[_Arcs, Array]:
    """Their useful arcs, and where each one's nodes begin."""
    useful = [lattice.useful_arcs() for lattice in lattices]
    starts = np.cumsum([0, *(arcs["head"][-1] + 1 for arcs in useful)])
    shifted = (
        (arcs["tail"] + start, arcs["head"] + start, arcs["label"] + first, arcs["score"])
        for arcs, start, first in zip(useful, starts, first_options, strict=False)
    )
    return _Arcs(*map(np.concatenate, zip(*shifted, strict=True))), starts


def _words_covered(arcs: _Arcs, nodes: int, lengths: Array) -> Array:
    """By each node. All paths to it agree, so any one will do; and each pass doubles the arcs that are summed."""
    covered, parents = np.zeros(nodes, np.int64), np.arange(nodes)
    covered[arcs.heads], parents[arcs.heads] = lengths[arcs.options], arcs.tails
    while covered[parents].any():
        covered, parents = covered + covered[parents], parents[parents]
    return covered


def _best_states(nodes: Array, states: Array, scores: Array, most: int) -> tuple[Array, Array]:
    """The paths whose `states` [features, paths] are kept, by node and the best first; and which each path joins."""
    ranked = np.lexsort((-scores, nodes))
    keys = digest_columns(nodes[ranked], states[:, ranked])
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    leaders = np.sort(firsts)  # the best path with each state
    best_of_node = np.searchsorted(nodes[ranked[leaders]], nodes[ranked[leaders]])
    kept = np.arange(len(leaders)) - best_of_node < most
    numbers, joins = np.cumsum(kept) - 1, np.empty(len(nodes), np.int64)
    joins[ranked] = np.where(kept, numbers, numbers[best_of_node])[np.searchsorted(leaders, firsts[kinds])]
    return ranked[leaders[kept]], joins
