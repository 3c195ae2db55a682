"""The models and translations that come before training proper. Each is kept in the model's folder, and made once."""

import dataclasses
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair, doubled, flipped
from dragoman.core.files import atomic_folder, write_atomically
from dragoman.core.spool import joined
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction
from dragoman.systems.data import Data, prepare_data
from dragoman.systems.folder import MANIFEST, STAGES, SYNTHETIC, Run, architecture_of, claim, read_json
from dragoman.systems.hardware import Hardware
from dragoman.systems.phrase.model import PhraseSettings
from dragoman.systems.phrase.training import MOST_WORDS_FOR_PHRASES, MOST_WORDS_UNCOMPARED, fit_phrases
from dragoman.systems.phrase.tuning import count_words
from dragoman.systems.synthetic.backtranslation import is_written, sides_of
from dragoman.systems.synthetic.settings import SyntheticSettings
from dragoman.systems.synthetic.writing import read_written, write_sample, writer_for
from dragoman.text.cleaning import CleaningSettings

logger = logging.getLogger(__name__)

_EPOCHS_TO_OVERTAKE = 8  # with fewer, a network is still behind the phrases
_SHARE_A_WRITER, _MOST_SHARE = 0.4, 0.6  # of the time: for one model and its translations, and for all of them
_SHARE_FOR_TRAINING = {"transformer": 0.65, "phrase": 0.4}  # of a writer's
_SHARE_FOR_TRANSLATING = 0.35


class _Record(BaseModel):
    run: Run
    seconds: dict[str, float] = {}
    """Of each stage that is over."""


