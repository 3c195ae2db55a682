"""A neural language model and its folder."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, Field

from dragoman.core.errors import DragomanError
from dragoman.core.files import write_atomically
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import EOS, UNK
from dragoman.engines.lm.model import LanguageModel, Scores, Sentences
from dragoman.engines.lm.settings import LanguageModelSettings, foreign_lm_settings
from dragoman.models.lm import Architecture, LanguageNetwork, build_language_network
from dragoman.nn.cooccurrence import initialize_from_cooccurrence
from dragoman.nn.hardware import torch_threads
from dragoman.nn.mixer import Cache
from dragoman.nn.tensor_files import load_tensors, read_notes
from dragoman.store.layout import MANIFEST, NETWORK_WEIGHTS, TEXT
from dragoman.store.manifest import FORMAT_VERSION, BaseRun, read_json
from dragoman.text.subwords.bpe import Codes, Merge, WholeWords
from dragoman.text.subwords.lexicon import Lexicon
from dragoman.training.batches import group_by_length
from dragoman.translators.segments import MAX_SCORED_TOKENS

_BATCH_TOKENS = 2000
_SEGMENT_LENGTH = 192  # tokens; attention over one is quadratic


class LanguageModelManifest(BaseModel):
    """The manifest of a neural language model."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["neural-lm"] = "neural-lm"
    mixer: Architecture
    """The architecture of the network, as after `--arch`."""
    run: BaseRun
    training_lines: int
    settings: LanguageModelSettings


class _StoredLexicon(BaseModel):
    """The stored form of a `Lexicon`."""

    tokens: list[str]
    merges: list[Merge] | None
    """The BPE merges, or None for whole words."""
    unknown_words: int = Field(ge=1)
    regroups: bool


@dataclass(frozen=True, eq=False)
class NeuralLanguageModel(LanguageModel):
    """A network over words or subwords. A word's score is the sum of its tokens'."""

    manifest: LanguageModelManifest
    lexicon: Lexicon
    network: LanguageNetwork
    pretokenized: bool
    threads: int | None = None

    @classmethod
    def build(
        cls, manifest: LanguageModelManifest, lexicon: Lexicon, threads: int | None, text: Ints | None = None
    ) -> Self:
        """Return a model that is initialised from the run's seed and `text`. The caller's random state is kept."""
        token_counts = np.bincount([EOS] if text is None else text, minlength=len(lexicon.vocabulary))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(manifest.run.seed)
            network = build_language_network(manifest.mixer, manifest.settings, torch.from_numpy(token_counts).float())
            if text is not None:
                initialize_from_cooccurrence(network.embedding.weight.data, text)
        return cls(manifest, lexicon, network.eval(), manifest.run.pretokenized, threads)

    @classmethod
    def load(cls, folder: Path, *, weights: bool = True, threads: int | None = None) -> Self:
        """Read the model in `folder`. Without `weights`, its network is left for a checkpoint to fill in."""
        manifest = read_json(folder / MANIFEST, LanguageModelManifest)
        text = read_json(folder / TEXT, _StoredLexicon)
        codes = WholeWords() if text.merges is None else Codes(text.merges)
        lexicon = Lexicon(codes, text.tokens, text.unknown_words, regroups=text.regroups)
        model = cls.build(manifest, lexicon, threads)
        if weights:
            load_tensors(folder / NETWORK_WEIGHTS, model.network.state_dict())
        return model

    def save_without_weights(self, folder: Path) -> None:
        """Write the manifest and the vocabulary. The trainer writes the weights."""
        lexicon = self.lexicon
        text = _StoredLexicon(
            tokens=lexicon.vocabulary.tokens,
            merges=None if isinstance(lexicon.codes, WholeWords) else lexicon.codes.merges,
            unknown_words=lexicon.unknown_words,
            regroups=lexicon.regroups,
        )
        write_atomically(folder / MANIFEST, self.manifest.model_dump_json(indent=2))  # first: it marks the folder
        write_atomically(folder / TEXT, text.model_dump_json())

    @property
    def has_memory(self) -> bool:
        return self.manifest.mixer == "xl"

    def make_scorer(self) -> Callable[[Sentences], Scores]:
        score_tokens = partial(self._score_as_stream, Cache()) if self.has_memory else self._score_independently
        return partial(self._score_words, score_tokens)

    def describe(self, folder: Path) -> dict[str, Any]:
        """Return what `dragoman info` shows of this model, which is stored in `folder`."""
        manifest = self.manifest
        return {
            "format": manifest.dragoman_format,
            **manifest.model_dump(include={"architecture", "mixer"}),
            **manifest.run.model_dump(include={"pretokenized", "seed"}),
            "parameters": sum(weight.numel() for weight in self.network.parameters()),
            "vocabulary": len(self.lexicon.vocabulary),
            "training": {"lines": manifest.training_lines, **read_notes(folder / NETWORK_WEIGHTS)},
            "settings": manifest.settings.model_dump(exclude=foreign_lm_settings(manifest.mixer)),
        }

    def _score_words(self, score_tokens: Callable[[Ragged], Array], sentences: Sentences) -> Scores:
        """Sum the scores of each word's tokens.

        An OOV word gets only its share of UNK's probability, or a smaller vocabulary would look better.
        """
        encoded = [self.lexicon.encode(words) for words in sentences]
        texts = Ragged.from_rows([ids for ids, _ in encoded])
        word_positions = Ragged.from_rows([positions for _, positions in encoded])
        with torch.inference_mode(), torch_threads(self.threads):
            token_scores = score_tokens(texts)
        offsets = np.cumsum([0, *(len(words) + 1 for words in sentences)])
        word_of_token = word_positions.values + offsets[word_positions.rows]
        word_of_token = np.insert(word_of_token, texts.offsets[1:], offsets[1:] - 1)  # each EOS is a word too
        is_unk = texts.to_stream(EOS) == UNK
        token_scores = token_scores - is_unk * math.log(self.lexicon.unknown_words)
        return Scores(np.bincount(word_of_token, token_scores), np.bincount(word_of_token, is_unk) == 0, offsets)

    def _score_independently(self, texts: Ragged) -> Array:
        """Return the log-probability of each token and each EOS, with every sentence scored by itself."""
        if texts.lengths.max() > MAX_SCORED_TOKENS:
            raise DragomanError(f"A line is over the limit of {MAX_SCORED_TOKENS} tokens. Split it into sentences.")
        scores = np.empty(len(texts.values) + len(texts))
        positions = Ragged.from_lengths(np.arange(len(scores)), texts.lengths + 1)
        for rows in group_by_length((texts,), _BATCH_TOKENS):
            states, labels = self.network(texts.take(rows))
            log_probabilities, _ = self.network.score_labels(states, labels)
            scores[positions.take(rows).values] = log_probabilities.cpu().numpy()
        return scores

    def _score_as_stream(self, memory: Cache, texts: Ragged) -> Array:
        """Return the log-probability of each token and each EOS, with the sentences as one text after `memory`."""
        stream = texts.to_stream(EOS).astype(np.int64)
        scores = []
        for start in range(0, len(stream), _SEGMENT_LENGTH):
            labels = stream[start : start + _SEGMENT_LENGTH]
            previous_token = stream[start - 1]  # at the start this wraps round to the last EOS
            states = self.network.read(labels[None], memory, previous_token)[0]
            log_probabilities, _ = self.network.score_labels(states, torch.from_numpy(labels).to(states.device))
            scores.append(log_probabilities.cpu().numpy())
        return np.concatenate(scores)
