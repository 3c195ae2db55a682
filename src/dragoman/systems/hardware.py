"""The threads and the device that a user asked for. torch is imported only when a network needs it."""

from typing import TYPE_CHECKING, NamedTuple

from dragoman.core.threads import count_cores
from dragoman.systems.folder import Run

if TYPE_CHECKING:
    from dragoman.systems.recipe import Machine


class Hardware(NamedTuple):
    threads: int | None
    device: str | None

    @property
    def cores(self) -> int:
        return self.threads or count_cores()

    def measure(self, run: Run) -> "Machine":
        import torch

        from dragoman.nn.hardware import choose_device
        from dragoman.systems.recipe import measure_machine

        threads = self.threads or torch.get_num_threads()
        return measure_machine(choose_device(self.device), threads, run.overrides.get("precision"))

    def prepare(self) -> None:
        from dragoman.core.allocator import tune_allocator
        from dragoman.nn.hardware import choose_device

        tune_allocator()
        choose_device(self.device)
