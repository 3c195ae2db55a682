"""What can be set about the cleaning of corpora and the making of synthetic pairs."""

from typing import Literal

from pydantic import Field

from dragoman.core.settings import SettingsGroup


class CleaningSettings(SettingsGroup):
    """These settings choose which pairs of a corpus are trained on."""

    max_words: int = Field(default=200, ge=1, le=1000)
    """A training pair with more words on a side, or ten times as many characters, is dropped."""
    max_length_ratio: float = Field(default=3.0, ge=1)
    """A pair is dropped if its sides' lengths differ by this factor more than is usual in the corpus."""
    keep_duplicates: bool = False
    """Train on every copy of a pair."""
    filter_pairs: bool = True
    """Drop the pairs that are untranslated, in another language or no translation; realign and split the others."""
    respell: bool | None = None
    """Respell targets in several orthographies as the development pairs are. By default `auto` does for scarce data."""
    keep_memory: bool | None = None
    """Store the pairs in the model, so that their sources get their translations. By default `auto` and `guided` do."""


class SyntheticSettings(SettingsGroup):
    """These settings choose how synthetic pairs are made, by back-translation or through a pivot."""

    synthetic_search: Literal["greedy", "beam", "sample"] = "greedy"
    """How a network writes the synthetic sources. `sample` draws from the ten likeliest tokens."""
    synthetic_arch: Literal["auto", "transformer", "phrase"] = "auto"
    """What is trained to write them. `auto` begins with phrases if the text or the time is short."""
    synthetic_rounds: int = Field(default=1, ge=1, le=10)
    """Times that `--mono` is translated, each by a model that has learnt from the round before."""
    bridge_share: float = Field(default=0.25, ge=0, lt=1)
    """Share of the second half of training that goes to the directions without a corpus. 0 leaves them untaught."""
