"""Choosing a neural language model's settings from the text, the time and the machine."""

from collections.abc import Mapping
from typing import Any

from dragoman.core.budget import Budget
from dragoman.engines.lm.settings import LanguageSettings
from dragoman.engines.neural.recipe import (
    Choices,
    by_length_of_training,
    by_width,
    dropout_for_epochs,
    largest_affordable,
    require_whole_heads,
    tokens_seen,
)
from dragoman.models.lm import Architecture
from dragoman.runtime.machine import Machine

_SIZES = [(128, 2), (128, 3), (160, 3), (192, 3), (192, 4), (256, 4), (320, 5), (384, 6), (512, 8)]  # width, layers
_RNN_SIZES = [(128, 1), (192, 1), (256, 1), (320, 1), (320, 2), (384, 2), (512, 2), (768, 3)]
# A layer's weights, over the square of the width.
_WEIGHTS: dict[Architecture, float] = {"conv": 7, "rnn": 8, "transformer": 10, "xl": 11, "dynconv": 9}
_SAMPLE = 1500
_OUTPUT_ROWS = 2 * _SAMPLE  # the labels join the sample, and the whole table is updated
_MOST_WORDS, _MOST_UNKNOWN = 20_000, 0.005


def choose_units(counts: Mapping[str, int]) -> str:
    """Words, if new text will have hardly a new one. The share of those seen once predicts that (Good 1953)."""
    once = sum(count == 1 for count in counts.values())
    is_closed = len(counts) <= _MOST_WORDS and once <= _MOST_UNKNOWN * sum(counts.values())
    return "words" if is_closed else "subwords"


def choose_lm_settings(
    architecture: Architecture, tokens: float, budget: Budget, machine: Machine, overrides: Mapping[str, Any]
) -> tuple[LanguageSettings, float]:
    """For a text of `tokens`: the settings, and how many epochs they should allow."""

    def layer_weights(network: Choices) -> float:
        return _WEIGHTS[architecture] * network["layers"] * network["width"] ** 2

    def seen_by(network: Choices) -> float:
        return tokens_seen(tokens, layer_weights(network) + _OUTPUT_ROWS * network["width"], budget, machine, overrides)

    sizes = _RNN_SIZES if architecture == "rnn" else _SIZES
    networks = [_network(architecture, size, tokens, overrides) for size in sizes]
    network = largest_affordable(networks, layer_weights, seen_by, tokens)
    chosen = by_length_of_training(seen_by(network), tokens, budget, machine, overrides)
    del chosen["subword_dropout"]
    chosen["dropout"] = dropout_for_epochs(seen_by(network) / tokens, begins=1.5, slope=0.09, most=0.4)
    chosen |= {"label_smoothing": 0, "embedding_learning_rate": 0.01, "softmax_sample": _SAMPLE}
    settings = LanguageSettings(**chosen | network)
    require_whole_heads(settings)
    return settings, seen_by(network) / tokens


def _network(architecture: Architecture, size: tuple[int, int], tokens: float, overrides: Mapping[str, Any]) -> Choices:
    width, layers = size
    window = 3 if architecture == "conv" else 15
    return {**by_width(width, 2, tokens, overrides), "layers": layers, "window": window, **overrides}
