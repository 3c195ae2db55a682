"""The device that networks run on, and how fast it trains them."""

from dataclasses import dataclass, replace

import torch

from dragoman.nn.allocator import configure_allocator
from dragoman.nn.hardware import DTYPES, choose_device, has_fast_bf16, matmul_speed
from dragoman.runtime.hardware import Hardware
from dragoman.training.trainer import count_worker_threads

_OVERHEAD = 0.6  # the time of all but the matmuls, whatever their precision, as a share of torch's own in fp32
_THREAD_SCALING = 0.9
_PROCESS_SCALING = 0.7
_CUDA_FLOPS = 4e12  # a cautious guess: small networks leave most of a GPU idle


@dataclass(frozen=True)
class Machine:
    """Hardware whose speed is known, so that a network can be sized to the time."""

    device: torch.device
    threads: int
    precision: str
    speed: float
    """Useful floating-point operations a second in training."""
    processes: int = 1

    @property
    def workers(self) -> int:
        """The number of micro-batches that are taken side by side."""
        return self.processes * count_worker_threads(self.device, self.threads)

    def in_group(self, processes: int) -> "Machine":
        """Return the machine that a process group amounts to, if all its processes are like this one."""
        return replace(self, speed=self.speed * processes**_PROCESS_SCALING, processes=processes)


def open_device(hardware: Hardware) -> torch.device:
    """Return the device for networks, and prepare the process for running them."""
    configure_allocator()
    return choose_device(hardware.device)


def measure_machine(hardware: Hardware, precision: str | None = None) -> Machine:
    """Time a few matmuls. Without a `precision`, training is in bf16 where the device has that."""
    device = open_device(hardware)
    precision = precision or ("bf16" if has_fast_bf16(device) else "fp32")
    if device.type == "cuda":
        return Machine(device, hardware.threads, precision, _CUDA_FLOPS)
    seconds_per_operation = 1 / matmul_speed(DTYPES[precision]) + _OVERHEAD / matmul_speed(torch.float32, torch.matmul)
    return Machine(device, hardware.threads, precision, hardware.threads**_THREAD_SCALING / seconds_per_operation)
