"""The features that model the aligned corpus by likelihood: n-gram models of recoded words, and recurrent networks."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel

from dragoman.core.arrays import load_arrays, require_form, require_indices, save_arrays
from dragoman.core.budget import Budget
from dragoman.core.files import explain_damage
from dragoman.core.vocabulary import EOS, PAD
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext, feature_precision
from dragoman.engines.neural.recipe import dropout_for_epochs
from dragoman.engines.neural.training import less_closing_time
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.counted import ClassNgrams, RecodedNgrams
from dragoman.features.network import FeatureNetwork, Shape
from dragoman.features.reading import Inventory, Kind, Reading
from dragoman.features.recurrent import RecurrentFeature, source_places, source_tokens
from dragoman.features.source_inputs import SentenceInput, WindowInput
from dragoman.ngram.model import NgramModel
from dragoman.nn.cooccurrence import place_by_neighbours
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.phrase.features import Phrases
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.store.manifest import read_json, write_json
from dragoman.training.batches import Examples, count_labels
from dragoman.training.journal import CHECKPOINT
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import Task, count_workers, fit

DESCRIPTION = "feature.json"
TOKENS = "tokens.safetensors"

_OPERATIONS = 130  # of the machine's useful ones, for each token and each square of the width


@dataclass(frozen=True, kw_only=True)
class CountedSpec(FeatureSpec):
    """An n-gram model of word classes or of minimum translation units."""

    model: type[RecodedNgrams]

    def count(self, context: TrainingContext, corpus: AlignedCorpus) -> RecodedNgrams:
        """Estimate the model from `corpus`, which may be a fold of the context's."""
        return self.model.count(self.training_corpus(context, corpus), len(context.spellings))

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        feature = self.count(context, context.corpus)
        save_arrays(folder / TOKENS, {"codes": feature.codes})
        feature.model.save(folder / NETWORK_WEIGHTS)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> RecodedNgrams:
        with explain_damage(folder / TOKENS):
            codes = load_arrays(folder / TOKENS)["codes"]
            require_form(codes, np.int64, None)
            if self.model is ClassNgrams:
                require_indices(codes, 2**31)
        return self.model(NgramModel.load(folder / NETWORK_WEIGHTS), codes, len(phrases.pipeline.vocabulary))


class _Description(BaseModel):
    kind: Kind
    shape: Shape


class UntrainedNetwork(NamedTuple):
    """A recurrent feature's network before training, and how it reads text."""

    network: FeatureNetwork
    reading: Reading
    source_inventory: Inventory

    def examples_of(self, corpus: AlignedCorpus) -> Examples:
        """Turn a corpus into the network's training examples."""
        return _examples(self.reading, self.source_inventory, corpus)


