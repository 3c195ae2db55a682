"""Recurrent layers, one-way or bidirectional, stand here as mixers."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from dragoman.nn.dropout import apply_dropout
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.cells import State, Transition
from dragoman.nn.settings import RecurrentSettings
from dragoman.nn.stack import Norm


def unroll(
    layer: nn.Module, advance: Callable[[Tensor, State], tuple[Tensor, State]], x: Tensor, initial: State, cache: Cache
) -> Tensor:
    """Return the outputs of `advance` over `x` [sentences, time, ...], or over one step if the cache has beams."""
    if beams := cache.plain_beams:
        state = initial
        if beams.length > 1:
            state = beams.recall(layer, [1]).flatten(0, 2).chunk(len(initial), dim=1)
        output, state = advance(x.flatten(0, 1), state)
        beams.remember(layer, torch.cat(state, dim=1).unflatten(0, x.shape[:2]))
        return output.unflatten(0, x.shape[:2])
    outputs = []
    state = initial
    for step_input in x.unbind(1):
        output, state = advance(step_input, state)
        outputs.append(output)
    return torch.stack(outputs, dim=1)


def unroll_shape(x: Tensor, cache: Cache) -> tuple[int, int]:
    """Return how many steps `unroll` takes, and how many rows each has."""
    return (1, x.shape[0] * x.shape[1]) if cache.beams else (x.shape[1], x.shape[0])


def sequence_dropout(x: Tensor, rate: float, settings: RecurrentSettings) -> Tensor:
    """Apply dropout. With shared masks it is variational: one mask serves all time steps (Gal and Ghahramani 2016)."""
    if rate and settings.shared_masks:
        return x * apply_dropout(torch.ones_like(x[:, :1]), rate)
    return apply_dropout(x, rate)


class Recurrent(Mixer):
    """A left-to-right recurrent layer has an input projection, `drive`, that covers all time steps in one matmul."""

    def __init__(self, input_width: int, width: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.transition = Transition(width, settings)
        self.drive = nn.Linear(input_width, self.transition.drive_width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        steps, rows = unroll_shape(x, cache)
        zeros = x.new_zeros(rows, self.transition.width)
        transition = self.transition.step_function(steps, zeros)

        def advance(input_gates: Tensor, state: State) -> tuple[Tensor, State]:
            state = transition(input_gates, state)
            return state[0], state

        return unroll(self, advance, self.drive(x), self.transition.initial_state(zeros), cache).to(x.dtype)


class Bidirectional(Mixer):
    """The first half of the features is read forwards, and the second backwards from each sentence's own end."""

    def __init__(self, width: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.forwards = Recurrent(width, width // 2, settings)
        self.backwards = Recurrent(width, width // 2, settings)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.lengths is not None
        time = x.shape[1]
        reversal = (cache.lengths[:, None] - 1 - torch.arange(time, device=x.device)) % time  # padding stays last
        backwards = self.backwards(x.take_along_dim(reversal[:, :, None], dim=1), cache)
        return torch.cat([self.forwards(x, cache), backwards.take_along_dim(reversal[:, :, None], dim=1)], dim=2)


class RecurrentStack(Mixer):
    """Dropout comes before each layer, and a norm and dropout after the last.

    No residual passes the first layer: an embedding is far larger than a cell's output, and would drown it.
    """

    def __init__(self, layers: Sequence[Mixer], width: int, dropout: float, settings: RecurrentSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.dropout = dropout
        self.settings = settings
        self.final_norm = Norm(width, centred=True, epsilon=1e-5)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        rate = self.dropout if self.training else 0.0
        for depth, layer in enumerate(self.layers):
            output = layer(sequence_dropout(x, rate, self.settings), cache)
            x = x + output if depth and self.settings.residual else output
        _, normalised = self.final_norm(x)
        return sequence_dropout(normalised, rate, self.settings)
