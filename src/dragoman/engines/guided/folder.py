"""The folder of a guided network. The network and the phrases are model folders within it, named as in a hybrid."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from dragoman.core.files import explain_damage
from dragoman.engines.guided.settings import GuidanceSettings
from dragoman.search.guidance_kernels import FEATURE_WIDTHS
from dragoman.store.layout import FEATURE_WEIGHTS, MANIFEST
from dragoman.store.manifest import FORMAT_VERSION, Run, read_json
from dragoman.tuning.weights import NamedWeights, feature_widths

PHRASES = "phrases"
NETWORK = "forward"
SOURCE_TOKENS = "source_tokens.safetensors"

System = Literal["phrase", "transformer", "guided"]


class GuidedManifest(BaseModel):
    """What is fixed when the training of a guided network begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["guided"] = "guided"
    run: Run
    chooses: bool
    """Whether the phrases translate alone if they are better."""
    automatic_base: str | None = None
    """The name of the pretrained model that `--init auto` chose."""


class GuidedState(BaseModel):
    """What training and tuning have found so far."""

    settings: GuidanceSettings
    chosen: System = "phrase"
    """The system that translates."""
    dev_bleu: dict[System, float] = {}
    guidance: NamedWeights = {}
    """The weights of guidance, once it is tuned."""
    reranking: NamedWeights = {}
    """The weights of reranking, if that gains."""
    unseen_share: float = Field(default=0.5, gt=0, lt=1)
    """The share of the development sources' subwords that no training source has."""
    done: dict[str, float] = {}
    """The stages of training that are over, and their seconds."""
    budget: float = Field(default=0, ge=0)
    """The seconds or the steps that those were fitted to."""


def read_guided_manifest(folder: Path) -> GuidedManifest:
    """Read the manifest of the guided network in `folder`."""
    return read_json(folder / MANIFEST, GuidedManifest)


def read_guided_state(folder: Path) -> GuidedState:
    """Read the state of the guided network in `folder`, which exists once its phrases are trained."""
    state = read_json(folder / FEATURE_WEIGHTS, GuidedState)
    with explain_damage(folder / FEATURE_WEIGHTS):
        if state.chosen == "guided" and feature_widths(state.guidance) != list(FEATURE_WIDTHS.items()):
            raise ValueError("the weights do not fit the features")
    return state
