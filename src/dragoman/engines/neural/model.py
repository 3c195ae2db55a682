"""A model in memory: what is known of it, its text pipeline and its network."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from dragoman.engines.neural.folder import (
    NeuralManifest,
    read_dictionary,
    read_neural_manifest,
    read_pipeline,
    read_shortlist,
)
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.shortlist import Shortlist
from dragoman.models.translators import build_translator
from dragoman.nn.tensor_files import load_tensors
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.text.pipeline import Pipeline


@dataclass(frozen=True)
class NeuralModel:
    manifest: NeuralManifest
    pipeline: Pipeline
    network: EncoderDecoder
    shortlist: Shortlist | None = None
    dictionary: dict[str, str] = field(default_factory=dict)
    """Of a model of whole words: a translation for each source word, rare ones too."""


def build_network(manifest: NeuralManifest, pipeline: Pipeline) -> EncoderDecoder:
    """With the initial weights of the run's seed. The caller's own random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(manifest.run.seed)
        tokens = (len(pipeline.target_vocabulary), pipeline.target_tokens)
        network = build_translator(manifest.architecture, manifest.settings, *tokens, manifest.dialect)
    network.start_id = pipeline.start_id
    return network


def read_neural_model(
    folder: Path, source: str | None = None, target: str | None = None, *, weights: bool = True
) -> NeuralModel:
    """The languages choose among the model's directions."""
    manifest = read_neural_manifest(folder)
    direction = manifest.run.choose_direction(source, target)
    manifest.run.source, manifest.run.target = direction.source, direction.target
    pipeline = read_pipeline(folder, manifest)
    network = build_network(manifest, pipeline)
    if weights:
        load_tensors(folder / NETWORK_WEIGHTS, network.state_dict())
    shortlist = read_shortlist(folder, pipeline) if manifest.has_shortlist else None
    return NeuralModel(manifest, pipeline, network, shortlist, read_dictionary(folder, manifest))
