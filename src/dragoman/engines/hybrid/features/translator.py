"""A neural translator as a feature of the phrase decoder. It reads text, so its subwords may be any."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext, feature_precision, part_run
from dragoman.engines.hybrid.folder import copy_part
from dragoman.engines.hybrid.settings import FORWARD, REVERSE
from dragoman.engines.neural.inference import InferenceOptions
from dragoman.engines.neural.model import read_neural_model
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.training import fit_network
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.engines.phrase.model import PhraseModel
from dragoman.engines.phrase.translator import point_slots
from dragoman.engines.registry import KINDS, network_of
from dragoman.phrase.features import Extended, Phrases, Sources
from dragoman.store.locks import claim
from dragoman.text.word_pipeline import WordPipeline

logger = logging.getLogger(__name__)

_Prefix = tuple[int, tuple[int, ...], bool]
"""Its sentence, its words, and whether it is finished."""


@dataclass
class _Prefixes:
    """A state is a place in `known`."""

    sources: Sources
    known: list[_Prefix]
    scores: list[float]
    places: dict[_Prefix, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TranslatorFeature:
    """A phrase is worth what it adds to the score of the text so far, so the sum is right however subwords regroup."""

    translator: NeuralTranslator
    pipeline: WordPipeline
    reverse: bool
    width = 1

    def start(self, sources: Ragged) -> tuple[_Prefixes, Array]:
        assert isinstance(sources, Sources)
        rows = range(len(sources))
        return _Prefixes(sources, [(row, (), False) for row in rows], [0.0] * len(rows)), np.array(rows)

    def estimate(self, memory: _Prefixes, phrases: Phrases) -> Array:
        """Out of its context, a phrase would be scored as a mistranslation of the sentence's first words."""
        return np.zeros((len(phrases), 1))

    def extend(self, memory: _Prefixes, states: Array, phrases: Phrases, closing: Array) -> Extended:
        if phrases.texts is not None:
            return Extended(
                self._score(memory.sources, phrases.sentences, phrases.texts, closing)[:, None], states, 0 * states
            )
        first, reached = len(memory.known), []
        added = point_slots(self.pipeline, memory.sources, phrases).to_lists()
        for state, words, closes in zip(states.tolist(), added, closing.tolist(), strict=True):
            row, before, _ = memory.known[state]
            reached.append(memory.places.setdefault(prefix := (row, (*before, *words), closes), len(memory.known)))
            if reached[-1] == len(memory.known):
                memory.known.append(prefix)
        if fresh := memory.known[first:]:
            rows, finished = np.array([row for row, *_ in fresh]), np.array([closes for *_, closes in fresh])
            sentences = [replace(sentence, capitals=False) for sentence in memory.sources.sentences]
            texts = [self.pipeline.render_prefix(sentences[row], words) for row, words, _ in fresh]
            memory.scores += self._score(memory.sources, rows, texts, finished).tolist()
        scores = np.array(memory.scores)
        return Extended((scores[reached] - scores[states])[:, None], np.array(reached), 0 * states)

    def _score(self, sources: Sources, rows: Array, texts: Sequence[str], finished: Array) -> Array:
        wholes, values = [sentence.masked.whole for sentence in sources.sentences], np.zeros(len(rows))
        scored = np.flatnonzero(finished | (not self.reverse))
        sides = [wholes[row] for row in rows[scored]], [texts[at] for at in scored.tolist()]
        begun, ended = self.translator.score_prefixes(*(sides[::-1] if self.reverse else sides)).T
        values[scored] = begun + ended * finished[scored]
        return values


@dataclass(frozen=True, kw_only=True)
class TranslatorSpec(FeatureSpec):
    """A neural translator in a model folder of its own, which scores the target given the source or the reverse."""

    is_reverse: bool = False

    def estimate_seconds(self, context: TrainingContext, seconds_left: float) -> float:
        return 0 if context.settings.given_model(REVERSE if self.is_reverse else FORWARD) else math.inf

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        name = REVERSE if self.is_reverse else FORWARD
        if given := context.settings.given_model(name):
            if not folder.exists():
                copy_part(network_of(given).path, folder)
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
        inference = InferenceOptions(feature_precision(precision), shortlist=False) if precision else None
        translator = NeuralTranslator(read_neural_model(folder), inference, threads=1)
        return TranslatorFeature(translator, phrases.pipeline, reverse=self.is_reverse)
