"""What all language models share: their words, and perplexity."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.text.words import split_line

Sentences = Sequence[Sequence[str]]

_LINES_AT_ONCE = 10_000


@dataclass(frozen=True)
class Scores:
    """For each word of some sentences and for each one's end."""

    log_probabilities: Array
    known: Array
    offsets: Array
    """Where each sentence's begin."""
    orders: Array | None = None
    """From an n-gram model: the length of the n-gram that matched."""


class LanguageModel(ABC):
    pretokenized: bool

    @property
    def remembers(self) -> bool:
        """Whether a sentence's score depends on those that were read before it."""
        return False

    @abstractmethod
    def reader(self) -> Callable[[Sentences], Scores]:
        """A function that scores one text, some sentences at a time. It may remember those that came before."""

    def split(self, line: str) -> list[str]:
        return split_line(line, self.pretokenized)

    def read(self, lines: Iterable[str], name: str) -> Iterator[Scores]:
        """Blank lines are no sentences."""
        score, sentences = self.reader(), filter(None, map(self.split, lines))
        if not (batch := list(islice(sentences, _LINES_AT_ONCE))):
            raise no_text(name)
        while batch:
            yield score(batch)
            batch = list(islice(sentences, _LINES_AT_ONCE))

    def perplexity(self, lines: Iterable[str], name: str) -> dict[str, Any]:
        """For each word and each end of a sentence, as KenLM gives it."""
        totals, counts, sentences = np.zeros(2), np.zeros(2, np.int64), 0  # of unknown and of known words
        for scores in self.read(lines, name):
            sentences += len(scores.offsets) - 1
            totals += np.bincount(scores.known, scores.log_probabilities, 2)
            counts += np.bincount(scores.known, minlength=2)
        return {
            "perplexity": math.exp(min(-totals.sum() / counts.sum(), 700)),
            "perplexity_without_unknown": math.exp(min(-totals[1] / counts[1], 700)),
            "log_probability": float(totals.sum()),
            "sentences": sentences,
            "tokens": int(counts.sum()),
            "unknown": int(counts[0]),
        }


def no_text(name: str) -> DragomanError:
    return DragomanError(f"There is no text in {name}. Give a file with a sentence on each line.")
