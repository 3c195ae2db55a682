"""The threads and the device that a command may use."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from dragoman.core.errors import require

_MEMORY_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


class Hardware(NamedTuple):
    """The number of CPU threads, and the name of the device for networks. None is a GPU if there is one."""

    threads: int
    device: str | None = None

    @classmethod
    def choose(cls, threads: int | None, device: str | None = None) -> Self:
        """Fill in the default for threads: as many as OMP_NUM_THREADS says, or else one for each core."""
        require(threads is None or threads > 0, "--threads must be 1 or more.")
        inherited = os.environ.get("OMP_NUM_THREADS", "")
        return cls(threads or (inherited.isdecimal() and int(inherited)) or _count_cores(), device)


def usable_memory() -> float:
    """Return the bytes of memory that this process may use: the machine's, or its container's if that is less."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):  # Windows does not say
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def _count_cores() -> int:
    """Count the cores that this process may use. The hardware threads of one core share its arithmetic units."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    processors = os.sched_getaffinity(0)
    topologies = (Path(f"/sys/devices/system/cpu/cpu{number}/topology") for number in processors)
    try:
        return len({(topology / "thread_siblings_list").read_text() for topology in topologies})
    except OSError:
        return len(processors)
