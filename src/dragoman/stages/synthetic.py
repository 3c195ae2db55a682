"""The stages that come before training proper: reverse models, and the synthetic pairs that they write."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair, doubled, flipped
from dragoman.core.files import atomic_folder
from dragoman.core.spool import concatenated
from dragoman.data.dataset import Dataset, prepare_dataset
from dragoman.data.settings import CleaningSettings, SyntheticSettings
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction
from dragoman.runtime.stages import Stage, run_stages
from dragoman.stages.backtranslation import is_complete, side_files
from dragoman.stages.corpus_files import read_synthetic_pairs, reverse_model_for, write_sample
from dragoman.store.layout import SYNTHETIC, SYNTHETIC_STAGES
from dragoman.store.locks import claim
from dragoman.store.manifest import Run, read_json, write_json

logger = logging.getLogger(__name__)

_SHARE_PER_CORPUS = 0.4  # of the whole time, for one reverse model and its translations
_MAX_TOTAL_SHARE = 0.6
_TRANSLATION_SHARE = 0.35  # of one corpus's time
_FINAL_MODEL_SETTINGS = {"vocabulary", "copy_mono", "risk_samples", "freeze_embeddings"}


class ReverseModelPlan(NamedTuple):
    """This plan says how the model that writes a synthetic corpus is trained and run."""

    plan: TrainingPlan
    training_share: float
    """Its share of the time that its corpus has."""
    counts_steps: bool
    """Whether it trains for the run's `--steps`."""
    quick_beam: int
    """The beam that stands for greedy search."""


class _StageRecord(BaseModel):
    """This record in the folder of synthetic data lets a run resume after its finished stages."""

    run: Run
    seconds: dict[str, float] = {}
    """The time that each finished stage took."""


