"""A packed forest as arrays, with inside-outside and Viterbi. A lattice is a forest too."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from chart import Edge, Item, bottom_up

from dragoman.core.kernels import Array, kernel

NO_CHILD = 0
"""The node that stands for a missing child. Its inside score is zero."""


class Forest(NamedTuple):
    """A hypergraph. A derivation's score is the sum of its edges' scores."""

    edges: Array
    """[edges, 3]: the head and the two children. All the edges into a node come before any that use it."""
    goals: Array
    """A node for each sentence. The last is the highest node of all."""

    @classmethod
    def of(cls, goal: Item) -> tuple[Self, list[tuple[Item, Edge]]]:
        """Return the forest of the derivations of `goal`, and what each of its edges stands for."""
        nodes = {item: node for node, item in enumerate(bottom_up(goal), NO_CHILD + 1)}
        steps = [(item, edge) for item in nodes for edge in item.edges]
        edges = [[nodes[item], *map(nodes.get, edge.children), NO_CHILD, NO_CHILD][:3] for item, edge in steps]
        return cls(np.array(edges, np.int32), np.array([nodes[goal]], np.int32)), steps

    @classmethod
    def concatenate(cls, forests: Sequence["Forest"]) -> Self:
        """Return the forests of several sentences as one."""
        shifts = np.cumsum([0, *(forest.goals[-1] for forest in forests)], dtype=np.int32)
        shifted = list(zip(forests, shifts, strict=False))
        edges = [forest.edges + shift * (forest.edges != NO_CHILD) for forest, shift in shifted]
        return cls(np.concatenate(edges), np.concatenate([forest.goals + shift for forest, shift in shifted]))

    def inside_outside(self, scores: Array) -> tuple[Array, Array]:
        """Return the log of each sentence's partition function, and each edge's marginal probability."""
        inside = self._unreached()
        _inside(self.edges, scores, inside)
        node_marginals = np.zeros(len(inside))
        node_marginals[self.goals] = 1
        marginals = np.zeros(len(scores))
        _outside(self.edges, scores, inside, node_marginals, marginals)
        return inside[self.goals], marginals

    def viterbi(self, scores: Array) -> tuple[float, list[int]]:
        """Return the score of a lone sentence's best derivation, and its edges from the top down and leftmost first."""
        inside = self._unreached()
        best_edges = np.zeros(len(inside), np.int64)
        _viterbi(self.edges, scores, inside, best_edges)
        derivation = []
        stack = self.goals.tolist()
        while stack:
            if (node := stack.pop()) != NO_CHILD:
                derivation.append(int(best_edges[node]))
                stack += self.edges[best_edges[node], :0:-1].tolist()
        return float(inside[self.goals[0]]), derivation

    def _unreached(self) -> Array:
        return np.append(0, np.full(self.goals[-1], -np.inf))


@kernel
def _inside(edges: Array, scores: Array, inside: Array) -> None:
    for edge in range(len(edges)):
        head = edges[edge, 0]
        score = scores[edge] + inside[edges[edge, 1]] + inside[edges[edge, 2]]
        if inside[head] == -np.inf:
            inside[head] = score
        elif score > -np.inf:
            inside[head] = max(inside[head], score) + math.log1p(math.exp(-abs(inside[head] - score)))


@kernel
def _outside(edges: Array, scores: Array, inside: Array, node_marginals: Array, marginals: Array) -> None:
    """A node's marginal is its inside times its outside probability. Its edges share it as they share the inside."""
    for edge in range(len(edges) - 1, -1, -1):
        head = edges[edge, 0]
        if node_marginals[head] > 0 and inside[head] > -np.inf:
            score = scores[edge] + inside[edges[edge, 1]] + inside[edges[edge, 2]]
            marginals[edge] = node_marginals[head] * math.exp(score - inside[head])
            node_marginals[edges[edge, 1]] += marginals[edge]
            node_marginals[edges[edge, 2]] += marginals[edge]


@kernel
def _viterbi(edges: Array, scores: Array, inside: Array, best_edges: Array) -> None:
    for edge in range(len(edges)):
        head = edges[edge, 0]
        score = scores[edge] + inside[edges[edge, 1]] + inside[edges[edge, 2]]
        if score > inside[head] or inside[head] == -np.inf:
            inside[head] = score
            best_edges[head] = edge
