"""A hybrid in memory: the passes that translate a sentence, each with its features and its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.engines.hybrid.features.folds import SHARPNESS
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.features.translator import TranslatorFeature
from dragoman.engines.hybrid.settings import FORWARD, HybridSettings, IntegrationMode, Pass
from dragoman.engines.phrase.model import PhraseModel, TuningState
from dragoman.engines.phrase.pool import (
    FIRST_PASS,
    LEXICAL,
    LM_SCORE,
    ORIGIN,
    PHRASE_COVERAGE,
    WORD_PENALTY,
    CandidatePool,
)
from dragoman.features.recurrent import RecurrentFeature, SplitByOrder
from dragoman.phrase.decoder import Decoder
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import NgramFeature, PhraseFeature, Sources, WordPenalty
from dragoman.phrase.rescoring import Rescoring
from dragoman.translators.segments import SearchRequest, Segment, SegmentTranslator
from dragoman.tuning.metric import Metric
from dragoman.tuning.weights import NamedWeights, feature_names, weigh

BY_ORDER = "ByOrder0"
_PHRASE_SCORES = "TranslationModel0"


@dataclass(frozen=True, eq=False)
class Hybrid:
    """A log-linear model in up to three passes: decoding, lattice rescoring and n-best rescoring.

    A later pass weighs the score of the one before, the length and the n-gram model again, and its own features.
    """

    phrases: PhraseModel
    settings: HybridSettings
    features: Mapping[str, PhraseFeature[Any]]
    """The loaded features, by the names of their settings."""
    weights: Mapping[Pass, NamedWeights]
    """The weights of the passes that have been tuned."""
    pool_translator: SegmentTranslator | None = None
    """What makes the pooled candidates in place of the forward translator, when that is given options of its own."""

    def with_weights(self, pass_name: Pass, weights: NamedWeights) -> "Hybrid":
        """Return the hybrid that has these weights for one pass."""
        return replace(self, weights={**self.weights, pass_name: weights})

    def features_in(self, mode: IntegrationMode) -> dict[str, PhraseFeature[Any]]:
        """Return the features that have this integration mode, by the names of their weights."""
        features = {FEATURES[name].weight_name: self.features[name] for name in self.settings.features_in(mode)}
        rnn_name = FEATURES["rnn"].weight_name
        rnn = features.get(rnn_name)
        if self.settings.split_by_order and isinstance(rnn, RecurrentFeature):
            del features[rnn_name]
            features = {BY_ORDER: SplitByOrder(self.phrases.tables.language_model, rnn), **features}
        return features

    def neutral_weights(self, pass_name: Pass) -> NamedWeights:
        """Return the weights with which a pass changes nothing."""
        zero_weights = {name: [0.0] * feature.width for name, feature in self.features_in(pass_name).items()}
        if pass_name != "decoder":
            has_pool = pass_name == "nbest" and self.settings.pooled
            pool_weights = {name: [0.0, 0.0] for name in (LEXICAL, PHRASE_COVERAGE, ORIGIN)} if has_pool else {}
            return {FIRST_PASS: [1.0], WORD_PENALTY: [0.0], LM_SCORE: [0.0], **pool_weights, **zero_weights}
        weights = dict(self.phrases.state.weights)
        if not self.settings.phrase_probabilities:
            weights[_PHRASE_SCORES] = [0.0] * len(weights[_PHRASE_SCORES])
        unknown_word_weight = weights.pop(UNKNOWN_WORD_PENALTY)  # the decoder expects it last
        return {**weights, **zero_weights, UNKNOWN_WORD_PENALTY: unknown_word_weight}

    def trained_weights(self, pass_name: Pass) -> NamedWeights:
        """Return the weights that a pass's features were trained for BLEU at, for those that were."""
        return {
            FEATURES[name].weight_name: [1 / SHARPNESS] * self.features[name].width
            for name in self.settings.features_in(pass_name)
            if FEATURES[name].trains_for_bleu
        }

    def tunable_mask(self, weights: NamedWeights) -> Array:
        """Return for each of the flattened `weights` whether tuning may change it."""
        fixed = {UNKNOWN_WORD_PENALTY}
        if not self.settings.phrase_probabilities:
            fixed.add(_PHRASE_SCORES)
        return np.array([name not in fixed for name in feature_names(weights)])

    def weights_of(self, pass_name: Pass) -> NamedWeights:
        """Return the tuned weights of a pass, or else its neutral ones."""
        return self.weights.get(pass_name) or self.neutral_weights(pass_name)

    def weights_by_order(self) -> tuple[Array, Array]:
        """Return the n-gram model's weight and the RNN's, over all the passes, for each order that can match."""
        ngram_weights, rnn_weights = np.zeros((2, self.phrases.tables.language_model.order))
        for pass_name in dict.fromkeys(["decoder", *self.settings.passes]):
            weights = self.weights_of(pass_name)
            scale = weights.get(FIRST_PASS, [1])[0]
            lm_weight = weights["LM0" if pass_name == "decoder" else LM_SCORE][0]
            split_ngram, split_rnn = np.reshape(weights.get(BY_ORDER, [0, 0]), (2, -1))
            ngram_weights = scale * ngram_weights + lm_weight + split_ngram
            rnn_weights = scale * rnn_weights + split_rnn
        return ngram_weights, rnn_weights

    @property
    def metric(self) -> Metric:
        """The metric that the passes are tuned for."""
        return Metric.of(self.settings, self.phrases.pipeline.rules)

    @cached_property
    def model(self) -> PhraseModel:
        """The phrase-based model, with the features that are in its decoder."""
        features = list(self.features_in("decoder").values())
        update = {"distortion_limit": self.phrases.manifest.settings.distortion_limit}  # the corpus may have chosen it
        settings = self.settings.model_copy(update=update | ({"beam": self.settings.feature_beam} if features else {}))
        return replace(
            self.phrases,
            manifest=self.phrases.manifest.model_copy(update={"settings": settings}),
            tables=replace(self.phrases.tables, features=[*self.phrases.tables.features, *features]),
            state=TuningState(weights=self.weights_of("decoder")),
        )

    @cached_property
    def _decoder(self) -> Decoder:
        return self.model.decoder()

    @cached_property
    def _lattice_features(self) -> list[PhraseFeature[Any]]:
        return [WordPenalty(), NgramFeature(self.phrases.tables.language_model), *self.features_in("lattice").values()]

    def search(self, sources: Sources, beam: int | None, n: int) -> Derivations:
        """Decode, rescore the lattices if that pass changes anything, and return the `n` best derivations of each."""
        rescoring = None
        if self.settings.features_in("lattice"):
            (scale,), *weights = map(np.array, self.weights_of("lattice").values())
            if scale != 1 or np.concatenate(weights).any():
                weighted_features = list(zip(self._lattice_features, weights, strict=True))
                rescoring = Rescoring(
                    scale, weighted_features, self.settings.lattice_states, self.settings.lattice_gain
                )
        return self._decoder.search(sources, beam or self.model.manifest.settings.beam, n, rescoring)

    def feature_values(self, derivations: Derivations) -> Array:
        """Return the feature values [derivations, weights] of the last pass of `search`."""
        if not self.settings.features_in("lattice"):
            return derivations.values
        first_pass = weigh(derivations.values, self.weights_of("decoder"))
        return np.column_stack([first_pass, *map(derivations.force, self._lattice_features)])

    def pool_candidates(self, sources: Sources, beam: int | None, n: int) -> tuple[CandidatePool, Array, list[Any]]:
        """Return the candidates of the n-best pass, their feature values [candidates, weights], and their links.

        `beam` is the network's if that searches too, and otherwise the decoder's.
        """
        settings = self.settings
        derivations = self.search(sources, None if settings.pooled else beam, max(n, settings.rescored))
        if settings.features_in("decoder") or settings.features_in("lattice"):
            # The search's scores are approximate, since recombination kept only the winners' states.
            last_pass: Pass = "lattice" if settings.features_in("lattice") else "decoder"
            totals = weigh(self.feature_values(derivations), self.weights_of(last_pass))
            derivations = replace(derivations, totals=totals)
        network_texts = []
        if settings.pooled:
            forward = self.features[FORWARD]
            assert isinstance(forward, TranslatorFeature)
            segments = [Segment(sentence.masked.whole, sentence.glossary) for sentence in sources.sentences]
            network_beam = beam or settings.pooled
            request = SearchRequest(min(settings.pooled, network_beam), network_beam)
            nbest_lists = (self.pool_translator or forward.translator).translate_segments(segments, request)
            network_texts = [[translation.text for translation in nbest] for nbest in nbest_lists]
        pool = CandidatePool.of(self.phrases, sources, derivations, network_texts)
        values, links = pool.feature_values(self.features_in("nbest"), foreign=bool(settings.pooled))
        return pool, np.column_stack(list(values.values())), links.to_lists()