class SyntheticData:
    """This class makes a job's synthetic pairs. Each model and corpus is kept in the job's folder, and made once."""

    def __init__(
        self, job: TrainingJob, rounds: int, plan_reverse_model: Callable[[Path, Dataset, Budget], ReverseModelPlan]
    ) -> None:
        """Prepare for `rounds` of back-translation.

        `plan_reverse_model` is given a reverse model's folder, its training data, and the budget of its corpus.
        """
        self._job = job
        self._rounds = rounds
        self._plan_reverse_model = plan_reverse_model
        self._folder = job.folder / SYNTHETIC
        self._cleaning = job.run.settings(CleaningSettings)
        self._budget = job.budget
        pivot_corpora = 1 if job.run.via else 0
        forward_corpora = max(rounds - 1, 0) if job.data.source_mono else 0
        share = min(_SHARE_PER_CORPUS, _MAX_TOTAL_SHARE / (pivot_corpora + rounds + forward_corpora))
        self._seconds_per_corpus = job.budget.seconds and share * job.budget.seconds
        if not self._folder.exists():
            with atomic_folder(self._folder) as unfinished:
                write_json(unfinished / SYNTHETIC_STAGES, _StageRecord(run=job.run))
        self._record = read_json(self._folder / SYNTHETIC_STAGES, _StageRecord)
        job.run.require_same(self._record.run, job.folder)

    def make(self) -> TrainingJob:
        """Return the job with the synthetic pairs that it calls for, and with the budget that is left for it."""
        data = self._job.data
        if self._job.run.via:
            data = self._add_pivot_pairs(data, self._job.run.via)
        if self._rounds:
            data = replace(data, synthetic=concatenated([data.synthetic, self._backtranslate(data)]))
        return replace(self._job, data=data, budget=self._budget)

    def _add_pivot_pairs(self, data: Dataset, via: str) -> Dataset:
        """Add pairs by back-translating the pivot (Bawden et al. 2019). With real targets, they count as real."""
        run = self._job.run
        from_pivot = Direction(via, run.source)
        training_data = data.others[from_pivot.reversed()].reversed()
        pivot_pairs = data.others[Direction(via, run.target)].training
        pairs = self._make_corpus("pivot", from_pivot, training_data, pivot_pairs, run.target)
        if not data.training and not data.development:
            logger.info("No real pair is to be had, so the development pairs are synthetic too.")
            files = side_files(self._folder / "pivot" / "text", run.direction)
            split = prepare_dataset(read_corpora([files], run.direction), [], self._cleaning)
            pairs = split.training
            data = replace(data, development=split.development)
        others = {direction: dataset for direction, dataset in data.others.items() if direction in run.trained}
        return replace(data, training=concatenated([data.training, pairs]), others=others)

    def _backtranslate(self, data: Dataset) -> Sequence[Pair]:
        """Return the pairs of iterative back-translation (Hoang et al. 2018).

        With no text in the source language, the reverse model learns from its own output, which is self-training.
        """
        forward = self._job.run.direction
        synthetic: Sequence[Pair] = ()
        for number in range(1, self._rounds + 1):
            if synthetic and data.source_mono:
                forward_data = Dataset(data.training, data.development, synthetic)
                name = f"round{number}-forward"
                reverse_synthetic = self._make_corpus(
                    name, forward, forward_data, doubled(data.source_mono), forward.source
                )
            else:
                reverse_synthetic = flipped(synthetic) if synthetic else ()
            reverse_data = replace(data.reversed(), synthetic=reverse_synthetic)
            name = f"round{number}"
            synthetic = self._make_corpus(name, forward.reversed(), reverse_data, doubled(data.mono), forward.target)
        return synthetic

    def _make_corpus(
        self, name: str, direction: Direction, data: Dataset, pairs: Sequence[Pair], kept_language: str
    ) -> Sequence[Pair]:
        """Train a model of `direction` on `data`, and return `pairs` with their first sides translated by it."""
        job = self._job
        model_folder = self._folder / name / "model"
        corpus_direction = Direction(direction.target, kept_language)
        files = side_files(self._folder / name / "text", corpus_direction)
        seconds = self._seconds_per_corpus or 0
        reverse = self._plan_reverse_model(model_folder, data, Budget(self._seconds_per_corpus))

        def translate(budget: Budget) -> None:
            if not is_complete(files):
                settings = job.run.settings(SyntheticSettings)
                model = reverse_model_for(model_folder, settings, job.run.seed, reverse.quick_beam)
                write_sample(model, pairs, files, budget, job.run.seed, job.hardware)

        train = partial(self._train, model_folder, reverse, direction, data)
        stages = [
            Stage(f"{name}/model", train, lambda _: reverse.training_share * seconds),
            Stage(f"{name}/text", translate, lambda _: _TRANSLATION_SHARE * seconds),
        ]
        if not is_complete(files):
            self._record.seconds.pop(f"{name}/text", None)
        save = partial(write_json, self._folder / SYNTHETIC_STAGES, self._record)
        self._budget = run_stages(stages, self._budget, self._record.seconds, save)
        return read_synthetic_pairs(files, corpus_direction, self._cleaning)

    def _train(
        self, folder: Path, reverse: ReverseModelPlan, direction: Direction, data: Dataset, budget: Budget
    ) -> None:
        """Train a reverse model of `direction` into `folder`, or resume it."""
        logger.info(f"Training a model from {direction}, to write synthetic {direction.target} text.")
        engine = reverse.plan.kind.engine
        spec = engine.training_spec(reverse.plan)
        run = self._job.run.towards(direction).restricted_to(spec.settings, without=_FINAL_MODEL_SETTINGS)
        run = run.model_copy(update={"directions": [], "via": None, "init": None})
        if not spec.takes_synthetic_pairs:
            data = Dataset(concatenated([data.training, data.synthetic]), data.development)
        if not reverse.counts_steps:
            budget = replace(budget, steps=None)
        with claim(folder):
            engine.train(
                TrainingJob(folder, reverse.plan, run, data, budget, self._job.hardware, reports_quality=False)
            )
