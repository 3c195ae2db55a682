"""A neural model in memory, and how it is built and read from a folder."""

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
from dragoman.models.adaptation import empty_updates, merge_updates
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.shortlist import Shortlist
from dragoman.models.translators import build_translator
from dragoman.nn.tensor_files import load_tensors
from dragoman.store.layout import NETWORK_WEIGHTS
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
    """Read a model folder. The languages choose among its directions. Without `weights`, the network is untrained.

    Unless it is `adapted`, a network that was fine-tuned by low-rank updates is as it was before.
    """
    manifest = read_neural_manifest(folder)
    direction = manifest.run.choose_direction(source, target)
    manifest.run.source = direction.source
    manifest.run.target = direction.target
    pipeline = read_pipeline(folder, manifest)
    network = build_network(manifest, pipeline)
    if weights:
        rank = manifest.settings.lora_rank if adapted else 0
        updates = empty_updates(network, rank) if rank else {}
        load_tensors(folder / NETWORK_WEIGHTS, network.state_dict() | updates)
        if updates:
            merge_updates(network, updates)
    if not adapted and manifest.added_subwords:
        added = range(pipeline.target_tokens - manifest.added_subwords, pipeline.target_tokens)
        pipeline.unwritable_ids = [*pipeline.unwritable_ids, *added]
    shortlist = read_shortlist(folder, pipeline) if manifest.has_shortlist else None
    return NeuralModel(manifest, pipeline, network, shortlist, read_dictionary(folder, manifest))
