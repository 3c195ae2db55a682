"""A network, its text pipeline and search, assembled into a translator."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.translator import Translation, Translator
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.transformer import build_transformer
from dragoman.nn.hardware import choose_device, torch_threads, tune_memory
from dragoman.nn.tensor_files import load_tensors, read_notes
from dragoman.search.beam import BeamSearch, Hypothesis
from dragoman.search.guard import Guard
from dragoman.search.log_linear import LogLinear
from dragoman.systems.folder import WEIGHTS, Manifest, read_manifest, read_pipeline
from dragoman.systems.settings import MAX_BEAM
from dragoman.text.pipeline import Sentence, TextPipeline
from dragoman.text.sentences import join_translations
from dragoman.text.subwords import SLOT_IDS
from dragoman.training.batches import group_by_length, take

MAX_SCORED_TOKENS = 2048  # attention is quadratic, and a given pair cannot be cut into pieces
_TOKENS_SCORED_AT_ONCE = 2000
_HYPOTHESES_AT_ONCE = {"cpu": 320, "cuda": 2560}
_SPARE_TOKENS = 4  # a translation may be this much longer than twice the usual


class NeuralTranslator(Translator):
    def __init__(
        self,
        manifest: Manifest,
        pipeline: TextPipeline,
        network: EncoderDecoder,
        *,
        batch_size: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.source, self.target = manifest.run.source, manifest.run.target
        self.pretokenized = manifest.run.pretokenized
        self._manifest, self._pipeline, self._network = manifest, pipeline, network.eval()
        self._batch_size, self._threads = batch_size, threads
        self._device = network.output_weight.device
        subwords = pipeline.subwords
        guard = Guard(subwords.target_tokens, SLOT_IDS, manifest.habits.doubles, subwords.inner_ids, self._device)
        self._scorer = LogLinear([(1.0, network), (1.0, guard)])

    @classmethod
    def load(cls, folder: Path, *, device: str | None, batch_size: int | None, threads: int | None) -> Self:
        tune_memory()
        return cls(*_read_model(folder, choose_device(device)), batch_size=batch_size, threads=threads)

    def nbest(self, texts: Iterable[str], n: int, *, beam: int | None = None) -> list[list[Translation]]:
        beam = self._manifest.settings.beam if beam is None else beam
        if not (1 <= n <= MAX_BEAM and 1 <= beam <= MAX_BEAM):
            raise DragomanError(f"The beam and the length of an n-best list must be from 1 to {MAX_BEAM}.")
        segmented = [self._pipeline.segment(text, self._manifest.habits.longest_source) for text in _many(texts)]
        sources = {tuple(part.ids) for parts in segmented for part in parts if isinstance(part, Sentence)}
        with torch_threads(self._threads):
            found = dict(self._search(sorted(sources, key=lambda ids: (len(ids), ids)), max(beam, n)))
        return [self._assemble(parts, found, n) for parts in segmented]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        sources, targets = _many(sources), _many(targets)
        if len(sources) != len(targets):
            raise DragomanError(f"There are {len(sources)} sources but {len(targets)} targets to score.")
        pairs = list(map(self._pipeline.encode_pair, sources, targets))
        for number, pair in enumerate(pairs, 1):
            if max(map(len, pair)) > MAX_SCORED_TOKENS:
                raise DragomanError(f"Pair {number} is over the limit of {MAX_SCORED_TOKENS} subwords. Split it.")
        examples = tuple(Ragged.from_rows([pair[side] for pair in pairs]) for side in (0, 1))
        scores = torch.zeros(len(pairs))
        with torch.no_grad(), torch_threads(self._threads):
            for rows in group_by_length(examples, _TOKENS_SCORED_AT_ONCE):
                scores[torch.from_numpy(rows)] = self._network.force(*take(examples, rows)).cpu()
        return scores.tolist()

    def _search(self, sources: list[tuple[int, ...]], beam: int) -> Iterator[tuple[tuple[int, ...], list[Hypothesis]]]:
        search = BeamSearch(self._scorer, self._device, beam, self._manifest.settings.length_penalty)
        size = self._batch_size or max(1, _HYPOTHESES_AT_ONCE[self._device.type] // beam)
        for start in range(0, len(sources), size):
            batch = sources[start : start + size]
            limits = [math.ceil(2 * self._manifest.habits.length_ratio * len(ids)) + _SPARE_TOKENS for ids in batch]
            yield from zip(batch, search(Ragged.from_rows(batch), limits), strict=True)

    def _assemble(
        self, parts: Sequence[str | Sentence], found: dict[tuple[int, ...], list[Hypothesis]], n: int
    ) -> list[Translation]:
        """The `n` best ways to pick a translation for each sentence. A text scores its sentences' mean."""
        translated = [isinstance(part, Sentence) for part in parts]
        options = [
            self._candidates(part, found[tuple(part.ids)], n)
            if isinstance(part, Sentence)
            else [Translation(part, 0, 0)]
            for part in parts
        ]
        results: dict[str, Translation] = {}
        for picks in _best_picks([[option.score for option in own] for own in options], n):
            chosen = [own[picks.get(index, 0)] for index, own in enumerate(options)]
            text = join_translations([option.text for option in chosen], translated)
            score = sum(option.score for option in chosen) / max(sum(translated), 1)
            results.setdefault(text, Translation(text, score, math.fsum(option.log_probability for option in chosen)))
        return list(results.values())

    def _candidates(self, sentence: Sentence, hypotheses: list[Hypothesis], n: int) -> list[Translation]:
        """Up to `n` that read differently, since one text can be spelt in several runs of subwords."""
        candidates: dict[str, Translation] = {}
        for hypothesis in hypotheses:
            text = self._pipeline.render(sentence, hypothesis.tokens)
            candidates.setdefault(text, Translation(text, hypothesis.score, hypothesis.total))
            if len(candidates) == n:
                break
        return list(candidates.values()) or [Translation(sentence.masked.whole, 0.0, 0.0)]


