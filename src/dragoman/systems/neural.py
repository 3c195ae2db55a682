"""A model, any that are joined to it, and search, assembled into a translator."""

import dataclasses
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch

from dragoman.core.allocator import release_free_memory
from dragoman.core.methods import Exact, Sampling
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.core.vocabulary import UNK
from dragoman.search.beam import Hypothesis
from dragoman.systems.assembly import best_ways, check_search, encode_scored, join_links, listed
from dragoman.systems.attention import Attention, attention_of_words
from dragoman.systems.engine import Engine, Found, Query, Tuning
from dragoman.systems.ensemble import ALONE, Ensemble
from dragoman.systems.model import Model
from dragoman.systems.terms import with_terms
from dragoman.systems.unknown_words import replace_unknown
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.glossary import Glossary
from dragoman.text.identification import is_in_another_language
from dragoman.text.pipeline import Sentence

Parts = Sequence[str | Sentence]

_LONGEST_WEIGHED = 512  # tokens
# It is finite, since it is weighed and summed. A blind guess costs under 15 a token.
_WORST_LOG_PROBABILITY = -40.0 * _LONGEST_WEIGHED


@dataclass(frozen=True)
class Decoding:
    method: Sampling | Exact | None = None
    """Beam search, if None."""
    length_penalty: float | None = None
    unknown: str = "dictionary"
    """What a model of whole words writes for one that it lacks."""


class _Candidate(NamedTuple):
    """For one sentence."""

    translation: Translation
    attention: Attention | None = None


