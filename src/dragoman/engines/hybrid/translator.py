"""The translator of the hybrid engine."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.translator import Translation
from dragoman.engines.hybrid.features.translator import TranslatorFeature
from dragoman.engines.hybrid.settings import FORWARD
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.memory.adviser import Adviser
from dragoman.phrase.features import Sources
from dragoman.translators.sentences import Candidate
from dragoman.tuning.weights import name_values, weigh

_MAX_SENTENCE_LENGTH = 100  # words; each candidate costs a network the square of its length


class HybridTranslator(PhraseTranslator):
    """A phrase-based translator that runs all of a hybrid's passes. Its candidates have the last pass's features."""

    def __init__(self, hybrid: Hybrid, *, batch_size: int | None = None, threads: int) -> None:
        super().__init__(hybrid.model, batch_size=batch_size, threads=threads)
        self.max_length = _MAX_SENTENCE_LENGTH
        self._last_pass = (hybrid.settings.passes or ["decoder"])[-1]
        self._weights = hybrid.weights_of(self._last_pass)
        self._forward = hybrid.features.get(FORWARD)
        self._hybrid = hybrid
        self._phrases_alone = PhraseTranslator(hybrid.phrases, threads=threads)
        features = [feature for feature in hybrid.features.values() if isinstance(feature, TranslatorFeature)]
        self._networks = [*(feature.translator for feature in features), *filter(None, [hybrid.pool_translator])]

    def protect(self, patterns: Sequence[str]) -> None:
        super().protect(patterns)
        for network in self._networks:
            network.protect(patterns)

    def take_advice(self, adviser: Adviser) -> None:
        super().take_advice(adviser)
        if isinstance(self._forward, TranslatorFeature):
            (self._hybrid.pool_translator or self._forward.translator).take_advice(adviser)

    def associate_words(self, pairs: Sequence[Pair]) -> list[Array]:
        return self._phrases_alone.associate_words(pairs)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        if isinstance(self._forward, TranslatorFeature):
            return self._forward.translator.score(sources, targets)
        return super().score(sources, targets)

    def _decode(self, sources: Sources, beam: int | None, n: int) -> Iterable[tuple[int, Candidate]]:
        hybrid = self._hybrid
        if self._last_pass == "nbest":
            return self._rerank(hybrid, sources, beam, n)
        derivations = hybrid.search(sources, beam, n)
        values = hybrid.feature_values(derivations)
        derivations = replace(derivations, totals=weigh(values, self._weights))
        candidates = self._candidates(sources, derivations, values)
        return sorted(candidates, key=lambda numbered: -numbered[1].translation.score)

    def _rerank(self, hybrid: Hybrid, sources: Sources, beam: int | None, n: int) -> Iterator[tuple[int, Candidate]]:
        """Yield the `n` best of each sentence's pool by the weights of the n-best pass, with the sentence's index."""
        pool, values, links = hybrid.pool_candidates(sources, beam, n)
        totals = weigh(values, self._weights)
        sentences = pool.sentences
        ranked = np.lexsort((-totals, sentences))
        ranks = np.arange(len(ranked)) - np.searchsorted(sentences, sentences)
        for row in ranked[ranks < n].tolist():
            entry = pool.entries[row]
            sentence = sources.sentences[entry.sentence]
            source_tokens = self.pipeline.pieces(sentence)
            if entry.score is None:  # only the network found it
                _, target_tokens = self.pipeline.read_translation(sentence, entry.text)
            else:
                target_tokens = self.pipeline.spell(entry.ids, source_tokens)
            total = float(totals[row])
            features = name_values(self._weights, values[row])
            translation = Translation(entry.text, total, total, features, tuple(map(tuple, links[row])))
            yield entry.sentence, Candidate(translation, (source_tokens, target_tokens))
