"""The features that model the aligned corpus by likelihood: n-gram models of recoded words, and recurrent networks."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel

from dragoman.core.arrays import load_arrays, require_dtype_and_shape, require_indices, save_arrays
from dragoman.core.budget import Budget
from dragoman.core.files import explain_damage
from dragoman.core.vocabulary import EOS, PAD
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext, feature_precision
from dragoman.engines.neural.recipe import dropout_for_epochs
from dragoman.engines.neural.training import reserve_closing_time
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.events import EventEncoder, EventKind, TokenMap
from dragoman.features.network import FeatureNetwork, FeatureNetworkConfig
from dragoman.features.ngram_features import ClassNgrams, RecodedNgrams
from dragoman.features.recurrent import RecurrentFeature, source_positions
from dragoman.features.source_inputs import SentenceInput, WindowInput
from dragoman.ngram.model import NgramModel
from dragoman.nn.cooccurrence import initialize_from_cooccurrence
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.phrase.features import Phrases
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.store.manifest import read_json, write_json
from dragoman.training.batches import Examples, count_labels
from dragoman.training.progress import CHECKPOINT
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import TrainingTask, count_worker_threads, fit

_DESCRIPTION_FILE = "feature.json"
_TOKENS_FILE = "tokens.safetensors"

_OPERATIONS_PER_TOKEN = 130  # of the machine's useful ones, times the square of the width


@dataclass(frozen=True, kw_only=True)
class NgramSpec(FeatureSpec):
    """An n-gram model of word classes or of minimum translation units."""

    model: type[RecodedNgrams]

    def estimate_model(self, context: TrainingContext, corpus: AlignedCorpus) -> RecodedNgrams:
        """Estimate the model from `corpus`, which may be a fold of the context's."""
        return self.model.train(self.training_corpus(context, corpus), len(context.spellings))

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        feature = self.estimate_model(context, context.corpus)
        save_arrays(folder / _TOKENS_FILE, {"codes": feature.codes})
        feature.model.save(folder / NETWORK_WEIGHTS)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> RecodedNgrams:
        with explain_damage(folder / _TOKENS_FILE):
            codes = load_arrays(folder / _TOKENS_FILE)["codes"]
            require_dtype_and_shape(codes, np.int64, None)
            if self.model is ClassNgrams:
                require_indices(codes, 2**31)
        return self.model(NgramModel.load(folder / NETWORK_WEIGHTS), codes, len(phrases.pipeline.vocabulary))


class _Description(BaseModel):
    """The stored description of a recurrent feature."""

    kind: EventKind
    shape: FeatureNetworkConfig


class UntrainedNetwork(NamedTuple):
    """A recurrent feature's network before training, and the encoders of its input."""

    network: FeatureNetwork
    encoder: EventEncoder
    source_map: TokenMap


