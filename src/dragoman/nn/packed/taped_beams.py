"""Steps that replay a tape, over the sentences that are still live."""

import math
import weakref
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dragoman.nn.beams import Beams
from dragoman.nn.packed.buffers import Buffer
from dragoman.nn.packed.crew import this_thread
from dragoman.nn.packed.tape import Tape
from dragoman.nn.simd import FLOATS_A_LINE


class TapedBeams(Beams):
    _input: np.ndarray
    _tape: Tape

    def __init__(self, sentences: int) -> None:
        super().__init__(sentences, positions=128)  # room that is never touched takes no memory
        self._layout: tuple[int, ...] = ()
        self.visible = np.zeros(1, np.int64)
        """`length`, where a tape can read it."""

    def _blank(self, like: Tensor, *shape: int) -> Tensor:
        """Laid out entry by entry, so that only its start is touched; and padded, to spread it over the cache."""
        sentences, room, width = shape
        memory = _recycled((room, sentences, width + FLOATS_A_LINE))
        return torch.from_numpy(memory).as_strided(shape, (width + FLOATS_A_LINE, memory[0].size, 1))

    def _run(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        self.visible[0] = self.length
        if self._layout == self.layout:
            self._input[: self.live] = x.numpy()
            self._tape.replay(self.live)
        else:
            self._layout, self._input = self.layout, x.numpy()
            with Tape(self.live) as self._tape:
                self._output = compute(x).numpy()
        return torch.from_numpy(self._output[: self.live])


def _recycled(shape: tuple[int, ...]) -> np.ndarray:
    """An earlier batch's memory if any fits: fresh pages cost more than the attention that reads them."""
    floats, spare = math.prod(shape), this_thread.spare_buffers if this_thread.crew else []
    fitting = [buffer for buffer in spare if buffer.floats >= floats]
    if fitting:
        spare.remove(buffer := min(fitting, key=lambda buffer: buffer.floats))
    else:
        buffer = Buffer(floats)
    memory = buffer.view(shape)
    weakref.finalize(memory, spare.append, buffer)
    return memory
