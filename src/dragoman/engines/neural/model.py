"""A neural model in memory, and how it is built and read from a folder."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from dragoman.engines.neural.folder import (
    NeuralManifest,
)
from dragoman.engines.neural.stored import StoredModel, read_stored_model
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.shortlist import Shortlist
from dragoman.models.translators import build_translator
from dragoman.text.pipeline import Pipeline


@dataclass(frozen=True)
class NeuralModel:
    """A network with its manifest, its text pipeline and the tables that go with it."""

    manifest: NeuralManifest
    pipeline: Pipeline
    network: EncoderDecoder
    shortlist: Shortlist | None = None
    dictionary: dict[str, str] = field(default_factory=dict)
    """A translation for each source word, with which a model of whole words replaces OOV words."""


def build_network(manifest: NeuralManifest, pipeline: Pipeline) -> EncoderDecoder:
    """Build a network with the initial weights of the run's seed. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(manifest.run.seed)
        vocabulary_sizes = (len(pipeline.target_vocabulary), pipeline.target_tokens)
        network = build_translator(manifest.architecture, manifest.settings, *vocabulary_sizes, manifest.dialect)
    network.start_id = pipeline.start_id
    return network


def read_neural_model(
    folder: Path, source: str | None = None, target: str | None = None, *, weights: bool = True, adapted: bool = True
) -> NeuralModel:
    """Read a model folder as `read_stored_model` does, and build its network. Without `weights`, that is untrained."""
    return build_model(read_stored_model(folder, source, target, adapted=adapted), weights=weights)


def build_model(stored: StoredModel, *, weights: bool = True) -> NeuralModel:
    """Build the network of a stored model in torch."""
    # A large network's initial weights take long to draw.
    with torch.device("meta" if weights and stored.manifest.family else "cpu"):
        network = build_network(stored.manifest, stored.pipeline)
    if weights:
        with stored.weights.explain_damage():
            arrays = stored.weights.read()
            state = {name: torch.from_numpy(arrays[name]) for name in network.state_dict()}
            for name, tensor in network.state_dict().items():
                if state[name].shape != tensor.shape:
                    raise ValueError(f"{name} has the shape {list(state[name].shape)}, not {list(tensor.shape)}")
            network.load_state_dict(state, assign=True)
    return NeuralModel(stored.manifest, stored.pipeline, network, stored.shortlist, stored.dictionary)
