"""Tuning the hybrid in a folder, a pass at a time, and at the end choosing what is to translate."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.data.dataset import Dataset, prepare_development
from dragoman.engines.base import TuningJob
from dragoman.engines.hybrid.features.likelihood import CountedSpec
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.fold_tuning import tune_on_folds
from dragoman.engines.hybrid.folder import PHRASES, HybridState, current_settings, read_hybrid_manifest, read_state
from dragoman.engines.hybrid.loader import load_features
from dragoman.engines.hybrid.selection import choose, is_gain, judge_phrases
from dragoman.engines.hybrid.settings import PASSES, HybridSettings, Pass, UseSettings
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.hybrid.tuning import tune_reranking, tune_search
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.engines.phrase.training import can_tune
from dragoman.formats.languages import base_language
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.store.locks import updating
from dragoman.store.manifest import write_json
from dragoman.text.characters import has_letters
from dragoman.text.sentences import split_sentences
from dragoman.tuning.mert import FEWEST_PAIRS, TuningSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuner:
    """It changes `state`, and writes nothing."""

    folder: Path
    state: HybridState
    settings: HybridSettings
    data: Dataset
    precision: str | None
    seed: int
    threads: int

    def tune(self, name: Pass, budget: Budget, corpus: TrainingContext | None = None) -> None:
        """The earlier passes are tuned already. Given the `corpus`, the decoder's weights are tuned on its folds."""
        state = self.state
        settings, rounds = self.settings.up_to(name), budget.steps or self.settings.tuning_rounds
        earlier = {way: own for way, own in state.weights.items() if PASSES.index(way) < PASSES.index(name)}
        phrases = read_phrase_model(self.folder / PHRASES)
        features = load_features(self.folder, settings.needed, phrases, self.precision)
        hybrid = Hybrid(phrases, settings, features, earlier)
        if name == "nbest":
            self._rerank_and_choose(hybrid, budget, tunes=bool(rounds) and can_tune(self.data))
            return
        if name == "decoder" and corpus and rounds:
            hybrid = tune_on_folds(corpus, hybrid, rounds, budget)
        if name not in hybrid.weights or any(map(_needs_development_pairs, settings.applied(name))):
            rounds *= can_tune(self.data)
            options: dict[str, Any] = {"rounds": rounds, "seed": self.seed, "threads": self.threads}
            hybrid = tune_search(hybrid, name, self._sentence_pairs(hybrid), **options, budget=budget)
        state.weights = state.weights | {name: hybrid.weights[name]}

    def _sentence_pairs(self, hybrid: Hybrid) -> list[Pair]:
        """Text is translated a sentence at a time, so a pair is taken apart if its sides have equally many."""
        run, pairs = hybrid.phrases.manifest.run, list[Pair]()
        languages = [None if run.pretokenized else base_language(own) for own in (run.source, run.target)]
        for pair in self.data.development:
            sources, targets = (
                [*filter(has_letters, split_sentences(*own))] for own in zip(pair, languages, strict=True)
            )
            pairs += zip(sources, targets, strict=True) if len(sources) == len(targets) > 1 else [pair]
        return pairs

    def _rerank_and_choose(self, hybrid: Hybrid, budget: Budget, *, tunes: bool) -> None:
        state, pairs = self.state, self._sentence_pairs(hybrid)
        hybrid, judged = tune_reranking(hybrid, pairs, tunes=tunes, threads=self.threads, budget=budget)
        state.weights, state.reranks = dict(hybrid.weights), True
        if state.changes or not read_hybrid_manifest(self.folder).chooses:  # the user has said what to use
            return
        if len(self.settings.passes) > 1 and not is_gain(judged.counts["hybrid"], judged.first_pass):
            logger.info("Reranking gains too little to be worth its time, so the hybrid goes without it.")
            judged.counts["hybrid"], state.reranks = judged.first_pass, False
            del state.weights["nbest"]
        judged.counts["phrase"] = judge_phrases(hybrid, judged, self.threads)
        state.chosen, state.dev_bleu = choose(judged.counts, trusted=can_tune(self.data))


class _RetuningSettings(UseSettings, TuningSettings):
    """The settings that `tune` may change."""


def retune_hybrid(folder: Path, job: TuningJob) -> None:
    """Fit new weights, and perhaps apply each feature in another way. Nothing changes until every pass is tuned."""
    manifest = read_hybrid_manifest(folder)
    manifest.run.require_languages(job.options.source, job.options.target)
    pairs = prepare_development(job.read_corpora(manifest.run.direction), manifest.settings)
    if len(pairs) < FEWEST_PAIRS:
        raise DragomanError(f"A hybrid's weights need {FEWEST_PAIRS} pairs to be tuned on, and there are {len(pairs)}.")
    overrides = job.overrides.parse(_RetuningSettings).model_dump(exclude_unset=True)
    with updating(folder, job.output) as destination:
        state = read_state(folder)
        changes = state.changes | {name: value for name, value in overrides.items() if name in UseSettings.model_fields}
        state = HybridState(chosen="hybrid", changes=changes, done=state.done, budget=state.budget)
        update = {"tuning_rounds": TuningSettings().tuning_rounds} | overrides
        settings = current_settings(folder, state).model_copy(update=update)
        settings.require_sense()
        if missing := [name for name in settings.needed if name not in state.done]:
            raise DragomanError(f"{folder} has no trained `{missing[0]}`. Set it when training.")
        tuner = Tuner(folder, state, settings, Dataset([], pairs), "auto", job.seed, job.options.hardware.threads)
        passes: list[Pass] = ["decoder", *(name for name in settings.passes if name != "decoder")]
        for position, name in enumerate(passes):
            tuner.tune(name, job.budget.portion(1 / (len(passes) - position)))
        write_json(destination / FEATURE_WEIGHTS, state)


def _needs_development_pairs(feature: str) -> bool:
    """Tell whether the folds of the training corpus leave a feature's weight open."""
    return not isinstance(FEATURES[feature], CountedSpec) and not FEATURES[feature].trains_for_bleu
