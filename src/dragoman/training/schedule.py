"""How far training has come, and the learning rate that goes with that."""

import math
from dataclasses import dataclass

from dragoman.core.budget import Budget
from dragoman.training.workers import Validation

_VALIDATIONS = 12  # in a run of known length
_MOST_STEPS_UNVALIDATED = 1000
_STEPS_ASSUMED = 4000  # only to turn the share of warm-up into steps when the length is unknown
_COOLDOWN = 0.3  # after convergence, as a share of the steps until then
_LEAST_GAIN = 0.005  # in loss per label


@dataclass
class Position:
    """All that a resumed run needs to know, besides tensors."""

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
    def __init__(self, budget: Budget, position: Position, warmup: float, patience: int, epoch_steps: int) -> None:
        self._budget, self._position, self._warmup, self._patience = budget, position, warmup, patience
        self._open_interval = min(max(epoch_steps, 100), _MOST_STEPS_UNVALIDATED)
        self._earlier_seconds = position.seconds
        # A first run's clock is stretched so that the schedule begins now, not when the command did.
        self._origin = 0.0 if position.step else budget.elapsed()
        self._validated_progress = self.progress() or 0.0

    def seconds(self) -> float:
        """Time spent, in this run and in those that it resumes."""
        return self._earlier_seconds + self._budget.elapsed()

    def progress(self) -> float | None:
        """From 0 to 1, or None while the end is unknown."""
        step, converged = self._position.step, self._position.converged_step
        if self._budget.steps:
            return min(1.0, step / self._budget.steps)
        if self._budget.seconds is not None:
            span = self._budget.seconds - self._origin
            return min(1.0, (self.seconds() - self._origin) / span) if span > 0 else 1.0
        return None if converged is None else min(1.0, step / math.ceil(converged * (1 + _COOLDOWN)))

    def seconds_left(self) -> float | None:
        if (progress := self.progress()) is None:
            return None
        return (self.seconds() - self._origin) * (1 - progress) / max(progress, 1e-9)

    def finished(self, share: float = 1.0) -> bool:
        return self._position.step > 0 and (self.progress() or 0.0) >= share

    def rate(self) -> float:
        """The share of the peak learning rate for the next step."""
        step, progress = self._position.step, self.progress()
        if progress is None:
            return min(1.0, (step + 1) / max(1.0, self._warmup * _STEPS_ASSUMED))
        if self._budget.steps:
            progress = (step + 0.5) / self._budget.steps  # so that neither end wastes a step at rate zero
        elif not self._budget.is_timed:
            return min(1.0, (1 - progress) * (1 + _COOLDOWN) / _COOLDOWN)
        if progress < self._warmup:
            return progress / self._warmup
        return (1 - progress) / (1 - self._warmup)

    def validation_due(self) -> bool:
        steps = self._position.step - self._position.validated_step
        if self._budget.steps:
            return steps >= min(max(self._budget.steps / _VALIDATIONS, 50), _MOST_STEPS_UNVALIDATED)
        if self._budget.seconds is not None:
            progress = self.progress() or 0.0
            due = (
                progress - self._validated_progress >= 1 / _VALIDATIONS and steps >= 100
            ) or steps >= _MOST_STEPS_UNVALIDATED
            return due and progress < 1 - 0.5 / _VALIDATIONS  # one that ran into the last would make the run late
        return steps >= self._open_interval

    def record(self, validation: Validation) -> None:
        """Note a validation. Converged means that neither loss nor accuracy has gained for a while."""
        position = self._position
        lower_loss = position.best_loss is None or validation.loss < position.best_loss - _LEAST_GAIN
        if lower_loss:
            position.best_loss = validation.loss
        gained = lower_loss or validation.accuracy > position.best_accuracy
        position.best_accuracy = max(position.best_accuracy, validation.accuracy)
        position.validations_without_gain = 0 if gained else position.validations_without_gain + 1
        position.validated_step, self._validated_progress = position.step, self.progress() or 0.0
        open_ended = not (self._budget.steps or self._budget.is_timed)
        if open_ended and position.converged_step is None and position.validations_without_gain >= self._patience:
            position.converged_step = position.step
