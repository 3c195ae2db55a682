"""The neural model that a user names: a folder of ours, or a pretrained model in a folder or on the hub."""

from pathlib import Path
from typing import Any

from dragoman.formats.languages import Direction
from dragoman.nn.tensor_files import read_notes
from dragoman.systems.folder import MANIFEST
from dragoman.systems.model import Model, read_model
from dragoman.systems.neural_folder import WEIGHTS
from dragoman.systems.pretrained.conversion import choose_direction, convert, open_family
from dragoman.systems.pretrained.hub import is_hub_name
from dragoman.systems.pretrained.repository import CONFIG
from dragoman.systems.settings import foreign_settings


def is_pretrained(name: Path) -> bool:
    return is_hub_name(name) or ((name / CONFIG).exists() and not (name / MANIFEST).exists())


def open_model(name: Path, source: str | None, target: str | None) -> Model:
    """The languages choose among a model's directions, and are a check if it has only one."""
    if is_pretrained(name):
        family = open_family(name)
        return convert(family, choose_direction(family, source, target))
    return read_model(name, source, target)


def declared_directions(name: Path) -> list[Direction]:
    """Of a pretrained model."""
    return list(open_family(name).directions()) if is_pretrained(name) else []


def describe(name: Path) -> dict[str, Any]:
    """What `dragoman info` shows. The whole model is loaded, so this also checks it."""
    if is_pretrained(name):
        family = open_family(name)
        model, directions = convert(family, Direction("en", "de")), family.directions()  # any direction will do
        shape = {*family.settings, "beam", "length_penalty"}
        return {
            "architecture": model.manifest.architecture,
            "family": family.name,
            "directions": [f"{one.source}:{one.target}" for one in directions],
            **_size(model),
            "settings": model.manifest.settings.model_dump(include=shape),
        }
    model = read_model(name)
    manifest, run = model.manifest, model.manifest.run
    return {
        "format": manifest.dragoman_format,
        **manifest.model_dump(include={"architecture", "family"}, exclude_none=True),
        **manifest.run.model_dump(
            include={"source", "target", "pretokenized", "seed", "init", "via"}, exclude_none=True
        ),
        **({"directions": run.directions, "zero_shot": [one.code for one in run.zero_shot]} if run.directions else {}),
        **_size(model),
        "training": {"pairs": manifest.training_pairs, **read_notes(name / WEIGHTS)},
        "settings": manifest.settings.model_dump(exclude=foreign_settings(manifest.architecture)),
    }


def _size(model: Model) -> dict[str, int]:
    return {
        "parameters": sum(weight.numel() for weight in model.network.parameters()),
        "vocabulary": len(model.pipeline.target_vocabulary),
        **({"shortlist": int(model.shortlist.sizes.sum())} if model.shortlist else {}),
    }
