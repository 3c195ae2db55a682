"""Tuning the hybrid in a folder, a pass at a time, and at the end choosing what is to translate."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.data.dataset import Dataset, prepare_development
from dragoman.engines.base import TuningJob
from dragoman.engines.hybrid.features.likelihood import NgramSpec
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.fold_tuning import tune_on_folds
from dragoman.engines.hybrid.folder import (
    PHRASES,
    HybridState,
    current_settings,
    read_hybrid_manifest,
    read_hybrid_state,
)
from dragoman.engines.hybrid.loader import load_features
from dragoman.engines.hybrid.selection import MIN_CHANCE_OF_GAIN, choose_system
from dragoman.engines.hybrid.settings import PASSES, HybridSettings, IntegrationSettings, Pass
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.hybrid.tuning import tune_reranking, tune_search
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.engines.phrase.training import can_tune
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.formats.languages import base_language
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.store.locks import updating
from dragoman.store.manifest import write_json
from dragoman.text.characters import has_letters
from dragoman.text.sentences import split_sentences
from dragoman.tuning.reranking import bootstrap_win_rate
from dragoman.tuning.settings import MIN_TUNING_PAIRS, TuningSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuner:
    """Tunes the passes of the hybrid in `folder`. It records the results in `state`, and writes no file."""

    folder: Path
    state: HybridState
    settings: HybridSettings
    data: Dataset
    precision: str | None
    seed: int
    threads: int

    def tune(self, pass_name: Pass, budget: Budget, fold_context: TrainingContext | None = None) -> None:
        """Tune one pass, after the earlier ones. With a `fold_context`, the decoder is tuned on the corpus's folds."""
        settings = self.settings.up_to(pass_name)
        rounds = budget.steps or settings.tuning_rounds
        earlier_passes = PASSES[: PASSES.index(pass_name)]
        earlier_weights = {name: weights for name, weights in self.state.weights.items() if name in earlier_passes}
        phrases = read_phrase_model(self.folder / PHRASES)
        features = load_features(self.folder, settings.required_features, phrases, self.precision)
        hybrid = Hybrid(phrases, settings, features, earlier_weights)
        if pass_name == "nbest":
            self._rerank_and_choose(hybrid, budget, tunes=bool(rounds) and can_tune(self.data))
            return
        if pass_name == "decoder" and fold_context and rounds:
            hybrid = tune_on_folds(fold_context, hybrid, rounds, budget)
        specs = [FEATURES[name] for name in settings.features_in(pass_name)]
        folds_suffice = all(isinstance(spec, NgramSpec) or spec.trains_for_bleu for spec in specs)
        if pass_name not in hybrid.weights or not folds_suffice:
            hybrid = tune_search(
                hybrid,
                pass_name,
                self._sentence_pairs(hybrid),
                rounds=rounds if can_tune(self.data) else 0,
                seed=self.seed,
                threads=self.threads,
                budget=budget,
            )
        self.state.weights = self.state.weights | {pass_name: hybrid.weights[pass_name]}

    def _sentence_pairs(self, hybrid: Hybrid) -> list[Pair]:
        """Return the development pairs, split into sentences as in translation where both sides have equally many."""
        run = hybrid.phrases.manifest.run
        source_language = None if run.pretokenized else base_language(run.source)
        target_language = None if run.pretokenized else base_language(run.target)
        pairs: list[Pair] = []
        for source, target in self.data.development:
            sources = list(filter(has_letters, split_sentences(source, source_language)))
            targets = list(filter(has_letters, split_sentences(target, target_language)))
            if len(sources) == len(targets) > 1:
                pairs.extend(zip(sources, targets, strict=True))
            else:
                pairs.append((source, target))
        return pairs

    def _rerank_and_choose(self, hybrid: Hybrid, budget: Budget, *, tunes: bool) -> None:
        """Tune the n-best pass. Then, unless the user has said what to use, choose the system that translates."""
        state = self.state
        pairs = self._sentence_pairs(hybrid)
        hybrid, comparison = tune_reranking(hybrid, pairs, tunes=tunes, threads=self.threads, budget=budget)
        state.weights = dict(hybrid.weights)
        state.reranks = True
        if state.changes or not read_hybrid_manifest(self.folder).chooses:
            return
        counts = comparison.counts
        has_earlier_pass = len(self.settings.passes) > 1
        chance = bootstrap_win_rate(counts["hybrid"], comparison.before_reranking, hybrid.metric)
        if has_earlier_pass and chance < MIN_CHANCE_OF_GAIN:
            logger.info("Reranking gains too little to be worth its time, so the hybrid goes without it.")
            counts["hybrid"] = comparison.before_reranking
            state.reranks = False
            del state.weights["nbest"]
        phrase_translator = PhraseTranslator(hybrid.phrases, threads=self.threads)
        texts = phrase_translator.translate(sentence.masked.whole for sentence in comparison.sentences)
        counts["phrase"] = hybrid.metric.count(texts, comparison.references, np.arange(len(texts)))
        state.chosen, state.dev_bleu = choose_system(counts, hybrid.metric, enough_pairs=can_tune(self.data))


class _RetuningSettings(IntegrationSettings, TuningSettings):
    """The settings that `tune` may change."""


def retune_hybrid(folder: Path, job: TuningJob) -> None:
    """Fit new weights, and perhaps change the integration modes. Nothing changes until every pass is tuned."""
    manifest = read_hybrid_manifest(folder)
    manifest.run.require_languages(job.options.source, job.options.target)
    pairs = prepare_development(job.read_corpora(manifest.run.direction), manifest.settings)
    if len(pairs) < MIN_TUNING_PAIRS:
        raise DragomanError(
            f"A hybrid's weights need {MIN_TUNING_PAIRS} pairs to be tuned on, and there are {len(pairs)}."
        )
    requested = job.overrides.parse(_RetuningSettings)
    with updating(folder, job.output) as destination:
        state = read_hybrid_state(folder)
        changes = state.changes | requested.model_dump(
            include=set(IntegrationSettings.model_fields), exclude_unset=True
        )
        state = HybridState(chosen="hybrid", changes=changes, done=state.done, budget=state.budget)
        update = requested.model_dump(exclude_unset=True) | {"tuning_rounds": requested.tuning_rounds}
        settings = current_settings(folder, state).model_copy(update=update)
        settings.require_consistent()
        if missing := [name for name in settings.required_features if name not in state.done]:
            raise DragomanError(f"{folder} has no trained `{missing[0]}`. Set it when training.")
        tuner = Tuner(folder, state, settings, Dataset([], pairs), "auto", job.seed, job.options.hardware.threads)
        passes: list[Pass] = ["decoder", *(name for name in settings.passes if name != "decoder")]
        for position, name in enumerate(passes):
            tuner.tune(name, job.budget.portion(1 / (len(passes) - position)))
        write_json(destination / FEATURE_WEIGHTS, state)
