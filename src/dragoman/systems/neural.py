"""A model and search, assembled into a translator."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch

from dragoman.core.ragged import Ragged
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.core.vocabulary import UNK
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.tuned import choose_precision, computes_in_torch, tune
from dragoman.nn.hardware import release_free_memory
from dragoman.nn.packed.crew import Crew
from dragoman.search.beam import BeamSearch, Hypothesis
from dragoman.search.guard import Guard
from dragoman.search.log_linear import LogLinear
from dragoman.systems.assembly import best_ways, check_search, encode_scored, listed
from dragoman.systems.model import Model
from dragoman.text.pipeline import Sentence
from dragoman.training.batches import group_by_length, take

Source = tuple[int, ...]

_TOKENS_SCORED_AT_ONCE = 2000
_ROWS_AT_ONCE = {"cpu": 192, "cuda": 3072}
_ENCODER_ROWS = 2  # a source takes about the memory of this many hypotheses
_USUAL_LENGTH = 32  # tokens; longer sentences go in smaller batches
_MOST_HYPOTHESES = 4096  # whatever batch size is asked for: more would only take memory
_SPARE_TOKENS = 4  # a translation may be this much longer than twice the usual


@dataclass(frozen=True)
class Tuning:
    """How to run a network."""

    precision: str = "auto"
    shortlist: bool | None = None
    """By default as the model's settings say, but only in int8: the others give the model's own probabilities."""


@dataclass(frozen=True)
class _Engine:
    network: EncoderDecoder
    scorer: LogLinear
    crew: Crew


class NeuralTranslator(Translator):
    def __init__(
        self, model: Model, tuning: Tuning | None, *, batch_size: int | None = None, threads: int | None = None
    ) -> None:
        """Tuning takes the model's network apart, at the first use. With none, it runs as it is."""
        self._manifest, self._pipeline, run = model.manifest, model.pipeline, model.manifest.run
        self.source, self.target, self.pretokenized = run.source, run.target, run.pretokenized
        self._batch_size, self._threads = batch_size, threads or torch.get_num_threads()
        self._parts: _Engine | tuple[Model, Tuning | None] = (model, tuning)
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        """Pack the weights and load the kernels now, instead of with the first text."""
        self._search([(*self._pipeline.prompt_ids, UNK)], 1, 1, None)
        release_free_memory()

    def nbest(
        self, texts: Iterable[str], n: int, *, beam: int | None = None, progress: Progress | None = None
    ) -> list[list[Translation]]:
        beam = self._manifest.settings.beam if beam is None else beam
        check_search(n, beam)
        segmented = [self._pipeline.segment(text, self._manifest.habits.longest_source) for text in listed(texts)]
        sources = {tuple(part.ids) for parts in segmented for part in parts if isinstance(part, Sentence)}
        found = self._search(sources, max(beam, n), n, progress)
        return [self._assemble(parts, found, n) for parts in segmented]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        pairs = encode_scored(self._pipeline, sources, targets)
        examples = tuple(Ragged.from_rows([pair[side] for pair in pairs]) for side in (0, 1))
        engine, groups = self._engine(), group_by_length(examples, _TOKENS_SCORED_AT_ONCE)
        forced = engine.crew.map(torch.no_grad()(lambda rows: engine.network.force(*take(examples, rows))), groups)
        scores = torch.zeros(len(pairs))
        for rows, values in zip(groups, forced, strict=True):
            scores[torch.from_numpy(rows)] = values.cpu()
        return scores.tolist()

    def _engine(self) -> _Engine:
        with self._lock:
            if isinstance(self._parts, tuple):
                self._parts = _start_engine(*self._parts, self._threads)
            return self._parts

    def _search(
        self, sources: Iterable[Source], beam: int, n: int, progress: Progress | None
    ) -> dict[Source, list[Hypothesis]]:
        engine, habits, prompt = self._engine(), self._manifest.habits, len(self._pipeline.prompt_ids)
        device = engine.network.device
        # An n-best list needs the whole beam, since several hypotheses may read the same.
        search = BeamSearch(engine.scorer, device, beam, self._manifest.settings.length_penalty, 1 if n == 1 else None)
        size = min(self._batch_size or _ROWS_AT_ONCE[device.type] // (beam + _ENCODER_ROWS), _MOST_HYPOTHESES // beam)
        ordered = sorted(sources, key=lambda ids: (len(ids), ids), reverse=True)
        found: dict[Source, list[Hypothesis]] = {}

        def search_batch(batch: Sequence[Source]) -> None:
            limits = [math.ceil(2 * habits.length_ratio * (len(ids) - prompt)) + _SPARE_TOKENS for ids in batch]
            found.update(zip(batch, search(Ragged.from_rows(batch), limits), strict=True))
            if progress:
                progress(len(found) / len(ordered))

        engine.crew.map(search_batch, list(_batches(ordered, size)))
        return found

    def _assemble(
        self, parts: Sequence[str | Sentence], found: dict[Source, list[Hypothesis]], n: int
    ) -> list[Translation]:
        """The `n` best ways to pick a translation for each sentence. A text scores its sentences' mean."""
        if len(parts) == 1 and isinstance(parts[0], Sentence):
            return self._candidates(parts[0], found[tuple(parts[0].ids)], n)
        options = [
            self._candidates(part, found[tuple(part.ids)], n) if isinstance(part, Sentence) else part for part in parts
        ]
        results = []
        for text, picks in best_ways(options, n).items():
            chosen = [own[pick] for own, pick in zip(options, picks, strict=True) if not isinstance(own, str)]
            score = sum(option.score for option in chosen) / max(len(chosen), 1)
            results.append(Translation(text, score, math.fsum(option.log_probability for option in chosen)))
        return results

    def _candidates(self, sentence: Sentence, hypotheses: list[Hypothesis], n: int) -> list[Translation]:
        """Up to `n` that read differently, since one text can be spelt in several runs of subwords."""
        candidates: dict[str, Translation] = {}
        for hypothesis in hypotheses:
            text = self._pipeline.render(sentence, hypothesis.tokens)
            candidates.setdefault(text, Translation(text, hypothesis.score, hypothesis.total))
            if len(candidates) == n:
                break
        return list(candidates.values()) or [Translation(sentence.masked.whole, 0.0, 0.0)]


def _start_engine(model: Model, tuning: Tuning | None, threads: int) -> _Engine:
    network, pipeline, device = model.network.eval(), model.pipeline, model.network.device
    if tuning:
        precision = choose_precision(tuning.precision, network)
        usually_narrows = precision == "int8" and model.manifest.settings.shortlist
        narrows = usually_narrows if tuning.shortlist is None else tuning.shortlist
        network = tune(network, precision, model.shortlist if narrows else None)
    doubles = model.manifest.habits.doubles
    guard = Guard(
        pipeline.target_tokens, pipeline.slot_ids, doubles, pipeline.inner_ids, device, pipeline.unwritable_ids
    )
    crew = Crew(threads if device.type == "cpu" else 1, lends_to_torch=computes_in_torch(network))
    return _Engine(network, LogLinear([(1.0, network), (1.0, guard)]), crew)


def _batches(longest_first: Sequence[Source], size: int) -> Iterator[Sequence[Source]]:
    """Capped by tokens too, so that the memory needed does not depend on what the input happens to hold."""
    start = 0
    while start < len(longest_first):
        count = max(1, size * _USUAL_LENGTH // max(len(longest_first[start]), _USUAL_LENGTH))
        yield longest_first[start : start + count]
        start += count
