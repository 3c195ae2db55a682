"""A neural model, any that are joined to it, and search, assembled into a translator."""

import math
import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np
import regex

from dragoman.core.kernels import Array
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import Attention, Translation
from dragoman.core.vocabulary import UNK
from dragoman.engines.base import NeuralOptions
from dragoman.engines.neural.attention import FINE_UNITS, align_by_attention, word_attention
from dragoman.engines.neural.ensemble import Ensemble
from dragoman.engines.neural.guides import guide_by_learnt
from dragoman.engines.neural.sessions.options import InferenceOptions, SearchOptions, SearchResult
from dragoman.engines.neural.sessions.session import InferenceSession
from dragoman.engines.neural.stored import StoredModel
from dragoman.engines.neural.terms import enforce_terms
from dragoman.engines.neural.unknown_words import replace_unknown
from dragoman.nn.allocator import release_free_memory
from dragoman.search.beam_kernels import Hypothesis
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.characters import CHUNK
from dragoman.text.identification import is_in_another_language
from dragoman.text.pipeline import Sentence
from dragoman.translators.segments import SearchRequest, Segment, SegmentTranslator, checked_texts
from dragoman.translators.sentences import Candidate

_MAX_PREFIX_TOKENS = 512
# It is finite, since it is weighed and summed. A blind guess costs under 15 a token.
_WORST_LOG_PROBABILITY = -40.0 * _MAX_PREFIX_TOKENS


