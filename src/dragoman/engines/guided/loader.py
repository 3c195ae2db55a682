"""Loading a guided network's translator from its folder, and tuning the one that is there."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.engines.base import LoadOptions
from dragoman.engines.guided.domain import Domain
from dragoman.engines.guided.folder import NETWORK, PHRASES, GuidedState, read_guided_manifest
from dragoman.engines.guided.translator import GuidedModel, GuidedTranslator
from dragoman.engines.guided.tuning import tune_guidance
from dragoman.engines.neural.ensemble import open_ensemble
from dragoman.engines.neural.inference import InferenceOptions
from dragoman.engines.neural.model import read_neural_model
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.memory.store import TranslationMemory
from dragoman.runtime.machine import open_device
from dragoman.store.layout import MEMORY


def load_guided_translator(folder: Path, state: GuidedState, options: LoadOptions) -> GuidedTranslator:
    """Return the translator of the guided network in `folder`, which consults no memory yet."""
    device = open_device(options.hardware)
    threads = options.hardware.threads
    network_folder = (folder / NETWORK).absolute()
    network = read_neural_model(network_folder)
    network.network.to(device)
    model = GuidedModel(network, read_phrase_model(folder / PHRASES), Domain.read(folder, network.pipeline), state)
    inference = InferenceOptions(options.precision, shortlist=False)  # a list would lack what the guides suggest
    neural = options.neural

    def load_base() -> NeuralTranslator:
        base = read_neural_model(network_folder, adapted=False)
        base.network.to(device)
        return NeuralTranslator(base, inference, neural, batch_size=options.batch_size, threads=threads)

    return GuidedTranslator(
        model,
        inference,
        neural,
        open_ensemble(network, network_folder, neural.members),
        load_base=load_base if network.manifest.settings.lora_rank and not neural.members else None,
        batch_size=options.batch_size,
        threads=threads,
    )


def tune_in_folder(
    folder: Path, state: GuidedState, pairs: Sequence[Pair], budget: Budget, options: LoadOptions, *, chooses: bool
) -> GuidedTranslator:
    """Fit `state` to `pairs`, and return the translator. Its memory is the folder's, less those pairs."""
    run = read_guided_manifest(folder).run
    translator = load_guided_translator(folder, state, replace(options, precision="auto"))
    translator.protect(run.protect)
    if (folder / MEMORY).exists():
        translator.consult(TranslationMemory.read(folder / MEMORY).without(pairs, run.direction))
    tune_guidance(translator, pairs, budget, options.hardware.threads, chooses=chooses, has_base=run.init is not None)
    return translator
