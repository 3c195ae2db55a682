"""From clean pairs to a model folder with a hybrid in it, a stage at a time."""

import logging
import math
import shutil
import time
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, cast

import torch

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder, explain_write_errors, write_atomically
from dragoman.features.counted import COUNTED
from dragoman.nn.tensor_files import read_notes
from dragoman.systems.data import Data
from dragoman.systems.folder import FORWARD, LOCK, MANIFEST, PHRASES, Run, claim, engine_of
from dragoman.systems.hybrid import planning
from dragoman.systems.hybrid.bleu_learning import Decoded, learn_bleu_rnn, learn_reordering
from dragoman.systems.hybrid.folder import (
    HybridManifest,
    HybridState,
    current_settings,
    read_manifest,
    read_state,
    write_state,
)
from dragoman.systems.hybrid.learning import Material, count_ngrams, learn_network
from dragoman.systems.hybrid.parts import read_corpus, write_corpus
from dragoman.systems.hybrid.settings import (
    FOR_BLEU,
    MAX_POOLED,
    NAMES,
    PASSES,
    TRANSLATORS,
    HybridSettings,
    Pass,
    names_a_hybrid,
)
from dragoman.systems.hybrid.tuner import Tuner
from dragoman.systems.neural_folder import read_manifest as read_network_manifest
from dragoman.systems.neural_training import fit_network, require_checkpoint
from dragoman.systems.phrase.model import WEIGHTS, PhraseSettings, read_model
from dragoman.systems.phrase.training import fit_phrases
from dragoman.systems.recipe import Machine, measure_machine
from dragoman.systems.settings import Settings
from dragoman.training.trainer import CHECKPOINT

logger = logging.getLogger(__name__)

Asked = Literal["auto", "hybrid", "phrase"]

_SECONDS_WORTH_COMPILING = 150  # the tuned path of the translators


class HybridAndNetworkSettings(HybridSettings, Settings):
    """What `--arch hybrid` takes. `beam` is the decoder's."""


def train_hybrid(folder: Path, asked: Asked, run: Run, data: Data, budget: Budget, machine: Machine) -> None:
    """Train in `folder`, or go on with the training that is there."""
    if (folder / MANIFEST).exists():
        run.require_same((manifest := read_manifest(folder)).run, folder)
    else:
        planned = {}
        if asked != "phrase":
            planned = planning.choose_features(data, budget, _on_cpu(machine), chooses=asked == "auto")
        overrides = run.among(HybridSettings)
        if asked == "auto" and _sets_network_beam(run):
            planned["pooled"] = min(max(planned["pooled"], overrides.pop("beam")), MAX_POOLED)
        settings = HybridSettings(**planned | overrides)
        settings.require_sense()
        for name in TRANSLATORS:
            _check_given(settings, name, run)
        manifest = HybridManifest(run=run, settings=settings, chooses=asked == "auto" and bool(settings.pooled))
        write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2))
    state = read_state(folder) if (folder / WEIGHTS).exists() else HybridState()
    _Training(folder, manifest, state, data, budget, machine).run()


def require_resumable(folder: Path, budget: Budget) -> None:
    """Refuse a hybrid that has training left to do, and lacks a file that this needs."""
    manifest = read_manifest(folder)
    state = read_state(folder) if (folder / WEIGHTS).exists() else HybridState()
    settings = current_settings(folder, state)
    is_extended = (budget.seconds or budget.steps or 0) > state.budget
    for name in TRANSLATORS:
        is_trained_here = name in settings.needed and not getattr(settings, f"{name}_model")
        if is_trained_here and (is_extended or name not in state.done):
            require_checkpoint(folder / name)
    has_work = is_extended or not state.done.keys() >= {*planning.list_stages(settings)}
    if has_work and PHRASES in state.done and not manifest.run.init:
        read_corpus(folder)


