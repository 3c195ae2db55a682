"""One training step, in a single process or data-parallel over a process group."""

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
from dragoman.training.process_group import ROOT_RANK, ProcessGroup
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import Gradients, Network, WorkerPool, compute_gradients

_MEMORY_RELEASE_INTERVAL = 100  # steps; the one after a release is slow, since it faults its pages in again
_BROADCAST_INTERVAL = 200  # steps; replicas drift apart, since processors of two makes round differently


class StepShard(NamedTuple):
    """One process's part in a training step."""

    step: int
    """The number of the step, from 0."""
    lr_scale: float
    total_labels: int
    """The number of labels in the micro-batches of all the processes."""
    micro_batches: Sequence[Examples]

    def to_bytes(self) -> bytes:
        """Serialise the shard as a header, followed by the values and the offsets of each column."""
        column_count = len(self.micro_batches[0]) if self.micro_batches else 0
        header = [self.step, self.lr_scale, self.total_labels, len(self.micro_batches), column_count]
        arrays: list[np.ndarray] = [np.array(header, np.float64)]
        for micro_batch in self.micro_batches:
            for column in micro_batch:
                arrays += [column.values, column.offsets]
        return safetensors.numpy.save({str(index): array for index, array in enumerate(arrays)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        by_index = safetensors.numpy.load(content)
        arrays = (by_index[str(index)] for index in range(len(by_index)))
        step, lr_scale, total_labels, batch_count, column_count = next(arrays).tolist()
        micro_batches = [
            tuple(Ragged(next(arrays), next(arrays)) for _ in range(int(column_count))) for _ in range(int(batch_count))
        ]
        return cls(int(step), lr_scale, int(total_labels), micro_batches)


class Replica:
    """A copy of a network with its optimiser. Each process of a group has one, and all make the same update."""

    def __init__(
        self, network: nn.Module, settings: TrainingSettings, seed: int, workers: WorkerPool, group: ProcessGroup | None
    ) -> None:
        self.network = network.train()
        self.optimizer = Optimizer(network, settings, workers)
        self._settings = settings
        self._seed = seed
        self._workers = workers
        self._group = group
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._is_synchronized = False

    def tensors(self) -> dict[str, Tensor]:
        """Return the live weights and optimiser state, under their names in a checkpoint."""
        return {**self.network.state_dict(prefix="weights."), **self.optimizer.state()}

    def scatter(self, step: int, lr_scale: float, micro_batches: Sequence[Examples]) -> StepShard:
        """Send each worker process its shard of a step, and return that of rank 0."""
        total_labels = sum(map(count_labels, micro_batches))
        world_size = self._group.size if self._group else 1
        shards = [
            StepShard(step, lr_scale, total_labels, micro_batches[rank::world_size]) for rank in range(world_size)
        ]
        if self._group:
            for rank in self._group.worker_ranks:
                self._group.send(shards[rank].to_bytes(), rank)
        return shards[ROOT_RANK]

    def forward_backward(self, shard: StepShard) -> tuple[float, list[Gradients]]:
        """Return the loss per label over all the processes' shards, and partial gradients that sum to its gradient."""
        group = self._group
        if group and (not self._is_synchronized or shard.step % _BROADCAST_INTERVAL == 0):
            group.broadcast(self.tensors())
            self._is_synchronized = True
        loss, partial_gradients = compute_gradients(
            cast(Network, self.network),
            shard.micro_batches,
            self._workers,
            smoothing=self._settings.label_smoothing,
            dtype=DTYPES[self._settings.precision],
            seed=(self._seed, shard.step),
            rank=group.rank if group else 0,
            world_size=group.size if group else 1,
            total_labels=shard.total_labels,
        )
        return self._all_reduce(group, loss, partial_gradients) if group else (loss, partial_gradients)

    def update(self, shard: StepShard, partial_gradients: list[Gradients]) -> None:
        """Take the optimiser's step."""
        self.optimizer.step(partial_gradients, shard.lr_scale, shard.step + 1)
        if (shard.step + 1) % _MEMORY_RELEASE_INTERVAL == 0:
            release_free_memory()

    def _all_reduce(
        self, group: ProcessGroup, loss: float, partial_gradients: list[Gradients]
    ) -> tuple[float, list[Gradients]]:
        """Sum the gradients over the processes in one flat buffer, which has the loss at its end."""
        sizes = [weight.numel() for weight in self._weights]
        buffer = torch.zeros(sum(sizes) + 1, device=self._weights[0].device)
        sums = [part.view_as(weight) for part, weight in zip(buffer[:-1].split(sizes), self._weights, strict=True)]
        for gradients in partial_gradients:
            torch._foreach_add_(sums, [gradients[weight] for weight in self._weights])
        buffer[-1] = loss
        group.all_reduce(buffer)
        return float(buffer[-1]), [dict(zip(self._weights, sums, strict=True))]
