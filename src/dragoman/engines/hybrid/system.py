"""A hybrid in memory: the passes that translate a sentence, each with its features and its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.features.translator import TranslatorFeature
from dragoman.engines.hybrid.settings import HybridSettings, IntegrationMode, Pass
from dragoman.engines.phrase.model import PhraseModel, TuningState
from dragoman.engines.phrase.pool import COVER, FIRST_PASS, LEXICAL, LM_SCORE, ORIGIN, WORD_PENALTY, Pool
from dragoman.features.recurrent import RecurrentFeature, SplitByOrder
from dragoman.phrase.decoder import Decoder
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import NgramFeature, PhraseFeature, Sources, WordPenalty
from dragoman.phrase.rescoring import Rescoring
from dragoman.text.glossary import Glossary
from dragoman.translators.segments import SearchRequest, Segment, SegmentTranslator
from dragoman.tuning.weights import NamedWeights, feature_names, flatten

BY_ORDER, PHRASE_SCORES = "ByOrder0", "TranslationModel0"


@dataclass(frozen=True, eq=False)
class Hybrid:
    """A later pass weighs the score of the one before, the length and the n-gram model again, and its own features."""

    phrases: PhraseModel
    settings: HybridSettings
    features: Mapping[str, PhraseFeature[Any]]
    """By their settings' names."""
    weights: Mapping[Pass, NamedWeights]
    """Of the passes that have been tuned."""
    proposer: SegmentTranslator | None = None
    """Makes the pooled candidates in place of the forward translator, when that is given options of its own."""

    def with_weights(self, name: Pass, weights: NamedWeights) -> "Hybrid":
        return replace(self, weights={**self.weights, name: weights})

    def with_terms(self, glossary: Glossary | None) -> "Hybrid":
        """Return the hybrid whose decoder can write the terms of `glossary`."""
        return replace(self, phrases=self.phrases.with_terms(glossary)) if glossary else self

    def applied(self, way: IntegrationMode) -> dict[str, PhraseFeature[Any]]:
        """By their weights' names."""
        features = {FEATURES[name].weight_name: self.features[name] for name in self.settings.applied(way)}
        if self.settings.split_by_order and isinstance(
            network := features.get(FEATURES["rnn"].weight_name), RecurrentFeature
        ):
            del features[FEATURES["rnn"].weight_name]
            features = {BY_ORDER: SplitByOrder(self.phrases.tables.language_model, network), **features}
        return features

    def neutral_weights(self, name: Pass) -> NamedWeights:
        """With which a pass changes nothing."""
        own = {key: [0.0] * feature.width for key, feature in self.applied(name).items()}
        if name != "decoder":
            pooled = {key: [0.0, 0.0] for key in (LEXICAL, COVER, ORIGIN) if name == "nbest" and self.settings.pooled}
            return {FIRST_PASS: [1.0], WORD_PENALTY: [0.0], LM_SCORE: [0.0], **pooled, **own}
        weights = dict(self.phrases.state.weights)
        if not self.settings.phrase_probabilities:
            weights[PHRASE_SCORES] = [0.0] * len(weights[PHRASE_SCORES])
        copies = weights.pop(UNKNOWN_WORD_PENALTY)
        return {**weights, **own, UNKNOWN_WORD_PENALTY: copies}

    def free_weights(self, like: NamedWeights) -> Array:
        """Whether tuning may change each."""
        fixed = {UNKNOWN_WORD_PENALTY, *([] if self.settings.phrase_probabilities else [PHRASE_SCORES])}
        return np.array([name not in fixed for name in feature_names(like)])

    def weights_of(self, name: Pass) -> NamedWeights:
        return self.weights.get(name) or self.neutral_weights(name)

    def weights_by_order(self) -> tuple[Array, Array]:
        """All the weight that the n-gram model's score has where each length matched, and that of the network's."""
        counted, learnt = np.zeros((2, self.phrases.tables.language_model.order))
        for name in dict.fromkeys(["decoder", *self.settings.passes]):
            weights = self.weights_of(name)
            scale, own = weights.get(FIRST_PASS, [1])[0], np.reshape(weights.get(BY_ORDER, [0, 0]), (2, -1))
            counted = scale * counted + weights["LM0" if name == "decoder" else LM_SCORE][0] + own[0]
            learnt = scale * learnt + own[1]
        return counted, learnt

    @cached_property
    def model(self) -> PhraseModel:
        """The phrase-based model, with the features that are in its decoder."""
        phrases, features = self.phrases, list(self.applied("decoder").values())
        settings = self.settings.model_copy(update={"beam": self.settings.feature_beam} if features else {})
        manifest = phrases.manifest.model_copy(update={"settings": settings})
        tables = replace(phrases.tables, features=features)
        return replace(phrases, manifest=manifest, tables=tables, state=TuningState(weights=self.weights_of("decoder")))

    @cached_property
    def _decoder(self) -> Decoder:
        return self.model.decoder()

    def search(self, sources: Sources, beam: int | None, n: int) -> Derivations:
        """The decoder's pass, and that over its lattices."""
        rescoring = None
        if self.settings.applied("lattice"):
            (scale,), *weights = map(np.array, self.weights_of("lattice").values())
            if scale != 1 or np.concatenate(weights).any():
                weighted = list(zip(self._in_lattices, weights, strict=True))
                rescoring = Rescoring(scale, weighted, self.settings.lattice_states)
        return self._decoder.search(sources, beam or self.model.manifest.settings.beam, n, rescoring)

    def values(self, found: Derivations) -> Array:
        """[derivations, weights] of the last pass of `search`."""
        if not self.settings.applied("lattice"):
            return found.values
        first_pass = found.values @ flatten(self.weights_of("decoder"))
        return np.column_stack([first_pass, *map(found.force, self._in_lattices)])

    def pool(self, sources: Sources, beam: int | None, n: int) -> tuple[Pool, Array, list[Any]]:
        """The candidates of the last pass, their values [candidates, weights], and their links.

        `beam` is the network's if that searches too, and otherwise the decoder's.
        """
        pooled, others = self.settings.pooled, []
        found = self.search(sources, None if pooled else beam, max(n, self.settings.rescored))
        if self.settings.applied("decoder") or self.settings.applied("lattice"):  # search knew only the winners' states
            last: Pass = "lattice" if self.settings.applied("lattice") else "decoder"
            found = replace(found, totals=self.values(found) @ flatten(self.weights_of(last)))
        if pooled:
            forward = self.features["forward"]
            assert isinstance(forward, TranslatorFeature)
            segments = [Segment(sentence.masked.whole, sentence.glossary) for sentence in sources.sentences]
            proposer = self.proposer or forward.translator
            lists = proposer.translate_segments(segments, SearchRequest(min(pooled, beam or pooled), beam or pooled))
            others = [[one.text for one in own] for own in lists]
        pool = Pool.of(self.phrases, sources, found, others)
        values, links = pool.weigh(self.applied("nbest"), foreign=bool(pooled))
        return pool, np.column_stack(list(values.values())), links.to_lists()

    @cached_property
    def _in_lattices(self) -> list[PhraseFeature[Any]]:
        return [WordPenalty(), NgramFeature(self.phrases.tables.language_model), *self.applied("lattice").values()]
