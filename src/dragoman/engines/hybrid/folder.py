"""The folder of a hybrid. Its engines are model folders within it, and each feature has a folder too."""

import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder, explain_damage
from dragoman.engines.base import ModelRef
from dragoman.engines.hybrid.settings import FORWARD, HybridSettings, Pass
from dragoman.engines.registry import resolve
from dragoman.store.layout import FEATURE_WEIGHTS, LOCK, MANIFEST
from dragoman.store.manifest import FORMAT_VERSION, Run, read_json
from dragoman.training.progress import CHECKPOINT
from dragoman.tuning.weights import NamedWeights

PHRASES = "phrases"

System = Literal["phrase", "transformer", "hybrid"]
PART_FOLDERS: dict[System, str] = {"phrase": PHRASES, "transformer": FORWARD}


class HybridManifest(BaseModel):
    """What is fixed when a hybrid's training begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["hybrid"] = "hybrid"
    run: Run
    settings: HybridSettings
    chooses: bool
    """Whether a single engine translates if that is as good."""


class HybridState(BaseModel):
    """What training and tuning have found so far."""

    chosen: System = "phrase"
    """The system that translates."""
    dev_bleu: dict[System, float] = {}
    weights: dict[Pass, NamedWeights] = {}
    """The log-linear weights of each pass that has been tuned."""
    changes: dict[str, Any] = {}
    """The settings that later tuning changed."""
    reranks: bool = True
    """False if the n-best pass was found to gain nothing."""
    done: dict[str, float] = {}
    """The stages of training that are over, and their seconds."""
    budget: float = Field(default=0, ge=0)
    """The seconds or the steps that those were fitted to."""


def read_hybrid_manifest(folder: Path) -> HybridManifest:
    """Read the manifest of the hybrid in `folder`."""
    return read_json(folder / MANIFEST, HybridManifest)


def read_hybrid_state(folder: Path) -> HybridState:
    """Read the state of the hybrid in `folder`, which exists once its phrases are trained."""
    return read_json(folder / FEATURE_WEIGHTS, HybridState)


def current_settings(folder: Path, state: HybridState) -> HybridSettings:
    """Return the manifest's settings, with the changes that tuning has made since."""
    with explain_damage(folder / FEATURE_WEIGHTS):
        return HybridSettings(**read_hybrid_manifest(folder).settings.model_dump() | state.changes)


def find_part(folder: Path, *names: str) -> ModelRef:
    """Return the first of the models called `names` that the hybrid has."""
    for name in names:
        if (folder / name / MANIFEST).exists():
            return resolve(folder / name)
    raise DragomanError(f"{folder} has no neural translator, which this needs. Train one with --arch transformer.")


def copy_part(source: Path, destination: Path) -> None:
    """Copy a model or a feature into a hybrid, without what only its training needs, unless it is there already."""
    if not destination.exists():
        with atomic_folder(destination) as copy:
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns(LOCK, CHECKPOINT), dirs_exist_ok=True)
