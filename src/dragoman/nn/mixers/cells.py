"""These are the Elman, LSTM and GRU cells, and the deep transition that chains them within one time step."""

from collections.abc import Callable
from itertools import repeat

import torch
from torch import Tensor, nn

from dragoman.nn.dropout import apply_dropout
from dragoman.nn.mixers.recurrent_linear import recurrent_linear
from dragoman.nn.settings import CELL_BLOCKS, RecurrentSettings

State = tuple[Tensor, ...]
"""The hidden state, and for an LSTM the cell state too, each [rows, width]."""


def _elman(input_gates: Tensor, hidden_gates: Tensor, state: State) -> State:
    """Take a step of the simple recurrent network (Elman 1990)."""
    return ((input_gates + hidden_gates).tanh(),)


def _lstm(input_gates: Tensor, hidden_gates: Tensor, state: State) -> State:
    """Take a step of long short-term memory (Hochreiter and Schmidhuber 1997)."""
    # One sigmoid serves all four, since tanh(x) = 2 sigmoid(2x) - 1 and the weights can learn the factor.
    input_gate, forget_gate, output_gate, candidate = (input_gates + hidden_gates).sigmoid().chunk(4, dim=1)
    cell_state = torch.addcmul(forget_gate * state[1], input_gate, candidate - 0.5, value=2)
    return output_gate * cell_state.tanh(), cell_state


def _gru(input_gates: Tensor, hidden_gates: Tensor, state: State) -> State:
    """Take a step of the gated recurrent unit (Cho et al. 2014)."""
    hidden = state[0]
    sizes = [2 * hidden.shape[1], hidden.shape[1]]
    gates_from_input, candidate_from_input = input_gates.split(sizes, dim=1)
    gates_from_hidden, candidate_from_hidden = hidden_gates.split(sizes, dim=1)
    reset_gate, update_gate = (gates_from_input + gates_from_hidden).sigmoid().to(hidden.dtype).chunk(2, dim=1)
    candidate = torch.addcmul(candidate_from_input, reset_gate, candidate_from_hidden).tanh()
    return (torch.lerp(candidate, hidden, update_gate),)


_CELLS = {"elman": _elman, "lstm": _lstm, "gru": _gru}


class Transition(nn.Module):
    """A deep transition is several cells in a row, of which only the first reads the input (Miceli Barone et al. 2017).

    In the names of stored weights, `drive` is the input-to-hidden projection and `echo` the hidden-to-hidden one.
    """

    def __init__(self, width: int, settings: RecurrentSettings) -> None:
        super().__init__()
        self.settings = settings
        self.cell = _CELLS[settings.cell]
        self.width = width
        self.drive_width = CELL_BLOCKS[settings.cell] * width
        self.echoes = nn.ModuleList(nn.Linear(width, self.drive_width) for _ in range(settings.transition_depth))
        make_norm = nn.LayerNorm if settings.layer_norm else nn.Identity
        self.drive_norm = make_norm(self.drive_width)
        self.echo_norms = nn.ModuleList(make_norm(self.drive_width) for _ in self.echoes)

    def initial_state(self, hidden: Tensor) -> State:
        """Return the initial state that has this hidden state."""
        return (hidden, torch.zeros_like(hidden)) if self.settings.cell == "lstm" else (hidden,)

    def step_function(self, steps: int, like: Tensor) -> Callable[[Tensor, State], State]:
        """Return a function to call `steps` times, from the projected input and a state to the next state.

        `like` has the shape and the type of a hidden state.
        """
        rate = self.settings.recurrent_dropout if self.training else 0.0
        mask_count = 1 if self.settings.shared_masks else steps
        cells = []
        for projection, norm in zip(self.echoes, self.echo_norms, strict=True):
            masks = apply_dropout(like.new_ones(mask_count, *like.shape), rate) if rate else None
            step_masks = repeat(None) if masks is None else iter(masks.expand(steps, -1, -1))
            cells.append((recurrent_linear(projection, steps, len(like)), norm, step_masks))
        no_input = like.new_zeros(1, self.drive_width)

        def advance(input_gates: Tensor, state: State) -> State:
            input_gates = self.drive_norm(input_gates)
            for projection, norm, step_masks in cells:
                mask = next(step_masks)
                hidden = state[0] if mask is None else state[0] * mask
                state = self.cell(input_gates, norm(projection(hidden)), state)
                input_gates = no_input
            return state

        return advance
