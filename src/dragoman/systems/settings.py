"""Every setting, under one flat set of names, and the user's overrides of them."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from dragoman.core.errors import DragomanError
from dragoman.formats.lines import read_lines
from dragoman.models.transformer import TransformerSettings
from dragoman.systems.noise import NoiseSettings
from dragoman.text.bpe_pipeline import TextSettings
from dragoman.training.settings import TrainingSettings

MAX_BEAM = 1000


class Settings(TrainingSettings, NoiseSettings, TransformerSettings, TextSettings):
    beam: int = Field(5, ge=1, le=MAX_BEAM)
    """The beam that the model translates with, unless it is told another."""
    length_penalty: float = Field(1.0, ge=0, le=5)
    """Candidates are ranked by their log-probability over their length to this power."""
    shortlist: bool = False
    """In int8, score only the subwords that a sentence is likely to need, unless told otherwise."""


def read_overrides(config: Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in the TOML file `config`, and over them `overrides`, checked and converted."""
    from_file: dict[str, Any] = {}
    if config:
        try:
            from_file = tomllib.loads("\n".join(read_lines(config)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise DragomanError(f"{config} is not TOML: {error}. Write lines such as `dropout = 0.2`.") from error
    return {**_checked(from_file, f"{config}: "), **_checked(overrides, "")}


def _checked(values: Mapping[str, Any], place: str) -> dict[str, Any]:
    names = list(Settings.model_fields)
    for name in values:
        if name not in names:
            raise DragomanError(
                f"{place}There is no setting `{name}`. Did you mean `{_nearest(name, names)}`? "
                f"The settings are: {', '.join(names)}."
            )
    try:
        return Settings(**values).model_dump(include=set(values))
    except ValidationError as error:
        problem = error.errors()[0]
        raise DragomanError(f"{place}`{problem['loc'][0]}` cannot be {problem['input']!r}. {problem['msg']}.") from None


def _nearest(name: str, names: list[str]) -> str:
    name = name.lower().rpartition(".")[2]
    by_initials = [other for other in names if name == "".join(word[0] for word in other.split("_"))]
    return (by_initials or difflib.get_close_matches(name, names, n=1, cutoff=0))[0]
