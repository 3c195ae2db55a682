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
from dragoman.engines.lm.settings import LanguageSettings, foreign_lm_settings
from dragoman.models.lm import Architecture, LanguageNetwork, build_language_network
from dragoman.nn.cooccurrence import place_by_neighbours
from dragoman.nn.hardware import torch_threads
from dragoman.nn.mixer import Cache
from dragoman.nn.tensor_files import load_tensors, read_notes
from dragoman.store.layout import MANIFEST, NETWORK_WEIGHTS, TEXT
from dragoman.store.manifest import FORMAT_VERSION, BaseRun, read_json
from dragoman.text.bpe import Codes, Merge, WholeWords
from dragoman.text.lexicon import Lexicon
from dragoman.training.batches import group_by_length
from dragoman.translators.segments import MAX_SCORED_TOKENS

_TOKENS_AT_ONCE = 2000
_SEGMENT = 192  # tokens; attention over one is quadratic


class LanguageModelManifest(BaseModel):
    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["neural-lm"] = "neural-lm"
    mixer: Architecture
    run: BaseRun
    training_lines: int
    settings: LanguageSettings


class _Text(BaseModel):
    tokens: list[str]
    merges: list[Merge] | None
    """None for whole words."""
    unknown_words: int = Field(ge=1)
    regroups: bool


@dataclass(frozen=True, eq=False)
class NeuralLanguageModel(LanguageModel):
    manifest: LanguageModelManifest
    lexicon: Lexicon
    network: LanguageNetwork
    pretokenized: bool
    threads: int | None = None

    @classmethod
    def build(
        cls, manifest: LanguageModelManifest, lexicon: Lexicon, threads: int | None, text: Ints | None = None
    ) -> Self:
        """With the initial weights of the run's seed and of `text`. The caller's own random state is left alone."""
        counts = torch.from_numpy(
            np.bincount([EOS] if text is None else text, minlength=len(lexicon.vocabulary))
        ).float()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(manifest.run.seed)
            network = build_language_network(manifest.mixer, manifest.settings, counts)
            if text is not None:
                place_by_neighbours(network.embedding.weight.data, text)
        return cls(manifest, lexicon, network.eval(), manifest.run.pretokenized, threads)

    @classmethod
    def load(cls, folder: Path, *, weights: bool = True, threads: int | None = None) -> Self:
        manifest, text = read_json(folder / MANIFEST, LanguageModelManifest), read_json(folder / TEXT, _Text)
        codes = WholeWords() if text.merges is None else Codes(text.merges)
        lexicon = Lexicon(codes, text.tokens, text.unknown_words, regroups=text.regroups)
        model = cls.build(manifest, lexicon, threads)
        if weights:
            load_tensors(folder / NETWORK_WEIGHTS, model.network.state_dict())
        return model

    def write_all_but_weights(self, folder: Path) -> None:
        lexicon = self.lexicon
        text = _Text(
            tokens=lexicon.vocabulary.tokens,
            merges=None if isinstance(lexicon.codes, WholeWords) else lexicon.codes.merges,
            unknown_words=lexicon.unknown_words,
            regroups=lexicon.regroups,
        )
        write_atomically(folder / MANIFEST, self.manifest.model_dump_json(indent=2))  # first: it marks the folder
        write_atomically(folder / TEXT, text.model_dump_json())

    @property
    def remembers(self) -> bool:
        return self.manifest.mixer == "xl"

    def reader(self) -> Callable[[Sentences], Scores]:
        score_tokens = partial(self._in_a_row, Cache()) if self.remembers else self._each_alone
        return partial(self._score_words, score_tokens)

    def describe(self, folder: Path) -> dict[str, Any]:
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
        """An unknown word gets its share of UNK's probability, or a smaller vocabulary would look better."""
        encoded = list(map(self.lexicon.encode, sentences))
        texts, places = (Ragged.from_rows([own[part] for own in encoded]) for part in (0, 1))
        with torch.inference_mode(), torch_threads(self.threads):
            values = score_tokens(texts)
        offsets = np.cumsum([0, *(len(words) + 1 for words in sentences)])
        words = np.insert(places.values + offsets[places.rows], texts.offsets[1:], offsets[1:] - 1)
        unknown = texts.joined(EOS) == UNK
        values = values - unknown * math.log(self.lexicon.unknown_words)
        return Scores(np.bincount(words, values), np.bincount(words, unknown) == 0, offsets)

    def _each_alone(self, texts: Ragged) -> Array:
        if texts.lengths.max() > MAX_SCORED_TOKENS:
            raise DragomanError(f"A line is over the limit of {MAX_SCORED_TOKENS} tokens. Split it into sentences.")
        values = np.empty(len(texts.values) + len(texts))
        places = Ragged.from_lengths(np.arange(len(values)), texts.lengths + 1)
        for rows in group_by_length((texts,), _TOKENS_AT_ONCE):
            values[places.take(rows).values] = self.network.judge(*self.network(texts.take(rows)))[0].cpu().numpy()
        return values

    def _in_a_row(self, memory: Cache, texts: Ragged) -> Array:
        labels, values = texts.joined(EOS).astype(np.int64), []
        for start in range(0, len(labels), _SEGMENT):
            own = labels[start : start + _SEGMENT]
            states = self.network.read(own[None], memory, labels[start - 1])[0]  # before the first stands an EOS too
            values.append(self.network.judge(states, torch.from_numpy(own).to(states.device))[0].cpu().numpy())
        return np.concatenate(values)
