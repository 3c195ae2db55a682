"""Every setting of a neural language model, under one flat set of names."""

from dragoman.models.lm import Architecture, LanguageNetworkSettings
from dragoman.nn.mixers.cells import RecurrentSettings
from dragoman.text.subwords import TextSettings
from dragoman.training.settings import TrainingSettings

_BLOCKS = {"heads", "feed_forward"}
_OWN: dict[Architecture, set[str]] = {
    "conv": {"window", "dilation"},
    "rnn": set(RecurrentSettings.model_fields),
    "transformer": _BLOCKS,
    "xl": {*_BLOCKS, "memory"},
    "dynconv": {*_BLOCKS, "window"},
}


class LanguageSettings(TrainingSettings, LanguageNetworkSettings, TextSettings):
    pass


def foreign_lm_settings(architecture: Architecture) -> set[str]:
    """Those that mean nothing to `architecture`."""
    return {"freeze_embeddings"}.union(*_OWN.values()) - _OWN[architecture]
