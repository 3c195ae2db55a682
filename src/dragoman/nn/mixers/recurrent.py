"""Recurrent layers as mixers."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from dragoman.nn.dropout import dropped
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.cells import RecurrentSettings, State, Transition
from dragoman.nn.stack import Norm


def unroll(
    owner: nn.Module, advance: Callable[[Tensor, State], tuple[Tensor, State]], x: Tensor, first: State, cache: Cache
) -> Tensor:
    """The outputs of `advance` over `x` [sentences, time, ...] from the state `first`; or those of one step."""
    if beams := cache.plain_beams:
        state = first if beams.length == 1 else beams.recall(owner, [1]).flatten(0, 2).chunk(len(first), dim=1)
        output, state = advance(x.flatten(0, 1), state)
        beams.remember(owner, torch.cat(state, dim=1).unflatten(0, x.shape[:2]))
        return output.unflatten(0, x.shape[:2])
    outputs, state = [], first
    for position in x.unbind(1):
        output, state = advance(position, state)
        outputs.append(output)
    return torch.stack(outputs, dim=1)


def times_and_rows(x: Tensor, cache: Cache) -> tuple[int, int]:
    """How often `unroll` advances, and how many rows at once."""
    return (1, x.shape[0] * x.shape[1]) if cache.beams else (x.shape[1], x.shape[0])


def sequence_dropout(x: Tensor, rate: float, settings: RecurrentSettings) -> Tensor:
    """With shared masks, one for all of a sentence's time steps (Gal and Ghahramani 2016)."""
    return x * dropped(torch.ones_like(x[:, :1]), rate) if rate and settings.shared_masks else dropped(x, rate)


class Recurrent(Mixer):
    def __init__(self, input_width: int, width: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.transition = Transition(width, settings)
        self.drive = nn.Linear(input_width, self.transition.drive_width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        times, rows = times_and_rows(x, cache)
        blank = x.new_zeros(rows, self.transition.width)
        transition = self.transition.over(times, blank)

        def advance(drive: Tensor, state: State) -> tuple[Tensor, State]:
            state = transition(drive, state)
            return state[0], state

        return unroll(self, advance, self.drive(x), self.transition.first_state(blank), cache).to(x.dtype)


class Bidirectional(Mixer):
    """The first half of the features is read forwards, and the second backwards from each sentence's own end."""

    def __init__(self, width: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.forwards, self.backwards = (Recurrent(width, width // 2, settings) for _ in range(2))

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.lengths is not None
        time = x.shape[1]
        mirror = (cache.lengths[:, None] - 1 - torch.arange(time, device=x.device)) % time  # padding stays last
        backwards = self.backwards(x.take_along_dim(mirror[:, :, None], dim=1), cache)
        return torch.cat([self.forwards(x, cache), backwards.take_along_dim(mirror[:, :, None], dim=1)], dim=2)


class RecurrentStack(Mixer):
    """Dropout comes before each layer, and a norm and dropout after the last.

    No residual passes the first layer: an embedding is far larger than a cell's output, and would drown it.
    """

    def __init__(self, layers: Sequence[Mixer], width: int, dropout: float, settings: RecurrentSettings) -> None:
        super().__init__()
        self.layers, self.dropout, self.settings = nn.ModuleList(layers), dropout, settings
        self.final_norm = Norm(width, centred=True, epsilon=1e-5)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        rate = self.dropout * self.training
        for depth, layer in enumerate(self.layers):
            output = layer(sequence_dropout(x, rate, self.settings), cache)
            x = x + output if depth and self.settings.residual else output
        return sequence_dropout(self.final_norm(x)[1], rate, self.settings)