@dataclass(frozen=True, kw_only=True)
class RecurrentSpec(FeatureSpec):
    """A recurrent model of the target (Auli et al. 2013), or of minimum translation units (Hu et al. 2014)."""

    events: EventKind = "words"
    source_input: Literal["sentence", "window"] | None = None
    """What the network sees of the source."""
    maps_to_target: bool = False
    """Whether a sentence's vector is a prediction of its target's LSA, and not its own LSA."""

    def count_tokens(self, context: TrainingContext) -> float:
        """Return the maximum number of tokens that the network is trained on. Monolingual text doubles it."""
        tokens = context.epochs * count_labels((context.corpus.targets,))
        return 2 * tokens if self.learns_from_mono and len(context.mono) else tokens

    def seconds_to_train(self, context: TrainingContext) -> float:
        """Estimate the time that training on `count_tokens` takes."""
        operations = self.count_tokens(context) * _OPERATIONS_PER_TOKEN * context.settings.feature_width**2
        return operations / context.cpu.speed

    def estimate_seconds(self, context: TrainingContext, seconds_left: float) -> float:
        return 1.2 * self.seconds_to_train(context)

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        network, encoder, source_map = self.initialize(folder, context, context.settings.feature_width)
        corpus = self.training_corpus(context, context.corpus)
        examples = _encode_examples(encoder, source_map, corpus)
        development = _encode_examples(encoder, source_map, context.held_out)
        save_weights = partial(save_tensors, folder / NETWORK_WEIGHTS)
        task = TrainingTask(network, lambda *_: examples, development, save_weights, folder, selects_by_loss=True)
        tokens = self.count_tokens(context) * count_labels(examples) / count_labels((corpus.targets,))
        batch_tokens = int(np.clip(0.8 * math.sqrt(tokens), 400, 4000))
        steps = math.ceil(1.2 * tokens / batch_tokens)  # some of a batch is padding
        self.fit(task, context, TrainingSettings(batch_tokens=batch_tokens), budget, steps)

    def fit(
        self, task: TrainingTask, context: TrainingContext, settings: TrainingSettings, budget: Budget, steps: int
    ) -> None:
        """Train for the `steps` that are enough, or by the clock if the budget is too short for those."""
        workers = count_worker_threads(context.cpu.device, context.cpu.threads)
        settings = settings.with_defaults(micro_batches=workers, embedding_learning_rate=0.01, label_smoothing=0)
        if not budget.steps and budget.seconds_left() > self.seconds_to_train(context):
            budget = Budget(steps=steps)
        fit(task, settings, reserve_closing_time(budget), seed=context.job.run.seed, threads=context.cpu.threads)
        (task.folder / CHECKPOINT).unlink(missing_ok=True)

    def initialize(self, folder: Path, context: TrainingContext, width: int) -> UntrainedNetwork:
        """Build the network, and store all of the feature but its weights."""
        corpus = self.training_corpus(context, context.corpus)
        encoder = EventEncoder.learn(self.events, corpus.sources, Phrases.of_corpus(corpus), context.spellings)
        source_map = TokenMap.learn(corpus.sources.values, context.spellings)
        sources, _, events = _encode_examples(encoder, source_map, corpus)
        text = events.terminated(EOS, np.ones(len(events), bool)).values[:, 0]
        dropout = 0.0
        if not self.trains_for_bleu:
            # The less text there is, the sooner a network overfits.
            dropout = dropout_for_epochs(context.epochs * width**2 / len(text), begins=0.05, slope=0.08, most=0.5)
        config = FeatureNetworkConfig(
            tokens=encoder.token_map.size,
            width=width,
            cell=context.settings.feature_cell,
            source=self.source_input,
            source_tokens=source_map.size,
            reach=context.settings.source_reach,
            normalised=not self.trains_for_bleu,
            dropout=dropout,
            token_dropout=dropout / 4,
        )
        counts = np.bincount(events.values[events.values != PAD], minlength=config.tokens)
        counts[EOS] = len(events)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(context.job.run.seed)
            network = FeatureNetwork(config, torch.from_numpy(counts).float())
            initialize_from_cooccurrence(network.embedding.weight.data, text)
            if isinstance(network.source, SentenceInput) and self.maps_to_target:
                network.source.fit_linear_map(sources, corpus.targets)
            elif isinstance(network.source, SentenceInput):
                network.source.fit_lsa(sources)
            elif isinstance(network.source, WindowInput):
                initialize_from_cooccurrence(network.source.embedding.weight.data, sources.to_stream(EOS))
        source_arrays = {f"source_{name}": array for name, array in vars(source_map).items()}
        save_arrays(folder / _TOKENS_FILE, {**vars(encoder.token_map), **source_arrays, "codes": encoder.unit_digests})
        write_json(folder / _DESCRIPTION_FILE, _Description(kind=encoder.kind, shape=config))
        return UntrainedNetwork(network, encoder, source_map)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> RecurrentFeature:
        with explain_damage(folder / _TOKENS_FILE):
            arrays = load_arrays(folder / _TOKENS_FILE)
            description = read_json(folder / _DESCRIPTION_FILE, _Description)
            require_dtype_and_shape(arrays["codes"], np.int64, None)
            token_map = TokenMap.from_arrays(arrays)
            require_indices(token_map.tokens, description.shape.tokens)
            source_map = TokenMap.from_arrays(arrays, "source_")
            require_indices(source_map.tokens, description.shape.source_tokens)
        with torch.random.fork_rng(devices=[]):
            network = FeatureNetwork(description.shape, torch.ones(description.shape.tokens))
        load_tensors(folder / NETWORK_WEIGHTS, network.state_dict())
        encoder = EventEncoder(description.kind, len(phrases.pipeline.vocabulary), token_map, arrays["codes"])
        return RecurrentFeature(network, encoder, source_map, feature_precision(precision))


def _encode_examples(encoder: EventEncoder, source_map: TokenMap, corpus: AlignedCorpus) -> Examples:
    """Return the network's training examples: the sources, the source position of each event, and the events."""
    pairs = Phrases.of_corpus(corpus)
    closing = np.ones(len(corpus.sources), bool)
    positions = replace(corpus.targets.terminated(0, closing), values=source_positions(corpus.sources, pairs, closing))
    return source_map.encode(corpus.sources), positions, encoder.encode(corpus.sources, pairs).tokens
