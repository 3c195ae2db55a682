"""Search under any scorers, in torch: on a GPU, in an ensemble, by sampling, exactly, or with lexical constraints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import Progress
from dragoman.engines.neural.model import build_model
from dragoman.engines.neural.sessions.options import MAX_ROWS, InferenceOptions, SearchOptions, SearchResult, Tokens
from dragoman.engines.neural.stored import StoredModel
from dragoman.inference.search import MIN_ROWS_PER_THREAD
from dragoman.models.inference import TorchForcing, convert_to_precision
from dragoman.nn.hardware import torch_threads
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.search.beam import BeamSearch
from dragoman.search.constrained import ConstrainedSearch
from dragoman.search.exact import ExactSearch
from dragoman.search.guard import Guard
from dragoman.search.guard_rules import GuardRules
from dragoman.search.guidance import Guidance
from dragoman.search.guided_scorer import GuidedScorer
from dragoman.search.lexical_constraints import BoundaryTokens, LexicalConstraint
from dragoman.search.log_linear import LogLinear
from dragoman.search.sampling import Sampler
from dragoman.training.batches import group_by_length

_SCORING_BATCH_TOKENS = 2000
# A row is one hypothesis in the decoder.
_ROWS_PER_BATCH = {"cpu": 192, "cuda": 3072}
_ROWS_PER_SOURCE = 2  # the encoder's states for a source take about the memory of this many hypotheses
_MIN_CONSTRAINED_BEAM = 10
_TYPICAL_LENGTH = 32  # tokens; longer sentences go in smaller batches


class TorchModel:
    """A stored network that runs in torch."""

    uses_library = True

    def __init__(self, model: StoredModel, options: InferenceOptions) -> None:
        network = build_model(model).network.to(options.device)
        self._network = convert_to_precision(network, options.precision or "fp32")
        self.forcing = TorchForcing(self._network)

    def scorer(self, *, is_guided: bool = False) -> Scorer[Any]:
        """Return the network itself."""
        return self._network

    def group(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Ints]:
        """Return the rows of each batch to force, which are of about one length."""
        sides = tuple(Ragged.from_rows([pair[side] for pair in pairs]) for side in (0, 1))
        return group_by_length(sides, _SCORING_BATCH_TOKENS)


def pool_for_torch(threads: int, device: str, *, lends_to_torch: bool) -> ThreadPool:
    """Return a pool whose jobs may use torch. One thread keeps a GPU busy."""
    return ThreadPool(threads if device == "cpu" else 1, torch_threads, lends_to_torch=lends_to_torch)


@dataclass(frozen=True)
class ScorerSearch:
    """The lead model and the members of its ensemble, as scorers."""

    scorers: Sequence[Scorer[Any]]
    rules: GuardRules
    device_name: str
    pool: ThreadPool

    @property
    def _device(self) -> torch.device:
        return torch.device(self.device_name)

    def search(
        self,
        sources: Sequence[Tokens],
        max_lengths: Sequence[int],
        options: SearchOptions,
        batch_size: int | None,
        progress: Progress | None,
    ) -> list[SearchResult]:
        """Decode each source. Exact search begins from what beam search finds."""
        scorer = self._log_linear(options)
        device = self._device
        method = options.method
        nbest = options.nbest
        length_penalty = options.length_penalty
        width = nbest if isinstance(method, Sampling) else max(options.beam, nbest)
        results: dict[int, SearchResult] = {}

        def search_batch(batch: Sequence[int]) -> None:
            batch_sources = Ragged.from_rows([sources[index] for index in batch])
            limits = [max_lengths[index] for index in batch]
            if isinstance(method, Sampling):
                sampler = Sampler(scorer, device, method, nbest, length_penalty)
                nbest_lists = sampler(batch_sources, limits, [options.first_sentence_number + index for index in batch])
            else:
                batch_scorer = self._guided(options, options.guidance.take(batch)) if options.guidance else scorer
                nbest_lists = BeamSearch(batch_scorer, device, options.for_beam_search)(batch_sources, limits)
            for index, limit, hypotheses in zip(batch, limits, nbest_lists, strict=True):
                if isinstance(method, Exact):
                    exact_search = ExactSearch(scorer, device, method.nodes, length_penalty, nbest)
                    results[index] = SearchResult(*exact_search(sources[index], limit, hypotheses))
                else:
                    results[index] = SearchResult(hypotheses)
            if progress:
                progress(len(results) / len(sources))

        rows_per_batch = _ROWS_PER_BATCH["cpu" if options.guidance else device.type]  # guidance reads every score
        batch_size = batch_size or rows_per_batch // (width + _ROWS_PER_SOURCE)
        batch_size = 1 if isinstance(method, Exact) else min(batch_size, MAX_ROWS // width)
        batches = list(_batch_by_length(sources, batch_size))
        if len(batches) == 1:  # it is dealt out, so that the threads have about the same to do
            count = min(self.pool.threads, len(sources), math.ceil(len(sources) * width / MIN_ROWS_PER_THREAD))
            batches = [batches[0][first::count] for first in range(count)]
        self.pool.map(search_batch, batches)
        return [results[index] for index in range(len(sources))]

    def constrained_search(
        self,
        jobs: Sequence[tuple[Tokens, int, Sequence[LexicalConstraint]]],
        options: SearchOptions,
        boundaries: BoundaryTokens,
    ) -> list[SearchResult]:
        """Decode each job's source, up to its maximum length, into translations that meet its constraints."""
        beam = max(options.beam, options.nbest, _MIN_CONSTRAINED_BEAM)
        search = ConstrainedSearch(self._log_linear(options), self._device, beam, options.length_penalty, boundaries)
        return [SearchResult(hypotheses) for hypotheses in self.pool.map(lambda job: search(*job), jobs)]

    @torch.no_grad()
    def force(self, sources: Ragged, targets: Ragged) -> Array:
        """Return the score [pairs, scorers] of each target."""
        return torch.stack([scorer.force(sources, targets) for scorer in self.scorers], dim=1).cpu().numpy()

    def _log_linear(self, options: SearchOptions) -> LogLinear:
        return LogLinear([*zip(options.weights, self.scorers, strict=True), (1.0, Guard(self.rules, self._device))])

    def _guided(self, options: SearchOptions, guidance: Guidance) -> LogLinear:
        total = sum(options.weights)  # guidance needs the scale of a log-probability
        terms = [(weight / total, scorer) for weight, scorer in zip(options.weights, self.scorers, strict=True)]
        guided = GuidedScorer(LogLinear(terms), guidance, self._device)
        return LogLinear([(1.0, guided), (1.0, Guard(self.rules, self._device))])


def _batch_by_length(sources: Sequence[Tokens], batch_size: int) -> Iterator[Sequence[int]]:
    """Yield batches of indices into `sources`, the longest first.

    They are capped by tokens too, so that the memory needed does not depend on what the input holds.
    """
    order = sorted(range(len(sources)), key=lambda index: (len(sources[index]), sources[index]), reverse=True)
    start = 0
    while start < len(order):
        longest = len(sources[order[start]])
        count = max(1, batch_size * _TYPICAL_LENGTH // max(longest, _TYPICAL_LENGTH))
        yield order[start : start + count]
        start += count
