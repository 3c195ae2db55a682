"""An n-gram model by itself: in a folder of ours, or in an ARPA file."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError, require
from dragoman.core.files import atomic_folder, require_new_folder, write_atomically, write_lines
from dragoman.core.outputs import OutputFile
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, GrowingVocabulary, Vocabulary
from dragoman.engines.lm.job import LanguageModelJob
from dragoman.engines.lm.model import LanguageModel, Scores, Sentences, empty_text_error
from dragoman.engines.registry import is_arpa, require_kind
from dragoman.formats.lines import CONVERT_TO_UTF8, stream_lines
from dragoman.ngram.arpa import read_arpa, write_arpa
from dragoman.ngram.kneser_ney import MAX_ORDER, estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.store.layout import MANIFEST, NGRAMS, TEXT
from dragoman.store.manifest import NGRAM_FORMAT_VERSION, read_json, write_json
from dragoman.text.tokenizer import detokenize, tokenize
from dragoman.text.words import is_clitic, split_line

logger = logging.getLogger(__name__)

_DEFAULT_ORDER = 5
# KenLM and SRILM pass over what stands before the data, the former only if it is marked so.
_RAW_TEXT_HEADER = "# dragoman: the words are those of its own tokeniser"
_SECONDS_PER_NGRAM = 6e-7  # to count, compile and store, on a slow machine


class _Manifest(BaseModel):
    """The manifest of an n-gram model's folder."""

    dragoman_format: int = NGRAM_FORMAT_VERSION
    architecture: Literal["ngram"] = "ngram"
    pretokenized: bool


class _StoredVocabulary(BaseModel):
    """The words of the model, in the order of their ids."""

    tokens: list[str]


@dataclass(frozen=True, eq=False)
class NgramLanguageModel(LanguageModel):
    """A back-off n-gram model with its vocabulary."""

    ngrams: NgramModel
    vocabulary: Vocabulary
    pretokenized: bool

    @classmethod
    def train(cls, lines: Iterable[str], name: str, order: int, budget: Budget, *, pretokenized: bool) -> Self:
        """Estimate a modified Kneser-Ney model from the lines that are not blank, or as many as there is time for."""
        vocabulary = GrowingVocabulary()
        sentences = vocabulary.encode(filter(None, (split_line(line, pretokenized) for line in lines)))
        if not len(sentences):
            raise empty_text_error(name)
        seconds = _SECONDS_PER_NGRAM * len(sentences.values) * min(order, sentences.lengths.mean() + 2)
        share = max(budget.seconds_left(), 1) / seconds
        if share < 1:
            rows = np.linspace(0, len(sentences), math.ceil(share * len(sentences)), endpoint=False, dtype=int)
            logger.warning(f"The time is too short for all the text, so {len(rows):,} lines are used.")
            sentences = sentences.take(rows)
        return cls(
            NgramModel.compile(estimate_kneser_ney(sentences, order)), Vocabulary(list(vocabulary)), pretokenized
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model folder or an ARPA file."""
        if path.is_dir():
            remedy = "Give a folder that `dragoman lm train` made, or an ARPA file."
            if not (path / MANIFEST).exists():
                raise DragomanError(f"{path} has no {MANIFEST}. {remedy}")
            require_kind(path, remedy, "ngram")
            vocabulary = Vocabulary(read_json(path / TEXT, _StoredVocabulary).tokens)
            return cls(NgramModel.load(path / NGRAMS), vocabulary, read_json(path / MANIFEST, _Manifest).pretokenized)
        words = GrowingVocabulary()
        lines = stream_lines(path, remedy=CONVERT_TO_UTF8)
        first_line = next(lines, "")
        ngrams = NgramModel.compile(read_arpa(chain([first_line], lines), str(path), words))
        return cls(ngrams, Vocabulary(list(words)), pretokenized=first_line != _RAW_TEXT_HEADER)

    def save(self, output: OutputFile, *, as_arpa: bool) -> None:
        """Write the model as an ARPA file, or as a new folder."""
        if as_arpa:
            header = [] if self.pretokenized else [_RAW_TEXT_HEADER]
            with output.replacing() as path:
                write_lines(path, chain(header, write_arpa(self.ngrams.ngrams(), self.vocabulary.tokens)))
            return
        with atomic_folder(output.path) as folder:
            write_json(folder / MANIFEST, _Manifest(pretokenized=self.pretokenized))
            write_atomically(folder / TEXT, _StoredVocabulary(tokens=self.vocabulary.tokens).model_dump_json())
            self.ngrams.save(folder / NGRAMS)

    def make_scorer(self) -> Callable[[Sentences], Scores]:
        return self._score

    def _score(self, sentences: Sentences) -> Scores:
        ids = Ragged.from_rows(list(map(self.vocabulary.encode, sentences)))
        log_probabilities, orders = self.ngrams.score_words(ids)
        in_vocabulary = np.insert(self.ngrams.in_vocabulary(ids.values), ids.offsets[1:], True)
        return Scores(log_probabilities, in_vocabulary, ids.offsets + np.arange(len(ids) + 1), orders)

    def tokenizer_words(self) -> Iterator[tuple[tuple[int, ...], str]]:
        """Yield the ids and the spelling of each word as a network's tokeniser has it. `l'homme` has two ids here."""
        words = self.vocabulary.tokens
        for word_id, word in enumerate(words, SPECIALS):
            yield (word_id,), word
        if self.pretokenized:
            return
        clitics = self.vocabulary.encode(filter(is_clitic, words))
        bigrams = self.ngrams.bigrams()
        has_clitic = np.isin(bigrams, clitics).any(axis=1)
        has_only_words = (bigrams >= SPECIALS).all(axis=1)
        for bigram in bigrams[has_clitic & has_only_words].tolist():
            word = detokenize(self.vocabulary.decode(bigram))
            if tokenize(word) == [word]:
                yield tuple(bigram), word

    def describe(self, folder: Path) -> dict[str, Any]:
        """Return what `dragoman info` shows of this model."""
        sizes = np.diff(self.ngrams.ngrams().trie.level_offsets())[1:]
        return {
            "architecture": "ngram",
            "pretokenized": self.pretokenized,
            "order": len(sizes),
            "ngrams": sizes.tolist(),
        }


def train_ngram_model(job: LanguageModelJob) -> None:
    """Estimate the job's n-gram model, and write it."""
    if job.budget.steps or job.overrides.config or job.overrides.from_command:
        raise DragomanError("--steps, --config and --set are for networks. Leave them out, or choose an --arch.")
    order = _DEFAULT_ORDER if job.order is None else job.order
    require(1 <= order <= MAX_ORDER, f"--order must be from 1 to {MAX_ORDER}.")
    as_arpa = is_arpa(job.output.path)
    if as_arpa:
        job.output.check([job.text.path, job.development.path if job.development else None])
    else:
        require_new_folder(job.output.path)
    model = NgramLanguageModel.train(
        job.text.lines, job.text.name, order, job.budget, pretokenized=job.run.pretokenized
    )
    if job.development:
        perplexity = model.perplexity(job.development.lines, job.development.name)["perplexity"]
        logger.info(f"Perplexity {perplexity:.3f} on {job.development.name}.")
    model.save(job.output, as_arpa=as_arpa)
