"""Batched inference on token ids: search, forced decoding and attention, shared out over a thread pool."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.translator import Progress
from dragoman.engines.neural.sessions.options import (
    ForcedDecoder,
    InferenceOptions,
    SearchOptions,
    SearchResult,
    Tokens,
)
from dragoman.engines.neural.sessions.packed import PackedModel
from dragoman.engines.neural.stored import StoredModel
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.search.guard_rules import GuardRules
from dragoman.search.guidance import ForcedChoices, Guidance
from dragoman.search.lexical_constraints import BoundaryTokens, LexicalConstraint

if TYPE_CHECKING:
    from dragoman.engines.neural.sessions.scorers import ScorerSearch, TorchModel

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_Pairs = Sequence[tuple[Tokens, Tokens]]

_SPARE_TOKENS = 4  # a translation may be this much longer than twice the usual


class InferenceSession:
    """A lead model and the members of its ensemble, ready to decode and to score token ids.

    A Transformer by itself on a CPU needs torch only for sampling, exact search and lexical constraints.
    """

    def __init__(
        self,
        model: StoredModel,
        members: Sequence[StoredModel | Scorer[Any]],
        options: InferenceOptions,
        threads: int,
        batch_size: int | None,
    ) -> None:
        pipeline = model.pipeline
        self._statistics = model.manifest.habits
        self._batch_size = batch_size
        self._device = options.device
        self._prompt_length = len(pipeline.prompt_ids)
        self._vocabulary_size = pipeline.target_tokens
        self._lead = _prepare(model, options)
        self._forcing: ForcedDecoder = self._lead.forcing
        self._members = [
            _prepare(member, options).scorer() if isinstance(member, StoredModel) else member for member in members
        ]
        self._rules = GuardRules.of(
            pipeline.target_tokens,
            pipeline.placeholder_ids,
            self._statistics.doubles,
            pipeline.inner_ids,
            pipeline.unwritable_ids,
            allows_unk=model.manifest.settings.units == "words",
        )
        self.word_boundaries = BoundaryTokens(frozenset(pipeline.inner_ids), frozenset(pipeline.continuing_ids))
        self._threads = threads
        self._torch_pool: ThreadPool | None = None
        self._pool = self._pool_for_torch() if members or self._lead.uses_library else ThreadPool(threads)

    def search(
        self, sources: Sequence[Tokens], options: SearchOptions, progress: Progress | None = None
    ) -> list[SearchResult]:
        """Decode each source."""
        if not sources:
            return []
        max_lengths = list(map(self._max_length, sources))
        if self._members or options.method or not isinstance(self._lead, PackedModel):
            scorers = self._as_scorers(is_guided=options.guidance is not None)
            return scorers.search(sources, max_lengths, options, self._batch_size, progress)
        packed = Ragged.from_rows(sources), np.array(max_lengths, np.int64)
        nbest_lists = self._lead.search(*packed, options, self._rules, self._pool, self._batch_size, progress)
        return [SearchResult(hypotheses) for hypotheses in nbest_lists]

    def constrained_search(
        self, sources: Sequence[Tokens], constraints: Sequence[Sequence[LexicalConstraint]], options: SearchOptions
    ) -> list[SearchResult]:
        """Decode each source into translations that meet its lexical `constraints`."""
        jobs = [(source, self._max_length(source), terms) for source, terms in zip(sources, constraints, strict=True)]
        return self._as_scorers(is_guided=True).constrained_search(jobs, options, self.word_boundaries)

    def force(self, pairs: _Pairs) -> list[Array]:
        """Return for each pair [models]: the log-probability that each model gives the target, by forced decoding."""
        if not self._members:
            return [scores.sum(keepdims=True) for scores in self.force_prefixes(pairs)]
        scorers = self._as_scorers()
        return self._map_batches(lambda _, *batch: scorers.force(*batch), pairs)

    def force_prefixes(self, pairs: _Pairs) -> list[Array]:
        """Return for each pair [2]: the lead's log-probability of the target's tokens, and of EOS after them."""

        def score_batch(_: Ints, sources: Ragged, targets: Ragged) -> Array:
            scores = self._forcing.token_scores(sources, targets)
            ends = targets.offsets[1:] + np.arange(len(targets))
            return np.column_stack([targets.sums(np.delete(scores, ends)), scores[ends]])

        return self._map_batches(score_batch, pairs)

    def force_guided(self, pairs: _Pairs, guidance: Guidance) -> list[ForcedChoices]:
        """Return for each pair the choices before its target's tokens, under the lead model and the pair's guides."""

        def force_batch(rows: Ints, sources: Ragged, targets: Ragged) -> list[ForcedChoices]:
            chunks = self._forcing.logits(sources, targets)
            forced = guidance.take(rows.tolist()).force(chunks, targets, self._vocabulary_size)
            offsets = targets.offsets + np.arange(len(targets) + 1)  # each target has an EOS
            return [forced.take(slice(start, end)) for start, end in pairwise(offsets)]

        return self._map_batches(force_batch, pairs)

    def attention(self, pairs: _Pairs) -> list[Array]:
        """Return for each pair [target tokens, source tokens after the prompt]: the lead's cross-attention."""
        attentions = self._map_batches(lambda _, *batch: self._forcing.attention(*batch), pairs)
        return [weights[:, self._prompt_length :] for weights in attentions]

    def overlap(self, function: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
        """Return the result of each job that uses this session. Several run at once, unless they need torch."""
        if self._pool is self._torch_pool or not isinstance(self._lead, PackedModel):
            return list(map(function, jobs))
        return self._pool.overlap(function, jobs)

    def _as_scorers(self, *, is_guided: bool = False) -> "ScorerSearch":
        from dragoman.engines.neural.sessions.scorers import ScorerSearch

        scorers = [self._lead.scorer(is_guided=is_guided), *self._members]
        return ScorerSearch(scorers, self._rules, self._device, self._pool_for_torch())

    def _pool_for_torch(self) -> ThreadPool:
        from dragoman.engines.neural.sessions.scorers import pool_for_torch

        if not self._torch_pool:
            self._torch_pool = pool_for_torch(self._threads, self._device, lends_to_torch=self._lead.uses_library)
        return self._torch_pool

    def _max_length(self, source: Tokens) -> int:
        return math.ceil(2 * self._statistics.length_ratio * (len(source) - self._prompt_length)) + _SPARE_TOKENS

    def _map_batches(
        self, compute: Callable[[Ints, Ragged, Ragged], Iterable[_Result]], pairs: _Pairs
    ) -> list[_Result]:
        """Apply `compute` to the rows, the sources and the targets of batches, and order its results as the pairs."""
        if not pairs:
            return []

        def compute_batch(rows: Ints) -> Iterable[_Result]:
            return compute(rows, *(Ragged.from_rows([pairs[row][side] for row in rows.tolist()]) for side in (0, 1)))

        batches = self._lead.group(pairs)
        results: dict[int, _Result] = {}
        for rows, outputs in zip(batches, self._pool.map(compute_batch, batches), strict=True):
            results.update(zip(rows.tolist(), outputs, strict=True))
        return [results[index] for index in range(len(pairs))]


def _prepare(model: StoredModel, options: InferenceOptions) -> "PackedModel | TorchModel":
    if model.manifest.architecture == "transformer" and options.device == "cpu" and options.precision:
        return PackedModel(model, options)
    from dragoman.engines.neural.sessions.scorers import TorchModel

    return TorchModel(model, options)