class _Training:
    def __init__(
        self, folder: Path, manifest: HybridManifest, state: HybridState, data: Data, budget: Budget, machine: Machine
    ) -> None:
        self.folder, self.manifest, self.state, self.data = folder, manifest, state, data
        self.settings, self.budget, self.machine = current_settings(folder, state), budget, machine
        self.stages, self.earlier_seconds = planning.list_stages(self.settings), 0.0

    def run(self) -> None:
        state, asked = self.state, self.budget.seconds or self.budget.steps or 0
        if asked > state.budget:  # the translators go on, and so the weights need tuning again
            state.done = {name: own for name, own in state.done.items() if name not in (*TRANSLATORS, *PASSES)}
            state.budget = asked
        if not (left := [name for name in (PHRASES, *self.stages) if name not in state.done]):
            logger.info("Training is already complete. Give more --minutes or --steps to go on.")
            return
        if not set(FOR_BLEU).isdisjoint(left) and planning.FOLDS not in left:  # their lists were only in memory
            left.insert(0, planning.FOLDS)
        uses = [f"{name} ({getattr(self.settings, name)})" for name in NAMES if getattr(self.settings, name) != "off"]
        uses += ["pooled candidates"] * bool(self.settings.pooled)
        logger.info(f"Training phrases, with {', '.join(uses) or 'no further feature'}.")
        self.earlier_seconds = sum(own for name, own in state.done.items() if name not in left)
        for place, name in enumerate(left):
            budget, checkpoint = self.budget_for(left[place:]), self.folder / name / CHECKPOINT
            resumed_seconds = read_notes(checkpoint)["seconds"] if checkpoint.exists() else 0
            self.train(name, budget)
            state.done[name] = resumed_seconds + budget.elapsed()
            self.earlier_seconds += resumed_seconds
            if name == left[-1] and not self.manifest.chooses:
                state.chosen = "hybrid"
            write_state(self.folder, state)

    def budget_for(self, stages: list[str]) -> Budget:
        if not self.budget.seconds:
            return Budget(steps=self.budget.steps)
        seconds = self.budget.seconds_left() - self.earlier_seconds
        if stages[0] == PHRASES:
            return Budget(planning.seconds_for_phrases(self.data.training, max(seconds, 0.001)))
        needs = {name: 1.2 * self.material.seconds_for_a_network(name) for name in NAMES if name not in TRANSLATORS}
        needs |= {name: 0 for name in TRANSLATORS if getattr(self.settings, f"{name}_model")}
        if len(stages) > 1:
            needs["nbest"] = planning.seconds_for_reranking(self.settings, self.data.development, self.material.machine)
        return Budget(planning.allot(stages, seconds, needs))

    def train(self, name: str, budget: Budget) -> None:
        folder, run = self.folder / name, self.manifest.run
        if name == PHRASES:
            with claim(folder, "phrase"):
                overrides = run.among(PhraseSettings)
                if self.manifest.chooses and _sets_network_beam(run):
                    del overrides["beam"]
                own = run.model_copy(update={"overrides": overrides})
                fit_phrases(folder, own, self.data, budget, self.machine.threads, partial(write_corpus, self.folder))
        elif name == planning.FOLDS:
            self.decoded = Decoded.of(self.material, time.monotonic() + budget.seconds_left())
        elif name in TRANSLATORS:
            self.train_translator(folder, budget)
        elif name in NAMES:
            self.train_feature(folder, budget)
        else:
            precision = "auto" if (self.budget.seconds or math.inf) >= _SECONDS_WORTH_COMPILING else None
            threads = self.machine.threads
            chooses = not self.state.changes
            tuner = Tuner(self.folder, self.state, self.settings, self.data, precision, run.seed, threads, chooses)
            tuner.tune(cast(Pass, name), budget, self.material if self.settings.fold_tuning else None)

    def train_feature(self, folder: Path, budget: Budget) -> None:
        logger.info(f"Training {folder.name}.")
        with explain_write_errors(folder):
            folder.mkdir(exist_ok=True)
        if folder.name in COUNTED:
            count_ngrams(folder, self.material)
        elif folder.name in FOR_BLEU:
            learn = learn_bleu_rnn if folder.name == "bleu_rnn" else learn_reordering
            learn(folder, self.material, self.decoded, budget)
            if folder.name == [name for name in self.stages if name in FOR_BLEU][-1]:
                del self.decoded
        else:
            learn_network(folder, self.material, budget)
        (folder / CHECKPOINT).unlink(missing_ok=True)

    def train_translator(self, folder: Path, budget: Budget) -> None:
        if given := getattr(self.settings, f"{folder.name}_model"):
            if not folder.exists():
                with atomic_folder(folder) as copy:
                    ignored = shutil.ignore_patterns(LOCK, CHECKPOINT)
                    shutil.copytree(engine_of(Path(given), FORWARD), copy, ignore=ignored, dirs_exist_ok=True)
            return
        run, data = self.manifest.run, self.data
        overrides = run.among(Settings)
        if not (self.manifest.chooses and _sets_network_beam(run)):
            overrides.pop("beam", None)
        if folder.name != FORWARD:
            overrides.pop("vocabulary", None)
            run, data = run.model_copy(update={"source": run.target, "target": run.source}), data.reversed()
        logger.info(f"Training the {folder.name} translator.")
        run = run.model_copy(update={"overrides": overrides})
        with claim(folder):
            fit_network(folder, "transformer", run, data, budget, self.machine)

    @cached_property
    def material(self) -> Material:
        phrases = read_model(self.folder / PHRASES)
        corpus, mono = read_corpus(self.folder)
        machine = _on_cpu(self.machine)
        return Material(phrases, corpus, mono, self.data.development, self.settings, machine, self.manifest.run.seed)


def _on_cpu(machine: Machine) -> Machine:
    """Return the machine as the features of the decoder see it. They train and run on the CPU, even beside a GPU."""
    return machine if machine.device.type == "cpu" else measure_machine(torch.device("cpu"), machine.threads, None)


def _sets_network_beam(run: Run) -> bool:
    """Under `--arch auto`, `beam` is the network's unless another setting shows that the user has phrases in mind."""
    return "beam" in run.overrides and not names_a_hybrid(run.overrides)


def _check_given(settings: HybridSettings, name: str, run: Run) -> None:
    if given := getattr(settings, f"{name}_model"):
        if name not in settings.needed:
            raise DragomanError(f"`{name}_model` is for the feature `{name}`. Set that too, such as {name}=nbest.")
        theirs = read_network_manifest(engine_of(Path(given), FORWARD)).run
        wanted = run.direction if name == FORWARD else run.direction.reversed()
        if not theirs.direction.matches(wanted):
            raise DragomanError(f"{given} translates {theirs.direction}, and `{name}_model` needs {wanted}.")
        if theirs.pretokenized != run.pretokenized:
            raise DragomanError(f"{given} splits text differently. Train both with --pretokenized, or neither.")
