"""Decoding steps keep fixed shapes and addresses here, so that a GPU can replay them as a CUDA graph."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dragoman.nn.beams import Beams

Replay = Callable[[], Tensor]

_capture_lock = threading.Lock()  # a process may capture one graph at a time


class StaticBeams(Beams):
    """A finished sentence keeps its rows: on a GPU they cost less than capturing a smaller graph would.

    A hypothesis attends to its sentence's whole KV cache, with the entries of other lineages masked.
    """

    def __init__(self, sentences: int) -> None:
        super().__init__(sentences, positions=32, shared_cache=False)
        self._layout: tuple[int, ...] = ()
        self._replay: Replay | None = None
        self._entry_positions: list[int] = []

    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        _, hypotheses, width = x.shape
        if self._layout != self.layout:
            self._layout = self.layout
            self._replay = None
            self._input = x.new_zeros(self.sentences, hypotheses, width)
            self.new_entries = x.new_empty(hypotheses, dtype=torch.int64)
            """The entries that this step writes."""
            self.relative_positions = x.new_zeros(self.capacity, dtype=torch.int64)
            """Each entry's position, less this step's."""
            self.mask = x.new_ones(self.sentences, 1, hypotheses, self.capacity, dtype=torch.bool)
            """The entries that each hypothesis sees."""

        self._entry_positions += [self.length] * hypotheses
        mask = np.zeros((self.live_count, hypotheses, self.capacity), bool)
        np.put_along_axis(mask, self.lineage[: self.live_count, :, : self.length], True, axis=2)
        live_ids = torch.tensor(self.live_ids[: self.live_count], device=x.device)
        self._input[live_ids] = x
        self.mask[live_ids, 0] = torch.from_numpy(mask).to(x.device)
        self.new_entries.copy_(torch.arange(self.entry_count - hypotheses, self.entry_count))
        self.relative_positions[: self.entry_count] = torch.tensor(self._entry_positions) - self.length

        step = partial(compute, self._input)
        if not self._replay and self.length > 1 and can_capture(x.device):  # the first step's shape may not recur
            self._replay = capture(step, x.device)
        return (self._replay or step)()[live_ids]


def can_capture(device: torch.device) -> bool:
    """Return whether steps on `device` can be captured as graphs."""
    return device.type == "cuda"


def capture(step: Replay, device: torch.device) -> Replay:
    """Capture `step` as a CUDA graph. It is run once beforehand, so running it twice must do no harm."""
    with _capture_lock, torch.cuda.device(device):
        graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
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
