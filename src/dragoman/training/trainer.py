"""The training loop, with validation, weight averaging, checkpoints and exact resuming."""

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
from dragoman.training.batches import BatchStream, Examples, ExampleSource, group_by_length, take_rows
from dragoman.training.interruption import deferred_interruption
from dragoman.training.process_group import ProcessGroup, ProcessGroupError
from dragoman.training.progress import CHECKPOINT, LOG, TrainingLog, format_time_left
from dragoman.training.schedule import Schedule, TrainerState
from dragoman.training.settings import TrainingSettings
from dragoman.training.steps import Replica, StepShard
from dragoman.training.workers import Network, WorkerPool, start_workers, validate

logger = logging.getLogger(__name__)

_LOG_INTERVAL = 20  # steps
_DIVERGED_LOSS = 50.0  # guessing among a million tokens would cost 14
_DIVERGED_WEIGHT = 1e4  # norms can hide such weights from the loss
_MAX_WORKERS = 8  # beyond this they queue for the GIL, so further threads work inside the operations


class DivergenceError(DragomanError):
    """The loss or the weights have run away. Any weights that were kept before are still there."""


@dataclass(frozen=True)
class TrainingTask:
    """What to learn, and what to do with the result."""

    network: nn.Module
    """The module to train, which must also be a `Network`."""
    example_source: ExampleSource
    development: Examples
    keep: Callable[[Mapping[str, Tensor], dict[str, Any]], None]
    """A function that stores the weights worth keeping, with a summary of the training behind them."""
    folder: Path
    """Where the checkpoint and the log go. Training resumes from a checkpoint that is there."""
    selects_by_loss: bool = False
    """Whether the probabilities themselves are what the network is for, so that the loss decides what to keep."""
    is_trained: bool = False
    """Whether the network is of use as it comes, so that it is validated first and later weights must do better."""
    slices: int = 1
    """The number of slices in an epoch. `examples_of` makes one at a time."""
    until: float = 1.0
    """The share of the schedule to stop at, for another task to go on from the checkpoint."""


def count_worker_threads(device: torch.device, threads: int) -> int:
    """Count the worker threads that can take micro-batches side by side in one process."""
    return min(threads, _MAX_WORKERS) if device.type == "cpu" else 1


def fit(
    task: TrainingTask,
    settings: TrainingSettings,
    budget: Budget,
    *,
    seed: int,
    threads: int,
    group: ProcessGroup | None = None,
) -> None:
    """Train until the budget is spent. Ctrl-C keeps a model and a checkpoint before it takes effect.

    With a process `group`, this is rank 0, and the other ranks must be in `fit_as_worker`.
    """
    with _start_workers_for(task.network, settings, threads, group) as workers:
        replica = Replica(task.network, settings, seed, workers, group)
        _Trainer(task, settings, budget, workers, replica, seed).run()


def fit_as_worker(
    network: nn.Module, settings: TrainingSettings, *, seed: int, threads: int, group: ProcessGroup
) -> None:
    """Take the steps that rank 0 sends from `fit`, until an empty message comes."""
    with _start_workers_for(network, settings, threads, group) as workers:
        replica = Replica(network, settings, seed, workers, group)
        while message := group.receive():
            shard = StepShard.from_bytes(message)
            replica.update(shard, replica.forward_backward(shard)[1])


def _start_workers_for(
    network: nn.Module, settings: TrainingSettings, threads: int, group: ProcessGroup | None
) -> AbstractContextManager[WorkerPool]:
    micro_batches = math.ceil(settings.micro_batches / (group.size if group else 1))
    device = next(network.parameters()).device
    return start_workers(min(count_worker_threads(device, threads), micro_batches), threads)


