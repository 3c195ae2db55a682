"""These operations treat each row by itself: embeddings, norms and activations."""

import math

import numpy as np

from dragoman.nn.packed.native import Words, operation, partition
from dragoman.nn.simd import Floats, exp, kernel, larger

RELU, GELU, GELU_TANH, SWISH = range(4)

_ZERO = np.float32(0)
_ONE = np.float32(1)


@operation
def embed(
    part: int,
    parts: int,
    rows: int,
    width: int,
    tokens: Words,
    table: Floats,
    has_sinusoids: int,
    positions: Words,
    sinusoids: Floats,
    out: Floats,
) -> None:
    """Write each token's row of `table` times √width, plus the `sinusoids` of its position if there are any."""
    scale = np.float32(width**0.5)
    for row in range(*partition(rows, part, parts)):
        start = np.int64(tokens[row]) * width
        for column in range(width):
            out[row * width + column] = table[start + column] * scale
        if has_sinusoids:
            start = np.int64(positions[row]) * width
            for column in range(width):
                out[row * width + column] += sinusoids[start + column]


@operation
def add_and_normalize(
    part: int,
    parts: int,
    rows: int,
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
    for row in range(*partition(rows, part, parts)):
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
    rows: int,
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
    for row in range(*partition(rows, part, parts)):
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
