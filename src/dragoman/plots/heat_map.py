"""A heat map of attention, with the source along the top and the translation down the side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.plots.canvas import canvas

MAX_WORDS = 150
_CELL_INCHES = 0.32
_MAX_LABEL_LENGTH = 40


def draw_attention(sentences: Sequence[tuple[Sequence[str], Sequence[str], Array]], path: Path) -> None:
    """Draw attention as a heat map. Each sentence is its words, its translation's, and weights [targets, sources]."""
    sources = [_label(word) for words, _, _ in sentences for word in words]
    targets = [_label(word) for _, words, _ in sentences for word in words]
    if not 0 < max(len(sources), len(targets)) <= MAX_WORDS:
        raise DragomanError(f"A heat map takes a text and a translation of 1 to {MAX_WORDS} words. Give one sentence.")
    grid = np.zeros((len(targets), len(sources)))
    top = 0
    left = 0
    for _, _, weights in sentences:
        height, width = weights.shape
        grid[top : top + height, left : left + width] = weights
        top += height
        left += width
    with canvas(path, (_CELL_INCHES * len(sources), _CELL_INCHES * len(targets)), sources + targets) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        axes.pcolormesh(grid, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
        axes.invert_yaxis()
        axes.xaxis.tick_top()
        axes.set_xticks(np.arange(len(sources)) + 0.5, sources, rotation=55, ha="left", rotation_mode="anchor")
        axes.set_yticks(np.arange(len(targets)) + 0.5, targets)
        axes.tick_params(length=0, labelsize=12)


def _label(word: str) -> str:
    """Shorten a word for an axis, and replace its control characters, which XML has no place for."""
    shown = "".join(character if character >= " " else "\ufffd" for character in word)
    return shown if len(shown) <= _MAX_LABEL_LENGTH else shown[: _MAX_LABEL_LENGTH - 1] + "…"
