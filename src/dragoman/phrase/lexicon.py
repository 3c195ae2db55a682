"""A word-aligned corpus, and the lexical translation probabilities that its links give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import PAD

NULL = PAD
"""The word that an unaligned word is counted with."""


@dataclass(frozen=True, eq=False)
class AlignedCorpus:
    """Sentence pairs as word ids, with their word alignment."""

    sources: Ragged
    targets: Ragged
    links: Ragged
    """For each pair [links, 2]: the positions of a source word and a target word."""

    @property
    def sides(self) -> tuple[Ragged, Ragged]:
        """The sources and the targets."""
        return self.sources, self.targets

    def take(self, rows: Array) -> Self:
        """Return the pairs at `rows`."""
        return type(self)(self.sources.take(rows), self.targets.take(rows), self.links.take(rows))

    def linked_tokens(self, side: int) -> Array:
        """Return the index of each link's word among all the tokens of the sources (0) or the targets (1)."""
        return np.repeat(self.sides[side].offsets[:-1], self.links.lengths) + self.links.values[:, side]


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The lexical translation table in both directions, like Moses' lex.e2f and lex.f2e."""

    keys: Array
    """The word pairs as `source << 32 | target`, ascending."""
    probabilities: Array
    """[keys, 2]: p(source word | target word) and p(target word | source word)."""

    @classmethod
    def count(cls, corpus: AlignedCorpus) -> Self:
        """Estimate the probabilities as the relative frequencies of the links of `corpus`."""
        linked_sources = corpus.linked_tokens(0)
        linked_targets = corpus.linked_tokens(1)
        sources = corpus.sources.values.astype(np.int64)
        targets = corpus.targets.values.astype(np.int64)
        word_pairs = [
            sources[linked_sources] << 32 | targets[linked_targets],
            np.delete(sources, linked_sources) << 32 | NULL,
            NULL << 32 | np.delete(targets, linked_targets),
        ]
        keys, counts = np.unique(np.concatenate(word_pairs), return_counts=True)
        totals = [np.bincount(condition, counts)[condition] for condition in (keys & 0xFFFFFFFF, keys >> 32)]
        return cls(keys, (counts / np.array(totals)).T.astype(np.float32, order="C"))

    def knows(self, sources: Array) -> Array:
        """Return whether each source word is in the lexicon."""
        first_keys = sources.astype(np.int64) << 32
        return np.searchsorted(self.keys, first_keys) < np.searchsorted(self.keys, first_keys + (1 << 32))

    def look_up(self, sources: Array | int, targets: Array | int) -> Array:
        """Return [..., 2] as in `probabilities`, with zeros for words that were never linked."""
        keys = np.int64(sources) << 32 | targets
        rows = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return self.probabilities[rows] * (self.keys[rows] == keys)[..., None]

    def log_lexical_weights(self, corpus: AlignedCorpus) -> list[Array]:
        """Return for each token of each side the log of its mean probability given the words that it is linked to.

        A phrase pair holds all the links of its words, so its lexical weight (Koehn et al. 2003) is the sum of these
        over its tokens.
        """
        linked_tokens = [corpus.linked_tokens(side) for side in (0, 1)]
        sources = corpus.sources.values
        targets = corpus.targets.values
        link_probabilities = self.look_up(sources[linked_tokens[0]], targets[linked_tokens[1]])
        log_weights = []
        for side, words in enumerate((sources, targets)):
            link_counts = np.bincount(linked_tokens[side], minlength=len(words))
            sums = np.bincount(linked_tokens[side], link_probabilities[:, side], len(words))
            means = sums / np.maximum(link_counts, 1)
            unaligned = words[link_counts == 0]
            given_null = self.look_up(NULL, unaligned) if side else self.look_up(unaligned, NULL)
            means[link_counts == 0] = given_null[:, side]
            log_weights.append(np.log(means))
        return log_weights
