"""A hybrid in memory: the passes that translate a sentence, each with its features and its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.translator import COPIES, Translator
from dragoman.features.recurrent import RecurrentFeature, SplitByOrder
from dragoman.phrase.decoder import Decoder
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import NgramFeature, PhraseFeature, Sources, WordPenalty
from dragoman.phrase.rescoring import Rescoring
from dragoman.systems.hybrid.pool import COVER, FIRST_PASS, FLUENCY, LEXICAL, ORIGIN, WORDS, Pool
from dragoman.systems.hybrid.settings import NAMES, HybridSettings, Pass, Way
from dragoman.systems.hybrid.translator_feature import TranslatorFeature
from dragoman.systems.phrase.model import NamedWeights, PhraseModel, TuningState, in_a_row
from dragoman.text.glossary import Glossary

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
    proposer: Translator | None = None
    """Makes the pooled candidates in place of the forward translator, when that is given options of its own."""

    def with_weights(self, name: Pass, weights: NamedWeights) -> "Hybrid":
        return replace(self, weights={**self.weights, name: weights})

    def with_glossary(self, glossary: Glossary) -> "Hybrid":
        if isinstance(forward := self.features.get("forward"), TranslatorFeature):
            forward.translator.use_glossary(glossary)
        return replace(self, phrases=self.phrases.with_glossary(glossary))

    def applied(self, way: Way) -> dict[str, PhraseFeature[Any]]:
        """By their weights' names."""
        features = {NAMES[name]: self.features[name] for name in self.settings.applied(way)}
        if self.settings.split_by_order and isinstance(network := features.get(NAMES["rnn"]), RecurrentFeature):
            del features[NAMES["rnn"]]
            features = {BY_ORDER: SplitByOrder(self.phrases.tables.language_model, network), **features}
        return features

    def neutral_weights(self, name: Pass) -> NamedWeights:
        """With which a pass changes nothing."""
        own = {key: [0.0] * feature.width for key, feature in self.applied(name).items()}
        if name != "decoder":
            pooled = {key: [0.0, 0.0] for key in (LEXICAL, COVER, ORIGIN) if name == "nbest" and self.settings.pooled}
            return {FIRST_PASS: [1.0], WORDS: [0.0], FLUENCY: [0.0], **pooled, **own}
        weights = dict(self.phrases.state.weights)
        if not self.settings.phrase_probabilities:
            weights[PHRASE_SCORES] = [0.0] * len(weights[PHRASE_SCORES])
        copies = weights.pop(COPIES)
        return {**weights, **own, COPIES: copies}

    def free_weights(self, like: NamedWeights) -> Array:
        """Whether tuning may change each."""
        fixed = {COPIES, *([] if self.settings.phrase_probabilities else [PHRASE_SCORES])}
        return np.concatenate([[name not in fixed] * len(own) for name, own in like.items()])

    def weights_of(self, name: Pass) -> NamedWeights:
        return self.weights.get(name) or self.neutral_weights(name)

    def weights_by_order(self) -> tuple[Array, Array]:
        """All the weight that the n-gram model's score has where each length matched, and that of the network's."""
        counted, learnt = np.zeros((2, self.phrases.tables.language_model.order))
        for name in dict.fromkeys(["decoder", *self.settings.passes]):
            weights = self.weights_of(name)
            scale, own = weights.get(FIRST_PASS, [1])[0], np.reshape(weights.get(BY_ORDER, [0, 0]), (2, -1))
            counted = scale * counted + weights["LM0" if name == "decoder" else FLUENCY][0] + own[0]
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
        first_pass = found.values @ in_a_row(self.weights_of("decoder"))
        return np.column_stack([first_pass, *map(found.force, self._in_lattices)])

    def pool(self, sources: Sources, beam: int | None, n: int) -> tuple[Pool, Array, list[Any]]:
        """The candidates of the last pass, their values [candidates, weights], and their links.

        `beam` is the network's if that searches too, and otherwise the decoder's.
        """
        pooled, others = self.settings.pooled, []
        found = self.search(sources, None if pooled else beam, max(n, self.settings.rescored))
        if self.settings.applied("decoder") or self.settings.applied("lattice"):  # search knew only the winners' states
            last: Pass = "lattice" if self.settings.applied("lattice") else "decoder"
            found = replace(found, totals=self.values(found) @ in_a_row(self.weights_of(last)))
        if pooled:
            forward = self.features["forward"]
            assert isinstance(forward, TranslatorFeature)
            texts = [sentence.masked.whole for sentence in sources.sentences]
            proposer = self.proposer or forward.translator
            lists = proposer.nbest(texts, min(pooled, beam or pooled), beam=beam or pooled)
            others = [[one.text for one in own] for own in lists]
        pool = Pool.of(self.phrases, sources, found, others)
        values, links = pool.weigh(self.applied("nbest"), foreign=bool(pooled))
        return pool, np.column_stack(list(values.values())), links.to_lists()

    @cached_property
    def _in_lattices(self) -> list[PhraseFeature[Any]]:
        return [WordPenalty(), NgramFeature(self.phrases.tables.language_model), *self.applied("lattice").values()]
