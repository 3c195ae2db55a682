"""A word lattice of translations, and the extraction of its distinct n-best paths."""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, hash_capacity, hash_combine, inlined, kernel, record

START = 0
NONE = -1
# `total` is the score of the best path from START that ends with the arc. `sibling` is the next best into its head.
ARC = record(total=np.float64, tail=np.int32, head=np.int32, label=np.int32, sibling=np.int32)

# The end of a path, from `arc` through the suffix `rest` to the goal. `total` is the score of the best whole path that
# ends so, `digest` is a hash of the words after the arc, and `slot` is the suffix's entry in the visited set.
_SUFFIX = record(total=np.float64, digest=np.int64, arc=np.int32, rest=np.int32, slot=np.int32)


class Lattice(NamedTuple):
    """A directed acyclic graph of translations. The label of an arc stands for a target phrase."""

    arcs: Array
    best_arcs: Array
    """For each node but START, the best arc into it."""
    words: Array
    word_offsets: Array
    """Where the words of each label begin."""

    def with_arcs(self, tails: Array, heads: Array, labels: Array, totals: Array) -> "Lattice":
        """Return another lattice over the same labels. Every node but START must be a head."""
        order = np.lexsort((-totals, heads))
        arcs = np.empty(len(tails), ARC)
        arcs["tail"] = tails[order]
        arcs["head"] = heads[order]
        arcs["label"] = labels[order]
        arcs["total"] = totals[order]
        is_last_into_head = np.diff(arcs["head"], append=NONE) != 0
        arcs["sibling"] = np.where(is_last_into_head, NONE, np.arange(len(arcs)) + 1)
        best_arcs = np.searchsorted(arcs["head"], range(heads.max() + 1)).astype(np.int32)
        return self._replace(arcs=arcs, best_arcs=best_arcs)

    def connected_arcs(self, threshold: float = np.inf) -> Array:
        """Return the arcs on a path to the last node, with the fields `tail`, `head`, `label` and their own `score`.

        That path must be within `threshold` of the best. Nodes are numbered afresh without gaps. As before, every arc
        leads to a higher one.
        """
        arcs = self.arcs.take(np.argsort(self.arcs["head"], kind="stable"))
        viterbi_scores = np.append(0, self.arcs["total"][self.best_arcs[1:]])
        losses = viterbi_scores[arcs["head"]] - arcs["total"]
        node_losses = np.full(len(self.best_arcs), np.inf)
        node_losses[-1] = 0
        _pass_losses_back(arcs, losses, node_losses)
        arcs = arcs.compress(losses < threshold)
        reaches_goal = node_losses < threshold
        node_numbers = np.cumsum(reaches_goal) - 1
        scores = arcs["total"] - viterbi_scores[arcs["tail"]]
        columns = node_numbers[arcs["tail"]], node_numbers[arcs["head"]], arcs["label"], scores
        return np.rec.fromarrays(columns, [("tail", int), ("head", int), ("label", int), ("score", float)])


@kernel
def _pass_losses_back(arcs: Array, losses: Array, node_losses: Array) -> None:
    """Find how far the best path through each arc and each node is below the best of all.

    `arcs` are sorted by their heads, and their `losses` begin as those against the best arc into the same head.
    """
    for index in range(len(arcs) - 1, -1, -1):
        losses[index] += node_losses[arcs[index].head]
        node_losses[arcs[index].tail] = min(node_losses[arcs[index].tail], losses[index])


class PathFinder(NamedTuple):
    """The preallocated arrays of `best_paths`, which gives up on further paths when they are full."""

    suffixes: Array
    queue: Array
    visited: Array
    """A hash set of nodes, each with the words that follow it."""
    paths: Array
    """The first suffix of each path. Its `rest` leads through the path's arcs, from START to the goal."""

    @classmethod
    def allocate(cls, max_paths: int, max_suffixes: int) -> Self:
        """Return empty arrays for an n-best list of `max_paths`."""
        return cls(
            suffixes=np.empty(max_suffixes, _SUFFIX),
            queue=np.empty(max_suffixes, heap.ENTRY),
            visited=np.zeros(hash_capacity(max_suffixes), np.int64),
            paths=np.empty(max_paths, np.int32),
        )


@kernel
def best_paths(lattice: Lattice, goal: int, finder: PathFinder) -> int:
    """Fill `finder.paths` with the n-best paths that have distinct words, the best first, and return how many.

    This is A* from the goal backwards, and the arcs' totals make its heuristic exact. A suffix is dropped if a better
    one has reached its node with the same words, so the many ways to segment one text into phrases cost little.
    """
    arcs = lattice.arcs
    suffixes = finder.suffixes
    best_arc = lattice.best_arcs[goal]
    suffix_count = _add_suffix(suffixes, 0, best_arc, NONE, 0, arcs[best_arc].total)
    queued = heap.push(finder.queue, 0, 0.0, 0)
    path_count = 0
    while queued and path_count < len(finder.paths):
        current = finder.queue[0].index
        queued = heap.pop(finder.queue, queued)
        while suffix_count + 2 <= len(suffixes):
            suffix = suffixes[current]
            arc = arcs[suffix.arc]
            digest = suffix.digest
            if arc.sibling != NONE and len(finder.paths) > 1:
                total = suffix.total - arc.total + arcs[arc.sibling].total
                queued = heap.push(finder.queue, queued, total - suffixes[0].total, suffix_count)
                suffix_count = _add_suffix(suffixes, suffix_count, arc.sibling, suffix.rest, digest, total)
            for position in range(lattice.word_offsets[arc.label + 1] - 1, lattice.word_offsets[arc.label] - 1, -1):
                digest = hash_combine(digest, lattice.words[position])
            suffix.slot = _insert_if_new(finder.visited, hash_combine(digest, -1 - arc.tail) | 1)
            if suffix.slot == NONE:
                break
            if arc.tail == START:
                finder.paths[path_count] = current
                path_count += 1
                break
            rest = current
            current = suffix_count
            suffix_count = _add_suffix(suffixes, suffix_count, lattice.best_arcs[arc.tail], rest, digest, suffix.total)
    for suffix in suffixes[:suffix_count]:
        finder.visited[suffix.slot] = 0
    return path_count


@inlined
def _add_suffix(suffixes: Array, count: int, arc: int, rest: int, digest: int, total: float) -> int:
    """Append a suffix to the first `count`, and return the new count."""
    suffix = suffixes[count]
    suffix.arc = arc
    suffix.rest = rest
    suffix.digest = digest
    suffix.total = total
    suffix.slot = NONE
    return count + 1


@inlined
def _insert_if_new(hash_set: Array, key: int) -> int:
    """Insert a nonzero `key` and return its slot, or return NONE if it was there."""
    slot = key >> 1 & (len(hash_set) - 1)
    while hash_set[slot] != 0:
        if hash_set[slot] == key:
            return NONE
        slot = (slot + 1) & (len(hash_set) - 1)
    hash_set[slot] = key
    return slot
