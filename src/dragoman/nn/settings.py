"""The settings of layers, which can be read without torch."""

from typing import Literal

from pydantic import Field

from dragoman.core.settings import SettingsGroup

ActivationName = Literal["relu", "gelu", "gelu_tanh", "swish"]
CELL_BLOCKS = {"elman": 1, "lstm": 4, "gru": 3}
"""How many blocks of weights each kind of recurrent cell has."""
MASKED_LOGIT = -1e4
"""It is as good as minus infinity, and makes no NaN."""
LOW_RANK_GAIN = 4
"""A low-rank update is times this and the size of its row, since `up` begins at zero and has further to go."""


class RecurrentSettings(SettingsGroup):
    """These settings shape a recurrent layer."""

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
