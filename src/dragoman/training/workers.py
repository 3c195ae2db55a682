"""The computation of gradients and validation scores, with the micro-batches shared out among worker threads.

A small model's operations are too short to split between cores. So each thread takes whole micro-batches
and runs them alone, and the threads meet once a step. torch and the kernels release the GIL.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ragged
from dragoman.nn.dropout import seed_dropout
from dragoman.nn.hardware import torch_threads
from dragoman.training.batches import Examples, count_labels

Gradients = dict[Tensor, Tensor]
"""The gradient of each parameter."""


class Network(Protocol):
    """All that the trainer knows of a model, beyond its being a torch module."""

    def __call__(self, *columns: Ragged) -> tuple[Tensor, Any]:
        """Return the states [tokens, width] that predict each label, and the labels [tokens]."""

    def loss(self, states: Tensor, labels: Any, smoothing: float) -> Tensor:
        """Return the summed cross-entropy, with label smoothing."""

    def score_labels(self, states: Tensor, labels: Any) -> tuple[Tensor, Tensor]:
        """Return each label's log-probability, and whether no other token is more probable."""

    def parameters(self) -> Iterator[nn.Parameter]: ...


@dataclass(frozen=True)
class WorkerPool:
    """A pool of `count` worker threads."""

    count: int
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@contextmanager
def start_workers(count: int, threads: int) -> Iterator[WorkerPool]:
    """Start `count` workers, whose operations in torch use `threads` threads in all."""
    # Tiny probabilities would otherwise become denormal numbers, which slow some processors tenfold.
    pool = ThreadPoolExecutor(count, "dragoman", initializer=torch.set_flush_denormal, initargs=(True,))
    with torch_threads(max(1, threads // count)), pool:
        yield WorkerPool(count, pool.map)


def compute_gradients(
    network: Network,
    micro_batches: Sequence[Examples],
    workers: WorkerPool,
    *,
    smoothing: float,
    dtype: torch.dtype,
    seed: Sequence[int],
    rank: int = 0,
    world_size: int = 1,
    total_labels: int | None = None,
) -> tuple[float, list[Gradients]]:
    """Return the loss per label of the `micro_batches` together, and the gradient that each worker accumulated.

    In a process group, these are every `world_size`th micro-batch of a step from `rank` on, and `total_labels` counts
    the whole step's. Dropout is seeded by a micro-batch's place in the step, so it does not depend on the sharing.
    """
    normaliser = sum(map(count_labels, micro_batches)) if total_labels is None else total_labels
    parameters = [weight for weight in network.parameters() if weight.requires_grad]
    device = parameters[0].device

    def accumulate(worker: int) -> tuple[float, Gradients]:
        losses: list[Tensor] = []
        sums: list[Tensor] = []
        for index in range(worker, len(micro_batches), workers.count):
            seed_dropout([*seed, rank + world_size * index], device)
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = network.loss(*network(*micro_batches[index]), smoothing) / normaliser
            gradients = list(torch.autograd.grad(loss, parameters))
            sums = list(torch._foreach_add(sums, gradients)) if sums else gradients
            losses.append(loss.detach())
        return float(sum(losses)), dict(zip(parameters, sums, strict=True))

    results = list(workers.map(accumulate, range(min(workers.count, len(micro_batches)))))
    return sum(loss for loss, _ in results), [gradients for _, gradients in results]


@dataclass(frozen=True)
class Validation:
    """A network's scores on the development set."""

    loss: float
    """The cross-entropy per label, without smoothing."""
    accuracy: float
    """The share of the labels that the network ranks first."""
    labels: int


def validate(network: Network, batches: Sequence[Examples], workers: WorkerPool) -> Validation:
    """Score the development `batches` with teacher forcing."""

    @torch.no_grad()
    def score_batch(batch: Examples) -> tuple[float, float]:
        log_probabilities, is_correct = network.score_labels(*network(*batch))
        return -float(log_probabilities.sum()), float(is_correct.sum())

    losses, correct_counts = zip(*workers.map(score_batch, batches), strict=True)
    labels = sum(map(count_labels, batches))
    return Validation(sum(losses) / labels, sum(correct_counts) / labels, labels)
