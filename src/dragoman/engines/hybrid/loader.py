"""Loading a hybrid, its features and its translator from a model folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragoman.core.files import explain_damage
from dragoman.engines.base import LoadOptions
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.folder import PHRASES, current_settings, find_part, read_hybrid_state
from dragoman.engines.hybrid.settings import FORWARD
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.hybrid.translator import HybridTranslator
from dragoman.engines.neural.engine import NeuralEngine
from dragoman.engines.phrase.model import PhraseModel, read_phrase_model
from dragoman.phrase.features import PhraseFeature
from dragoman.runtime.devices import name_device
from dragoman.runtime.hardware import Hardware
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.tuning.weights import feature_widths


def load_hybrid_translator(folder: Path, options: LoadOptions) -> HybridTranslator:
    """Return the hybrid's translator. Any options for a network go to the one that adds candidates to the pool."""
    name_device(options.hardware)
    hybrid = open_hybrid(folder, options.precision)
    if options.neural.flags:
        on_one_core = replace(options, hardware=Hardware(1, "cpu"), batch_size=None)
        hybrid = replace(hybrid, pool_translator=NeuralEngine().load(find_part(folder, FORWARD), on_one_core))
    return HybridTranslator(hybrid, batch_size=options.batch_size, threads=options.hardware.threads)


def open_hybrid(folder: Path, precision: str | None = "auto") -> Hybrid:
    """Read the hybrid in `folder`. With no `precision`, its translators run in torch as they were trained."""
    state = read_hybrid_state(folder)
    phrases = read_phrase_model(folder / PHRASES)
    settings = current_settings(folder, state)
    if not state.reranks:
        settings = settings.up_to("lattice")
    features = load_features(folder, settings.required_features, phrases, precision)
    hybrid = Hybrid(phrases, settings, features, state.weights)
    with explain_damage(folder / FEATURE_WEIGHTS):
        for pass_name, weights in state.weights.items():
            if feature_widths(weights) != feature_widths(hybrid.neutral_weights(pass_name)):
                raise ValueError("the weights do not fit the features")
    return hybrid


def load_features(
    folder: Path, names: Sequence[str], phrases: PhraseModel, precision: str | None
) -> dict[str, PhraseFeature[Any]]:
    """Load features by the names of their settings. They run on the CPU, each call on the thread that makes it."""
    return {name: FEATURES[name].load(folder / name, phrases, precision) for name in names}


def load_rescoring_features(folder: Path, phrases: PhraseModel, precision: str) -> dict[str, PhraseFeature[Any]]:
    """Load every trained feature that can score a translation that was made elsewhere, by its weights' name."""
    names = [name for name in read_hybrid_state(folder).done if name in FEATURES and FEATURES[name].scores_plain_text]
    features = load_features(folder, names, phrases, precision)
    return {FEATURES[name].weight_name: feature for name, feature in features.items()}
