"""The files of a recurrent feature."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from dragoman.core.arrays import load_arrays, require_dtype_and_shape, require_indices
from dragoman.core.files import explain_damage
from dragoman.engines.hybrid.features.spec import feature_precision
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.events import EventEncoder, EventKind, TokenMap
from dragoman.features.inference import InferenceNetwork
from dragoman.features.network_config import FeatureNetworkConfig
from dragoman.features.recurrent import RecurrentFeature
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.store.manifest import read_json

DESCRIPTION_FILE = "feature.json"
TOKENS_FILE = "tokens.safetensors"


class RecurrentDescription(BaseModel):
    """The stored description of a recurrent feature."""

    kind: EventKind
    shape: FeatureNetworkConfig


def read_recurrent_feature(folder: Path, phrases: PhraseModel, precision: str | None) -> RecurrentFeature:
    """Read the feature that training left in `folder`."""
    with explain_damage(folder / TOKENS_FILE):
        arrays = load_arrays(folder / TOKENS_FILE)
        description = read_json(folder / DESCRIPTION_FILE, RecurrentDescription)
        require_dtype_and_shape(arrays["codes"], np.int64, None)
        token_map = TokenMap.from_arrays(arrays)
        require_indices(token_map.tokens, description.shape.tokens)
        source_map = TokenMap.from_arrays(arrays, "source_")
        require_indices(source_map.tokens, description.shape.source_tokens)
    with explain_damage(folder / NETWORK_WEIGHTS):
        weights = load_arrays(folder / NETWORK_WEIGHTS)
        network = InferenceNetwork(description.shape, weights, feature_precision(precision))
    encoder = EventEncoder(description.kind, len(phrases.pipeline.vocabulary), token_map, arrays["codes"])
    return RecurrentFeature(network, encoder, source_map)
