"""Choosing the settings from the corpus, the time and the machine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.nn.hardware import DTYPES, has_fast_bf16, product_speed
from dragoman.nn.simd import LANES
from dragoman.systems.settings import Settings
from dragoman.training.schedule import Budget
from dragoman.training.trainer import count_workers

# Width, encoder layers and decoder layers.
_SIZES = [(128, 2, 2), (128, 3, 2), (128, 4, 3), (160, 4, 3), (192, 5, 3), (256, 6, 3), (384, 6, 4), (512, 6, 6)]
_CHARACTERS_A_TOKEN = 4.2
_EPOCHS_TO_CONVERGE = 40
_LARGEST_MICRO_BATCH = {"cpu": 2048, "cuda": 16384}
_CUDA_SPEED = 4e12  # operations a second that any recent GPU sustains on a small model


@dataclass(frozen=True)
class Machine:
    device: torch.device
    threads: int
    precision: str
    speed: float
    """Useful floating-point operations a second in training."""


def measure_machine(device: torch.device, threads: int, precision: str | None) -> Machine:
    precision = precision or ("bf16" if has_fast_bf16(device) else "fp32")
    if device.type == "cuda":
        return Machine(device, threads, precision, _CUDA_SPEED)
    # All but the products takes about 0.6 of the time that they would in fp32, whatever their precision.
    seconds_an_operation = 1 / product_speed(DTYPES[precision]) + 0.6 / product_speed(torch.float32)
    return Machine(device, threads, precision, threads**0.9 / seconds_an_operation)


def choose_settings(
    pairs: Sequence[Pair], budget: Budget, machine: Machine, overrides: Mapping[str, Any]
) -> tuple[Settings, float]:
    """The settings, and how many epochs they should allow. What follows from an override follows it."""
    tokens = sum(len(source) + len(target) for source, target in pairs) / (2 * _CHARACTERS_A_TOKEN) + len(pairs)

    def plan(size: tuple[int, int, int]) -> tuple[dict[str, Any], float]:
        width = overrides.get("width", size[0])
        chosen = {
            "width": width,
            "heads": width // LANES if width % LANES == 0 else math.gcd(width, 4),
            "feed_forward": 3 * width,
            "encoder_layers": size[1],
            "decoder_layers": size[2],
            "merges": _clamp(round(7 * tokens**0.5, -2), 200, 40 * width),
            **overrides,
        }
        if budget.seconds:
            products = _layer_weights(chosen) + 0.7 * chosen["merges"] * width
            return chosen, (budget.seconds - budget.elapsed()) * machine.speed / (6 * products)
        return chosen, budget.steps * overrides.get(
            "batch_tokens", 1000
        ) if budget.steps else _EPOCHS_TO_CONVERGE * tokens

    chosen, seen = plan(_SIZES[0])
    for size in _SIZES[1:]:
        larger, seen_by_larger = plan(size)
        weights = _layer_weights(larger)
        if seen_by_larger < 3.5 * weights or weights > max(1e6, 5 * tokens):
            break
        chosen, seen = larger, seen_by_larger

    epochs = max(seen / tokens, 0.01)
    batch_tokens = 1000 if budget.steps else _clamp(round(0.7 * max(seen, 0) ** 0.5, -2), 600, 32000)
    batch_tokens = overrides.get("batch_tokens", batch_tokens)
    workers = count_workers(machine.device, machine.threads)
    chosen = {
        "batch_tokens": batch_tokens,
        "micro_batches": workers * math.ceil(batch_tokens / workers / _LARGEST_MICRO_BATCH[machine.device.type]),
        "dropout": round(min(max(0.07 * math.log(epochs / 2.5), 0), 0.3), 2),
        "token_dropout": round(min(max(0.05 * math.log(epochs / 10), 0), 0.15), 2),
        "subword_dropout": round(min(max(0.025 * math.log(epochs / 10), 0), 0.1), 2),
        "weight_decay": 0.1,
        "precision": machine.precision,
        **chosen,
    }
    if overrides.get("optimizer") == "adamw":
        chosen = {"learning_rate": 0.003, "embedding_learning_rate": 0.003, **chosen}
    settings = Settings(**chosen)
    if settings.width % settings.heads:
        raise DragomanError(f"`heads` ({settings.heads}) must divide `width` ({settings.width}). Set both.")
    return settings, epochs


def _layer_weights(chosen: Mapping[str, Any]) -> int:
    width, encoder, decoder = chosen["width"], chosen["encoder_layers"], chosen["decoder_layers"]
    return (4 * encoder + 8 * decoder) * width**2 + 2 * (encoder + decoder) * width * chosen["feed_forward"]


def _clamp(value: float, lowest: int, highest: int) -> int:
    return int(min(max(value, lowest), highest))