class Stages:
    def __init__(self, folder: Path, run: Run, budget: Budget, hardware: Hardware, *, has_network: bool) -> None:
        self._folder, self._run, self._budget, self._hardware = folder / SYNTHETIC, run, budget, hardware
        self._settings = SyntheticSettings(**run.among(SyntheticSettings))
        self._cleaning, self._has_network = CleaningSettings(**run.among(CleaningSettings)), has_network
        self._spent_now = self._seconds_a_writer = 0.0
        if not self._folder.exists():
            with atomic_folder(self._folder) as partial:
                (partial / STAGES).write_text(_Record(run=run).model_dump_json(indent=2), "utf-8")
        self._record = read_json(self._folder / STAGES, _Record)
        run.require_same(self._record.run, folder)

    def make(self, data: Data) -> tuple[Data, Budget]:
        """`data` with the synthetic pairs that it calls for, and the budget for training on it."""
        rounds = self._settings.synthetic_rounds if data.mono and self._has_network else 0
        writers = bool(self._run.via) + rounds + max(rounds - 1, 0) * bool(data.source_mono)
        self._seconds_a_writer = (self._budget.seconds or 0) * min(_SHARE_A_WRITER, _MOST_SHARE / writers)
        if self._run.via:
            data = self._pivot(data, self._run.via)
        if rounds:
            data = dataclasses.replace(data, synthetic=joined([data.synthetic, self._iterate(data, rounds)]))
        seconds = self._budget.seconds and max(self._budget.seconds - sum(self._record.seconds.values()), 0.001)
        return data, Budget(seconds, self._budget.steps, self._budget.started + self._spent_now)

    def _pivot(self, data: Data, via: str) -> Data:
        """Back-translation pivoting (Bawden et al. 2019). Its targets are real, and its pairs count as real ones."""
        others, direction = dict(data.others), self._run.direction
        to_pivot, from_pivot = others[Direction(direction.source, via)], others[Direction(via, direction.target)]
        made = self._write("pivot", Direction(via, direction.source), to_pivot.reversed(), from_pivot.training)
        others = {one: own for one, own in others.items() if one in self._run.trained}
        if not data.training and not data.development:
            logger.info("No real pair is to be had, so the development pairs are synthetic too.")
            held = prepare_data(read_corpora([self._files("pivot", direction)], direction), [], self._cleaning)
            made, data = held.training, dataclasses.replace(data, development=held.development)
        return dataclasses.replace(data, training=joined([data.training, made]), others=others)

    def _iterate(self, data: Data, rounds: int) -> Sequence[Pair]:
        """Iterative back-translation (Hoang et al. 2018). With no text in the source language, self-training."""
        forwards, backwards = self._run.direction, self._run.direction.reversed()
        made: Sequence[Pair] = ()
        lessons = made
        for number in range(1, rounds + 1):
            if made and data.source_mono:
                taught = Data(data.training, data.development, made)
                lessons = self._write(f"round{number}-forward", forwards, taught, doubled(data.source_mono))
            elif made:
                lessons = flipped(made)
            taught = dataclasses.replace(data.reversed(), synthetic=lessons)
            made = self._write(f"round{number}", backwards, taught, doubled(data.mono))
        return made

    def _write(self, name: str, direction: Direction, lessons: Data, pairs: Sequence[Pair]) -> Sequence[Pair]:
        """Train a model of `direction` on `lessons`. Returns `pairs`, with their first sides translated by it."""
        made = Direction(direction.target, self._run.target if name == "pivot" else direction.source)
        model, files = self._folder / name / "model", self._files(name, made)
        arch = self._choose_arch(model, lessons)
        if f"{name}/model" not in self._record.seconds:
            logger.info(f"Training a model from {direction}, to write synthetic {direction.target} text.")
            with self._stage(f"{name}/model"), claim(model, arch):
                self._train(model, arch, direction, lessons)
        if not is_written(files):
            with self._stage(f"{name}/text"):
                writer = writer_for(model, self._settings, self._run.seed, is_phrase_based=arch == "phrase")
                seconds = _SHARE_FOR_TRANSLATING * self._seconds_a_writer or math.inf
                write_sample(writer, pairs, files, seconds, self._run.seed, self._hardware)
        return read_written(files, made, self._cleaning)

    def _choose_arch(self, model: Path, lessons: Data) -> str:
        settings = self._settings
        if (model / MANIFEST).exists():
            return architecture_of(model)
        if not self._has_network or settings.synthetic_arch != "auto":
            return settings.synthetic_arch if self._has_network else "phrase"
        words = count_words(lessons.training)
        if lessons.synthetic or settings.synthetic_search == "sample" or words > MOST_WORDS_FOR_PHRASES:
            return "transformer"
        if words <= MOST_WORDS_UNCOMPARED:
            return "phrase"

        from dragoman.systems.recipe import choose_settings

        budget = Budget(_SHARE_FOR_TRAINING["transformer"] * self._seconds_a_writer or None)
        _, epochs = choose_settings(lessons.training, budget, self._hardware.measure(self._run), {})
        return "phrase" if epochs < _EPOCHS_TO_OVERTAKE else "transformer"

    def _train(self, folder: Path, arch: str, direction: Direction, data: Data) -> None:
        def run_with(overrides: dict[str, Any]) -> Run:
            own = {"source": direction.source, "target": direction.target, "overrides": overrides}
            return self._run.model_copy(update={**own, "directions": [], "via": None, "init": None})

        seconds = _SHARE_FOR_TRAINING[arch] * self._seconds_a_writer or None
        if arch == "phrase":
            data = Data(joined([data.training, data.synthetic]), data.development)
            fit_phrases(folder, run_with(self._run.among(PhraseSettings)), data, Budget(seconds), self._hardware.cores)
            return

        from dragoman.systems.neural_training import fit_network
        from dragoman.systems.settings import Settings

        own = {"vocabulary", "copy_mono", "risk_samples", "freeze_embeddings"}  # of the last model alone
        run = run_with({name: value for name, value in self._run.among(Settings).items() if name not in own})
        fit_network(folder, "transformer", run, data, Budget(seconds, self._budget.steps), self._hardware.measure(run))

    def _files(self, name: str, direction: Direction) -> tuple[Path, Path]:
        return sides_of(self._folder / name / "text", direction)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._record.seconds[name] = time.monotonic() - started
        self._spent_now += self._record.seconds[name]
        write_atomically(self._folder / STAGES, self._record.model_dump_json(indent=2))
