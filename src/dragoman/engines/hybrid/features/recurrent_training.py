"""Building and training the network of a recurrent feature."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from dragoman.core.arrays import save_arrays
from dragoman.core.budget import Budget
from dragoman.core.vocabulary import EOS, PAD
from dragoman.engines.hybrid.features.recurrent_files import DESCRIPTION_FILE, TOKENS_FILE, RecurrentDescription
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.neural.recipe import dropout_for_epochs
from dragoman.engines.neural.training import reserve_closing_time
from dragoman.features.events import EventEncoder, EventKind, TokenMap
from dragoman.features.network import FeatureNetwork
from dragoman.features.network_config import FeatureNetworkConfig
from dragoman.features.recurrent import source_positions
from dragoman.features.source_inputs import SentenceInput, WindowInput
from dragoman.nn.cooccurrence import initialize_from_cooccurrence
from dragoman.nn.tensor_files import save_tensors
from dragoman.phrase.features import Phrases
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.store.manifest import write_json
from dragoman.training.batches import Examples, count_labels
from dragoman.training.progress import CHECKPOINT
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import TrainingTask, count_worker_threads, fit


class UntrainedNetwork(NamedTuple):
    """A recurrent feature's network before training, and the encoders of its input."""

    network: FeatureNetwork
    encoder: EventEncoder
    source_map: TokenMap


@dataclass(frozen=True)
class RecurrentTraining:
    """What a recurrent feature learns from, and its kind as in `RecurrentSpec`."""

    context: TrainingContext
    corpus: AlignedCorpus
    events: EventKind
    source_input: Literal["sentence", "window"] | None
    maps_to_target: bool
    trains_for_bleu: bool
    tokens: float
    """The most tokens to train on."""
    seconds: float
    """About how long those take."""

    def train_by_likelihood(self, folder: Path, budget: Budget) -> None:
        """Train the network, and leave the feature in `folder`."""
        context = self.context
        network, encoder, source_map = self.initialize(folder, context.settings.feature_width)
        corpus = self.corpus
        examples = _encode_examples(encoder, source_map, corpus)
        development = _encode_examples(encoder, source_map, context.held_out)
        save_weights = partial(save_tensors, folder / NETWORK_WEIGHTS)
        task = TrainingTask(network, lambda *_: examples, development, save_weights, folder, selects_by_loss=True)
        tokens = self.tokens * count_labels(examples) / count_labels((corpus.targets,))
        batch_tokens = int(np.clip(0.8 * math.sqrt(tokens), 400, 4000))
        steps = math.ceil(1.2 * tokens / batch_tokens)  # some of a batch is padding
        self.fit(task, TrainingSettings(batch_tokens=batch_tokens), budget, steps)

    def fit(self, task: TrainingTask, settings: TrainingSettings, budget: Budget, steps: int) -> None:
        """Train for the `steps` that are enough, or by the clock if the budget is too short for those."""
        context = self.context
        workers = count_worker_threads(context.cpu.device, context.cpu.threads)
        settings = settings.with_defaults(micro_batches=workers, embedding_learning_rate=0.01, label_smoothing=0)
        if not budget.steps and budget.seconds_left() > self.seconds:
            budget = Budget(steps=steps)
        fit(task, settings, reserve_closing_time(budget), seed=context.job.run.seed, threads=context.cpu.threads)
        (task.folder / CHECKPOINT).unlink(missing_ok=True)

    def initialize(self, folder: Path, width: int) -> UntrainedNetwork:
        """Build the network, and store all of the feature but its weights."""
        context = self.context
        corpus = self.corpus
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
        save_arrays(folder / TOKENS_FILE, {**vars(encoder.token_map), **source_arrays, "codes": encoder.unit_digests})
        write_json(folder / DESCRIPTION_FILE, RecurrentDescription(kind=encoder.kind, shape=config))
        return UntrainedNetwork(network, encoder, source_map)


def _encode_examples(encoder: EventEncoder, source_map: TokenMap, corpus: AlignedCorpus) -> Examples:
    """Return the network's training examples: the sources, the source position of each event, and the events."""
    pairs = Phrases.of_corpus(corpus)
    closing = np.ones(len(corpus.sources), bool)
    positions = replace(corpus.targets.terminated(0, closing), values=source_positions(corpus.sources, pairs, closing))
    return source_map.encode(corpus.sources), positions, encoder.encode(corpus.sources, pairs).tokens
