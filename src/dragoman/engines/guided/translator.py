"""The translator of the guided engine."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.engines.base import NeuralOptions
from dragoman.engines.guided.domain import Domain
from dragoman.engines.guided.folder import GuidedState
from dragoman.engines.guided.guides import Suggester, Suggestions
from dragoman.engines.guided.pool import Pool, Pooler
from dragoman.engines.neural.ensemble import Ensemble
from dragoman.engines.neural.sessions.options import DomainShortlist, InferenceOptions, SearchOptions, SearchResult
from dragoman.engines.neural.stored import StoredModel
from dragoman.engines.neural.terms import enforce_terms
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.engines.phrase.model import PhraseModel
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.memory.adviser import Adviser
from dragoman.memory.store import TranslationMemory
from dragoman.search.beam_kernels import Hypothesis
from dragoman.search.guidance import Guidance, pack_guides
from dragoman.text.pipeline import Sentence
from dragoman.translators.confidence import character_ngrams, overlap
from dragoman.translators.segments import SearchRequest, Segment
from dragoman.translators.sentences import Candidate
from dragoman.tuning.weights import flatten

_TOKENS_PER_GROUP = 3000  # their guides and pools are in memory together
_MAX_SHORTLISTED_SHARE = 0.5
_MAX_UNSEEN_SHARE_FOR_SHORTLIST = 0.01  # with more, the corpus is too small to show what its translations need


class _Route(IntEnum):
    """How a sentence is searched. Only those that go the same way can share a batch."""

    BASE = 0
    WHOLE_VOCABULARY = 1
    SHORTLIST = 2


@dataclass(frozen=True)
class GuidedModel:
    """A network with all that guides it, but for the memory."""

    network: StoredModel
    phrases: PhraseModel
    domain: Domain
    state: GuidedState


class GuidedTranslator(NeuralTranslator):
    """A neural translator whose beam search is guided, and whose candidates are then reranked with the guides."""

    alignment_allowance = PhraseTranslator.alignment_allowance

    def __init__(
        self,
        model: GuidedModel,
        inference: InferenceOptions,
        options: NeuralOptions | None = None,
        ensemble: Ensemble | None = None,
        *,
        load_base: Callable[[], NeuralTranslator] | None = None,
        batch_size: int | None = None,
        threads: int,
    ) -> None:
        """`load_base` gives the network as it was before fine-tuning. It is called when a sentence first needs that."""
        super().__init__(model.network, inference, options, ensemble, batch_size=batch_size, threads=threads)
        self.state = model.state
        self.domain = model.domain
        phrase_translator = PhraseTranslator(model.phrases, threads=1)
        phrase_translator.always_aligns = False
        self.suggester = Suggester(phrase_translator, (), model.state.settings)
        self._phrases = model.phrases
        # A pretrained network is slow to score further candidates, and never prefers them.
        self._pools_suggestions = not model.network.manifest.family
        self._load_base = cache(load_base) if load_base and model.state.settings.base_for_strangers else None
        self._base_lock = threading.Lock()

    def consult(self, memory: TranslationMemory) -> None:
        self.suggester = replace(self.suggester, memories=(memory, *self.suggester.memories))

    def take_advice(self, adviser: Adviser) -> None:
        super().take_advice(adviser)
        self.suggester.phrases.take_advice(adviser)
        self.suggester = replace(self.suggester, adviser=adviser)

    def associate_words(self, pairs: Sequence[Pair]) -> list[Array]:
        return self.suggester.phrases.associate_words(pairs)

    def knows(self, word: str) -> bool:
        return self.suggester.phrases.knows(word)

    def protect(self, patterns: Sequence[str]) -> None:
        super().protect(patterns)
        self.suggester.phrases.protect(patterns)

    def warm_up(self) -> None:
        super().warm_up()
        self._search([self.pipeline.whole("a")], SearchRequest(beam=1))

    def segment_lattices(self, segment: Segment, beam: int | None) -> Iterator[dict[str, Any]]:
        return self.suggester.phrases.segment_lattices(segment, beam)

    def translate_sentences(self, sentences: Sequence[Sentence], request: SearchRequest) -> list[list[Candidate]]:
        """Translate with guidance, but leave those of another domain to the base, which has forgotten nothing."""
        routes = list(map(self._route, sentences))
        groups = _group_alike(sentences, routes)
        done = [0.0] * len(groups)

        def translate_group(number: int) -> list[list[Candidate]]:
            def report(share: float) -> None:
                done[number] = share * len(rows)
                if request.progress:
                    request.progress(sum(done) / len(sentences))

            rows = groups[number]
            translator = self._prepare_base() if routes[rows[0]] == _Route.BASE else self
            group = [sentences[row] for row in rows]
            return NeuralTranslator.translate_sentences(translator, group, replace(request, progress=report))

        nbest_lists = chain.from_iterable(self.session.overlap(translate_group, range(len(groups))))
        by_row = dict(zip(chain.from_iterable(groups), nbest_lists, strict=True))
        return [by_row[row] for row in range(len(sentences))]

    def guide(self, sentences: Sequence[Sentence]) -> tuple[list[Suggestions], Guidance]:
        """Return what the phrases and the memories suggest for each sentence, and the guidance that this makes."""
        suggestions = self.suggester.suggest(self.pipeline, sentences)
        guides = [
            pack_guides(suggested.as_guides(sentence))
            for sentence, suggested in zip(sentences, suggestions, strict=True)
        ]
        return suggestions, Guidance(guides, self.domain.language_model, flatten(self.state.guidance))

    def pool(
        self,
        sentences: Sequence[Sentence],
        suggestions: Sequence[Suggestions],
        guidance: Guidance,
        request: SearchRequest,
    ) -> Pool:
        """Search under `guidance`, and pool the whole beam with the best suggestions."""
        options = self._guided_options(sentences, guidance, request)
        options = replace(options, nbest=max(options.beam, request.n))
        results = self.session.search([sentence.ids for sentence in sentences], options, request.progress)
        return Pooler(self.session, self.pipeline, self._phrases, self._pools_suggestions).pool(
            sentences, suggestions, guidance, results
        )

    def _guided_options(
        self, sentences: Sequence[Sentence], guidance: Guidance, request: SearchRequest
    ) -> SearchOptions:
        """A longer n-best list or a wider beam that is asked for is not pruned."""
        settings = self.state.settings
        options = self._search_options(request)
        is_plain = request.n == 1 and options.beam <= self._settings.beam
        is_suited = np.array(list(map(self._suits_shortlist, sentences)))
        shortlist = None if self._shortlisted_tokens is None else DomainShortlist(self._shortlisted_tokens, is_suited)
        threshold = settings.beam_threshold if is_plain else math.inf
        return replace(options, guidance=guidance, threshold=threshold, shortlist=shortlist, drafts=settings.drafts)

    @cached_property
    def _shortlisted_tokens(self) -> Array | None:
        """The tokens that the corpus's targets have, unless those are most of the vocabulary."""
        tokens = np.arange(self.pipeline.target_tokens)
        is_listed = self.domain.language_model.in_vocabulary(tokens) | np.isin(tokens, self.pipeline.placeholder_ids)
        return tokens[is_listed] if is_listed.mean() <= _MAX_SHORTLISTED_SHARE else None

    def _suits_shortlist(self, sentence: Sentence) -> bool:
        if self._shortlisted_tokens is None or self.state.unseen_share > _MAX_UNSEEN_SHARE_FOR_SHORTLIST:
            return False
        return bool(self.domain.is_seen[sentence.ids[len(self.pipeline.prompt_ids) :]].all())

    def _route(self, sentence: Sentence) -> _Route:
        source = sentence.ids[len(self.pipeline.prompt_ids) :]
        is_stranger = self._load_base and self.domain.is_stranger(source, self.state.unseen_share)
        if is_stranger and not self.suggester.has_close_match(sentence):
            return _Route.BASE
        return _Route.SHORTLIST if self._suits_shortlist(sentence) else _Route.WHOLE_VOCABULARY

    def _prepare_base(self) -> NeuralTranslator:
        assert self._load_base
        with self._base_lock:
            base = self._load_base()
        if self._adviser:
            base.take_advice(self._adviser)
        return base

    def _search(self, sentences: Sequence[Sentence], request: SearchRequest) -> list[SearchResult]:
        """A sentence that recurs is searched once. Greedy search is not reranked, since it is meant to be quick."""
        keys = [(*sentence.ids, sentence.masked.whole, sentence.glossary) for sentence in sentences]
        distinct = dict(zip(keys, sentences, strict=True))
        if not distinct:
            return []
        searched = list(distinct.values())
        suggestions, guidance = self.guide(searched)
        options = self._search_options(request)
        if self.state.reranking and options.beam > 1:
            results = self._rerank(searched, self.pool(searched, suggestions, guidance, request))
        else:
            sources = [sentence.ids for sentence in searched]
            results = self.session.search(sources, self._guided_options(searched, guidance, request), request.progress)
        results = enforce_terms(self.session, self.pipeline, searched, results, options)
        by_key = {
            key: result._replace(describe=partial(self._describe, distinct[key], suggested))
            for key, result, suggested in zip(distinct, results, suggestions, strict=True)
        }
        return [by_key[key] for key in keys]

    def _describe(self, sentence: Sentence, suggested: Suggestions, tokens: Sequence[int]) -> dict[str, float]:
        """Return how far the phrases, the matches and the corpus's n-grams bear a hypothesis out."""
        scores, _ = self.domain.language_model.score_words(Ragged.from_rows([tokens]))
        source = sentence.ids[len(self.pipeline.prompt_ids) :]
        best_phrases = suggested.phrases[0].tokens if suggested.phrases else []
        texts = ("".join(self.pipeline.target_spellings(side)) for side in (tokens, best_phrases))
        matched = {bigram for match in suggested.matches for bigram in pairwise([BOS, *match.tokens, EOS])}
        return {
            "phrase_agreement": overlap(*map(character_ngrams, texts)),
            "phrase_margin": max(suggested.phrases[-1].score, -3) if suggested.phrases else 0,
            "ngrams": float(scores.mean()),
            "likely_ngrams": float(np.exp(scores).mean()),
            "in_matches": sum(bigram in matched for bigram in pairwise([BOS, *tokens, EOS])) / (len(tokens) + 1),
            "unseen": 1 - float(self.domain.is_seen[source].mean()),
        }

    def _rerank(self, sentences: Sequence[Sentence], pool: Pool) -> list[SearchResult]:
        """Order each sentence's pool by the weights of reranking."""
        totals = np.hstack([pool.features[name] for name in self.state.reranking]) @ flatten(self.state.reranking)
        results = [SearchResult([]) for _ in sentences]
        for place in np.argsort(-totals, kind="stable").tolist():
            hypothesis = Hypothesis(pool.tokens[place], float(pool.log_probabilities[place]), float(totals[place]))
            results[pool.sentences[place]].hypotheses.append(hypothesis)
        return results


def _group_alike(sentences: Sequence[Sentence], routes: Sequence[_Route]) -> list[list[int]]:
    """Return the rows of groups whose sentences have one route and about one length, and so end together."""
    order = sorted(range(len(sentences)), key=lambda row: (routes[row], -len(sentences[row].ids), sentences[row].ids))
    groups: list[list[int]] = []
    tokens = 0
    for row in order:
        if not groups or routes[row] != routes[groups[-1][0]] or tokens >= _TOKENS_PER_GROUP:
            groups.append([])
            tokens = 0
        groups[-1].append(row)
        tokens += len(sentences[row].ids)
    return groups
