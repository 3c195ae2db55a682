"""The learning rate schedule, the times of validation, and early stopping."""

import math
from dataclasses import dataclass

from dragoman.core.budget import Budget
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import Validation

_MIN_OPEN_ENDED_INTERVAL = 100  # steps between validations in a run of unknown length, however short its epochs
_MAX_VALIDATION_INTERVAL = 1000
_ASSUMED_STEPS = 4000  # only to turn the share of warm-up into steps when the length is unknown
_COOLDOWN = 0.3  # after convergence, as a share of the steps until then
_MIN_LOSS_GAIN = 0.005  # in loss per label


@dataclass
class TrainerState:
    """All that a resumed run needs to know, besides tensors. The fields' names are the keys in a checkpoint."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    labels: int = 0
    seconds: float = 0.0
    validated_step: int = 0
    best_loss: float | None = None
    best_accuracy: float = 0.0
    validations_without_gain: int = 0
    converged_step: int | None = None
    log_bytes: int = 0


class Schedule:
    """A linear warm-up and a linear decay, over a budget of steps or of time.

    Without a budget, the learning rate stays at its peak until validation stops improving, and then cools down.
    """

    def __init__(
        self, budget: Budget, state: TrainerState, settings: TrainingSettings, epoch_steps: int, slices: int = 1
    ) -> None:
        """An epoch has `slices` of `epoch_steps` each. A run that reaches `max_epochs` first is scheduled by those."""
        self._budget = budget
        self._state = state
        self._warmup = settings.warmup
        self._patience = settings.patience
        self._validations = settings.validations
        self._max_steps = settings.max_epochs and math.ceil(settings.max_epochs * epoch_steps * slices)
        self._is_open_ended = not (budget.steps or budget.is_timed or settings.max_epochs)
        self._open_ended_interval = min(max(epoch_steps, _MIN_OPEN_ENDED_INTERVAL), _MAX_VALIDATION_INTERVAL)
        self._earlier_seconds = state.seconds
        # A first run's clock is stretched so that the schedule begins now, not when the command did.
        self._start_seconds = 0.0 if state.step else budget.elapsed()
        self._validated_progress = self.progress() or 0.0

    def seconds(self) -> float:
        """Return the time spent, in this run and in those that it resumes."""
        return self._earlier_seconds + self._budget.elapsed()

    def progress(self) -> float | None:
        """Return the share of training that is done, or None while the end is unknown."""
        step = self._state.step
        converged = self._state.converged_step
        if self._budget.steps:
            return min(1.0, step / self._budget.steps)
        by_steps = min(1.0, step / self._max_steps) if self._max_steps else None
        if self._budget.seconds is not None:
            span = self._budget.seconds - self._start_seconds
            by_time = min(1.0, (self.seconds() - self._start_seconds) / span) if span > 0 else 1.0
            return max(by_time, by_steps or 0)
        return by_steps if converged is None else min(1.0, step / math.ceil(converged * (1 + _COOLDOWN)))

    def seconds_left(self) -> float | None:
        """Estimate the time until the end, if that is known."""
        progress = self.progress()
        if progress is None:
            return None
        return (self.seconds() - self._start_seconds) * (1 - progress) / max(progress, 1e-9)

    def finished(self, share: float = 1.0) -> bool:
        """Tell whether a `share` of the schedule is done, and at least one step."""
        return self._state.step > 0 and (self.progress() or 0.0) >= share

    def lr_scale(self) -> float:
        """Return the share of the peak learning rate for the next step."""
        step = self._state.step
        progress = self.progress()
        if progress is None:
            return min(1.0, (step + 1) / max(1.0, self._warmup * _ASSUMED_STEPS))
        if self._budget.steps:
            progress = (step + 0.5) / self._budget.steps  # so that neither end wastes a step at rate zero
        elif self._is_open_ended:
            return min(1.0, (1 - progress) * (1 + _COOLDOWN) / _COOLDOWN)
        if progress < self._warmup:
            return progress / self._warmup
        return (1 - progress) / (1 - self._warmup)

    def validation_due(self) -> bool:
        """Tell whether to validate before the next step."""
        steps = self._state.step - self._state.validated_step
        if self._budget.steps:
            return steps >= min(max(self._budget.steps / self._validations, 50), _MAX_VALIDATION_INTERVAL)
        if not self._is_open_ended:
            progress = self.progress() or 0.0
            is_time = progress - self._validated_progress >= 1 / self._validations and steps >= 100
            is_due = is_time or steps >= _MAX_VALIDATION_INTERVAL
            return (
                is_due and progress < 1 - 0.5 / self._validations
            )  # one that ran into the last would make the run late
        return steps >= self._open_ended_interval

    def record(self, validation: Validation) -> None:
        """Record a validation. Training has converged once neither loss nor accuracy has improved for a while."""
        state = self._state
        lower_loss = state.best_loss is None or validation.loss < state.best_loss - _MIN_LOSS_GAIN
        if lower_loss:
            state.best_loss = validation.loss
        gained = lower_loss or validation.accuracy > state.best_accuracy
        state.best_accuracy = max(state.best_accuracy, validation.accuracy)
        state.validations_without_gain = 0 if gained else state.validations_without_gain + 1
        state.validated_step = state.step
        self._validated_progress = self.progress() or 0.0
        if self._is_open_ended and state.converged_step is None and state.validations_without_gain >= self._patience:
            state.converged_step = state.step
