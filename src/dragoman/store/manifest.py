"""What the manifest of every model says: its format version, its architecture, and the run that made it."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage, write_atomically
from dragoman.core.settings import SettingsGroup
from dragoman.formats.languages import Direction, closest_language, language_distance
from dragoman.store.layout import MANIFEST
from dragoman.text.rules import Conventions, TextRules

FORMAT_VERSION = 10
TEXT_VERSION = 2
"""The version of the text processing and the cleaning that a new run has. Formats up to 6 have the first."""
NGRAM_FORMAT_VERSION = 3
"""N-gram models are still stored in this version, since the later ones have not changed them."""

Stored = TypeVar("Stored", bound=BaseModel)
Group = TypeVar("Group", bound=SettingsGroup)


class BaseRun(BaseModel):
    """The training that the user asked for. Only a command that asks for the same may resume it."""

    pretokenized: bool
    seed: int = 0
    overrides: dict[str, Any] = {}
    """The settings that the user gave, as they are stored. `settings` gives them as a typed object."""
    corpus: str = ""
    """A digest of the cleaned training and development text."""

    def settings(self, group: type[Group]) -> Group:
        """Return a group of settings, in which those that the user gave are set."""
        return group(**{name: value for name, value in self.overrides.items() if name in group.model_fields})

    def restricted_to(self, group: type[SettingsGroup], without: Collection[str] = ()) -> Self:
        """Return this run for a model inside another, with only the overrides of `group` that are not `without`."""
        kept = {name: value for name, value in self.overrides.items() if name in group.model_fields.keys() - without}
        return self.model_copy(update={"overrides": kept})

    def require_same(self, stored: Self, folder: Path) -> None:
        """Refuse to resume the `stored` run of `folder`, if this one differs from it."""
        if differences := [name for name, value in self if value != getattr(stored, name)]:
            raise DragomanError(
                f"{folder} holds a model that was trained otherwise (it differs in: {', '.join(differences)}). "
                "Repeat that command to resume it, or give -o a new folder."
            )


class Run(BaseRun):
    """The training of a translator that the user asked for."""

    source: str
    target: str
    init: str | None = None
    """The name of the model that training began from."""
    directions: list[str] = []
    """All that are trained, if there are several. `source` and `target` are then the ones to use unless told others."""
    via: str | None = None
    """The pivot language, from which the sources of further pairs were translated."""
    protect: list[str] = []
    """The user's regular expressions for spans that are copied."""
    text_version: int = 1
    """The version of the text processing and the cleaning, which a run keeps when it is resumed."""

    @property
    def text_rules(self) -> TextRules:
        """The rules for this run's text, before they have learnt anything from a corpus."""
        has_conventions = self.text_version > 1 and not self.pretokenized
        return TextRules(
            self.direction, self.pretokenized, Conventions() if has_conventions else None, (*self.protect,)
        )

    @property
    def direction(self) -> Direction:
        """The direction that the model translates unless it is told another."""
        return Direction(self.source, self.target)

    @property
    def trained(self) -> list[Direction]:
        """The directions that have a corpus."""
        return list(map(Direction.parse, self.directions)) or [self.direction]

    @property
    def zero_shot(self) -> list[Direction]:
        """The directions from a language that is read to one that is written, with no corpus between them."""
        trained = self.trained
        combined = dict.fromkeys(Direction(first.source, second.target) for first in trained for second in trained)
        return [
            direction for direction in combined if direction not in trained and direction.source != direction.target
        ]

    @property
    def offered(self) -> list[Direction]:
        """All the directions that the model translates, its default first."""
        return list(dict.fromkeys([self.direction, *self.trained, *self.zero_shot]))

    def towards(self, direction: Direction) -> Self:
        """Return this run with `direction` as its own."""
        return self.model_copy(update={"source": direction.source, "target": direction.target})

    def choose_direction(self, source: str | None, target: str | None) -> Direction:
        """Return the first direction on offer that fits the languages, as far as they are given."""
        if not self.directions:
            self.require_languages(source, target)
            return self.direction
        fitting = self.offered
        for side, asked in (("source", source), ("target", target)):
            if asked:
                language = closest_language(asked, (getattr(direction, side) for direction in fitting))
                fitting = [direction for direction in fitting if getattr(direction, side) == language]
        if not fitting:
            listed = ", ".join(direction.code for direction in self.offered)
            raise DragomanError(f"The model translates {listed}. Choose one of those with --from and --to.")
        return fitting[0]

    def require_languages(self, source: str | None, target: str | None) -> None:
        """Refuse a language that is not this run's own."""
        for flag, asked, language in (("--from", source, self.source), ("--to", target, self.target)):
            if asked and language_distance(asked, language) is None:
                raise DragomanError(
                    f"{flag} {asked} does not fit this model, which translates {self.source} to {self.target}."
                )


class Header(BaseModel):
    """The part of a manifest that does not depend on the engine. An engine's manifest has these fields and its own."""

    dragoman_format: int = FORMAT_VERSION
    architecture: str
    run: Run | None = None
    """None for a language model."""


def read_header(folder: Path) -> Header | None:
    """Read the header of the manifest in `folder`, or return None if there is no manifest."""
    path = folder / MANIFEST
    if not path.exists():
        return None
    with explain_damage(path):
        fields = json.loads(path.read_bytes())
        if "dragoman_format" not in fields:
            raise DragomanError(f"{folder} holds something other than a dragoman model. Choose another folder.")
        if fields["dragoman_format"] > FORMAT_VERSION:
            raise DragomanError(
                f"{folder} is in model format {fields['dragoman_format']}, which is newer than the version "
                f"{FORMAT_VERSION} that this dragoman reads. Upgrade dragoman."
            )
        is_translator = "source" in fields.get("run", {})
        return Header.model_validate(fields if is_translator else fields | {"run": None})


def read_json(path: Path, schema: type[Stored]) -> Stored:
    """Read one of our JSON files as an object of the type `schema`."""
    with explain_damage(path):
        return schema.model_validate_json(path.read_bytes())


def write_json(path: Path, content: BaseModel) -> None:
    """Write one of our JSON files atomically, indented for people to read."""
    write_atomically(path, content.model_dump_json(indent=2))
