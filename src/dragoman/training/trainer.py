"""The training loop."""

import copy
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.nn.tensor_files import load_tensors, read_notes, save_tensors
from dragoman.training.batches import BatchStream, Examples, ExampleSource, group_by_length, take
from dragoman.training.interruption import deferred_interruption
from dragoman.training.journal import CHECKPOINT, LOG, Journal, time_left
from dragoman.training.process_group import Team, TeamError
from dragoman.training.schedule import Position, Schedule
from dragoman.training.settings import TrainingSettings
from dragoman.training.steps import Learner
from dragoman.training.workers import Network, Workers, start_workers, validate

logger = logging.getLogger(__name__)

_STEPS_A_LOG_LINE = 20
_DIVERGED_LOSS = 50.0  # guessing among a million tokens would cost 14
_DIVERGED_WEIGHT = 1e4  # norms can hide such weights from the loss
_MOST_WORKERS = 8  # beyond this they queue for the GIL, so further threads work inside the operations


@dataclass(frozen=True)
class Task:
    """What to learn, and what to do with the result."""

    network: nn.Module
    """Also a `Network`."""
    examples_of: ExampleSource
    development: Examples
    keep: Callable[[Mapping[str, Tensor], dict[str, Any]], None]
    """Stores the weights worth keeping, with a summary of the training behind them."""
    folder: Path
    """Where the checkpoint and the log go. Training resumes from a checkpoint that is there."""
    for_probabilities: bool = False
    """Whether the probabilities themselves are what the network is for, so that the loss decides what to keep."""
    is_trained: bool = False
    """Whether the network is of use as it comes, so that it is validated first and later weights must do better."""
    slices: int = 1
    """Of an epoch, each of which `examples_of` makes by itself."""
    until: float = 1.0
    """The share of the schedule to stop at, for another task to go on from the checkpoint."""


def count_workers(device: torch.device, threads: int) -> int:
    return min(threads, _MOST_WORKERS) if device.type == "cpu" else 1


def fit(
    task: Task, settings: TrainingSettings, budget: Budget, *, seed: int, threads: int, team: Team | None = None
) -> None:
    """Train until the budget is spent. Ctrl-C keeps a model and a checkpoint before it takes effect.

    The followers of a `team` must be in `follow`.
    """
    with _workers_for(task.network, settings, threads, team) as workers:
        _Trainer(task, settings, budget, workers, Learner(task.network, settings, seed, workers, team), seed).run()


def follow(network: nn.Module, settings: TrainingSettings, *, seed: int, threads: int, team: Team) -> None:
    with _workers_for(network, settings, threads, team) as workers:
        Learner(network, settings, seed, workers, team).follow()


def _workers_for(
    network: nn.Module, settings: TrainingSettings, threads: int, team: Team | None
) -> AbstractContextManager[Workers]:
    micro_batches = math.ceil(settings.micro_batches / (team.size if team else 1))
    return start_workers(min(count_workers(next(network.parameters()).device, threads), micro_batches), threads)


