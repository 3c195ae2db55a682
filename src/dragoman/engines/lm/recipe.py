"""Choosing a neural language model's settings from the text, the time and the machine."""

from collections.abc import Mapping

from dragoman.core.budget import Budget
from dragoman.engines.lm.settings import LanguageModelSettings
from dragoman.engines.neural.recipe import (
    dropout_for_epochs,
    estimate_tokens_seen,
    largest_affordable,
    require_whole_heads,
    with_training_length,
    with_width,
)
from dragoman.models.lm import Architecture
from dragoman.runtime.machine import Machine

_SIZES = [(128, 2), (128, 3), (160, 3), (192, 3), (192, 4), (256, 4), (320, 5), (384, 6), (512, 8)]  # width, layers
_RNN_SIZES = [(128, 1), (192, 1), (256, 1), (320, 1), (320, 2), (384, 2), (512, 2), (768, 3)]
# A layer's weights, over the square of the width.
_WEIGHTS_PER_LAYER: dict[Architecture, float] = {"conv": 7, "rnn": 8, "transformer": 10, "xl": 11, "dynconv": 9}
_FEED_FORWARD_EXPANSION = 2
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

    def layer_weights(candidate: LanguageModelSettings) -> float:
        return _WEIGHTS_PER_LAYER[architecture] * candidate.layers * candidate.width**2

    def tokens_seen_by(candidate: LanguageModelSettings) -> float:
        multiply_adds = layer_weights(candidate) + _OUTPUT_ROWS * candidate.width
        return estimate_tokens_seen(tokens, multiply_adds, budget, machine, candidate)

    window = 3 if architecture == "conv" else 15
    candidates = [
        with_width(requested, width, _FEED_FORWARD_EXPANSION, tokens).with_defaults(layers=layers, window=window)
        for width, layers in (_RNN_SIZES if architecture == "rnn" else _SIZES)
    ]
    settings = largest_affordable(candidates, layer_weights, tokens_seen_by, tokens)
    seen = tokens_seen_by(settings)
    epochs = seen / tokens

    # Of two defaults for one setting, the earlier stands.
    settings = settings.with_defaults(
        dropout=dropout_for_epochs(epochs, begins=1.5, slope=0.09, most=0.4),
        label_smoothing=0,
        embedding_learning_rate=0.01,
        softmax_sample=_SOFTMAX_SAMPLE,
    )
    settings = with_training_length(settings, seen, tokens, budget, machine)
    require_whole_heads(settings)
    return settings, epochs
