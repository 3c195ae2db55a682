"""Loading a guided network's translator from its folder."""

from dataclasses import replace
from pathlib import Path

from dragoman.engines.base import LoadOptions
from dragoman.engines.guided.domain import Domain
from dragoman.engines.guided.folder import NETWORK, PHRASES, GuidedState
from dragoman.engines.guided.translator import GuidedModel, GuidedTranslator
from dragoman.engines.neural.ensemble import open_ensemble
from dragoman.engines.neural.sessions.options import InferenceOptions
from dragoman.engines.neural.stored import read_stored_model
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.runtime.devices import name_device


def load_guided_translator(folder: Path, state: GuidedState, options: LoadOptions) -> GuidedTranslator:
    """Return the translator of the guided network in `folder`, which consults no memory yet."""
    device = name_device(options.hardware)
    threads = options.hardware.threads
    network_folder = (folder / NETWORK).absolute()
    network = read_stored_model(network_folder)
    phrases = read_phrase_model(folder / PHRASES, only_to_translate=True)
    model = GuidedModel(network, phrases, Domain.read(folder, network.pipeline), state)
    inference = InferenceOptions(options.precision, options.neural.shortlist, device)
    neural = options.neural

    def load_base() -> NeuralTranslator:
        base = read_stored_model(network_folder, adapted=False)
        return NeuralTranslator(
            base, replace(inference, shortlist=False), neural, batch_size=options.batch_size, threads=threads
        )

    return GuidedTranslator(
        model,
        inference,
        neural,
        open_ensemble(network, network_folder, neural.members, device),
        load_base=load_base if network.manifest.settings.lora_rank and not neural.members else None,
        batch_size=options.batch_size,
        threads=threads,
    )
