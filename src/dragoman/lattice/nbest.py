"""N-best lists as tuning sees them: feature values and BLEU statistics, without the words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.kernels import Array, hash_rows
from dragoman.core.ragged import Ragged


@dataclass(frozen=True, eq=False)
class NBest:
    """The n-best lists of some sentences, with at least one candidate for each."""

    values: Array
    """The feature values, as [features, candidates]."""
    counts: Array
    """The sufficient statistics of BLEU, as [candidates, statistics]."""
    offsets: Array
    """Where each sentence's candidates begin."""

    @classmethod
    def of(cls, sentences: Array, values: Array, counts: Array) -> Self:
        """Group candidates by their `sentences`, which ascend. `values` are [candidates, features]."""
        offsets = np.searchsorted(sentences, np.arange(sentences[-1] + 2))
        return cls(np.ascontiguousarray(values.T, np.float32), counts, offsets)

    @classmethod
    def merge(cls, lists: Sequence[Self]) -> Self:
        """Return the union of several n-best lists for the same sentences, without repeated candidates."""
        sentences = np.concatenate(
            [np.repeat(np.arange(nbest.sentence_count), np.diff(nbest.offsets)) for nbest in lists]
        )
        values = np.hstack([nbest.values for nbest in lists])
        counts = np.vstack([nbest.counts for nbest in lists])
        digests = hash_rows(sentences, (*values.view(np.int32), *counts.T))
        distinct = np.sort(np.unique(digests, return_index=True)[1])
        kept = distinct[np.argsort(sentences[distinct], kind="stable")]
        return cls.of(sentences[kept], values.take(kept, 1).T, counts[kept])

    def take(self, sentences: Array) -> Self:
        """Return the lists of some `sentences`."""
        candidates = Ragged(np.arange(len(self)), self.offsets).take(sentences)
        return type(self)(self.values.take(candidates.values, 1), self.counts[candidates.values], candidates.offsets)

    def filter(self, is_kept: Array) -> Self:
        """Return the lists with only the candidates that are marked. Each sentence must keep one."""
        offsets = np.append(0, np.cumsum(is_kept))[self.offsets]
        return type(self)(self.values.compress(is_kept, 1), self.counts[is_kept], offsets)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def sentence_count(self) -> int:
        """The number of sentences."""
        return len(self.offsets) - 1
