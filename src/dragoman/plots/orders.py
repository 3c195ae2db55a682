"""A bar chart of where the decoder trusts the n-gram language model, and where the recurrent one."""

from pathlib import Path

import numpy as np

from dragoman.core.kernels import Array
from dragoman.plots.canvas import canvas

_BAR_WIDTH = 0.4


def draw_weights_by_order(ngram_weights: Array, rnn_weights: Array, path: Path) -> None:
    """Draw the tuned weights of the two language models, by the order of the n-gram that matched."""
    orders = np.arange(1, len(ngram_weights) + 1)
    with canvas(path, (6, 3.5), []) as figure:
        axes = figure.add_subplot()
        axes.bar(orders - _BAR_WIDTH / 2, ngram_weights, _BAR_WIDTH, label="n-gram model")
        axes.bar(orders + _BAR_WIDTH / 2, rnn_weights, _BAR_WIDTH, label="recurrent model")
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xlabel="Length of the n-gram that matched", ylabel="Tuned weight", xticks=orders)
        axes.legend()
