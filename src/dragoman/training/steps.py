"""One update of a network, by one process or by a team that shares out its micro-batches."""

from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ragged
from dragoman.nn.allocator import release_free_memory
from dragoman.nn.hardware import DTYPES
from dragoman.training.batches import Examples, count_labels
from dragoman.training.optimizer import Optimizer
from dragoman.training.process_group import LEADER, Team
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import Gradients, Network, Share, Workers, compute_gradients

_STEPS_A_RELEASE = 100  # the step after a release is slow, since it faults its pages in again
_STEPS_A_COPY = 200  # of the leader's weights, since processors of two makes round differently


class Order(NamedTuple):
    """One process's part in a step."""

    step: int
    """From 0."""
    rate: float
    labels: int
    """In all the processes' batches."""
    batches: Sequence[Examples]

    def to_bytes(self) -> bytes:
        shape = len(self.batches), len(self.batches[0]) if self.batches else 0
        columns = [array for batch in self.batches for column in batch for array in (column.values, column.offsets)]
        arrays = [np.array([self.step, self.rate, self.labels, *shape], np.float64), *columns]
        return safetensors.numpy.save({str(place): array for place, array in enumerate(arrays)})

    @classmethod
    def parse(cls, content: bytes) -> Self:
        named = safetensors.numpy.load(content)
        arrays = (named[str(place)] for place in range(len(named)))
        step, rate, labels, batches, columns = next(arrays).tolist()
        read = [tuple(Ragged(next(arrays), next(arrays)) for _ in range(int(columns))) for _ in range(int(batches))]
        return cls(int(step), rate, int(labels), read)


class Learner:
    """A network and its optimiser. Each process of a team has one, and all make the same update."""

    def __init__(
        self, network: nn.Module, settings: TrainingSettings, seed: int, workers: Workers, team: Team | None
    ) -> None:
        self.network, self.optimizer = network.train(), Optimizer(network, settings, workers)
        self._settings, self._seed, self._workers, self._team = settings, seed, workers, team
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._is_in_step = False

    def tensors(self) -> dict[str, Tensor]:
        return {**self.network.state_dict(prefix="weights."), **self.optimizer.state()}

    def deal(self, step: int, rate: float, batches: Sequence[Examples]) -> Order:
        """Send each follower its order, and keep the leader's."""
        labels, size = sum(map(count_labels, batches)), self._team.size if self._team else 1
        own, *others = (Order(step, rate, labels, batches[rank::size]) for rank in range(size))
        for rank, order in enumerate(others, LEADER + 1):
            cast(Team, self._team).send(order.to_bytes(), rank)
        return own

    def follow(self) -> None:
        """Carry out the leader's orders, until an empty one."""
        assert self._team
        while content := self._team.receive():
            order = Order.parse(content)
            self.update(order, self.differentiate(order)[1])

    def differentiate(self, order: Order) -> tuple[float, list[Gradients]]:
        """The loss per label of the whole team's batches, and its gradient as terms to be added."""
        team, settings = self._team, self._settings
        if team and (not self._is_in_step or order.step % _STEPS_A_COPY == 0):
            team.copy_from_leader(self.tensors())
            self._is_in_step = True
        loss, terms = compute_gradients(
            cast(Network, self.network),
            order.batches,
            self._workers,
            smoothing=settings.label_smoothing,
            dtype=DTYPES[settings.precision],
            seed=(self._seed, order.step),
            share=Share(team.rank, team.size, order.labels) if team else None,
        )
        return self._over_team(team, loss, terms) if team else (loss, terms)

    def update(self, order: Order, gradients: list[Gradients]) -> None:
        self.optimizer.step(gradients, order.rate, order.step + 1)
        if (order.step + 1) % _STEPS_A_RELEASE == 0:
            release_free_memory()

    def _over_team(self, team: Team, loss: float, terms: list[Gradients]) -> tuple[float, list[Gradients]]:
        """All in one message, with the loss at its end."""
        sizes = [weight.numel() for weight in self._weights]
        flat = torch.zeros(sum(sizes) + 1, device=self._weights[0].device)
        sums = [part.view_as(weight) for part, weight in zip(flat[:-1].split(sizes), self._weights, strict=True)]
        for term in terms:
            torch._foreach_add_(sums, [term[weight] for weight in self._weights])
        flat[-1] = loss
        team.add_up(flat)
        return float(flat[-1]), [dict(zip(self._weights, sums, strict=True))]
