"""N-best lists as tuning sees them: numbers, with the words left behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dragoman.core.kernels import Array, digest_columns
from dragoman.core.ragged import Ragged


@dataclass(frozen=True, eq=False)
class NBest:
    """At least one candidate for each sentence."""

    values: Array
    """[features, candidates]"""
    counts: Array
    """[candidates, any]: what BLEU is computed from."""
    offsets: Array
    """Where each sentence's candidates begin."""

    @classmethod
    def of(cls, sentences: Array, values: Array, counts: Array) -> Self:
        """`sentences` ascend, and `values` are [candidates, features]."""
        offsets = np.searchsorted(sentences, np.arange(sentences[-1] + 2))
        return cls(np.ascontiguousarray(values.T, np.float32), counts, offsets)

    @classmethod
    def merge(cls, lists: Sequence[Self]) -> Self:
        """The candidates of several lists for the same sentences, without those that repeat an earlier one."""
        sentences = np.concatenate([np.repeat(np.arange(own.sentences), np.diff(own.offsets)) for own in lists])
        values, counts = np.hstack([own.values for own in lists]), np.vstack([own.counts for own in lists])
        digests = digest_columns(sentences, (*values.view(np.int32), *counts.T))
        firsts = np.sort(np.unique(digests, return_index=True)[1])
        kept = firsts[np.argsort(sentences[firsts], kind="stable")]
        return cls.of(sentences[kept], values.take(kept, 1).T, counts[kept])

    def take(self, sentences: Array) -> Self:
        rows = Ragged(np.arange(len(self)), self.offsets).take(sentences)
        return type(self)(self.values.take(rows.values, 1), self.counts[rows.values], rows.offsets)

    def only(self, kept: Array) -> Self:
        """The candidates that are marked. Each sentence must keep one."""
        return type(self)(self.values.compress(kept, 1), self.counts[kept], np.append(0, np.cumsum(kept))[self.offsets])

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def sentences(self) -> int:
        return len(self.offsets) - 1
