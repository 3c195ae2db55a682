"""Batched inference on token ids: search, forced decoding and attention, shared out over a thread pool."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import Progress
from dragoman.engines.neural.model import NeuralModel
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.inference import PackedEncoderDecoder, choose_precision, optimize_for_inference, uses_torch_threads
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.search.beam import BeamSearch, Hypothesis
from dragoman.search.constrained import ConstrainedSearch, LexicalConstraint, WordBoundaries
from dragoman.search.exact import ExactSearch
from dragoman.search.guard import Guard
from dragoman.search.guidance import ForcedChoices, Guidance, GuidedScorer
from dragoman.search.log_linear import LogLinear
from dragoman.search.sampling import Sampler
from dragoman.training.batches import group_by_length, take_rows

Tokens = Sequence[int]
_Result = TypeVar("_Result")

_SCORING_BATCH_TOKENS = 2000
# A row is one hypothesis in the decoder.
_ROWS_PER_BATCH = {"cpu": 192, "cuda": 3072}
_MIN_ROWS_PER_THREAD = 24  # fewer are not worth reading the weights twice for
_ROWS_PER_SOURCE = 2  # the encoder's states for a source take about the memory of this many hypotheses
_MAX_ROWS = 4096  # whatever batch size is asked for: more would only take memory
_MIN_CONSTRAINED_BEAM = 10
_TYPICAL_LENGTH = 32  # tokens; longer sentences go in smaller batches
_SPARE_TOKENS = 4  # a translation may be this much longer than twice the usual


@dataclass(frozen=True)
class InferenceOptions:
    """How to optimise a network for inference."""

    precision: str = "auto"
    shortlist: bool | None = None
    """Whether to use the lexical shortlist.

    By default the model's settings decide, but only in int8. The other precisions give the model's own probabilities.
    """


@dataclass(frozen=True)
class SearchOptions:
    """The parameters of one search."""

    weights: Sequence[float]
    """The log-linear weights of the lead model, and of each member of its ensemble."""
    beam: int
    nbest: int
    length_penalty: float
    method: Sampling | Exact | None = None
    """Beam search, if None."""
    first_sentence_number: int = 0
    """The number of the first source. A sentence's number seeds its samples."""
    guidance: Guidance | None = None
    """The guides of each source, for beam search."""


class SearchResult(NamedTuple):
    """The outcome of the search for one source."""

    hypotheses: list[Hypothesis]
    exact: bool | None = None
    """Whether exact search finished. None after any other kind."""
    describe: Callable[[Tokens], dict[str, float]] | None = None
    """Gives further signals of a hypothesis's quality."""