class NeuralTranslator(SegmentTranslator):
    """The translator of the neural engine."""

    averages_scores = True

    def __init__(
        self,
        model: StoredModel,
        inference: InferenceOptions,
        options: NeuralOptions | None = None,
        ensemble: Ensemble | None = None,
        *,
        batch_size: int | None = None,
        threads: int,
    ) -> None:
        super().__init__(model.manifest.run, model.pipeline, model.manifest.habits.longest_source)
        ensemble = ensemble or Ensemble()
        self.weights = ensemble.weights
        self._feature_names = ensemble.names if ensemble.members else ()
        self._options = options or NeuralOptions()
        self._settings = model.manifest.settings
        length_penalty = self._options.length_penalty
        self._length_penalty = self._settings.length_penalty if length_penalty is None else length_penalty
        self._dictionary = model.dictionary
        self.session = InferenceSession(model, ensemble.members, inference, threads, batch_size)
        self.has_alternatives = self._options.search is None
        self._lock = threading.Lock()
        self._sentences_sampled = 0

    def warm_up(self) -> None:
        self.session.search([(*self.pipeline.prompt_ids, UNK)], SearchOptions(self.weights, 1, 1, self._length_penalty))
        release_free_memory()

    def translate_sentences(self, sentences: Sequence[Sentence], request: SearchRequest) -> list[list[Candidate]]:
        """Return n-best lists of distinct texts. Several runs of subwords can spell one, so a list may be short."""
        results = self._search(sentences, request)
        hypotheses = [
            (row, hypothesis)
            for row, result in enumerate(results)
            for hypothesis in result.hypotheses[: 1 if request.n == 1 else None]
        ]
        rendered = self._render([(sentences[row], hypothesis) for row, hypothesis in hypotheses], request.details)
        by_text: list[dict[str, Candidate]] = [{} for _ in sentences]
        for (row, hypothesis), (translation, attention) in zip(hypotheses, rendered, strict=True):
            _, exact, describe = results[row]
            surprise = max(-hypothesis.log_probability, 0)
            signals = {"surprise": surprise / (len(translation.text) + 1), "total_surprise": math.log1p(surprise)}
            translation = replace(
                translation, exact=exact, signals=signals | (describe(hypothesis.tokens) if describe else {})
            )
            tokens = (attention.sources, attention.targets) if attention else None
            by_text[row].setdefault(translation.text, Candidate(translation, tokens))
        return [
            list(candidates.values())[: request.n] or [Candidate(Translation(sentence.masked.filled, 0.0, 0.0))]
            for sentence, candidates in zip(sentences, by_text, strict=True)
        ]

    def empty_translation(self, request: SearchRequest) -> Translation:
        features = dict.fromkeys(self._feature_names if request.details else (), (0.0,))
        return Translation("", 0.0, 0.0, features, exact=True if isinstance(self._options.search, Exact) else None)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        scores_by_model = self.session.force(self._encode_scored(sources, targets))
        return [math.fsum(map(operator.mul, scores.tolist(), self.weights)) for scores in scores_by_model]

    def score_prefixes(self, sources: Sequence[str], targets: Sequence[str]) -> Array:
        """Return [pairs, 2]: the log-probability of each target as a beginning, and of an end after it.

        The work is quadratic, so a pair far longer than any that the network has seen gets the worst score instead.
        """
        pairs: list[tuple[list[int], list[int]]] = []
        for source, group in groupby(zip(sources, targets, strict=True), itemgetter(0)):
            pairs += self.pipeline.encode_translations(source, map(itemgetter(1), group))
        short_enough = np.flatnonzero([max(map(len, pair)) <= _MAX_PREFIX_TOKENS for pair in pairs])
        scores = np.tile([_WORST_LOG_PROBABILITY, 0.0], (len(pairs), 1))
        if len(short_enough):
            scores[short_enough] = self.session.force_prefixes([pairs[row] for row in short_enough])
        return scores

    def knows(self, word: str) -> bool:
        """A pretrained network has read more than its subwords show."""
        return not isinstance(self.pipeline, BpePipeline) or self.pipeline.knows_in_any_case(word)

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        pipeline = self.pipeline
        if not isinstance(pipeline, BpePipeline) or not pipeline.languages.words:
            return None
        return sum(is_in_another_language(text, pipeline.target, pipeline.languages.words) for text in translations)

    def attention(self, text: str, *, beam: int | None = None) -> list[Attention]:
        sentences = [part for part in self.split(Segment(checked_texts([text])[0])) if isinstance(part, Sentence)]
        results = zip(sentences, self._search(sentences, SearchRequest(beam=beam)), strict=True)
        best = [(sentence, result.hypotheses[0]) for sentence, result in results if result.hypotheses]
        return [attention for _, attention in self._render(best, details=True, units=CHUNK) if attention]

    def _search(self, sentences: Sequence[Sentence], request: SearchRequest) -> list[SearchResult]:
        """Decode the sentences, with their terms. A source that recurs is searched once, but sampled each time."""
        sources = [tuple(sentence.ids) for sentence in sentences]
        search_options = self._search_options(request)
        if isinstance(search_options.method, Sampling):
            with self._lock:
                search_options = replace(search_options, first_sentence_number=self._sentences_sampled)
                self._sentences_sampled += len(sources)
            results = self.session.search(sources, search_options, request.progress)
        elif self._adviser and any(sentence.hints is not None for sentence in sentences) and not search_options.method:
            guidance = guide_by_learnt(self.pipeline, sentences, self._adviser)
            results = self.session.search(sources, replace(search_options, guidance=guidance), request.progress)
        else:
            distinct = list(set(sources))
            distinct_results = self.session.search(distinct, search_options, request.progress)
            by_source = dict(zip(distinct, distinct_results, strict=True))
            results = [by_source[source] for source in sources]
        return enforce_terms(self.session, self.pipeline, sentences, results, search_options)

    def _search_options(self, request: SearchRequest) -> SearchOptions:
        beam = request.beam or self._settings.beam
        return SearchOptions(self.weights, beam, request.n, self._length_penalty, self._options.search)

    def _render(
        self, hypotheses: Sequence[tuple[Sentence, Hypothesis]], details: bool, units: regex.Pattern[str] = FINE_UNITS
    ) -> Iterator[tuple[Translation, Attention | None]]:
        """Turn hypotheses into text. Attention takes a further pass, and is given only with `details`."""
        pipeline = self.pipeline
        pairs = [(sentence.ids, hypothesis.tokens) for sentence, hypothesis in hypotheses]
        attentions = iter(self.session.attention([pair for pair in pairs if details or UNK in pair[1]]))
        scores_by_model = iter(self.session.force(pairs) if details and self._feature_names else ())
        for sentence, (tokens, log_probability, score) in hypotheses:
            if not details and UNK not in tokens:
                yield Translation(pipeline.render(sentence, tokens), score, log_probability), None
                continue
            weights = next(attentions)
            source_tokens = pipeline.source_spellings(sentence)
            target_tokens = pipeline.target_spellings(tokens)
            if UNK in tokens:
                method = self._options.unknown or "dictionary"
                target_tokens = replace_unknown(source_tokens, target_tokens, weights, self._dictionary, method)
            text = pipeline.join(sentence, target_tokens) if UNK in tokens else pipeline.render(sentence, tokens)
            if not details:
                yield Translation(text, score, log_probability), None
                continue
            values = next(scores_by_model).tolist() if self._feature_names else []
            features = {name: (value,) for name, value in zip(self._feature_names, values, strict=True)}
            attention = word_attention(sentence.masked, text, source_tokens, target_tokens, weights, units)
            yield Translation(text, score, log_probability, features, align_by_attention(attention)), attention
