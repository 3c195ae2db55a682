"""What a corpus is like in a network's subwords: an n-gram model of its targets, and the sources' vocabulary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from dragoman.core.arrays import load_arrays, require_dtype_and_shape, save_arrays
from dragoman.core.corpus import Pair
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.core.spool import sample
from dragoman.engines.guided.folder import SOURCE_TOKENS
from dragoman.engines.neural.examples import encode_pairs
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.store.layout import NGRAMS
from dragoman.text.pipeline import Pipeline

MAX_DOMAIN_PAIRS = 200_000

_ORDER = 5
_UNSEEN_SHARES = (0.005, 0.8)
_FURTHER_UNSEEN_SHARE = 0.15  # in text of another domain
_MIN_LOG_ODDS = 4.0  # about one sentence of the domain in a hundred reaches this


@dataclass(frozen=True, eq=False)
class Domain:
    """The statistics of a training corpus that guidance needs."""

    language_model: NgramModel
    is_seen: Array
    """For each source subword, 1 if a training source has it."""

    @classmethod
    def learn(cls, pipeline: Pipeline, pairs: Sequence[Pair]) -> Self:
        """Count the subwords of `pairs`, or of a sample of them."""
        sources, targets = encode_pairs(pipeline, sample(pairs, MAX_DOMAIN_PAIRS))
        is_seen = np.bincount(sources.values, minlength=len(pipeline.source_vocabulary)) > 0
        return cls(NgramModel.compile(estimate_kneser_ney(targets, _ORDER, quiet=True)), is_seen.astype(np.uint8))

    @classmethod
    def read(cls, folder: Path, pipeline: Pipeline) -> Self:
        """Read what `write` left in `folder`."""
        with explain_damage(folder / SOURCE_TOKENS):
            is_seen = load_arrays(folder / SOURCE_TOKENS)["is_seen"]
            require_dtype_and_shape(is_seen, np.uint8, len(pipeline.source_vocabulary))
        return cls(NgramModel.load(folder / NGRAMS), is_seen)

    def write(self, folder: Path) -> None:
        """Store the statistics in `folder`."""
        self.language_model.save(folder / NGRAMS)
        save_arrays(folder / SOURCE_TOKENS, {"is_seen": self.is_seen})

    def measure_unseen_share(self, sources: Sequence[Sequence[int]]) -> float:
        """Return the share of unseen subwords in held-out `sources` of the domain."""
        seen = self.is_seen[[token for source in sources for token in source]]
        return float(np.clip((len(seen) - int(seen.sum()) + 1) / (len(seen) + 2), *_UNSEEN_SHARES))

    def is_stranger(self, source: Sequence[int], unseen_share: float) -> bool:
        """Tell whether a source is of another domain, by a likelihood-ratio test on its unseen subwords."""
        seen = int(self.is_seen[list(source)].sum())
        other_share = unseen_share + _FURTHER_UNSEEN_SHARE
        log_odds = (len(source) - seen) * math.log(other_share / unseen_share)
        log_odds += seen * math.log(max(1 - other_share, 1e-3) / (1 - unseen_share))
        return log_odds > _MIN_LOG_ODDS
