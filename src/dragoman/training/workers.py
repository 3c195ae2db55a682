"""A network's gradients and validation scores, with the micro-batches shared out among threads.

A small model's operations are too short to split between cores. So each thread takes whole micro-batches
and runs them alone, and the threads meet once a step. torch and the kernels release the GIL.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ragged
from dragoman.nn.dropout import seed_dropout
from dragoman.nn.hardware import torch_threads
from dragoman.training.batches import Examples, count_labels

Gradients = dict[Tensor, Tensor]


class Network(Protocol):
    """All that the trainer knows of a model, beyond its being a torch module."""

    def __call__(self, *columns: Ragged) -> tuple[Tensor, Any]:
        """The states [tokens, width] that predict each label, and the labels [tokens]."""

    def loss(self, states: Tensor, labels: Any, smoothing: float) -> Tensor:
        """The summed cross-entropy."""

    def judge(self, states: Tensor, labels: Any) -> tuple[Tensor, Tensor]:
        """For each label, its log-probability, and whether no other token is more probable."""

    def parameters(self) -> Iterator[nn.Parameter]: ...


@dataclass(frozen=True)
class Workers:
    count: int
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@contextmanager
def start_workers(count: int, threads: int) -> Iterator[Workers]:
    """`count` workers, who share `threads` threads between them."""
    # Tiny probabilities would otherwise become denormal numbers, which slow some processors tenfold.
    pool = ThreadPoolExecutor(count, "dragoman", initializer=torch.set_flush_denormal, initargs=(True,))
    with torch_threads(max(1, threads // count)), pool:
        yield Workers(count, pool.map)


class Share(NamedTuple):
    """Of a step that several processes take: each has every `size`th micro-batch, from its `rank` on."""

    rank: int
    size: int
    labels: int


def compute_gradients(
    network: Network,
    batches: Sequence[Examples],
    workers: Workers,
    *,
    smoothing: float,
    dtype: torch.dtype,
    seed: Sequence[int],
    share: Share | None = None,
) -> tuple[float, list[Gradients]]:
    """The loss per label of all `batches` as one, and its gradient as one term from each worker."""
    rank, size, labels_in_all = share or Share(0, 1, sum(map(count_labels, batches)))
    parameters = [weight for weight in network.parameters() if weight.requires_grad]
    device = parameters[0].device

    def run(worker: int) -> tuple[float, Gradients]:
        losses, totals = [], []  # type: list[Tensor], list[Tensor]
        for index in range(worker, len(batches), workers.count):
            seed_dropout([*seed, rank + size * index], device)
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = network.loss(*network(*batches[index]), smoothing) / labels_in_all
            gradients = list(torch.autograd.grad(loss, parameters))
            totals = list(torch._foreach_add(totals, gradients)) if totals else gradients
            losses.append(loss.detach())
        return float(sum(losses)), dict(zip(parameters, totals, strict=True))

    results = list(workers.map(run, range(min(workers.count, len(batches)))))
    return sum(loss for loss, _ in results), [term for _, term in results]


@dataclass(frozen=True)
class Validation:
    loss: float
    """Cross-entropy per label, without smoothing."""
    accuracy: float
    """Share of the labels that the network ranks first."""
    labels: int

    @property
    def standard_error(self) -> float:
        """Of the accuracy."""
        return math.sqrt(max(self.accuracy * (1 - self.accuracy), 1 / self.labels) / self.labels)


def validate(network: Network, batches: Sequence[Examples], workers: Workers) -> Validation:
    @torch.no_grad()
    def run(batch: Examples) -> tuple[float, float]:
        values, hits = network.judge(*network(*batch))
        return -float(values.sum()), float(hits.sum())

    losses, hits = zip(*workers.map(run, batches), strict=True)
    labels = sum(map(count_labels, batches))
    return Validation(sum(losses) / labels, sum(hits) / labels, labels)
