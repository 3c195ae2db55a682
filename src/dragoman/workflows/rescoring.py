"""Reranking n-best lists that were made elsewhere, with the features of our models and weights for those."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import RootModel

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.core.threads import parallel_map
from dragoman.engines.base import LoadOptions, ModelRef, Rescorer
from dragoman.engines.hybrid.tuning import default_weights
from dragoman.engines.phrase.pool import FIRST_PASS, WORD_PENALTY
from dragoman.formats.lines import read_bytes
from dragoman.formats.nbest import NbestEntry
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.nn.hardware import torch_threads
from dragoman.text.words import split_line
from dragoman.tuning.metric import Metric
from dragoman.tuning.reranking import fit_weights, one_best_counts
from dragoman.tuning.settings import MIN_TUNING_PAIRS
from dragoman.tuning.weights import NamedWeights, feature_widths, flatten, name_values, unflatten

logger = logging.getLogger(__name__)

MAX_WORDS = 300  # of a source or a candidate
_CANDIDATES_PER_BATCH = 2000


class ScoredList(NamedTuple):
    """One sentence's n-best list, with the values of our features."""

    source: str
    candidates: list[NbestEntry]
    values: Array
    """The feature values: [candidates, weights]."""


class Rescored(NamedTuple):
    """A candidate of an n-best list, with its new score."""

    text: str
    score: float
    features: dict[str, tuple[float, ...]]
    """The values that rescoring added."""
    entry: NbestEntry
    """The candidate as the list had it."""


@dataclass
class Reranker:
    """A log-linear model over the total of an n-best list's first pass and the features of some rescorers."""

    rescorers: Sequence[Rescorer]
    threads: int

    @classmethod
    def open(cls, models: Sequence[ModelRef], options: LoadOptions) -> Self:
        """Load the rescorers. Unless `options` say otherwise, the lists are in the first direction that a model has."""
        rescorers = []
        for model in models:
            rescorers.append(model.engine.rescorer(model, options))
            if direction := rescorers[-1].direction:
                options = replace(options, source=direction.source, target=direction.target)
        if len({rescorer.pretokenized for rescorer in rescorers}) > 1:
            raise DragomanError("Only some of the models are --pretokenized, so they cannot read the same list.")
        return cls(rescorers, options.hardware.threads)

    @cached_property
    def neutral_weights(self) -> NamedWeights:
        """The weights that leave every list in the order that it came in."""
        values = self._score_batch([("a", [NbestEntry(0, "a", "", 0)])])
        return {name: [float(name == FIRST_PASS)] * columns.shape[1] for name, columns in values.items()}

    def score(self, sources: Sequence[str], nbest_lists: Iterable[list[NbestEntry]]) -> Iterator[ScoredList]:
        """Compute the features of each list. A sentence without candidates is its own translation."""
        batches = _batch_lists(
            (source, candidates or [NbestEntry(number, source, "", 0)])
            for number, (source, candidates) in enumerate(zip(sources, nbest_lists, strict=True))
        )
        while group := list(islice(batches, self.threads)):
            with torch_threads(1):
                values_by_batch = parallel_map(self._score_batch, group, self.threads)
            for batch, values in zip(group, values_by_batch, strict=True):
                ends = np.cumsum([len(candidates) for _, candidates in batch])
                rows_by_list = np.split(np.column_stack(list(values.values())), ends[:-1])
                yield from (ScoredList(*listed, rows) for listed, rows in zip(batch, rows_by_list, strict=True))

    def tune(self, lists: Sequence[ScoredList], references: Sequence[str]) -> NamedWeights:
        """Fit the weights for expected BLEU."""
        if len(lists) < MIN_TUNING_PAIRS:
            raise DragomanError(
                f"Weights need {MIN_TUNING_PAIRS} sentences to be tuned on, and there are {len(lists)}."
            )
        sentences = np.repeat(range(len(lists)), [len(scored.candidates) for scored in lists])
        texts = (_unescape(candidate.text, scored.source) for scored in lists for candidate in scored.candidates)
        counts = Metric("bleu", self.rescorers[0].pretokenized).count(texts, references, sentences)
        merged = NBest.of(sentences, np.vstack([scored.values for scored in lists]), counts)
        fitted = fit_weights(merged, self.threads)
        before = bleu(one_best_counts(merged, flatten(self.neutral_weights)).sum(axis=0))
        after = bleu(fitted.counts.sum(axis=0))
        logger.info(f"BLEU goes from {before:.2f} to {after:.2f} on the words of the lists, by cross-validation.")
        return unflatten(self.neutral_weights, fitted.weights)

    def rank(self, lists: Iterable[ScoredList], weights_file: Path | None) -> Iterator[list[Rescored]]:
        """Sort each list by the weights in `weights_file`, or without one by the features' default weights."""
        neutral = self.neutral_weights
        tuned = flatten(_read_weights(weights_file, neutral)) if weights_file else None
        for source, candidates, values in lists:
            totals = values @ (default_weights(neutral, values.T) if tuned is None else tuned)
            yield [
                Rescored(
                    _unescape(candidates[row].text, source),
                    totals[row],
                    name_values(neutral, values[row]),
                    candidates[row],
                )
                for row in (-totals).argsort(kind="stable")
            ]

    def _score_batch(self, batch: Sequence[tuple[str, list[NbestEntry]]]) -> dict[str, Array]:
        sources = [source for source, _ in batch]
        sentences = np.repeat(range(len(batch)), [len(candidates) for _, candidates in batch])
        texts = [_unescape(candidate.text, source) for source, candidates in batch for candidate in candidates]
        lengths = np.array([len(split_line(text, self.rescorers[0].pretokenized)) for text in (*sources, *texts)])
        if (lengths > MAX_WORDS).any():
            _, candidates = batch[np.append(range(len(batch)), sentences)[np.argmax(lengths > MAX_WORDS)]]
            number = candidates[0].sentence
            raise DragomanError(f"Sentence {number} or a candidate of it has over {MAX_WORDS} words. Split it.")
        values = {
            FIRST_PASS: np.array([[candidate.total] for _, candidates in batch for candidate in candidates]),
            WORD_PENALTY: -lengths[len(sources) :, None],
        }
        for rescorer in self.rescorers:
            for name, columns in rescorer.score(sources, sentences, texts).items():
                numbered_names = (f"{name[:-1]}{number}" for number in count(int(name[-1])))
                values[next(free for free in numbered_names if free not in values)] = columns
        return values


def _unescape(text: str, source: str) -> str:
    """Give back the bars of a source that has any, which a list cannot hold. Moses' own input never has them."""
    return text.replace("&#124;", "|") if "|" in source else text


def _read_weights(path: Path, like: NamedWeights) -> NamedWeights:
    with explain_damage(path, remedy="Make it again with --reference."):
        weights = RootModel[NamedWeights].model_validate_json(read_bytes(path).decode("utf-8-sig")).root
    if dict(feature_widths(weights)) != dict(feature_widths(like)):
        raise DragomanError(
            f"{path} has weights for {', '.join(weights)}, and these models give {', '.join(like)}. "
            "Name the models that it was tuned with."
        )
    return {name: weights[name] for name in like}


def _batch_lists(lists: Iterable[tuple[str, list[NbestEntry]]]) -> Iterator[list[tuple[str, list[NbestEntry]]]]:
    batch = []
    size = 0
    for source, candidates in lists:
        batch.append((source, candidates))
        size += len(candidates)
        if size >= _CANDIDATES_PER_BATCH:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
