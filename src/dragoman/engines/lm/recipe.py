"""Choosing a neural language model's settings from the text, the time and the machine."""

from collections.abc import Mapping

from dragoman.core.budget import Budget
from dragoman.engines.lm.settings import LanguageModelSettings
from dragoman.engines.neural.recipe import (
    Choices,
    dropout_for_epochs,
    estimate_tokens_seen,
    largest_affordable,
    require_whole_heads,
    settings_for_training_length,
    settings_for_width,
)
from dragoman.models.lm import Architecture
from dragoman.runtime.machine import Machine

_SIZES = [(128, 2), (128, 3), (160, 3), (192, 3), (192, 4), (256, 4), (320, 5), (384, 6), (512, 8)]  # width, layers
_RNN_SIZES = [(128, 1), (192, 1), (256, 1), (320, 1), (320, 2), (384, 2), (512, 2), (768, 3)]
# A layer's weights, over the square of the width.
_WEIGHTS_PER_LAYER: dict[Architecture, float] = {"conv": 7, "rnn": 8, "transformer": 10, "xl": 11, "dynconv": 9}
_SOFTMAX_SAMPLE = 1500
_OUTPUT_ROWS = 2 * _SOFTMAX_SAMPLE  # the labels join the sample, and the whole table is updated
_MAX_WORD_VOCABULARY = 20_000
_MAX_OOV_RATE = 0.005


def choose_units(word_counts: Mapping[str, int]) -> str:
    """Return "words" if new text will have hardly an OOV word, and otherwise "subwords".

    The share of the words that were seen once predicts the OOV rate (Good 1953).
    """
    singletons = sum(count == 1 for count in word_counts.values())
    is_closed = len(word_counts) <= _MAX_WORD_VOCABULARY and singletons <= _MAX_OOV_RATE * sum(word_counts.values())
    return "words" if is_closed else "subwords"


def choose_lm_settings(
    architecture: Architecture, tokens: float, budget: Budget, machine: Machine, requested: LanguageModelSettings
) -> tuple[LanguageModelSettings, float]:
    """Fill in the settings that `requested` leaves open, for a text of `tokens`. Also return the epochs they allow."""
    overrides = requested.model_dump(exclude_unset=True)  # as the rules that are shared with translators take them

    def layer_weights(network: Choices) -> float:
        return _WEIGHTS_PER_LAYER[architecture] * network["layers"] * network["width"] ** 2

    def tokens_seen_by(network: Choices) -> float:
        return estimate_tokens_seen(
            tokens, layer_weights(network) + _OUTPUT_ROWS * network["width"], budget, machine, overrides
        )

    window = 3 if architecture == "conv" else 15
    networks = [
        {**settings_for_width(width, 2, tokens, overrides), "layers": layers, "window": window, **overrides}
        for width, layers in (_RNN_SIZES if architecture == "rnn" else _SIZES)
    ]
    network = largest_affordable(networks, layer_weights, tokens_seen_by, tokens)
    seen = tokens_seen_by(network)
    epochs = seen / tokens
    training = settings_for_training_length(seen, tokens, budget, machine, overrides)
    del training["subword_dropout"]
    training["dropout"] = dropout_for_epochs(epochs, begins=1.5, slope=0.09, most=0.4)
    training |= {"label_smoothing": 0, "embedding_learning_rate": 0.01, "softmax_sample": _SOFTMAX_SAMPLE}
    settings = requested.with_defaults(**training | network)
    require_whole_heads(settings)
    return settings, epochs
