"""Examples dealt into batches of about equal length and equal work."""

from collections.abc import Callable

import numpy as np

from dragoman.core.ragged import Ints, Ragged

Examples = tuple[Ragged, ...]
"""Parallel columns of token ids. The last is the one to predict."""
ExampleSource = Callable[[np.random.Generator, int], Examples]
"""Makes the examples of a numbered epoch, or slice of a large one, drawing any noise from the generator."""

# In bf16 torch compiles and keeps a kernel for each shape of product, so batches keep to a few shapes.
_ROW_MULTIPLES = (16, 8, 1)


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
    first, last = first[order], last[order]
    groups: list[Ints] = []
    start = 0
    while start < len(order):
        window = slice(start, start + 2 * tokens // (last[start] + 1) + 1)
        padded_widths = np.maximum.accumulate(first[window]) + last[window]
        rows = max(1, int(np.sum(padded_widths * np.arange(1, len(padded_widths) + 1) <= 2 * tokens)))
        if start + rows < len(order):
            rows -= rows % next(multiple for multiple in _ROW_MULTIPLES if rows >= 2 * multiple or multiple == 1)
        groups.append(order[start : start + rows])
        start += rows
    return groups


class BatchStream:
    """An endless run of shuffled batches, fixed by the seed, that can be taken up at any point."""

    def __init__(self, examples_of: ExampleSource, tokens: int, parts: int, seed: int) -> None:
        """A batch has about `tokens`, in `parts` micro-batches."""
        self._examples_of, self._tokens, self._parts, self._seed = examples_of, tokens, parts, seed
        self.seek(0, 0)

    def seek(self, epoch: int, index: int) -> None:
        self.epoch, self.index = epoch, index
        rng = np.random.default_rng([self._seed, epoch])
        self._examples = self._examples_of(rng, epoch)
        groups = group_by_length(self._examples, max(1, self._tokens // self._parts), rng)
        # A step takes as long as its largest part, so parts of about equal size go together.
        lengths = [column.lengths for column in self._examples]
        sizes = [len(rows) * sum(own[rows].max() + 1 for own in lengths) for rows in groups]
        groups = [groups[at] for at in np.argsort(sizes * rng.uniform(1, 1.05, len(groups)))]
        starts = rng.permutation(range(0, len(groups), self._parts))
        self._batches = [groups[start : start + self._parts] for start in starts]

    @property
    def epoch_length(self) -> int:
        return len(self._batches)

    def __next__(self) -> list[Examples]:
        if self.index >= self.epoch_length:
            self.seek(self.epoch + 1, 0)
        self.index += 1
        return [take(self._examples, rows) for rows in self._batches[self.index - 1]]