@dataclass(frozen=True, kw_only=True)
class RecurrentSpec(FeatureSpec):
    """A recurrent model of the target (Auli et al. 2013), or of minimum translation units (Hu et al. 2014)."""

    events: Kind = "words"
    source_input: Literal["sentence", "window"] | None = None
    """What the network sees of the source."""

    def count_tokens(self, context: TrainingContext) -> float:
        """Count the most tokens that the network is trained on."""
        has_mono = self.learns_from_mono and len(context.mono) > 0
        return context.epochs * count_labels((context.corpus.targets,)) * (1 + has_mono)

    def seconds_to_train(self, context: TrainingContext) -> float:
        """Estimate the time that training on `count_tokens` takes."""
        return self.count_tokens(context) * _OPERATIONS * context.settings.feature_width**2 / context.cpu.speed

    def estimate_seconds(self, context: TrainingContext, seconds_left: float) -> float:
        return 1.2 * self.seconds_to_train(context)

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        untrained = self.initialize(folder, context, context.settings.feature_width)
        corpus = self.training_corpus(context, context.corpus)
        examples = untrained.examples_of(corpus)
        development = untrained.examples_of(context.held_out)
        keep = partial(save_tensors, folder / NETWORK_WEIGHTS)
        task = Task(untrained.network, lambda *_: examples, development, keep, folder, for_probabilities=True)
        tokens = self.count_tokens(context) * count_labels(examples) / count_labels((corpus.targets,))
        batch_tokens = int(np.clip(0.8 * math.sqrt(tokens), 400, 4000))
        steps = math.ceil(1.2 * tokens / batch_tokens)  # some of a batch is padding
        self.fit(task, context, TrainingSettings(batch_tokens=batch_tokens), budget, steps)

    def fit(self, task: Task, context: TrainingContext, settings: TrainingSettings, budget: Budget, steps: int) -> None:
        """Train for the `steps` that are enough, or by the clock if the budget is too short for those."""
        workers = count_workers(context.cpu.device, context.cpu.threads)
        settings = settings.with_defaults(micro_batches=workers, embedding_learning_rate=0.01, label_smoothing=0)
        if not budget.steps and budget.seconds_left() > self.seconds_to_train(context):
            budget = Budget(steps=steps)
        fit(task, settings, less_closing_time(budget), seed=context.job.run.seed, threads=context.cpu.threads)
        (task.folder / CHECKPOINT).unlink(missing_ok=True)

    def initialize(self, folder: Path, context: TrainingContext, width: int) -> UntrainedNetwork:
        """Build the network, and store all of the feature but its weights."""
        corpus = self.training_corpus(context, context.corpus)
        reading = Reading.learn(self.events, corpus.sources, Phrases.of_corpus(corpus), context.spellings)
        source_inventory = Inventory.count(corpus.sources.values, context.spellings)
        sources, _, events = _examples(reading, source_inventory, corpus)
        text = events.closed(EOS, np.ones(len(events), bool)).values[:, 0]
        # The less text there is, the sooner a network learns it by heart.
        dropout = dropout_for_epochs(context.epochs * width**2 / len(text), begins=0.05, slope=0.08, most=0.5)
        dropout = 0 if self.trains_for_bleu else dropout
        shape = Shape(
            tokens=reading.inventory.size,
            width=width,
            cell=context.settings.feature_cell,
            source=self.source_input,
            source_tokens=source_inventory.size,
            reach=context.settings.source_reach,
            normalised=not self.trains_for_bleu,
            dropout=dropout,
            token_dropout=dropout / 4,
        )
        counts = np.bincount(events.values[events.values != PAD], minlength=shape.tokens)
        counts[EOS] = len(events)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(context.job.run.seed)
            network = FeatureNetwork(shape, torch.from_numpy(counts).float())
            place_by_neighbours(network.embedding.weight.data, text)
            if isinstance(network.source, SentenceInput):
                network.source.analyse(sources)
            elif isinstance(network.source, WindowInput):
                place_by_neighbours(network.source.embedding.weight.data, sources.joined(EOS))
        source_arrays = {f"source_{name}": array for name, array in vars(source_inventory).items()}
        save_arrays(folder / TOKENS, {**vars(reading.inventory), **source_arrays, "codes": reading.units})
        write_json(folder / DESCRIPTION, _Description(kind=reading.kind, shape=shape))
        return UntrainedNetwork(network, reading, source_inventory)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> RecurrentFeature:
        with explain_damage(folder / TOKENS):
            arrays = load_arrays(folder / TOKENS)
            description = read_json(folder / DESCRIPTION, _Description)
            require_form(arrays["codes"], np.int64, None)
            inventory = Inventory.from_arrays(arrays, "")
            require_indices(inventory.tokens, description.shape.tokens)
            source_inventory = Inventory.from_arrays(arrays, "source_")
            require_indices(source_inventory.tokens, description.shape.source_tokens)
        with torch.random.fork_rng(devices=[]):
            network = FeatureNetwork(description.shape, torch.ones(description.shape.tokens))
        load_tensors(folder / NETWORK_WEIGHTS, network.state_dict())
        reading = Reading(description.kind, len(phrases.pipeline.vocabulary), inventory, arrays["codes"])
        return RecurrentFeature(network, reading, source_inventory, feature_precision(precision))


def _examples(reading: Reading, source_inventory: Inventory, corpus: AlignedCorpus) -> Examples:
    pairs = Phrases.of_corpus(corpus)
    closing = np.ones(len(corpus.sources), bool)
    places = replace(corpus.targets.closed(0, closing), values=source_places(corpus.sources, pairs, closing))
    return source_tokens(corpus.sources, source_inventory), places, reading(corpus.sources, pairs).tokens
