"""These operations treat each row by itself: norms, activations and the softmax."""

import math

import numpy as np

from dragoman.nn.packed.native import Longs, operation, partition
from dragoman.nn.simd import Floats, exp, kernel, larger

RELU, GELU, GELU_TANH, SWISH = range(4)

_ZERO = np.float32(0)
_ONE = np.float32(1)
_LOWEST = np.finfo(np.float32).min


@operation
def add_and_normalize(
    part: int,
    parts: int,
    sentences: int,
    rows_per_sentence: int,
    width: int,
    x: Floats,
    has_branch: int,
    branch: Floats,
    centred: int,
    terms: Floats,
    residual: Floats,
    out: Floats,
) -> None:
    """Write `x + branch` to `residual`, and its LayerNorm or RMSNorm to `out`.

    `terms` holds the weights, the biases and epsilon. Unless it `has_branch`, `residual` must be `x`.
    """
    for row in range(*partition(sentences * rows_per_sentence, part, parts)):
        start = row * width
        mean = _ZERO
        variance = _ZERO
        if has_branch:
            for column in range(width):
                residual[start + column] = x[start + column] + branch[start + column]
        if centred:
            for column in range(width):
                mean += residual[start + column]
        mean /= np.float32(width)
        for column in range(width):
            variance += (residual[start + column] - mean) * (residual[start + column] - mean)
        scale = _ONE / np.sqrt(variance / np.float32(width) + terms[2 * width])
        for column in range(width):
            out[start + column] = (residual[start + column] - mean) * scale * terms[column] + terms[width + column]


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    tail = exp(-abs(x))
    return (_ONE if x > _ZERO else tail) / (_ONE + tail)


@kernel
def _normal_cdf(x: np.float32) -> np.float32:
    """Return the standard normal distribution function within 1e-7, by formula 26.2.17 of Abramowitz and Stegun."""
    t = _ONE / (_ONE + np.float32(0.2316419) * abs(x))
    series = np.float32(1.781477937) + t * (np.float32(-1.821255978) + t * np.float32(1.330274429))
    series = t * (np.float32(0.319381530) + t * (np.float32(-0.356563782) + t * series))
    tail = series * exp(np.float32(-0.5) * x * x) * np.float32(1 / math.sqrt(2 * math.pi))
    return _ONE - tail if x > _ZERO else tail


@operation
def activate(
    part: int,
    parts: int,
    sentences: int,
    rows_per_sentence: int,
    width: int,
    function: int,
    gated: int,
    x: Floats,
    out: Floats,
) -> None:
    """Apply the activation `function`. If `gated`, a row of `x` has a second `width` of values to multiply it by."""
    # The tanh form of GELU is a swish too, of a cubic.
    linear = np.float32(1 if function == SWISH else math.sqrt(8 / math.pi))
    cubic = np.float32(0 if function == SWISH else 0.044715 * linear)
    for row in range(*partition(sentences * rows_per_sentence, part, parts)):
        start = row * width * (1 + gated)
        out_start = row * width
        if function == RELU:
            for column in range(width):
                out[out_start + column] = larger(x[start + column], _ZERO)
        elif function == GELU:
            for column in range(width):
                out[out_start + column] = x[start + column] * _normal_cdf(x[start + column])
        else:
            for column in range(width):
                value = x[start + column]
                out[out_start + column] = value * _sigmoid(value * (linear + cubic * value * value))
        if gated:
            for column in range(width):
                out[out_start + column] *= x[start + width + column]


@operation
def log_softmax(part: int, parts: int, sentences: int, rows_per_sentence: int, width: int, x: Floats) -> None:
    """Replace each row of `x` by its log-softmax."""
    for row in range(*partition(sentences * rows_per_sentence, part, parts)):
        start = row * width
        max_logit = _LOWEST
        total = _ZERO
        for column in range(width):
            max_logit = larger(max_logit, x[start + column])
        for column in range(width):
            total += exp(x[start + column] - max_logit)
        normalizer = max_logit + np.log(total)
        for column in range(width):
            x[start + column] -= normalizer


@operation
def scatter_shortlist(
    part: int,
    parts: int,
    sentences: int,
    rows_per_sentence: int,
    list_size: int,
    x: Floats,
    live_ids: Longs,
    tokens: Longs,
    width: int,
    out: Floats,
) -> None:
    """Put the scores of each sentence's `tokens` [sentences, list_size] in place, and rule out all others."""
    for row in range(*partition(sentences * rows_per_sentence, part, parts)):
        tokens_start = live_ids[row // rows_per_sentence] * list_size
        for column in range(width):
            out[row * width + column] = -np.inf
        for column in range(list_size):
            out[row * width + tokens[tokens_start + column]] = x[row * list_size + column]
