"""The operations that treat each row by itself. `per` is the number of rows for each sentence."""

import math

import numpy as np

from dragoman.nn.packed.native import Longs, operation, share
from dragoman.nn.simd import Floats, exp, kernel, larger

RELU, GELU, GELU_TANH, SWISH = range(4)

_ZERO, _ONE = np.float32(0), np.float32(1)
_LOWEST = np.finfo(np.float32).min


@operation
def add_and_normalize(
    part: int,
    parts: int,
    sentences: int,
    per: int,
    width: int,
    x: Floats,
    adds: int,
    branch: Floats,
    centred: int,
    terms: Floats,
    stream: Floats,
    out: Floats,
) -> None:
    """`terms` holds the weights, the biases and epsilon. Unless it `adds`, `stream` must be `x`."""
    for row in range(*share(sentences * per, part, parts)):
        at, mean, variance = row * width, _ZERO, _ZERO
        for column in range(width if adds else 0):
            stream[at + column] = x[at + column] + branch[at + column]
        for column in range(width if centred else 0):
            mean += stream[at + column]
        mean /= np.float32(width)
        for column in range(width):
            variance += (stream[at + column] - mean) * (stream[at + column] - mean)
        scale = _ONE / np.sqrt(variance / np.float32(width) + terms[2 * width])
        for column in range(width):
            out[at + column] = (stream[at + column] - mean) * scale * terms[column] + terms[width + column]


@kernel
def _logistic(x: np.float32) -> np.float32:
    tail = exp(-abs(x))
    return (_ONE if x > _ZERO else tail) / (_ONE + tail)


@kernel
def _normal_distribution(x: np.float32) -> np.float32:
    """Within 1e-7, by formula 26.2.17 of Abramowitz and Stegun."""
    t = _ONE / (_ONE + np.float32(0.2316419) * abs(x))
    series = np.float32(1.781477937) + t * (np.float32(-1.821255978) + t * np.float32(1.330274429))
    series = t * (np.float32(0.319381530) + t * (np.float32(-0.356563782) + t * series))
    tail = series * exp(np.float32(-0.5) * x * x) * np.float32(1 / math.sqrt(2 * math.pi))
    return _ONE - tail if x > _ZERO else tail


@operation
def activate(
    part: int, parts: int, sentences: int, per: int, width: int, curve: int, gated: int, x: Floats, out: Floats
) -> None:
    # The tanh form of GELU is a swish too, of a cubic.
    linear = np.float32(1 if curve == SWISH else math.sqrt(8 / math.pi))
    cubic = np.float32(0 if curve == SWISH else 0.044715 * linear)
    for row in range(*share(sentences * per, part, parts)):
        at, at_out = row * width * (1 + gated), row * width
        if curve == RELU:
            for column in range(width):
                out[at_out + column] = larger(x[at + column], _ZERO)
        elif curve == GELU:
            for column in range(width):
                out[at_out + column] = x[at + column] * _normal_distribution(x[at + column])
        else:
            for column in range(width):
                value = x[at + column]
                out[at_out + column] = value * _logistic(value * (linear + cubic * value * value))
        for column in range(width if gated else 0):
            out[at_out + column] *= x[at + width + column]


@operation
def log_softmax(part: int, parts: int, sentences: int, per: int, width: int, x: Floats) -> None:
    """In place."""
    for row in range(*share(sentences * per, part, parts)):
        at, highest, total = row * width, _LOWEST, _ZERO
        for column in range(width):
            highest = larger(highest, x[at + column])
        for column in range(width):
            total += exp(x[at + column] - highest)
        normalizer = highest + np.log(total)
        for column in range(width):
            x[at + column] -= normalizer


@operation
def spread(
    part: int,
    parts: int,
    sentences: int,
    per: int,
    listed: int,
    x: Floats,
    slots: Longs,
    tokens: Longs,
    width: int,
    out: Floats,
) -> None:
    """Put the scores of each sentence's `tokens` [sentences, listed] in place, and rule out all others."""
    for row in range(*share(sentences * per, part, parts)):
        at_tokens = slots[row // per] * listed
        for column in range(width):
            out[row * width + column] = -np.inf
        for column in range(listed):
            out[row * width + tokens[at_tokens + column]] = x[row * listed + column]