class InferenceSession:
    """A lead model and the members of its ensemble, ready to decode and to score token ids."""

    def __init__(
        self,
        model: NeuralModel,
        members: Sequence[NeuralModel | Scorer[Any]],
        options: InferenceOptions | None,
        threads: int,
        batch_size: int | None,
    ) -> None:
        """With `options`, the networks are taken apart and optimised for inference. Without, they run as they are."""
        pipeline = model.pipeline
        self._statistics = model.manifest.habits
        self._batch_size = batch_size
        self._prompt_length = len(pipeline.prompt_ids)
        self._network = _prepare_network(model, options)
        self._scorers: list[Scorer[Any]] = [self._network]
        for member in members:
            self._scorers.append(_prepare_network(member, options) if isinstance(member, NeuralModel) else member)
        self._device = self._network.device
        self._guard = Guard(
            pipeline.target_tokens,
            pipeline.placeholder_ids,
            self._statistics.doubles,
            pipeline.inner_ids,
            self._device,
            pipeline.unwritable_ids,
            allows_unk=model.manifest.settings.units == "words",
        )
        self.word_boundaries = WordBoundaries(frozenset(pipeline.inner_ids), frozenset(pipeline.continuing_ids))
        pool_size = threads if self._device.type == "cpu" else 1
        self._pool = ThreadPool(pool_size, lends_to_torch=uses_torch_threads(self._network))

    def search(
        self, sources: Sequence[Tokens], options: SearchOptions, progress: Progress | None = None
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
            batch_sources = [sources[index] for index in batch]
            max_lengths = list(map(self._max_length, batch_sources))
            if isinstance(method, Sampling):
                sampler = Sampler(scorer, device, method, nbest, length_penalty)
                sentence_numbers = [options.first_sentence_number + index for index in batch]
                nbest_lists = sampler(Ragged.from_rows(batch_sources), max_lengths, sentence_numbers)
            else:
                batch_scorer = self._guided(options, options.guidance.take(batch)) if options.guidance else scorer
                # An n-best list needs the whole beam, since several hypotheses may read the same.
                beam_search = BeamSearch(batch_scorer, device, width, length_penalty, 1 if nbest == 1 else None)
                nbest_lists = beam_search(Ragged.from_rows(batch_sources), max_lengths)
            for index, max_length, hypotheses in zip(batch, max_lengths, nbest_lists, strict=True):
                if isinstance(method, Exact):
                    exact_search = ExactSearch(scorer, device, method.nodes, length_penalty, nbest)
                    results[index] = SearchResult(*exact_search(sources[index], max_length, hypotheses))
                else:
                    results[index] = SearchResult(hypotheses)
            if progress:
                progress(len(results) / len(sources))

        rows_per_batch = _ROWS_PER_BATCH["cpu" if options.guidance else device.type]  # guidance reads every score
        batch_size = self._batch_size or rows_per_batch // (width + _ROWS_PER_SOURCE)
        batch_size = 1 if isinstance(method, Exact) else min(batch_size, _MAX_ROWS // width)
        batches = list(_batch_by_length(sources, batch_size))
        if len(batches) == 1:  # it is dealt out, so that the threads have about the same to do
            count = min(self._pool.threads, len(sources), math.ceil(len(sources) * width / _MIN_ROWS_PER_THREAD))
            batches = [batches[0][first::count] for first in range(count)]
        self._pool.map(search_batch, batches)
        return [results[index] for index in range(len(sources))]

    def constrained_search(
        self, sources: Sequence[Tokens], constraints: Sequence[Sequence[LexicalConstraint]], options: SearchOptions
    ) -> list[SearchResult]:
        """Decode each source into translations that meet its lexical `constraints`."""
        beam = max(options.beam, options.nbest, _MIN_CONSTRAINED_BEAM)
        scorer = self._log_linear(options)
        search = ConstrainedSearch(scorer, self._device, beam, options.length_penalty, self.word_boundaries)
        jobs = [(source, self._max_length(source), terms) for source, terms in zip(sources, constraints, strict=True)]
        return [SearchResult(hypotheses) for hypotheses in self._pool.map(lambda job: search(*job), jobs)]

    def force(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """Return for each pair [models]: the log-probability that each model gives the target, by forced decoding."""
        return self._map_pairs(
            lambda *batch: torch.stack([scorer.force(*batch) for scorer in self._scorers], dim=1), pairs
        )

    def force_prefixes(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """Return for each pair [2]: the lead's log-probability of the target's tokens, and of EOS after them."""

        def score_batch(sources: Ragged, targets: Ragged) -> Tensor:
            token_scores = self._network.force_tokens(sources, targets).cpu()
            segment_lengths = np.stack([targets.lengths, np.ones(len(targets), int)], axis=1).ravel()
            return torch.segment_reduce(token_scores, "sum", lengths=torch.from_numpy(segment_lengths)).view(-1, 2)

        return self._map_pairs(score_batch, pairs)

    def force_guided(self, pairs: Sequence[tuple[Tokens, Tokens]], guidance: Guidance) -> list[ForcedChoices]:
        """Return for each pair the choices before its target's tokens, under the lead model and the pair's guides."""

        def force_batch(rows: Ints, sources: Ragged, targets: Ragged) -> list[ForcedChoices]:
            forced = guidance.take(rows.tolist()).force(self._network.force_distributions(sources, targets), targets)
            offsets = targets.offsets + np.arange(len(targets) + 1)  # each target has an EOS
            return [forced.take(slice(start, end)) for start, end in pairwise(offsets)]

        return self._map_batches(force_batch, pairs)

    def attention(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """Return for each pair [target tokens, source tokens after the prompt]: the lead's cross-attention."""
        padded = self._map_pairs(self._network.attention, pairs)
        return [
            weights[: len(target), self._prompt_length : len(source)]
            for weights, (source, target) in zip(padded, pairs, strict=True)
        ]

    def drop_shortlist(self) -> None:
        """Consider the whole vocabulary from now on."""
        if isinstance(self._network, PackedEncoderDecoder):
            self._network.shortlist = None

    def _log_linear(self, options: SearchOptions) -> LogLinear:
        return LogLinear([*zip(options.weights, self._scorers, strict=True), (1.0, self._guard)])

    def _guided(self, options: SearchOptions, guidance: Guidance) -> LogLinear:
        total = sum(options.weights)  # guidance needs the scale of a log-probability
        networks = LogLinear(
            [(weight / total, scorer) for weight, scorer in zip(options.weights, self._scorers, strict=True)]
        )
        return LogLinear([(1.0, GuidedScorer(networks, guidance, self._device)), (1.0, self._guard)])

    def _max_length(self, source: Tokens) -> int:
        return math.ceil(2 * self._statistics.length_ratio * (len(source) - self._prompt_length)) + _SPARE_TOKENS

    def _map_pairs(self, compute: Callable[..., Tensor], pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """Apply `compute` to batches of sources and targets, and return its rows in the order of `pairs`."""
        return self._map_batches(lambda _, sources, targets: compute(sources, targets).cpu().unbind(), pairs)

    def _map_batches(
        self, compute: Callable[[Ints, Ragged, Ragged], Sequence[_Result]], pairs: Sequence[tuple[Tokens, Tokens]]
    ) -> list[_Result]:
        """Do as `_map_pairs` does, and tell `compute` which rows a batch holds."""
        examples = tuple(Ragged.from_rows([pair[side] for pair in pairs]) for side in (0, 1))
        batches = group_by_length(examples, _SCORING_BATCH_TOKENS)
        # Each thread has its own gradient mode.
        compute_batch = torch.no_grad()(lambda rows: compute(rows, *take_rows(examples, rows)))
        results: dict[int, _Result] = {}
        for rows, outputs in zip(batches, self._pool.map(compute_batch, batches), strict=True):
            results.update(zip(rows.tolist(), outputs, strict=True))
        return [results[index] for index in range(len(pairs))]


def _prepare_network(model: NeuralModel, options: InferenceOptions | None) -> EncoderDecoder:
    """Return the model's network in evaluation mode, and optimised for inference if there are `options`."""
    network = model.network.eval()
    if not options:
        return network
    precision = choose_precision(options.precision, network)
    uses_shortlist = options.shortlist
    if uses_shortlist is None:
        uses_shortlist = precision == "int8" and model.manifest.settings.shortlist
    return optimize_for_inference(network, precision, model.shortlist if uses_shortlist else None)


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
