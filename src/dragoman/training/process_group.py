"""The processes that `torchrun` started. The first leads: it alone reads and writes files, and deals out the work."""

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

LEADER = 0

_PATIENCE = timedelta(days=7)  # the others wait while the leader works alone; a death closes its sockets at once
_PATIENCE_TO_MEET = timedelta(minutes=10)
_NCCL_TIMEOUT = timedelta(minutes=5)  # NCCL notices a death only by this, and its watchdog then ends the process


class TeamError(DragomanError):
    """Another process has stopped."""


class Team:
    def __init__(self, device: torch.device) -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with _explained():
            store, self.rank, self.size = next(rendezvous("env://", timeout=_PATIENCE_TO_MEET))
            store = dist.PrefixStore(self._agree_on_a_name(store), store)  # type: ignore[attr-defined]
            dist.init_process_group("gloo", store=store, rank=self.rank, world_size=self.size, timeout=_PATIENCE)
            self._nccl_group = dist.new_group(backend="nccl", timeout=_NCCL_TIMEOUT) if device.type == "cuda" else None

    @property
    def followers(self) -> range:
        return range(LEADER + 1, self.size)

    def send(self, content: bytes, rank: int = LEADER) -> None:
        with _explained():
            dist.send(torch.tensor([len(content)]), rank)
            if content:
                dist.send(torch.frombuffer(bytearray(content), dtype=torch.uint8), rank)

    def send_to_all(self, content: bytes) -> None:
        for rank in self.followers:
            self.send(content, rank)

    def receive(self, rank: int = LEADER) -> bytes:
        with _explained():
            dist.recv(size := torch.zeros(1, dtype=torch.int64), rank)
            if len(content := torch.empty(int(size), dtype=torch.uint8)):
                dist.recv(content, rank)
        return content.numpy().tobytes()

    def add_up(self, tensor: Tensor) -> None:
        """Each process's `tensor` becomes the sum of them all."""
        with _explained():
            dist.all_reduce(tensor, group=self._group_for(tensor))

    def copy_from_leader(self, tensors: Mapping[str, Tensor]) -> None:
        with _explained():
            for name in sorted(tensors):
                dist.broadcast(tensors[name], LEADER, group=self._group_for(tensors[name]))

    def disband(self) -> None:
        dist.destroy_process_group()

    def _group_for(self, tensor: Tensor) -> Any:
        """Return NCCL's group for a tensor on a GPU, once every process is known to be alive and ready."""
        if not tensor.is_cuda:
            return None
        dist.barrier()  # over gloo, which notices a death at once
        return self._nccl_group

    def _agree_on_a_name(self, store: Any) -> str:
        """torchrun's store outlives the workers that it restarts, and would give new ones the addresses of the dead."""
        name = uuid.uuid4().hex
        if self.rank != LEADER:
            store.set(f"hello/{self.rank}", name)
            name = store.get(f"welcome/{name}").decode()
            store.set(f"{name}/here/{self.rank}", "yes")
            return name
        deadline = time.monotonic() + _PATIENCE_TO_MEET.total_seconds()
        for rank in self.followers:
            while not store.check([f"{name}/here/{rank}"]):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"worker {rank} has not come")
                store.set(f"welcome/{store.get(f'hello/{rank}').decode()}", name)
                time.sleep(0.05)
        return name


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        raise TeamError(
            f"Another worker has stopped or cannot be reached ({cause}). The same command resumes."
        ) from error
