"""The same command under `torchrun`: rank 0 runs it, and the other processes work on the jobs that it hands them."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from dragoman.core.errors import DragomanError
from dragoman.runtime.hardware import Hardware

if TYPE_CHECKING:
    from dragoman.training.process_group import ProcessGroup

_groups: list["ProcessGroup"] = []
"""The process group of which this process is rank 0, for as long as that is of use."""


def count_processes_started() -> int:
    """Count the processes that `torchrun` has started on all machines, or else this one."""
    has_group = os.environ.keys() >= {"WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT"}
    return int(os.environ["WORLD_SIZE"]) if has_group else 1


def is_worker() -> bool:
    """Tell whether `torchrun` has started this process, and not as rank 0."""
    return count_processes_started() > 1 and os.environ["RANK"] != "0"


def join_group(hardware: Hardware, work: Callable[[str, "ProcessGroup", bytes, Hardware], None]) -> Hardware:
    """Join the process group, if there is one, and return the hardware with the device that is this process's own.

    Only rank 0 returns. The others call `work` with the kind and the description of each job, until rank 0 ends.
    """
    if count_processes_started() == 1:
        return hardware

    import torch.distributed

    from dragoman.runtime.machine import open_device
    from dragoman.training.process_group import ROOT_RANK, ProcessGroup

    device = open_device(hardware)
    if device.type == "cuda" and device.index is None:
        hardware = hardware._replace(device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
    if torch.distributed.is_initialized():
        return hardware
    group = ProcessGroup(open_device(hardware))
    if group.rank != ROOT_RANK:
        while message := group.receive():
            kind, _, job = message.partition(b" ")
            work(kind.decode(), group, job, hardware)
        group.destroy()
        raise SystemExit(0)
    _groups.append(group)
    atexit.register(_dismiss_workers)
    return hardware


def count_processes() -> int:
    """Count the processes that a job can be shared among, this one included."""
    return _groups[0].size if _groups else 1


@contextmanager
def share_job(kind: str, job: bytes) -> Iterator["ProcessGroup | None"]:
    """Set the workers, if there are any, to work on `job` for as long as the context lasts."""
    if not _groups:
        yield None
        return
    # After an error the workers may be waiting for anything, so the group is not put back. They stop when we do.
    group = _groups.pop()
    group.send_to_all(kind.encode() + b" " + job)
    yield group
    group.send_to_all(b"")
    _groups.append(group)


def _dismiss_workers() -> None:
    with suppress(DragomanError):
        for group in _groups:
            group.send_to_all(b"")
            group.destroy()
