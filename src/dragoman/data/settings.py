"""What can be set about the making of synthetic pairs."""

from typing import Literal

from pydantic import Field

from dragoman.core.settings import SettingsGroup


class SyntheticSettings(SettingsGroup):
    synthetic_search: Literal["greedy", "beam", "sample"] = "greedy"
    """How a network writes the synthetic sources. `sample` draws from the ten likeliest tokens."""
    synthetic_arch: Literal["auto", "transformer", "phrase"] = "auto"
    """What is trained to write them. `auto` begins with phrases if the text or the time is short."""
    synthetic_rounds: int = Field(default=1, ge=1, le=10)
    """Times that `--mono` is translated, each by a model that has learnt from the round before."""
    bridge_share: float = Field(default=0.25, ge=0, lt=1)
    """Share of the second half of training that goes to the directions without a corpus. 0 leaves them untaught."""
