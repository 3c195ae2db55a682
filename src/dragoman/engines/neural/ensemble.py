"""Ensembles and shallow fusion: the models that `--with` joins to a neural translator, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveFloat

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.core.outputs import digest_file
from dragoman.core.scorer import Scorer
from dragoman.engines.base import ModelRef
from dragoman.engines.neural.loader import open_model
from dragoman.engines.neural.stored import StoredModel
from dragoman.engines.registry import NEURAL_ARCHITECTURES
from dragoman.store.layout import NETWORK_WEIGHTS, NGRAMS
from dragoman.store.manifest import read_json, write_json
from dragoman.text.pipeline import Pipeline

ENSEMBLES = "ensembles.json"

_LANGUAGE_MODEL_WEIGHT = 0.1


@dataclass(frozen=True)
class Ensemble:
    """The members that are joined to a lead model. The names and the weights begin with the lead's."""

    members: Sequence[StoredModel | Scorer[Any]] = ()
    names: Sequence[str] = ("Neural0",)
    weights: Sequence[float] = (1.0,)


class _TunedEnsembles(BaseModel):
    """The content of ensembles.json."""

    sets: list[list[tuple[str, PositiveFloat]]] = []
    """For each set of models that has been tuned, their fingerprints and weights."""


def open_ensemble(lead: StoredModel, folder: Path, members: Sequence[ModelRef], device: str) -> Ensemble:
    """Open the members, with the weights that `tune` stored for just this set. Otherwise translators count alike."""
    opened = [_open_member(lead, folder, member, device) for member in members]
    kinds = ["Neural", *("Neural" if isinstance(member, StoredModel) else "LM" for member in opened)]
    weights = [(1 if kind == "Neural" else _LANGUAGE_MODEL_WEIGHT) / kinds.count(kind) for kind in kinds]
    if members and (folder / ENSEMBLES).exists():
        fingerprints = _fingerprints(folder, members)
        for tuned in read_json(folder / ENSEMBLES, _TunedEnsembles).sets:
            if _has_same_models(tuned, fingerprints):
                # Copies of one model cannot be told apart, so they share their weights evenly.
                weights = [
                    sum(weight for key, weight in tuned if key == fingerprint) / fingerprints.count(fingerprint)
                    for fingerprint in fingerprints
                ]
    names = [f"{kind}{kinds[:index].count(kind)}" for index, kind in enumerate(kinds)]
    return Ensemble(opened, names, weights)


def store_ensemble_weights(folder: Path, members: Sequence[ModelRef], weights: Sequence[float]) -> None:
    """Store the weights in the lead's `folder`, in place of any earlier ones for the same set of models."""
    fingerprints = _fingerprints(folder, members)
    earlier = read_json(folder / ENSEMBLES, _TunedEnsembles).sets if (folder / ENSEMBLES).exists() else []
    kept = [tuned for tuned in earlier if not _has_same_models(tuned, fingerprints)]
    write_json(folder / ENSEMBLES, _TunedEnsembles(sets=[*kept, list(zip(fingerprints, weights, strict=True))]))


def _has_same_models(tuned: list[tuple[str, float]], fingerprints: list[str]) -> bool:
    return sorted(key for key, _ in tuned) == sorted(fingerprints)


def _fingerprints(folder: Path, members: Sequence[ModelRef]) -> list[str]:
    """Identify each model by what survives a move, and not further training. A pretrained one goes by its name."""
    fingerprints = []
    for path in (folder, *(member.engine.network(member).path for member in members)):
        weights_file = next(filter(Path.is_file, (path, path / NETWORK_WEIGHTS, path / NGRAMS)), None)
        with explain_damage(weights_file or path):
            fingerprints.append(digest_file(weights_file) if weights_file else path.name)
    return fingerprints


def _open_member(lead: StoredModel, folder: Path, member: ModelRef, device: str) -> StoredModel | Scorer[Any]:
    """Open a translator or a language model, and refuse one whose direction or vocabulary is not the lead's."""
    run = lead.manifest.run
    member = member.engine.network(member)
    if member.kind.architecture not in NEURAL_ARCHITECTURES:
        return member.engine.fusion_scorer(member, folder, lead.pipeline, device)
    has_one_direction = member.run and not member.run.directions
    model = open_model(member, None, None) if has_one_direction else open_model(member, run.source, run.target)
    if not model.manifest.run.direction.matches(run.direction):
        raise DragomanError(f"{member} translates {model.manifest.run.direction}, and {folder} {run.direction}.")
    if _vocabulary_of(model.pipeline) != _vocabulary_of(lead.pipeline):
        remedy = f"--init {folder}" if lead.manifest.family else f"--set vocabulary={folder}, or --init {folder}"
        raise DragomanError(
            f"{member} has another vocabulary than {folder}, so they cannot be joined. Train it with {remedy}."
        )
    return model


def _vocabulary_of(pipeline: Pipeline) -> tuple[object, ...]:
    """Return all that must be equal for two models to read and write the same token ids."""
    vocabularies = pipeline.source_vocabulary.tokens, pipeline.target_vocabulary.tokens
    return *vocabularies, pipeline.target_tokens, pipeline.pretokenized, list(pipeline.prompt_ids)
