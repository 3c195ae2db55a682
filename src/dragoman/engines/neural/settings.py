"""Every setting of a neural translator, under one flat set of names."""

from pydantic import Field

from dragoman.data.settings import CleaningSettings, SyntheticSettings
from dragoman.engines.neural.augmentation import AugmentationSettings
from dragoman.engines.neural.mixture import MixtureSettings
from dragoman.models.settings import Architecture, NetworkSettings
from dragoman.nn.settings import RecurrentSettings
from dragoman.text.bpe_pipeline import PipelineSettings
from dragoman.training.settings import TrainingSettings
from dragoman.translators.segments import MAX_BEAM

NETWORK_ONLY_SETTINGS = {"risk_samples", "risk_sharpness", "whole_lines"}
"""The settings that only a network by itself can have."""

_BLOCK_SETTINGS = {"heads", "feed_forward"}
_SETTINGS_BY_ARCHITECTURE: dict[Architecture, set[str]] = {
    "transformer": {*_BLOCK_SETTINGS, "shortlist"},
    "rnn": set(RecurrentSettings.model_fields),
    "dynconv": {*_BLOCK_SETTINGS, "window"},
}


class NeuralSettings(
    SyntheticSettings,
    MixtureSettings,
    TrainingSettings,
    AugmentationSettings,
    NetworkSettings,
    PipelineSettings,
    CleaningSettings,
):
    """The settings of a neural translator's data, text pipeline, network, training and search."""

    beam: int = Field(default=5, ge=1, le=MAX_BEAM)
    """The beam that the model translates with, unless it is told another."""
    length_penalty: float = Field(default=1.0, ge=0, le=5)
    """Candidates are ranked by their log-probability over their length to this power."""
    shortlist: bool = False
    """In int8, score only the subwords that a sentence is likely to need, unless told otherwise."""
    lora_rank: int = Field(default=0, ge=0, le=1024)
    """With `--init`: freeze the weights, and train updates of this rank. 0 trains the weights themselves."""
    risk_samples: int = Field(default=0, ge=0, le=1000)
    """With `--init`: train for the expected BLEU of this many samples of each sentence. 0 trains for likelihood."""
    risk_sharpness: float = Field(default=0.1, gt=0)
    """The samples' probabilities are raised to this power, so that more than one of them counts."""


def foreign_settings(architecture: Architecture) -> set[str]:
    """Return the names of the settings that only other architectures have."""
    return set().union(*_SETTINGS_BY_ARCHITECTURE.values()) - _SETTINGS_BY_ARCHITECTURE[architecture]