def build_network(manifest: Manifest, pipeline: TextPipeline, device: torch.device) -> EncoderDecoder:
    """With the initial weights of the run's seed. The caller's own random state is left alone."""
    subwords = pipeline.subwords
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(manifest.run.seed)
        return build_transformer(manifest.settings, len(subwords.vocabulary), subwords.target_tokens).to(device)


def describe(folder: Path) -> dict[str, Any]:
    """What `dragoman info` shows. The whole model is loaded, so this also checks it."""
    manifest, pipeline, network = _read_model(folder, torch.device("cpu"))
    return {
        "format": manifest.dragoman_format,
        "architecture": manifest.architecture,
        **manifest.run.model_dump(include={"source", "target", "pretokenized", "seed"}),
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "vocabulary": len(pipeline.subwords.vocabulary),
        "training": {"pairs": manifest.training_pairs, **read_notes(folder / WEIGHTS)},
        "settings": manifest.settings.model_dump(),
    }


def _read_model(folder: Path, device: torch.device) -> tuple[Manifest, TextPipeline, EncoderDecoder]:
    manifest = read_manifest(folder)
    pipeline = read_pipeline(folder, manifest.run)
    network = build_network(manifest, pipeline, device)
    load_tensors(folder / WEIGHTS, network.state_dict())
    return manifest, pipeline, network


def _best_picks(scores: list[list[float]], n: int) -> list[dict[int, int]]:
    """The `n` best ways to pick from each descending list. A list left out of a way gives its first."""
    best: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    for index, own in enumerate(scores):
        changed = [
            (loss + own[0] - own[rank], {**picks, index: rank})
            for place, (loss, picks) in enumerate(best, 1)
            for rank in range(1, min(len(own), n // place))  # place × (rank + 1) ways are at least as good
        ]
        best = heapq.nsmallest(n, best + changed, key=lambda way: way[0])
    return [picks for _, picks in best]


def _many(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("Expected a list of texts. Put a single one in a list: [text].")
    return list(texts)
