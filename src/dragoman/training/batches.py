"""Token-based batching: examples are bucketed by length into batches of about equal work."""

from collections.abc import Callable

import numpy as np

from dragoman.core.ragged import Ints, Ragged

Examples = tuple[Ragged, ...]
"""Parallel columns of token ids. The last is the one to predict."""
ExampleSource = Callable[[np.random.Generator, int], Examples]
"""A function that makes the examples of a numbered epoch, or slice of a large one, with noise from the generator."""

# In bf16 torch compiles and keeps a kernel for each shape of matmul, so batches keep to a few shapes.
_ROW_MULTIPLES = (16, 8, 1)


def take_rows(examples: Examples, rows: Ints) -> Examples:
    """Return the examples at `rows`."""
    return tuple(column.take(rows) for column in examples)


def count_labels(examples: Examples) -> int:
    """Count the tokens to predict, with the EOS of each row."""
    return len(examples[-1].values) + len(examples[-1])


def group_by_length(examples: Examples, max_tokens: int, rng: np.random.Generator | None = None) -> list[Ints]:
    """Split the rows into batches of at most `max_tokens` a column, padding included. A longer row stands alone."""
    source_lengths = examples[0].lengths + 1
    target_lengths = examples[-1].lengths + 1
    tie_breaks = rng.permutation(len(target_lengths)) if rng else np.arange(len(target_lengths))
    # The source length runs up and down by turns, so no batch holds its two extremes.
    zigzag = np.where(target_lengths % 2, source_lengths, -source_lengths)
    order = np.lexsort((tie_breaks, zigzag, target_lengths))
    source_lengths = source_lengths[order]
    target_lengths = target_lengths[order]
    batches: list[Ints] = []
    start = 0
    while start < len(order):
        window = slice(start, start + 2 * max_tokens // (target_lengths[start] + 1) + 1)
        padded_widths = np.maximum.accumulate(source_lengths[window]) + target_lengths[window]
        padded_sizes = padded_widths * np.arange(1, len(padded_widths) + 1)
        count = max(1, int(np.sum(padded_sizes <= 2 * max_tokens)))
        if start + count < len(order):
            count -= count % next(multiple for multiple in _ROW_MULTIPLES if count >= 2 * multiple or multiple == 1)
        batches.append(order[start : start + count])
        start += count
    return batches


class BatchStream:
    """An endless iterator over shuffled batches, which is fixed by the seed and can be resumed at any point."""

    def __init__(self, examples_of: ExampleSource, tokens: int, parts: int, seed: int) -> None:
        """A batch has about so many `tokens`, in `parts` micro-batches."""
        self._examples_of = examples_of
        self._micro_batch_tokens = max(1, tokens // parts)
        self._micro_batches_per_batch = parts
        self._seed = seed
        self.seek(0, 0)

    def seek(self, epoch: int, index: int) -> None:
        """Make the batches of `epoch`, and go to the one at `index`."""
        self.epoch = epoch
        self.index = index
        rng = np.random.default_rng([self._seed, epoch])
        self._examples = self._examples_of(rng, epoch)
        micro_batches = group_by_length(self._examples, self._micro_batch_tokens, rng)
        # A step takes as long as its largest micro-batch, so those of about equal size go together.
        column_lengths = [column.lengths for column in self._examples]
        sizes = [len(rows) * sum(lengths[rows].max() + 1 for lengths in column_lengths) for rows in micro_batches]
        jittered_sizes = sizes * rng.uniform(1, 1.05, len(micro_batches))
        by_size = [micro_batches[position] for position in np.argsort(jittered_sizes)]
        stride = self._micro_batches_per_batch
        starts = rng.permutation(range(0, len(by_size), stride))
        self._batches = [by_size[start : start + stride] for start in starts]

    @property
    def epoch_length(self) -> int:
        """The number of batches in the current epoch."""
        return len(self._batches)

    def __next__(self) -> list[Examples]:
        """Return the micro-batches of the next batch."""
        if self.index >= self.epoch_length:
            self.seek(self.epoch + 1, 0)
        self.index += 1
        return [take_rows(self._examples, rows) for rows in self._batches[self.index - 1]]
