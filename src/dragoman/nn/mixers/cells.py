"""What a recurrent layer does in one time step."""

from collections.abc import Callable
from itertools import repeat
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from dragoman.core.settings import SettingsGroup
from dragoman.nn.dropout import dropped
from dragoman.nn.mixers.recurrent_linear import reused

State = tuple[Tensor, ...]
"""Each [rows, width]: the output, and for an LSTM its memory."""


class RecurrentSettings(SettingsGroup):
    cell: Literal["elman", "lstm", "gru"] = "lstm"
    """The kind of recurrent cell."""
    transition_depth: int = Field(default=1, ge=1, le=16)
    """Cells that the state passes through in each time step of a layer."""
    residual: bool = True
    """From the second recurrent layer on, a layer's input is added to its output."""
    layer_norm: bool = False
    """Normalise what the input and the state each feed to a cell."""
    recurrent_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Share of the state's features that a cell does not see."""
    shared_masks: bool = True
    """Dropout hides the same features throughout a sentence, and not others at each time step."""


def _elman(drive: Tensor, echo: Tensor, state: State) -> State:
    return ((drive + echo).tanh(),)


def _lstm(drive: Tensor, echo: Tensor, state: State) -> State:
    # One sigmoid serves all four, since tanh(x) = 2 sigmoid(2x) - 1 and the weights can learn the factor.
    write, keep, show, candidate = (drive + echo).sigmoid().chunk(4, dim=1)
    memory = torch.addcmul(keep * state[1], write, candidate - 0.5, value=2)
    return show * memory.tanh(), memory


def _gru(drive: Tensor, echo: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[1], state[0].shape[1]]
    (gate_drive, own_drive), (gate_echo, own_echo) = drive.split(sizes, dim=1), echo.split(sizes, dim=1)
    reset, keep = (gate_drive + gate_echo).sigmoid().to(state[0].dtype).chunk(2, dim=1)
    return (torch.lerp(torch.addcmul(own_drive, reset, own_echo).tanh(), state[0], keep),)


_CELLS = {"elman": (_elman, 1), "lstm": (_lstm, 4), "gru": (_gru, 3)}  # and how many blocks of weights each has


class Transition(nn.Module):
    """Cells in a row, of which only the first reads the input (Miceli Barone et al. 2017)."""

    def __init__(self, width: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.settings, (self.cell, blocks) = settings, _CELLS[settings.cell]
        self.width, self.drive_width, depth = width, blocks * width, settings.transition_depth
        self.echoes = nn.ModuleList(nn.Linear(width, blocks * width) for _ in range(depth))
        make_norm = nn.LayerNorm if settings.layer_norm else nn.Identity
        self.drive_norm = make_norm(blocks * width)
        self.echo_norms = nn.ModuleList(make_norm(blocks * width) for _ in range(depth))

    def first_state(self, output: Tensor) -> State:
        return (output, torch.zeros_like(output)) if self.settings.cell == "lstm" else (output,)

    def over(self, times: int, like: Tensor) -> Callable[[Tensor, State], State]:
        """A function to call `times`, from the input's drive [rows, drive width] and a state to the next state."""
        rate, shared = self.settings.recurrent_dropout * self.training, self.settings.shared_masks
        cells = []
        for echo, norm in zip(self.echoes, self.echo_norms, strict=True):
            masks = dropped(like.new_ones(1 if shared else times, *like.shape), rate) if rate else None
            each = repeat(None) if masks is None else iter(masks.expand(times, -1, -1))
            cells.append((reused(echo, times, len(like)), norm, each))
        silence = like.new_zeros(1, self.drive_width)

        def advance(drive: Tensor, state: State) -> State:
            drive = self.drive_norm(drive)
            for echo, norm, masks in cells:
                seen = state[0] if (mask := next(masks)) is None else state[0] * mask
                drive, state = silence, self.cell(drive, norm(echo(seen)), state)
            return state

        return advance
