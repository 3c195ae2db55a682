"""Joint inference in two models that share their tag variables (Auli and Lopez 2011)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from forest import NO_CHILD, Forest

from dragoman.core.kernels import Array

NO_TAG = -1

_LEAST_MARGINAL = 1e-30
_TOLERANCE = 1e-3


class Factor(NamedTuple):
    """A model as a scored forest, some of whose edges choose a tag for a word. The choices are numbered."""

    forest: Forest
    scores: Array
    choices: Array
    """The choice that each edge makes, or `NO_TAG`."""

    def with_bonus(self, bonuses: Array) -> Array:
        """Return the edges' scores, with a bonus for each choice."""
        return self.scores + np.append(bonuses, 0)[self.choices]

    def tag_marginals(self, bonuses: Array) -> Array:
        """Return the probability of each choice."""
        _, marginals = self.forest.inside_outside(self.with_bonus(bonuses))
        return np.bincount(self.choices - NO_TAG, marginals, len(bonuses) + 1)[1:]

    def best_tags(self, bonuses: Array) -> Array:
        """Return 1 for each choice that the best derivation makes, and 0 for the others."""
        _, edges = self.forest.viterbi(self.with_bonus(bonuses))
        return np.bincount(self.choices[edges] - NO_TAG, minlength=len(bonuses) + 1)[1:]

    def message(self, incoming: Array) -> Array:
        """Return the logs of this factor's messages to the tag variables: their beliefs, less what they told it."""
        return np.log(np.maximum(self.tag_marginals(incoming), _LEAST_MARGINAL)) - incoming


def tag_lattice(tags: Sequence[Array], emissions: Array, transitions: Array) -> Factor:
    """Return a linear-chain tagger as a factor, in which inside-outside is forward-backward.

    `tags` has each word's candidates. `emissions` has their scores, one word's after another.
    """
    edges = []
    scores = []
    previous = [(NO_CHILD, None)]
    node = NO_CHILD
    for candidates in tags:
        current = list(enumerate(candidates.tolist(), node + 1))
        for node, tag in current:
            for child, previous_tag in previous:
                edges.append((node, child, NO_CHILD))
                scores.append(emissions[node - 1] + (0 if previous_tag is None else transitions[previous_tag, tag]))
        previous = current
    choices = [head - 1 for head, _, _ in edges] + [NO_TAG] * len(previous)
    edges += [(node + 1, child, NO_CHILD) for child, _ in previous]
    forest = Forest(np.array(edges, np.int32), np.array([node + 1], np.int32))
    return Factor(forest, np.append(scores, np.zeros(len(previous))), np.array(choices))


def propagate_beliefs(tagger: Factor, parser: Factor, max_iterations: int = 10) -> Array:
    """Return the tagger's messages to the parser, after loopy belief propagation between the two."""
    to_parser = tagger.message(np.zeros(tagger.choices.max() + 1))
    beliefs = np.exp(to_parser)
    for _ in range(max_iterations):
        to_tagger = _floored(parser.message(to_parser))
        to_parser = tagger.message(to_tagger)
        previous, beliefs = beliefs, np.exp(to_parser + to_tagger)
        if abs(beliefs - previous).max() < _TOLERANCE:
            break
    return to_parser


def decompose(tagger: Factor, parser: Factor, max_iterations: int = 50) -> Array:
    """Return the parser's bonuses after dual decomposition. If the two models agree by then, the result is exact."""
    multipliers = tagger.message(np.zeros(tagger.choices.max() + 1))
    for iteration in range(max_iterations):
        disagreement = tagger.best_tags(-multipliers) - parser.best_tags(multipliers)
        if not disagreement.any():
            break
        multipliers += disagreement / np.sqrt(1 + iteration)
    return multipliers


def _floored(messages: Array) -> Array:
    """A tag that no derivation has keeps a trace of belief, so that a message can still be divided out."""
    return np.maximum(messages, np.log(_LEAST_MARGINAL) / 2)
