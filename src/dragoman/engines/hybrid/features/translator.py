"""A neural translator as a feature of the phrase decoder. It reads text, so its subwords may be any."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext, feature_precision, part_run
from dragoman.engines.hybrid.folder import copy_part
from dragoman.engines.hybrid.settings import FORWARD, REVERSE
from dragoman.engines.neural.sessions.options import InferenceOptions
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.stored import read_stored_model
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.engines.phrase.model import PhraseModel
from dragoman.engines.phrase.translator import resolve_placeholders
from dragoman.engines.registry import KINDS, network_of
from dragoman.phrase.features import Extended, Phrases, Sources
from dragoman.store.locks import claim
from dragoman.text.word_pipeline import WordPipeline

logger = logging.getLogger(__name__)

_Prefix = tuple[int, tuple[int, ...], bool]
"""A partial translation: the index of its sentence, its words, and whether it is finished."""


@dataclass
class _PrefixCache:
    """The partial translations of a batch that have been scored. A state is an index into `prefixes` and `scores`."""

    sources: Sources
    prefixes: list[_Prefix]
    scores: list[float]
    states: dict[_Prefix, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TranslatorFeature:
    """A `PhraseFeature` whose value is a neural translator's log-probability.

    A phrase is worth what it adds to the score of the text so far, so the sum is right however subwords regroup.
    """

    translator: NeuralTranslator
    pipeline: WordPipeline
    reverse: bool
    width = 1

    def start(self, sources: Ragged) -> tuple[_PrefixCache, Array]:
        assert isinstance(sources, Sources)
        empty_prefixes: list[_Prefix] = [(sentence, (), False) for sentence in range(len(sources))]
        return _PrefixCache(sources, empty_prefixes, [0.0] * len(sources)), np.arange(len(sources))

    def estimate(self, memory: _PrefixCache, phrases: Phrases) -> Array:
        """Return zeros: out of context, a phrase would be scored as a mistranslation of the sentence's first words."""
        return np.zeros((len(phrases), 1))

    def extend(self, memory: _PrefixCache, states: Array, phrases: Phrases, closing: Array) -> Extended:
        signatures = np.zeros_like(states)
        if phrases.texts is not None:
            values = self._score(memory.sources, phrases.sentences, phrases.texts, closing)
            return Extended(values[:, None], states, signatures)

        first_new = len(memory.prefixes)
        new_states = []
        phrase_words = resolve_placeholders(self.pipeline, memory.sources, phrases).to_lists()
        for state, words, is_finished in zip(states.tolist(), phrase_words, closing.tolist(), strict=True):
            row, earlier_words, _ = memory.prefixes[state]
            prefix = (row, (*earlier_words, *words), is_finished)
            new_state = memory.states.setdefault(prefix, len(memory.prefixes))
            if new_state == len(memory.prefixes):
                memory.prefixes.append(prefix)
            new_states.append(new_state)
        if unscored := memory.prefixes[first_new:]:
            rows = np.array([row for row, _, _ in unscored])
            finished = np.array([is_finished for _, _, is_finished in unscored])
            sentences = memory.sources.sentences
            texts = [self.pipeline.render_prefix(sentences[row], words) for row, words, _ in unscored]
            memory.scores += self._score(memory.sources, rows, texts, finished).tolist()
        scores = np.array(memory.scores)
        return Extended((scores[new_states] - scores[states])[:, None], np.array(new_states), signatures)

    def _score(self, sources: Sources, rows: Array, texts: Sequence[str], finished: Array) -> Array:
        """Score each text against the source in its row. A reverse model gives zero to those that are not finished."""
        scorable = np.flatnonzero(finished | (not self.reverse))
        source_texts = [sentence.masked.whole for sentence in sources.sentences]
        inputs = [source_texts[row] for row in rows[scorable]]
        outputs = [texts[index] for index in scorable.tolist()]
        if self.reverse:
            inputs, outputs = outputs, inputs
        prefix_scores, eos_scores = self.translator.score_prefixes(inputs, outputs).T
        scores = np.zeros(len(rows))
        scores[scorable] = prefix_scores + eos_scores * finished[scorable]
        return scores


@dataclass(frozen=True, kw_only=True)
class TranslatorSpec(FeatureSpec):
    """A neural translator in a model folder of its own, which scores the target given the source or the reverse."""

    is_reverse: bool = False

    def estimate_seconds(self, context: TrainingContext, seconds_left: float) -> float:
        return 0 if context.settings.supplied_model(REVERSE if self.is_reverse else FORWARD) else math.inf

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        from dragoman.engines.neural.training import fit_network

        name = REVERSE if self.is_reverse else FORWARD
        if model_name := context.settings.supplied_model(name):
            if not folder.exists():
                copy_part(network_of(model_name).path, folder)
            return
        job = context.job
        run = part_run(job, NeuralSettings)
        data = job.data
        if self.is_reverse:
            run = run.towards(run.direction.reversed()).restricted_to(NeuralSettings, without=["vocabulary"])
            data = data.reversed()
        logger.info(f"Training the {name} translator.")
        plan = TrainingPlan(KINDS["transformer"], "transformer")
        with claim(folder):
            fit_network(TrainingJob(folder, plan, run, data, budget, job.hardware), context.machine)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> TranslatorFeature:
        inference = InferenceOptions(precision and feature_precision(precision), shortlist=False)
        translator = NeuralTranslator(read_stored_model(folder), inference, threads=1)
        return TranslatorFeature(translator, phrases.pipeline, reverse=self.is_reverse)
