"""Communication between the processes that `torchrun` started, for data-parallel training and back-translation.

Rank 0 alone reads and writes files, and hands out the work. The other ranks are its workers.
"""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.rendezvous import rendezvous

from dragoman.core.errors import DragomanError

ROOT_RANK = 0

_GLOO_TIMEOUT = timedelta(days=7)  # the workers wait while rank 0 works alone; a death closes its sockets at once
_RENDEZVOUS_TIMEOUT = timedelta(minutes=10)
_NCCL_TIMEOUT = timedelta(minutes=5)  # NCCL notices a death only by this, and its watchdog then ends the process


class ProcessGroupError(DragomanError):
    """Another process of the group has stopped, or cannot be reached."""


class ProcessGroup:
    """A process group of `torch.distributed`. Messages go over gloo, and tensors on a GPU over NCCL."""

    def __init__(self, device: torch.device) -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with _explain_lost_process():
            store, self.rank, self.size = next(rendezvous("env://", timeout=_RENDEZVOUS_TIMEOUT))
            store = dist.PrefixStore(self._agree_on_store_prefix(store), store)  # type: ignore[attr-defined]
            dist.init_process_group("gloo", store=store, rank=self.rank, world_size=self.size, timeout=_GLOO_TIMEOUT)
            self._nccl_group = dist.new_group(backend="nccl", timeout=_NCCL_TIMEOUT) if device.type == "cuda" else None

    @property
    def worker_ranks(self) -> range:
        """The ranks of the workers, which are all but rank 0."""
        return range(ROOT_RANK + 1, self.size)

    def send(self, content: bytes, rank: int = ROOT_RANK) -> None:
        """Send a message, which may be empty, to `rank`."""
        with _explain_lost_process():
            dist.send(torch.tensor([len(content)]), rank)
            if content:
                dist.send(torch.frombuffer(bytearray(content), dtype=torch.uint8), rank)

    def send_to_all(self, content: bytes) -> None:
        """Send a message from rank 0 to every worker."""
        for rank in self.worker_ranks:
            self.send(content, rank)

    def receive(self, rank: int = ROOT_RANK) -> bytes:
        """Wait for the next message from `rank`, and return it."""
        with _explain_lost_process():
            length = torch.zeros(1, dtype=torch.int64)
            dist.recv(length, rank)
            content = torch.empty(int(length), dtype=torch.uint8)
            if len(content):
                dist.recv(content, rank)
        return content.numpy().tobytes()

    def all_reduce(self, tensor: Tensor) -> None:
        """Replace each process's `tensor` by the sum of them all."""
        with _explain_lost_process():
            dist.all_reduce(tensor, group=self._group_for(tensor))

    def broadcast(self, tensors: Mapping[str, Tensor]) -> None:
        """Overwrite each process's `tensors` with those of rank 0."""
        with _explain_lost_process():
            for name in sorted(tensors):
                dist.broadcast(tensors[name], ROOT_RANK, group=self._group_for(tensors[name]))

    def destroy(self) -> None:
        """Leave the process group, and free what it holds."""
        dist.destroy_process_group()

    def _group_for(self, tensor: Tensor) -> Any:
        """Return NCCL's group for a tensor on a GPU, once every process is known to be alive and ready."""
        if not tensor.is_cuda:
            return None
        dist.barrier()  # over gloo, which notices a death at once
        return self._nccl_group

    def _agree_on_store_prefix(self, store: Any) -> str:
        """Return a fresh prefix for the store's keys, which rank 0 chooses.

        torchrun's store outlives the workers that it restarts, and would give new ones the addresses of the dead.
        """
        name = uuid.uuid4().hex
        if self.rank != ROOT_RANK:
            store.set(f"hello/{self.rank}", name)
            name = store.get(f"welcome/{name}").decode()
            store.set(f"{name}/here/{self.rank}", "yes")
            return name
        deadline = time.monotonic() + _RENDEZVOUS_TIMEOUT.total_seconds()
        for rank in self.worker_ranks:
            while not store.check([f"{name}/here/{rank}"]):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"worker {rank} has not come")
                worker_name = store.get(f"hello/{rank}").decode()
                store.set(f"welcome/{worker_name}", name)
                time.sleep(0.05)
        return name


@contextmanager
def _explain_lost_process() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        raise ProcessGroupError(
            f"Another worker has stopped or cannot be reached ({cause}). The same command resumes."
        ) from error
