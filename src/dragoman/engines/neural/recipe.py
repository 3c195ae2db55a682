"""Choosing the settings from the corpus, the time and the machine.

The rules use two numbers: the tokens on one side of the corpus, and the tokens that training will see.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import estimate_sum
from dragoman.engines.neural.model import NeuralModel
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.models.transformer import BlockSettings
from dragoman.models.translators import Architecture, NetworkSettings
from dragoman.nn.simd import LANES
from dragoman.runtime.machine import Machine
from dragoman.text.bpe_pipeline import PipelineSettings

Choices = dict[str, Any]

# Width, encoder layers and decoder layers.
_SIZES = [(128, 2, 2), (128, 3, 2), (128, 4, 3), (160, 4, 3), (192, 5, 3), (256, 6, 3), (384, 6, 4), (512, 6, 6)]
_RNN_SIZES = [(128, 1, 1), (160, 1, 1), (192, 1, 1), (256, 1, 1), (320, 2, 1), (384, 2, 2), (512, 2, 2), (768, 3, 2)]
_BY_ARCHITECTURE: dict[Architecture, Choices] = {
    "transformer": {},
    "rnn": {"cell": "gru", "embedding_learning_rate": 0.01},
    "dynconv": {"embedding_learning_rate": 0.01},
}
_LEAST_SEEN_A_WEIGHT = 3.5  # with fewer tokens seen, a smaller network ends up better
_MOST_WEIGHTS_A_TOKEN = 5  # with more, a network only learns the corpus by heart
_WEIGHTS_ALWAYS_ALLOWED = 1e6
_WEIGHTS_WORTH_A_SHORTLIST = 1e6  # in the output projection; a smaller one takes less time than making the list

_CHARACTERS_A_TOKEN = 4.2
_TARGET_SHARE_OF_MERGES = 0.7
_OPERATIONS_A_WEIGHT = 6  # a multiplication and an addition, once forwards and twice backwards

_EPOCHS_TO_CONVERGE = 40
_BATCH_TOKENS_BY_STEPS = 1000
_LARGEST_MICRO_BATCH = {"cpu": 2048, "cuda": 16384}

_FIXED_BY_PARENT = {*PipelineSettings.model_fields, *NetworkSettings.model_fields} - {
    "dropout",
    "token_dropout",
    "recurrent_dropout",
    "shared_masks",
}
_TAKEN_FROM_PARENT = {"label_smoothing", "beam", "length_penalty"}
_FROM_OURS = {"learning_rate": 0.003, "embedding_learning_rate": 0.0015}
_FOR_RISK = {
    "learning_rate": 0.0005,
    "embedding_learning_rate": 0.0002,
    "batch_tokens": 200,  # each is sampled many times over
    "precision": "fp32",
    "weight_decay": 0,
    "subword_dropout": 0,
}
_FROM_PRETRAINED = {
    "optimizer": "adamw",  # Muon's products would take longer than the batch does
    "relative_rates": True,
    "learning_rate": 0.002,
    "embedding_learning_rate": 0.002,
    "weight_decay": 0,
    "freeze_embeddings": True,  # or the words that the new pairs lack would only ever be pushed down
    "token_dropout": 0,
    "subword_dropout": 0,
    "slot_lessons": 0,
}


def choose_settings(
    pairs: Sequence[Pair],
    budget: Budget,
    machine: Machine,
    overrides: Mapping[str, Any],
    architecture: Architecture = "transformer",
    *,
    repetition: float = 1,
) -> tuple[NeuralSettings, float]:
    """The settings, and how many epochs they should allow. What follows from an override follows it.

    A mixture shows its usual pair `repetition` times as often as those epochs would.
    """
    tokens, layer_weights = _count_tokens(pairs), partial(_layer_weights, architecture)

    def output_weights(network: Choices) -> float:
        return _TARGET_SHARE_OF_MERGES * network["merges"] * network["width"]

    def seen_by(network: Choices) -> float:
        return tokens_seen(tokens, layer_weights(network) + output_weights(network), budget, machine, overrides)

    networks = [_network(size, tokens, overrides) for size in (_RNN_SIZES if architecture == "rnn" else _SIZES)]
    network = largest_affordable(networks, layer_weights, seen_by, tokens)
    seen = seen_by(network)
    chosen = by_length_of_training(seen, tokens / repetition, budget, machine, overrides)
    chosen["shortlist"] = architecture == "transformer" and output_weights(network) >= _WEIGHTS_WORTH_A_SHORTLIST
    chosen |= _BY_ARCHITECTURE[architecture]
    if overrides.get("whole_lines"):
        chosen["slot_lessons"] = 0
    if overrides.get("optimizer") == "adamw":
        chosen |= {"learning_rate": 0.003, "embedding_learning_rate": 0.003}
    settings = NeuralSettings(**chosen | network)
    require_whole_heads(settings)
    return settings, _epochs(seen, tokens)


def largest_affordable(
    networks: Sequence[Choices],
    layer_weights: Callable[[Choices], float],
    seen_by: Callable[[Choices], float],
    tokens: float,
) -> Choices:
    """Of `networks`, which ascend in size."""
    by_corpus = max(_WEIGHTS_ALWAYS_ALLOWED, _MOST_WEIGHTS_A_TOKEN * tokens)
    fitting = [one for one in networks if layer_weights(one) <= min(by_corpus, seen_by(one) / _LEAST_SEEN_A_WEIGHT)]
    return fitting[-1] if fitting else networks[0]


def by_width(width: int, expansion: int, tokens: float, overrides: Mapping[str, Any]) -> Choices:
    """What follows from a network's width, or from the one in `overrides`."""
    width = overrides.get("width", width)
    return {
        "width": width,
        "heads": width // LANES if width % LANES == 0 else math.gcd(width, 4),
        "feed_forward": expansion * width,
        "merges": _hundreds(7 * math.sqrt(tokens), 200, 40 * width),
    }


