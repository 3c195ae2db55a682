"""Training the features that model the aligned corpus by likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.ragged import Ragged
from dragoman.core.spool import sample
from dragoman.core.vocabulary import EOS, PAD, SPECIALS
from dragoman.features.counted import COUNTED, RecodedNgrams
from dragoman.features.network import FeatureNetwork, Shape
from dragoman.features.reading import Inventory, Kind, Reading
from dragoman.features.recurrent import source_places, source_tokens
from dragoman.features.source_inputs import SentenceInput, WindowInput
from dragoman.features.support import weigh_words
from dragoman.nn.cooccurrence import place_by_neighbours
from dragoman.nn.tensor_files import save_tensors
from dragoman.phrase.features import Phrases
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.systems.hybrid.parts import write_all_but_weights, write_counted
from dragoman.systems.hybrid.settings import HybridSettings
from dragoman.systems.neural_folder import WEIGHTS
from dragoman.systems.neural_training import less_closing_time
from dragoman.systems.phrase.model import PhraseModel
from dragoman.systems.phrase.tuning import encode_tuned
from dragoman.systems.recipe import Machine, noise
from dragoman.training.batches import Examples, count_labels
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import Task, count_workers, fit

_KINDS: dict[str, Kind] = {"unit_rnn": "units", "unit_bag": "bags"}
_SOURCES: dict[str, Any] = {"joint_sentence": "sentence", "joint_window": "window"}
_MOST_EPOCHS, _WORDS_FOR_MOST_EPOCHS = 10, 60_000
_OF_THE_TARGET_ALONE, _MOST_MONO_A_PAIR = ("rnn", "class_ngram"), 8
_MOST_VALIDATED = 500  # pairs
_OPERATIONS = 130  # of the machine's useful ones, for each token and each square of the width


@dataclass(frozen=True, eq=False)
class Material:
    """All that features are learnt from, and with."""

    phrases: PhraseModel
    corpus: AlignedCorpus
    mono: Ragged
    """Further text in the target language."""
    development: list[Pair]
    settings: HybridSettings
    machine: Machine
    seed: int

    @cached_property
    def spellings(self) -> Sequence[str]:
        return [""] * SPECIALS + self.phrases.pipeline.vocabulary.tokens

    @cached_property
    def held_out(self) -> AlignedCorpus:
        """The links are the lexicon's guess, which is good enough to tell when to stop."""
        sentences, ids, _ = zip(*encode_tuned(self.phrases, sample(self.development, _MOST_VALIDATED)), strict=True)
        sources, targets = Ragged.from_rows([sentence.ids for sentence in sentences]), Ragged.from_rows(ids)
        assert self.phrases.lexicon
        return AlignedCorpus(
            sources, targets, weigh_words(self.phrases.lexicon, sources, np.arange(len(ids)), targets)[1]
        )

    @cached_property
    def epochs(self) -> float:
        usual = _MOST_EPOCHS * min(_WORDS_FOR_MOST_EPOCHS / len(self.corpus.targets.values), 1) ** 0.3
        return self.settings.feature_epochs or usual

    def tokens_for(self, name: str) -> float:
        """The most that a network is trained on."""
        has_mono = name in _OF_THE_TARGET_ALONE and len(self.mono) > 0
        return self.epochs * count_labels((self.corpus.targets,)) * (1 + has_mono)

    def seconds_for_a_network(self, name: str) -> float:
        return self.tokens_for(name) * _OPERATIONS * self.settings.feature_width**2 / self.machine.speed

    def with_mono(self, name: str, corpus: AlignedCorpus) -> AlignedCorpus:
        """For a model of the target alone, `corpus` and some of the further text, as pairs without sources."""
        if name not in _OF_THE_TARGET_ALONE or not len(self.mono):
            return corpus
        count = min(len(self.mono), _MOST_MONO_A_PAIR * len(self.corpus.targets))
        texts, nothing = self.mono.take(np.arange(count) * len(self.mono) // count), np.zeros(count + 1, np.int64)
        sources, links = (Ragged.join([own, Ragged(own.values[:0], nothing)]) for own in (corpus.sources, corpus.links))
        return AlignedCorpus(sources, Ragged.join([corpus.targets, texts]), links)

    def count(self, name: str, corpus: AlignedCorpus) -> RecodedNgrams:
        return COUNTED[name].count(self.with_mono(name, corpus), len(self.spellings))


def count_ngrams(folder: Path, material: Material) -> None:
    """The folder's name says which."""
    write_counted(folder, material.count(folder.name, material.corpus))


def learn_network(folder: Path, material: Material, budget: Budget) -> None:
    """The folder's name says which."""
    network, examples_of = begin_network(folder, material, material.settings.feature_width)
    examples = examples_of(corpus := material.with_mono(folder.name, material.corpus))
    task = Task(
        network,
        lambda *_: examples,
        examples_of(material.held_out),
        partial(save_tensors, folder / WEIGHTS),
        folder,
        True,
    )
    tokens = material.tokens_for(folder.name) * count_labels(examples) / count_labels((corpus.targets,))
    settings = training_settings(material, int(np.clip(0.8 * math.sqrt(tokens), 400, 4000)))
    if not budget.steps and budget.seconds_left() > material.seconds_for_a_network(folder.name):
        budget = Budget(steps=math.ceil(1.2 * tokens / settings.batch_tokens))  # some of a batch is padding
    fit(task, settings, less_closing_time(budget, 0, 0, 0), seed=material.seed, threads=material.machine.threads)


def begin_network(folder: Path, material: Material, width: int) -> tuple[FeatureNetwork, partial[Examples]]:
    """The untrained network, and a function that makes its examples from a corpus."""
    corpus, settings, name = material.with_mono(folder.name, material.corpus), material.settings, folder.name
    reading = Reading.learn(_KINDS.get(name, "words"), corpus.sources, Phrases.of_corpus(corpus), material.spellings)
    source_inventory = Inventory.count(corpus.sources.values, material.spellings)
    sources, _, events = (examples_of := partial(_examples, reading, source_inventory))(corpus)
    text = events.closed(EOS, np.ones(len(events), bool)).values[:, 0]
    # The less text there is, the sooner a network learns it by heart.
    dropout = noise(material.epochs * width**2 / len(text), begins=0.05, slope=0.08, most=0.5) * (name != "bleu_rnn")
    shape = Shape(
        tokens=reading.inventory.size,
        width=width,
        cell=settings.feature_cell,
        source=_SOURCES.get(name),
        source_tokens=source_inventory.size,
        reach=settings.source_reach,
        normalised=name != "bleu_rnn",
        dropout=dropout,
        token_dropout=dropout / 4,
    )
    counts = np.bincount(events.values[events.values != PAD], minlength=shape.tokens)
    counts[EOS] = len(events)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(material.seed)
        network = FeatureNetwork(shape, torch.from_numpy(counts).float())
        place_by_neighbours(network.embedding.weight.data, text)
        if isinstance(network.source, SentenceInput):
            network.source.analyse(sources)
        elif isinstance(network.source, WindowInput):
            place_by_neighbours(network.source.embedding.weight.data, sources.joined(EOS))
    write_all_but_weights(folder, shape, reading, source_inventory)
    return network, examples_of


def training_settings(material: Material, batch_tokens: int) -> TrainingSettings:
    workers = count_workers(torch.device("cpu"), material.machine.threads)
    chosen = {
        "batch_tokens": batch_tokens,
        "micro_batches": workers,
        "embedding_learning_rate": 0.01,
        "label_smoothing": 0,
    }
    return TrainingSettings.model_validate(chosen)


def _examples(reading: Reading, source_inventory: Inventory, corpus: AlignedCorpus) -> Examples:
    pairs, closing = Phrases.of_corpus(corpus), np.ones(len(corpus.sources), bool)
    places = replace(corpus.targets.closed(0, closing), values=source_places(corpus.sources, pairs, closing))
    return source_tokens(corpus.sources, source_inventory), places, reading(corpus.sources, pairs).tokens