class _Trainer:
    def __init__(
        self, task: Task, settings: TrainingSettings, budget: Budget, workers: Workers, learner: Learner, seed: int
    ) -> None:
        self.task, self.settings, self.workers, self.learner = task, settings, workers, learner
        self.average = copy.deepcopy(task.network).eval().requires_grad_(False)
        learnt = [name for name, weight in task.network.named_parameters() if weight.requires_grad]
        self.weights: list[Tensor] = list(map(task.network.get_parameter, learnt))
        self.averages: list[Tensor] = list(map(self.average.get_parameter, learnt))
        self.batches = BatchStream(task.examples_of, settings.batch_tokens, settings.micro_batches, seed)
        groups = group_by_length(task.development, max(settings.batch_tokens // settings.micro_batches, 1000))
        self.development = [take(task.development, rows) for rows in groups]
        epoch_steps = self.batches.epoch_length
        self.position = self.resume()
        self.schedule = Schedule(budget, self.position, settings.warmup, settings.patience, epoch_steps)
        self.journal = Journal(task.folder / LOG, self.position.log_bytes)
        self.checkpoint_due = time.monotonic() + settings.checkpoint_seconds
        self.recent_losses: list[float] = []
        self.logged = (time.monotonic(), self.position.labels)

    def run(self) -> None:
        if self.schedule.finished(self.task.until) and self.position.validated_step == self.position.step:
            if self.task.until == 1:
                logger.info("Training is already complete. Give more --minutes or --steps to go on.")
            return
        with self.journal, deferred_interruption() as interrupted:
            if self.task.is_trained and self.position.best_loss is None:
                self.validate()
            while not self.schedule.finished(self.task.until):
                if self.schedule.validation_due():
                    self.validate()
                self.step()
                if interrupted.is_set():
                    self.save_checkpoint()
                    self.validate(on_schedule=False)
                    logger.warning("Interrupted. The model is usable, and the same command resumes training.")
                    raise KeyboardInterrupt
                if time.monotonic() >= self.checkpoint_due:
                    self.save_checkpoint()
            self.validate()
            self.save_checkpoint()

    def step(self) -> None:
        position, rate, batches = self.position, self.schedule.rate(), next(self.batches)
        try:
            order = self.learner.deal(position.step, rate, batches)
            loss, gradients = self.learner.differentiate(order)
        except TeamError:
            self.batches.index -= 1  # nothing else has changed yet
            self.save_checkpoint()
            raise
        self.check("loss", loss, _DIVERGED_LOSS)
        position.step += 1
        position.labels += order.labels
        self.learner.update(order, gradients)
        with torch.no_grad():
            torch._foreach_lerp_(self.averages, self.weights, 1 / (1 + self.settings.averaging * order.step))
        self.report(loss, rate)

    def report(self, loss: float, rate: float) -> None:
        position, progress = self.position, self.schedule.progress()
        self.recent_losses.append(loss)
        mean_loss = sum(self.recent_losses) / len(self.recent_losses)
        now, (then, labels_then) = time.monotonic(), self.logged
        speed = (position.labels - labels_then) / (now - then)
        left = time_left(self.schedule.seconds_left())
        self.journal.show(f"epoch {self.epochs():.1f}  loss {mean_loss:.2f}  {speed:,.0f} tokens/s  {left}", progress)
        if position.step % _STEPS_A_LOG_LINE == 0 or progress == 1:
            learning_rate = rate * self.settings.learning_rate
            self.journal.write(
                "train", **self.summary(), loss=mean_loss, learning_rate=learning_rate, tokens_per_second=speed
            )
            self.recent_losses, self.logged = [], (now, position.labels)

    def validate(self, *, on_schedule: bool = True) -> None:
        """Score the averaged weights, and keep them unless earlier ones were measurably better.

        For search, accuracy decides: on little data the loss turns up from overconfidence while BLEU still rises.
        """
        result = validate(cast(Network, self.average), self.development, self.workers)
        self.check("development loss", result.loss, _DIVERGED_LOSS)
        self.check_weights()
        kept = result.accuracy >= self.position.best_accuracy - 2 * result.standard_error
        if self.task.for_probabilities:
            kept = self.position.best_loss is None or result.loss < self.position.best_loss
        summary = {**self.summary(), "dev_loss": result.loss, "dev_accuracy": result.accuracy}
        if kept:
            if not (self.task.folder / CHECKPOINT).exists():
                self.save_checkpoint()  # so that a folder with a model in it can always be resumed
            self.task.keep(self.average.state_dict(), summary)
        if on_schedule:  # an extra validation must leave no trace, or resuming would not be exact
            self.schedule.record(result)
            self.journal.write("validation", **summary, kept=kept)
        left = time_left(self.schedule.seconds_left()) if self.position.step else "before training"
        logger.info(
            f"Step {self.position.step:,}, epoch {self.epochs():.1f}: "
            f"development loss {result.loss:.3f}, accuracy {result.accuracy:.1%}; {left}"
        )

    def check_weights(self) -> None:
        largest = torch.stack([weight.detach().abs().max() for weight in self.weights]).max()
        self.check("largest weight", float(largest), _DIVERGED_WEIGHT)

    def check(self, name: str, value: float, limit: float) -> None:
        if not value < limit:  # true of NaN as well
            raise DragomanError(
                f"Training diverged at step {self.position.step}: the {name} is {value:.3g}. No model was replaced. "
                f"Lower learning_rate ({self.settings.learning_rate:g}) "
                f"or embedding_learning_rate ({self.settings.embedding_learning_rate:g})."
            )

    def epochs(self) -> float:
        return (self.batches.epoch + self.batches.index / self.batches.epoch_length) / self.task.slices

    def summary(self) -> dict[str, Any]:
        position, seconds = self.position, self.schedule.seconds()
        return {"step": position.step, "epoch": self.epochs(), "tokens": position.labels, "seconds": seconds}

    def tensors(self) -> dict[str, Tensor]:
        return self.learner.tensors() | self.average.state_dict(prefix="average.")

    def save_checkpoint(self) -> None:
        position, started = self.position, time.monotonic()
        self.check_weights()
        position.epoch, position.batch = self.batches.epoch, self.batches.index
        position.seconds, position.log_bytes = self.schedule.seconds(), self.journal.size
        save_tensors(self.task.folder / CHECKPOINT, self.tensors(), dataclasses.asdict(position))
        interval, now = self.settings.checkpoint_seconds, time.monotonic()
        self.checkpoint_due = now + (max(interval, 50 * (now - started)) if interval >= 30 else interval)

    def resume(self) -> Position:
        path = self.task.folder / CHECKPOINT
        if not path.exists():
            return Position()
        with explain_damage(path):
            position = Position(**read_notes(path))
        load_tensors(path, self.tensors())
        self.batches.seek(position.epoch, position.batch)
        logger.info(f"Resuming from step {position.step:,}.")
        return position
