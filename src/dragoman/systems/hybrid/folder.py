"""The folder of a hybrid. Its engines are model folders within it, and each feature has a folder too."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage, write_atomically
from dragoman.systems.folder import FORMAT_VERSION, FORWARD, MANIFEST, PHRASES, Run, engine_of, read_json
from dragoman.systems.hybrid.settings import HybridSettings, Pass
from dragoman.systems.phrase.model import WEIGHTS, NamedWeights

logger = logging.getLogger(__name__)

System = Literal["phrase", "transformer", "hybrid"]
_FOLDERS: dict[System, str] = {"hybrid": "", "phrase": PHRASES, "transformer": FORWARD}


class HybridManifest(BaseModel):
    """Fixed when training begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["hybrid"] = "hybrid"
    run: Run
    settings: HybridSettings
    chooses: bool
    """Whether a single engine translates if that is as good."""


class HybridState(BaseModel):
    chosen: System = "phrase"
    dev_bleu: dict[System, float] = {}
    weights: dict[Pass, NamedWeights] = {}
    changes: dict[str, Any] = {}
    """To the settings, by later tuning."""
    reranks: bool = True
    """Not if it was found to gain nothing by that."""
    done: dict[str, float] = {}
    """The stages of training that are over, and their seconds."""
    budget: float = Field(default=0, ge=0)
    """The seconds or the steps that those were fitted to."""


def read_manifest(folder: Path) -> HybridManifest:
    return read_json(folder / MANIFEST, HybridManifest)


def read_state(folder: Path) -> HybridState:
    return read_json(folder / WEIGHTS, HybridState)


def write_state(folder: Path, state: HybridState) -> None:
    write_atomically(folder / WEIGHTS, state.model_dump_json(indent=2))


def system_for(folder: Path, source: str | None, target: str | None, neural_flags: Sequence[str]) -> Path:
    """Return what is to translate: the hybrid itself, or the engine that was chosen.

    Flags for a network go to the one that adds candidates to the hybrid's. Only sampling and exact search, which are
    questions about a network's own probabilities, make it translate alone.
    """
    read_manifest(folder).run.require_languages(source, target)
    state = read_state(folder)
    if "--search" in neural_flags:
        network = engine_of(folder, FORWARD)
        if state.chosen != "transformer":
            logger.warning(f"--search is for neural translators, so that of {folder} translates without phrases.")
        return network
    has_pool = state.chosen == "hybrid" and state.reranks and current_settings(folder, state).pooled
    if neural_flags and not has_pool:
        return sole_engine(folder, FORWARD, neural_flags[0])
    return folder / _FOLDERS[state.chosen]


def sole_engine(model: Path, engine: str, purpose: str) -> Path:
    """Return `model`, or a hybrid's `engine` if that is what translates. A weaker part must be asked for by name."""
    part = engine_of(model, engine)
    if part == model:
        return model
    state = read_state(model)
    if _FOLDERS[state.chosen] != engine:
        scores = ", ".join(f"{system} {bleu:.1f}" for system, bleu in state.dev_bleu.items())
        raise DragomanError(
            f"{purpose} can take only a part of {model}, which translates worse than the whole"
            f"{f' (BLEU: {scores})' if scores else ''}. If that part will do, name it: {part}."
        )
    return part


def current_settings(folder: Path, state: HybridState) -> HybridSettings:
    with explain_damage(folder / WEIGHTS):
        return HybridSettings(**read_manifest(folder).settings.model_dump() | state.changes)
