"""Networks and other scorers at work on token ids: in batches, on every thread."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import Progress
from dragoman.engines.neural.model import NeuralModel
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.inference import choose_precision, computes_in_torch, tune
from dragoman.nn.packed.thread_pool import Crew
from dragoman.search.beam import BeamSearch, Hypothesis
from dragoman.search.constrained import ConstrainedSearch, Joints, Wanted
from dragoman.search.exact import ExactSearch
from dragoman.search.guard import Guard
from dragoman.search.log_linear import LogLinear
from dragoman.search.sampling import Sampler
from dragoman.training.batches import group_by_length, take

Tokens = Sequence[int]

_TOKENS_SCORED_AT_ONCE = 2000
_ROWS_AT_ONCE = {"cpu": 192, "cuda": 3072}
_ROWS_FOR_ONE_THREAD = 24  # so few are not worth reading the weights twice for
_ENCODER_ROWS = 2  # a source takes about the memory of this many hypotheses
_LEAST_CONSTRAINED_BEAM = 10
_USUAL_LENGTH = 32  # tokens; longer sentences go in smaller batches
_MOST_HYPOTHESES = 4096  # whatever batch size is asked for: more would only take memory
_SPARE_TOKENS = 4  # a translation may be this much longer than twice the usual


@dataclass(frozen=True)
class InferenceOptions:
    """How to run a network."""

    precision: str = "auto"
    shortlist: bool | None = None
    """By default as the model's settings say, but only in int8: the others give the model's own probabilities."""


@dataclass(frozen=True)
class Query:
    """What to search for."""

    weights: Sequence[float]
    """Of the first model, and of each that was joined to it."""
    beam: int
    n: int
    length_penalty: float
    method: Sampling | Exact | None = None
    first_number: int = 0
    """Of the sources, which tells samples apart."""


class SearchResult(NamedTuple):
    hypotheses: list[Hypothesis]
    exact: bool | None = None
    """From exact search: whether it finished."""


class InferenceSession:
    def __init__(
        self,
        model: NeuralModel,
        others: Sequence[NeuralModel | Scorer[Any]],
        tuning: InferenceOptions | None,
        threads: int,
        batch_size: int | None,
    ) -> None:
        """Tuning takes the networks apart. With none, they run as they are."""
        pipeline, self._habits, self._batch_size = model.pipeline, model.manifest.habits, batch_size
        self._network, self._prompt = _tuned(model, tuning), len(pipeline.prompt_ids)
        self._scorers = [
            self._network,
            *(_tuned(one, tuning) if isinstance(one, NeuralModel) else one for one in others),
        ]
        self._device = device = self._network.device
        self._guard = Guard(
            pipeline.target_tokens,
            pipeline.slot_ids,
            self._habits.doubles,
            pipeline.inner_ids,
            device,
            pipeline.unwritable_ids,
            writes_unknown=model.manifest.settings.units == "words",
        )
        self.joints = Joints(frozenset(pipeline.inner_ids), frozenset(pipeline.continuing_ids))
        self._crew = Crew(threads if device.type == "cpu" else 1, lends_to_torch=computes_in_torch(self._network))

    def search(self, sources: Sequence[Tokens], query: Query, progress: Progress | None = None) -> list[SearchResult]:
        scorer, device = self._scorer(query), self._device
        method, n, penalty = query.method, query.n, query.length_penalty
        rows = n if isinstance(method, Sampling) else max(query.beam, n)
        # An n-best list needs the whole beam, since several hypotheses may read the same.
        beam_search = BeamSearch(scorer, device, rows, penalty, 1 if n == 1 else None)
        size = min(self._batch_size or _ROWS_AT_ONCE[device.type] // (rows + _ENCODER_ROWS), _MOST_HYPOTHESES // rows)
        found: dict[int, SearchResult] = {}

        def search_batch(batch: Sequence[int]) -> None:
            limits = list(map(self._limit, own := [sources[index] for index in batch]))
            if isinstance(method, Sampling):
                numbers = [query.first_number + index for index in batch]
                results = Sampler(scorer, device, method, n, penalty)(Ragged.from_rows(own), limits, numbers)
            else:
                results = beam_search(Ragged.from_rows(own), limits)
            for index, source, limit, hypotheses in zip(batch, own, limits, results, strict=True):
                if isinstance(method, Exact):
                    found[index] = SearchResult(
                        *ExactSearch(scorer, device, method.nodes, penalty, n)(source, limit, hypotheses)
                    )
                else:
                    found[index] = SearchResult(hypotheses)
            if progress:
                progress(len(found) / len(sources))

        batches = list(_batches(sources, 1 if isinstance(method, Exact) else size))
        if len(batches) == 1:  # it is dealt out, so that the threads have about the same to do
            count = min(self._crew.threads, len(sources), math.ceil(len(sources) * rows / _ROWS_FOR_ONE_THREAD))
            batches = [batches[0][first::count] for first in range(count)]
        self._crew.map(search_batch, batches)
        return [found[index] for index in range(len(sources))]

    def constrain(
        self, sources: Sequence[Tokens], terms: Sequence[Sequence[Wanted]], query: Query
    ) -> list[SearchResult]:
        """As `search`, for translations that hold the `terms` of each source."""
        width = max(query.beam, query.n, _LEAST_CONSTRAINED_BEAM)
        search = ConstrainedSearch(self._scorer(query), self._device, width, query.length_penalty, self.joints)
        jobs = list(zip(sources, terms, strict=True))
        return list(self._crew.map(lambda job: SearchResult(search(job[0], self._limit(job[0]), job[1])), jobs))

    def force(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """For each pair, [models]: the log-probability that each gives its target."""
        return self._each(pairs, lambda *batch: torch.stack([one.force(*batch) for one in self._scorers], dim=1))

    def force_open(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """For each pair, [2]: the first network's log-probability of the target's tokens, and of an end after them."""

        def compute(sources: Ragged, targets: Ragged) -> Tensor:
            lengths = torch.from_numpy(np.stack([targets.lengths, np.ones(len(targets), int)], axis=1).ravel())
            return torch.segment_reduce(self._network.force_each(sources, targets).cpu(), "sum", lengths=lengths).view(
                -1, 2
            )

        return self._each(pairs, compute)

    def attend(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Tensor]:
        """For each pair, [target tokens, source tokens less the prompt]: the first network's attention."""
        padded = zip(self._each(pairs, self._network.attention), pairs, strict=True)
        return [own[: len(target), self._prompt : len(source)] for own, (source, target) in padded]

    def _scorer(self, query: Query) -> LogLinear:
        return LogLinear([*zip(query.weights, self._scorers, strict=True), (1.0, self._guard)])

    def _limit(self, source: Tokens) -> int:
        return math.ceil(2 * self._habits.length_ratio * (len(source) - self._prompt)) + _SPARE_TOKENS

    def _each(self, pairs: Sequence[tuple[Tokens, Tokens]], compute: Callable[..., Tensor]) -> list[Tensor]:
        examples = tuple(Ragged.from_rows([pair[side] for pair in pairs]) for side in (0, 1))
        groups, results = group_by_length(examples, _TOKENS_SCORED_AT_ONCE), dict[int, Tensor]()
        batches = self._crew.map(torch.no_grad()(lambda rows: compute(*take(examples, rows)).cpu()), groups)
        for rows, batch in zip(groups, batches, strict=True):
            results.update(zip(rows.tolist(), batch, strict=True))
        return [results[index] for index in range(len(pairs))]


def _tuned(model: NeuralModel, tuning: InferenceOptions | None) -> EncoderDecoder:
    network = model.network.eval()
    if not tuning:
        return network
    precision = choose_precision(tuning.precision, network)
    usually_narrows = precision == "int8" and model.manifest.settings.shortlist
    narrows = usually_narrows if tuning.shortlist is None else tuning.shortlist
    return tune(network, precision, model.shortlist if narrows else None)


def _batches(sources: Sequence[Tokens], size: int) -> Iterator[Sequence[int]]:
    """The longest first. Capped by tokens too, so that the memory needed does not depend on what the input holds."""
    order = sorted(range(len(sources)), key=lambda index: (len(sources[index]), sources[index]), reverse=True)
    start = 0
    while start < len(order):
        count = max(1, size * _USUAL_LENGTH // max(len(sources[order[start]]), _USUAL_LENGTH))
        yield order[start : start + count]
        start += count
