"""A language model by itself: in a folder of ours, or in an ARPA file."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder, write_lines
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import GrowingVocabulary, Vocabulary
from dragoman.formats.lines import CONVERT_TO_UTF8, stream_lines
from dragoman.ngram.arpa import read_arpa, write_arpa
from dragoman.ngram.kneser_ney import estimate
from dragoman.ngram.model import NgramModel
from dragoman.systems.folder import FORMAT_VERSION, MANIFEST, TEXT, is_arpa, read_json, require_architecture
from dragoman.text.characters import normalize
from dragoman.text.words import split_at_spaces, split_words

logger = logging.getLogger(__name__)

NGRAMS = "ngrams.safetensors"
# KenLM and SRILM pass over what stands before the data, the former only if it is marked so.
_RAW_TEXT = "# dragoman: the words are those of its own tokeniser"
_SECONDS_AN_NGRAM = 6e-7  # to count, compile and store, on a slow machine
_LINES_AT_ONCE = 10_000


class _Manifest(BaseModel):
    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["ngram"] = "ngram"
    pretokenized: bool


class _Text(BaseModel):
    tokens: list[str]


@dataclass(frozen=True)
class Scores:
    """For each word of some sentences and for each one's end."""

    log_probabilities: Array
    orders: Array
    """The length of the n-gram that matched."""
    known: Array
    offsets: Array
    """Where each sentence's begin."""


@dataclass(frozen=True, eq=False)
class LanguageModel:
    ngrams: NgramModel
    vocabulary: Vocabulary
    pretokenized: bool

    @classmethod
    def train(cls, lines: Iterable[str], name: str, order: int, budget: Budget, *, pretokenized: bool) -> Self:
        """A line is a sentence, unless it is blank."""
        vocabulary = GrowingVocabulary()
        sentences = vocabulary.encode(filter(None, (_split(line, pretokenized) for line in lines)))
        if not len(sentences):
            raise DragomanError(f"There is no text in {name}. Give a file with a sentence on each line.")
        cost = _SECONDS_AN_NGRAM * len(sentences.values) * min(order, sentences.lengths.mean() + 2)
        if (share := max(budget.seconds_left(), 1) / cost) < 1:
            rows = np.linspace(0, len(sentences), math.ceil(share * len(sentences)), endpoint=False, dtype=int)
            logger.warning(f"The time is too short for all the text, so {len(rows):,} lines are used.")
            sentences = sentences.take(rows)
        return cls(NgramModel.compile(estimate(sentences, order)), Vocabulary(list(vocabulary)), pretokenized)

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.is_dir():
            remedy = "Give a folder that `dragoman lm train` made, or an ARPA file."
            if not (path / MANIFEST).exists():
                raise DragomanError(f"{path} has no {MANIFEST}. {remedy}")
            require_architecture(path, "ngram", remedy)
            vocabulary = Vocabulary(read_json(path / TEXT, _Text).tokens)
            return cls(NgramModel.load(path / NGRAMS), vocabulary, read_json(path / MANIFEST, _Manifest).pretokenized)
        words, lines = GrowingVocabulary(), stream_lines(path, remedy=CONVERT_TO_UTF8)
        first = next(lines, "")
        ngrams = NgramModel.compile(read_arpa(chain([first], lines), str(path), words))
        return cls(ngrams, Vocabulary(list(words)), pretokenized=first != _RAW_TEXT)

    def save(self, path: Path) -> None:
        """As an ARPA file if the name says so, and otherwise as a new folder."""
        if is_arpa(path):
            self.save_arpa(path)
            return
        with atomic_folder(path) as folder:
            (folder / MANIFEST).write_bytes(
                _Manifest(pretokenized=self.pretokenized).model_dump_json(indent=2).encode()
            )
            (folder / TEXT).write_bytes(_Text(tokens=self.vocabulary.tokens).model_dump_json().encode())
            self.ngrams.save(folder / NGRAMS)

    def save_arpa(self, path: Path) -> None:
        write_lines(
            path, chain([_RAW_TEXT] * (not self.pretokenized), write_arpa(self.ngrams.ngrams(), self.vocabulary.tokens))
        )

    def split(self, line: str) -> list[str]:
        return _split(line, self.pretokenized)

    def score(self, sentences: Sequence[Sequence[str]]) -> Scores:
        ids = Ragged.from_rows(list(map(self.vocabulary.encode, sentences)))
        known = np.insert(self.ngrams.knows(ids.values), ids.offsets[1:], True)
        return Scores(*self.ngrams.score_words(ids), known, ids.offsets + np.arange(len(ids) + 1))

    def perplexity(self, lines: Iterable[str], name: str) -> dict[str, Any]:
        """For each word and each end of a sentence, as KenLM gives it. Blank lines are no sentences."""
        totals, counts, sentences = np.zeros(2), np.zeros(2, np.int64), 0  # of unknown and of known words
        for batch in _batches(filter(None, map(self.split, lines))):
            scores, sentences = self.score(batch), sentences + len(batch)
            totals += np.bincount(scores.known, scores.log_probabilities, 2)
            counts += np.bincount(scores.known, minlength=2)
        if not sentences:
            raise DragomanError(f"There is no text in {name}. Give a file with a sentence on each line.")
        return {
            "perplexity": math.exp(min(-totals.sum() / counts.sum(), 700)),
            "perplexity_without_unknown": math.exp(min(-totals[1] / counts[1], 700)),
            "log_probability": float(totals.sum()),
            "sentences": sentences,
            "tokens": int(counts.sum()),
            "unknown": int(counts[0]),
        }

    def describe(self) -> dict[str, Any]:
        sizes = np.diff(self.ngrams.ngrams().trie.level_offsets())[1:]
        return {
            "architecture": "ngram",
            "pretokenized": self.pretokenized,
            "order": len(sizes),
            "ngrams": sizes.tolist(),
        }


def _split(line: str, pretokenized: bool) -> list[str]:
    return split_at_spaces(normalize(line)) if pretokenized else split_words(normalize(line), pretokenized=False)


def _batches(sentences: Iterator[list[str]]) -> Iterator[list[list[str]]]:
    return iter(lambda: list(islice(sentences, _LINES_AT_ONCE)), [])
