"""Every setting of a neural language model, under one flat set of names."""

from dragoman.models.lm import Architecture, LanguageNetworkSettings
from dragoman.nn.settings import RecurrentSettings
from dragoman.text.subwords.vocabulary import TextSettings
from dragoman.training.settings import TrainingSettings

_BLOCK_SETTINGS = {"heads", "feed_forward"}
_SETTINGS_BY_ARCHITECTURE: dict[Architecture, set[str]] = {
    "conv": {"window", "dilation"},
    "rnn": set(RecurrentSettings.model_fields),
    "transformer": _BLOCK_SETTINGS,
    "xl": {*_BLOCK_SETTINGS, "memory"},
    "dynconv": {*_BLOCK_SETTINGS, "window"},
}


class LanguageModelSettings(TrainingSettings, LanguageNetworkSettings, TextSettings):
    """The settings of a neural language model's training, network and vocabulary."""


def foreign_lm_settings(architecture: Architecture) -> set[str]:
    """Return the names of the settings that mean nothing to `architecture`."""
    return {"freeze_embeddings"}.union(*_SETTINGS_BY_ARCHITECTURE.values()) - _SETTINGS_BY_ARCHITECTURE[architecture]