def require_whole_heads(settings: BlockSettings) -> None:
    if settings.width % settings.heads:
        raise DragomanError(f"`heads` ({settings.heads}) must divide `width` ({settings.width}). Set both.")


def choose_fine_tuning(
    parent: NeuralModel,
    pairs: Sequence[Pair],
    budget: Budget,
    machine: Machine,
    overrides: Mapping[str, Any],
    *,
    repetition: float = 1,
) -> tuple[NeuralSettings, float]:
    """As `choose_settings`, for training that goes on from `parent`."""
    inherited = parent.manifest.settings.model_dump(include=_FIXED_BY_PARENT | _TAKEN_FROM_PARENT)
    for name in sorted(_FIXED_BY_PARENT & set(overrides)):
        if overrides[name] != inherited[name]:
            raise DragomanError(f"`{name}` is fixed by the model given with --init. Leave it out.")
    tokens = _count_tokens(pairs)
    seen = tokens_seen(tokens, count_products(parent), budget, machine, overrides)
    chosen = by_length_of_training(seen, tokens / repetition, budget, machine, overrides)
    chosen |= _FROM_PRETRAINED if parent.manifest.family else _FROM_OURS
    if overrides.get("risk_samples"):
        chosen |= _FOR_RISK | {"micro_batches": machine.workers}
    return NeuralSettings.model_validate(inherited | chosen | dict(overrides)), _epochs(seen, tokens)


def count_products(model: NeuralModel) -> int:
    """The multiplications in a forward pass, for one token on each side."""
    network = model.network
    stacks = (network.encoder, network.decoder)
    return network.output_weight.numel() + sum(weight.numel() for stack in stacks for weight in stack.parameters())


def _count_tokens(pairs: Sequence[Pair]) -> float:
    return estimate_sum(lambda pair: len(pair[0]) + len(pair[1]), pairs) / (2 * _CHARACTERS_A_TOKEN) + len(pairs)


def tokens_seen(
    tokens: float, products: float, budget: Budget, machine: Machine, overrides: Mapping[str, Any]
) -> float:
    if budget.is_timed:
        return max(budget.seconds_left(), 0) * machine.speed / (_OPERATIONS_A_WEIGHT * products)
    if budget.steps:
        return budget.steps * overrides.get("batch_tokens", _BATCH_TOKENS_BY_STEPS)
    return _EPOCHS_TO_CONVERGE * tokens


def _epochs(seen: float, tokens: float) -> float:
    return max(seen / tokens, 0.01)


def by_length_of_training(
    seen: float, tokens: float, budget: Budget, machine: Machine, overrides: Mapping[str, Any]
) -> Choices:
    batch_tokens = _BATCH_TOKENS_BY_STEPS if budget.steps else _hundreds(0.7 * math.sqrt(seen), 600, 32000)
    batch_tokens = overrides.get("batch_tokens", batch_tokens)
    workers, epochs = machine.workers, _epochs(seen, tokens)
    return {
        "batch_tokens": batch_tokens,
        "micro_batches": workers * math.ceil(batch_tokens / workers / _LARGEST_MICRO_BATCH[machine.device.type]),
        "dropout": dropout_for_epochs(epochs, begins=2.5, slope=0.07, most=0.3),
        "token_dropout": dropout_for_epochs(epochs, begins=10, slope=0.05, most=0.15),
        "subword_dropout": dropout_for_epochs(epochs, begins=10, slope=0.025, most=0.1),
        "precision": machine.precision,
    }


def _network(size: tuple[int, int, int], tokens: float, overrides: Mapping[str, Any]) -> Choices:
    width, encoder_layers, decoder_layers = size
    layers = {"encoder_layers": encoder_layers, "decoder_layers": decoder_layers}
    return {**by_width(width, 3, tokens, overrides), **layers, **overrides}


def _layer_weights(architecture: Architecture, network: Choices) -> int:
    width, encoder, decoder = network["width"], network["encoder_layers"], network["decoder_layers"]
    if architecture == "rnn":
        return (5 * encoder + 6 * decoder + 8) * width**2
    return (4 * encoder + 8 * decoder) * width**2 + 2 * (encoder + decoder) * width * network["feed_forward"]


def dropout_for_epochs(epochs: float, *, begins: float, slope: float, most: float) -> float:
    """None in a run that is too short to overfit, then more with the logarithm of the epochs."""
    return round(min(max(slope * math.log(epochs / begins), 0), most), 2)


def _hundreds(value: float, lowest: int, highest: int) -> int:
    return int(min(max(round(value, -2), lowest), highest))
