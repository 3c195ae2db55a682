"""Steps in torch's own operations, at fixed shapes and addresses, so that a GPU can replay them as a graph."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dragoman.nn.beams import Beams

Replay = Callable[[], Tensor]

_capturing = threading.Lock()  # a process may capture one graph at a time


class StaticBeams(Beams):
    """A finished sentence keeps its rows: on a GPU they cost less than capturing a smaller graph would.

    A hypothesis attends to all of its sentence's history, with the entries of other lineages masked.
    """

    def __init__(self, sentences: int) -> None:
        super().__init__(sentences, positions=32, one_history=False)
        self._layout: tuple[int, ...] = ()
        self._replay: Replay | None = None
        self._positions: list[int] = []  # of each entry

    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        _, hypotheses, width = x.shape
        if self._layout != self.layout:
            self._layout, self._replay = self.layout, None
            self._input = x.new_zeros(self.sentences, hypotheses, width)
            self.latest = x.new_empty(hypotheses, dtype=torch.int64)
            """The entries that this step writes."""
            self.offsets = x.new_zeros(self.room, dtype=torch.int64)
            """Each entry's position, less this step's."""
            self.mask = x.new_ones(self.sentences, 1, hypotheses, self.room, dtype=torch.bool)
            """The entries that each hypothesis sees."""

        self._positions += [self.length] * hypotheses
        mask = np.zeros((self.live, hypotheses, self.room), bool)
        np.put_along_axis(mask, self.lineage[: self.live, :, : self.length], True, axis=2)
        slots = torch.tensor(self.slots[: self.live], device=x.device)
        self._input[slots] = x
        self.mask[slots, 0] = torch.from_numpy(mask).to(x.device)
        self.latest.copy_(torch.arange(self.entries - hypotheses, self.entries))
        self.offsets[: self.entries] = torch.tensor(self._positions) - self.length

        step = partial(compute, self._input)
        if not self._replay and self.length > 1 and can_capture(x.device):  # the first step's shape may not recur
            self._replay = capture(step, x.device)
        return (self._replay or step)()[slots]


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


def capture(step: Replay, device: torch.device) -> Replay:
    """`step` as a CUDA graph. It is run once beforehand, so running it twice must do no harm."""
    with _capturing, torch.cuda.device(device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()  # libraries set themselves up for a new shape in ways that cannot be captured
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = step()

    def replay() -> Tensor:
        with torch.cuda.device(device):
            graph.replay()
        return result

    return replay
