"""Examples dealt into batches of about equal length and equal work."""

from collections.abc import Callable

import numpy as np

from dragoman.core.ragged import Ints, Ragged

Examples = tuple[Ragged, ...]
"""Parallel columns of token ids. The last is the one to predict."""


def take(examples: Examples, rows: Ints) -> Examples:
    return tuple(column.take(rows) for column in examples)


def count_labels(examples: Examples) -> int:
    return len(examples[-1].values) + len(examples[-1])  # each row ends in an EOS


def group_by_length(examples: Examples, tokens: int, rng: np.random.Generator | None = None) -> list[Ints]:
    """Each row once, in groups of at most `tokens` a column, padding included. A longer row stands alone."""
    first, last = examples[0].lengths + 1, examples[-1].lengths + 1
    ties = rng.permutation(len(last)) if rng else np.arange(len(last))
    # The first column's length runs up and down by turns, so no group holds its two extremes.
    order = np.lexsort((ties, np.where(last % 2, first, -first), last))
    starts, widest = [0], 0
    for index, (width, last_width) in enumerate(zip(first[order].tolist(), last[order].tolist(), strict=True)):
        widest = max(widest, width)
        if (index + 1 - starts[-1]) * (widest + last_width) > 2 * tokens and index > starts[-1]:
            starts.append(index)
            widest = width
    return np.split(order, starts[1:]) if len(order) else []


class BatchStream:
    """An endless run of shuffled batches, fixed by the seed, that can be taken up at any point."""

    def __init__(self, examples_of: Callable[[np.random.Generator], Examples], tokens: int, seed: int) -> None:
        """`examples_of` makes an epoch's examples, with any noise drawn from the generator that it gets."""
        self._examples_of, self._tokens, self._seed = examples_of, tokens, seed
        self.seek(0, 0)

    def seek(self, epoch: int, index: int) -> None:
        self.epoch, self.index = epoch, index
        rng = np.random.default_rng([self._seed, epoch])
        self._examples = self._examples_of(rng)
        groups = group_by_length(self._examples, self._tokens, rng)
        self._groups = [groups[index] for index in rng.permutation(len(groups))]

    @property
    def epoch_length(self) -> int:
        return len(self._groups)

    def __next__(self) -> Examples:
        if self.index >= self.epoch_length:
            self.seek(self.epoch + 1, 0)
        self.index += 1
        return take(self._examples, self._groups[self.index - 1])
