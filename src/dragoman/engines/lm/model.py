"""The interface of a language model, with what all share: splitting text into words, and perplexity."""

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

_BATCH_LINES = 10_000


@dataclass(frozen=True)
class Scores:
    """A language model's scores of each word of some sentences, and of each sentence's end."""

    log_probabilities: Array
    in_vocabulary: Array
    """False for an out-of-vocabulary (OOV) word."""
    offsets: Array
    """Where each sentence's scores begin."""
    orders: Array | None = None
    """From an n-gram model: the length of the n-gram that matched."""


class LanguageModel(ABC):
    """A model of the probability of words, whatever units it reads them in."""

    pretokenized: bool

    @property
    def has_memory(self) -> bool:
        """Whether a sentence's score depends on those that were read before it."""
        return False

    @abstractmethod
    def make_scorer(self) -> Callable[[Sentences], Scores]:
        """Return a function that scores one text, some sentences at a time. It may remember those that came before."""

    def split(self, line: str) -> list[str]:
        """Split a line into the words that are scored."""
        return split_line(line, self.pretokenized)

    def score_text(self, lines: Iterable[str], name: str) -> Iterator[Scores]:
        """Yield the scores of the lines that are not blank, a batch at a time. `name` is the text's, for errors."""
        score = self.make_scorer()
        sentences = filter(None, map(self.split, lines))
        batch = list(islice(sentences, _BATCH_LINES))
        if not batch:
            raise empty_text_error(name)
        while batch:
            yield score(batch)
            batch = list(islice(sentences, _BATCH_LINES))

    def perplexity(self, lines: Iterable[str], name: str) -> dict[str, Any]:
        """Return the perplexity of `lines` and the counts behind it. Ends of sentences count as words, as in KenLM."""
        # Index 0 is for OOV words, and index 1 for the others.
        totals = np.zeros(2)
        counts = np.zeros(2, np.int64)
        sentences = 0
        for scores in self.score_text(lines, name):
            sentences += len(scores.offsets) - 1
            totals += np.bincount(scores.in_vocabulary, scores.log_probabilities, 2)
            counts += np.bincount(scores.in_vocabulary, minlength=2)
        return {
            "perplexity": math.exp(min(-totals.sum() / counts.sum(), 700)),
            "perplexity_without_unknown": math.exp(min(-totals[1] / counts[1], 700)),
            "log_probability": float(totals.sum()),
            "sentences": sentences,
            "tokens": int(counts.sum()),
            "unknown": int(counts[0]),
        }


def empty_text_error(name: str) -> DragomanError:
    """Return the error for a text that has no sentence."""
    return DragomanError(f"There is no text in {name}. Give a file with a sentence on each line.")