class NeuralTranslator(Translator):
    def __init__(
        self,
        model: Model,
        tuning: Tuning | None,
        decoding: Decoding | None = None,
        ensemble: Ensemble = ALONE,
        *,
        batch_size: int | None = None,
        threads: int | None = None,
    ) -> None:
        """Tuning takes the networks apart, at the first use. With none, they run as they are."""
        self._manifest, self._pipeline, run = model.manifest, model.pipeline, model.manifest.run
        self.source, self.target, self.pretokenized = run.source, run.target, run.pretokenized
        self._decoding, self._dictionary = decoding or Decoding(), model.dictionary
        penalty = self._decoding.length_penalty
        self.length_penalty = model.manifest.settings.length_penalty if penalty is None else penalty
        self.weights, self._feature_names = ensemble.weights, ensemble.names
        threads = threads or torch.get_num_threads()
        self._parts: Engine | partial[Engine] = partial(Engine, model, ensemble.others, tuning, threads, batch_size)
        self._lock, self._sentences_sampled = threading.Lock(), 0

    def warm_up(self) -> None:
        """Pack the weights and load the kernels now, instead of with the first text."""
        self._engine().search([(*self._pipeline.prompt_ids, UNK)], Query(self.weights, 1, 1, self.length_penalty))
        release_free_memory()

    def use_glossary(self, glossary: Glossary) -> None:
        """The tuning must have no shortlist, which might lack a term's subwords."""
        self._pipeline.glossary = glossary

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        segmented = list(map(self._segment, texts := listed(texts)))
        found = iter(self._translate(segmented, n, beam, progress, details))
        return [self._assemble(text, parts, found, n, details) for text, parts in zip(texts, segmented, strict=True)]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        forced, weights = self._engine().force(encode_scored(self._pipeline, sources, targets)), self.weights
        return [math.fsum(map(float.__mul__, values.tolist(), weights)) for values in forced]

    def score_open(self, sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
        """[pairs, 2]: the log-probability of each target as a beginning, and of an end after it.

        The work is quadratic, so a pair far longer than any that the network has seen gets the worst score instead.
        """
        pairs: list[tuple[list[int], list[int]]] = []
        for source, own in groupby(zip(sources, targets, strict=True), itemgetter(0)):
            pairs += self._pipeline.encode_translations(source, map(itemgetter(1), own))
        usable = np.flatnonzero([max(map(len, pair)) <= _LONGEST_WEIGHED for pair in pairs])
        values = np.tile([_WORST_LOG_PROBABILITY, 0.0], (len(pairs), 1))
        if len(usable):
            values[usable] = torch.stack(self._engine().force_open([pairs[row] for row in usable])).numpy()
        return values

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        if not isinstance(pipeline := self._pipeline, BpePipeline) or not (words := pipeline.languages.words):
            return None
        return sum(is_in_another_language(text, pipeline.target, words) for text in translations)

    def attention(self, text: str, *, beam: int | None = None) -> list[Attention]:
        """Of each sentence of `text` and its translation."""
        found = self._translate([self._segment(text)], 1, beam, None, details=True)
        return [best.attention for (best,) in found if best.attention]

    def _engine(self) -> Engine:
        with self._lock:
            if isinstance(self._parts, partial):
                self._parts = self._parts()
            return self._parts

    def _segment(self, text: str) -> Parts:
        return self._pipeline.segment(text, self._manifest.habits.longest_source)

    def _translate(
        self, segmented: Sequence[Parts], n: int, beam: int | None, progress: Progress | None, details: bool
    ) -> list[list[_Candidate]]:
        """For each sentence, up to `n` that read differently: one text can be spelt in several runs of subwords."""
        beam = self._manifest.settings.beam if beam is None else beam
        check_search(n, beam)
        sentences = [part for parts in segmented for part in parts if isinstance(part, Sentence)]
        query = Query(self.weights, beam, n, self.length_penalty, self._decoding.method)
        found = self._search([tuple(sentence.ids) for sentence in sentences], query, progress)
        found = (
            with_terms(self._engine(), self._pipeline, sentences, found, query) if self._pipeline.glossary else found
        )
        wanted = [(row, one) for row, own in enumerate(found) for one in own.hypotheses[: 1 if n == 1 else None]]
        candidates: list[dict[str, _Candidate]] = [{} for _ in sentences]
        written = self._write([(sentences[row], hypothesis, found[row].exact) for row, hypothesis in wanted], details)
        for (row, _), candidate in zip(wanted, written, strict=True):
            candidates[row].setdefault(candidate.translation.text, candidate)
        return [
            list(own.values())[:n] or [_Candidate(Translation(sentence.masked.filled, 0.0, 0.0))]
            for sentence, own in zip(sentences, candidates, strict=True)
        ]

    def _search(self, sources: list[tuple[int, ...]], query: Query, progress: Progress | None) -> list[Found]:
        """A source that recurs is searched once, but sampled each time."""
        if isinstance(query.method, Sampling):
            with self._lock:
                first, self._sentences_sampled = self._sentences_sampled, self._sentences_sampled + len(sources)
            return self._engine().search(sources, dataclasses.replace(query, first_number=first), progress)
        distinct = list(set(sources))
        found = dict(zip(distinct, self._engine().search(distinct, query, progress), strict=True))
        return [found[source] for source in sources]

    def _write(self, found: list[tuple[Sentence, Hypothesis, bool | None]], details: bool) -> Iterator[_Candidate]:
        pairs = [(sentence.ids, hypothesis.tokens) for sentence, hypothesis, _ in found]
        attended = iter(self._engine().attend([pair for pair in pairs if details or UNK in pair[1]]))
        forced = iter(self._engine().force(pairs) if details and len(self.weights) > 1 else ())
        for sentence, (tokens, total, score), exact in found:
            if not details and UNK not in tokens:
                yield _Candidate(Translation(self._pipeline.render(sentence, tokens), score, total, exact=exact))
                continue
            weights, pipeline = next(attended).numpy(), self._pipeline
            read, written = pipeline.source_spellings(sentence), pipeline.target_spellings(tokens)
            if UNK in tokens:
                written = replace_unknown(read, written, weights, self._dictionary, self._decoding.unknown)
            text = pipeline.join(sentence, written) if UNK in tokens else pipeline.render(sentence, tokens)
            values = next(forced, torch.zeros(0)).tolist()
            features = {name: (value,) for name, value in zip(self._feature_names, values, strict=False)}
            attention = attention_of_words(sentence.masked, text, read, written, weights) if details else None
            yield _Candidate(Translation(text, score, total, features, exact=exact), attention)

    def _assemble(
        self, source: str, parts: Parts, found: Iterator[list[_Candidate]], n: int, details: bool
    ) -> list[Translation]:
        """The `n` best ways to pick a translation for each sentence. A text scores its sentences' mean."""
        options = [part if isinstance(part, str) else next(found) for part in parts]
        ranked = [own if isinstance(own, str) else [one.translation for one in own] for own in options]
        if len(ranked) == 1 and not isinstance(ranked[0], str) and not details:
            return ranked[0]
        results = []
        for text, picks in best_ways(ranked, n).items():
            picked = [own if isinstance(own, str) else own[pick] for own, pick in zip(options, picks, strict=True)]
            chosen = [one.translation for one in picked if not isinstance(one, str)]
            score, total = sum(one.score for one in chosen), math.fsum(one.log_probability for one in chosen)
            names = self._feature_names if details and len(self.weights) > 1 else ()
            features = {name: (math.fsum(one.features.get(name, [0])[0] for one in chosen),) for name in names}
            linked = (one if isinstance(one, str) else _linked(one) for one in picked)
            links = tuple(join_links(source, text, linked)) if details else ()
            exact = all(one.exact for one in chosen) if isinstance(self._decoding.method, Exact) else None
            results.append(Translation(text, score / max(len(chosen), 1), total, features, links, exact))
        return results


def _linked(candidate: _Candidate) -> str | tuple[list[str], list[str], list[tuple[int, int]]]:
    attention = candidate.attention
    return (attention.sources, attention.targets, attention.links) if attention else candidate.translation.text