class _Trainer:
    """One run of `fit`. What is validated and kept is a moving average of the weights."""

    def __init__(
        self,
        task: TrainingTask,
        settings: TrainingSettings,
        budget: Budget,
        workers: WorkerPool,
        replica: Replica,
        seed: int,
    ) -> None:
        self.task = task
        self.settings = settings
        self.workers = workers
        self.replica = replica
        frozen = [tensor for tensor in task.network.state_dict(keep_vars=True).values() if not tensor.requires_grad]
        self.average = (
            copy.deepcopy(task.network, {id(tensor): tensor for tensor in frozen}).eval().requires_grad_(False)
        )
        trainable = [name for name, weight in task.network.named_parameters() if weight.requires_grad]
        self.average_names = [f"average.{name}" for name in trainable]
        self.weights: list[Tensor] = list(map(task.network.get_parameter, trainable))
        self.averages: list[Tensor] = list(map(self.average.get_parameter, trainable))
        self.batches = BatchStream(task.example_source, settings.batch_tokens, settings.micro_batches, seed)
        validation_tokens = max(settings.batch_tokens // settings.micro_batches, 1000)
        validation_rows = group_by_length(task.development, validation_tokens)
        self.development = [take_rows(task.development, rows) for rows in validation_rows]
        epoch_steps = self.batches.epoch_length  # of the first epoch, whether or not the run is resumed
        self.state = self.resume()
        self.schedule = Schedule(budget, self.state, settings, epoch_steps, task.slices)
        self.journal = TrainingLog(task.folder / LOG, self.state.log_bytes)
        self.checkpoint_due = time.monotonic() + settings.checkpoint_seconds
        self.recent_losses: list[float] = []
        self.last_log_time = time.monotonic()
        self.last_log_labels = self.state.labels

    def run(self) -> None:
        """Train until the schedule ends, or a signal comes."""
        if self.schedule.finished(self.task.until) and self.state.validated_step == self.state.step:
            if self.task.until == 1:
                logger.info("Training is already complete. Give more --minutes or --steps to go on.")
            return
        with self.journal, deferred_interruption() as interrupted:
            if self.task.is_trained and self.state.best_loss is None:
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
        """Update the weights and their average on the next batch."""
        state = self.state
        lr_scale = self.schedule.lr_scale()
        micro_batches = next(self.batches)
        try:
            shard = self.replica.scatter(state.step, lr_scale, micro_batches)
            loss, gradients = self.replica.forward_backward(shard)
        except ProcessGroupError:
            self.batches.index -= 1  # nothing else has changed yet
            self.save_checkpoint()
            raise
        self.require_below("loss", loss, _DIVERGED_LOSS)
        state.step += 1
        state.labels += shard.total_labels
        self.replica.update(shard, gradients)
        with torch.no_grad():
            torch._foreach_lerp_(self.averages, self.weights, 1 / (1 + self.settings.averaging * shard.step))
        self.report(loss, lr_scale)

    def report(self, loss: float, lr_scale: float) -> None:
        """Update the progress bar, and now and then write a line in the log."""
        state = self.state
        progress = self.schedule.progress()
        self.recent_losses.append(loss)
        mean_loss = sum(self.recent_losses) / len(self.recent_losses)
        now = time.monotonic()
        speed = (state.labels - self.last_log_labels) / (now - self.last_log_time)
        left = format_time_left(self.schedule.seconds_left())
        self.journal.show(f"epoch {self.epochs():.1f}  loss {mean_loss:.2f}  {speed:,.0f} tokens/s  {left}", progress)
        if state.step % _LOG_INTERVAL == 0 or progress == 1:
            learning_rate = lr_scale * self.settings.learning_rate
            self.journal.write(
                "train", **self.summary(), loss=mean_loss, learning_rate=learning_rate, tokens_per_second=speed
            )
            self.recent_losses = []
            self.last_log_time = now
            self.last_log_labels = state.labels

    def validate(self, *, on_schedule: bool = True) -> None:
        """Score the averaged weights, and keep them unless earlier ones were measurably better.

        For search, accuracy decides: on little data the loss turns up from overconfidence while BLEU still rises.
        """
        result = validate(cast(Network, self.average), self.development, self.workers)
        self.require_below("development loss", result.loss, _DIVERGED_LOSS)
        self.require_bounded_weights()
        if self.task.selects_by_loss:
            kept = self.state.best_loss is None or result.loss < self.state.best_loss
        else:
            variance = max(result.accuracy * (1 - result.accuracy), 1 / result.labels)
            standard_error = math.sqrt(variance / result.labels)
            kept = result.accuracy >= self.state.best_accuracy - 2 * standard_error
        summary = {**self.summary(), "dev_loss": result.loss, "dev_accuracy": result.accuracy}
        if kept:
            if not (self.task.folder / CHECKPOINT).exists():
                self.save_checkpoint()  # so that a folder with a model in it can always be resumed
            self.task.keep(self.average.state_dict(), summary)
        if on_schedule:  # an extra validation must leave no trace, or resuming would not be exact
            self.schedule.record(result)
            self.journal.write("validation", **summary, kept=kept)
        left = format_time_left(self.schedule.seconds_left()) if self.state.step else "before training"
        logger.info(
            f"Step {self.state.step:,}, epoch {self.epochs():.1f}: "
            f"development loss {result.loss:.3f}, accuracy {result.accuracy:.1%}; {left}"
        )

    def require_bounded_weights(self) -> None:
        """Stop the run if any weight has diverged."""
        largest = torch.stack([weight.detach().abs().max() for weight in self.weights]).max()
        self.require_below("largest weight", float(largest), _DIVERGED_WEIGHT)

    def require_below(self, name: str, value: float, limit: float) -> None:
        """Stop the run as diverged, unless `value` is below `limit`."""
        if not value < limit:  # true of NaN as well
            raise DivergenceError(
                f"Training diverged at step {self.state.step}: the {name} is {value:.3g}. No model was replaced. "
                f"Lower learning_rate ({self.settings.learning_rate:g}) "
                f"or embedding_learning_rate ({self.settings.embedding_learning_rate:g})."
            )

    def epochs(self) -> float:
        """Return the number of epochs so far."""
        return (self.batches.epoch + self.batches.index / self.batches.epoch_length) / self.task.slices

    def summary(self) -> dict[str, Any]:
        """Return how far training has come, for the log and for the notes of the kept weights."""
        state = self.state
        seconds = self.schedule.seconds()
        return {"step": state.step, "epoch": self.epochs(), "tokens": state.labels, "seconds": seconds}

    def tensors(self) -> dict[str, Tensor]:
        """Return the live tensors of a checkpoint, by name."""
        return self.replica.tensors() | dict(zip(self.average_names, self.averages, strict=True))

    def save_checkpoint(self) -> None:
        """Write a checkpoint, and set the time of the next."""
        started = time.monotonic()
        self.require_bounded_weights()
        state = self.state
        state.epoch = self.batches.epoch
        state.batch = self.batches.index
        state.seconds = self.schedule.seconds()
        state.log_bytes = self.journal.size
        save_tensors(self.task.folder / CHECKPOINT, self.tensors(), dataclasses.asdict(state))
        now = time.monotonic()
        interval = self.settings.checkpoint_seconds
        if interval >= 30:
            interval = max(interval, 50 * (now - started))  # so that writing takes at most 2% of the time
        self.checkpoint_due = now + interval

    def resume(self) -> TrainerState:
        """Load the checkpoint if there is one, and return the state to go on from."""
        path = self.task.folder / CHECKPOINT
        if not path.exists():
            return TrainerState()
        with explain_damage(path):
            state = TrainerState(**read_notes(path))
        load_tensors(path, self.tensors())
        self.batches.seek(state.epoch, state.batch)
        logger.info(f"Resuming from step {state.step:,}.")
        return state
