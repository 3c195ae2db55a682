"""The configuration file of Moses: sections of lines, of which those under [feature] have arguments."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats.lines import CONVERT_TO_UTF8, read_lines


@dataclass(frozen=True)
class IniLine:
    """A line of a moses.ini, without its comment."""

    text: str
    place: str
    """The file and the line, for messages."""

    def refuse(self, problem: str) -> DragomanError:
        """Return the error for a problem with this line."""
        return DragomanError(f"{self.place}: {problem}")


@dataclass
class IniSection:
    """A heading such as `[weight]`, and the lines under it."""

    heading: IniLine
    lines: list[IniLine] = field(default_factory=list)


@dataclass(frozen=True)
class FeatureLine:
    """A line under `[feature]`, such as `KENLM name=LM0 order=5`."""

    kind: str
    name: str
    arguments: dict[str, str]
    line: IniLine


def read_sections(path: Path) -> dict[str, IniSection]:
    """Read the sections of a moses.ini, by their names in lower case."""
    sections: dict[str, IniSection] = {}
    current = None
    for number, text in enumerate(read_lines(path, remedy=CONVERT_TO_UTF8), 1):
        line = IniLine(text.partition("#")[0].strip(), f"{path}, line {number}")
        if line.text.startswith("[") and line.text.endswith("]"):
            current = sections.setdefault(line.text[1:-1].strip().lower(), IniSection(line))
        elif line.text and current:
            current.lines.append(line)
    if not sections:
        raise DragomanError(f"{path} has no section such as [feature]. Give the moses.ini of a Moses system.")
    return sections


def parse_features(section: IniSection) -> list[FeatureLine]:
    """Parse the `[feature]` section. A feature without a name is called by its kind and a number, as in Moses."""
    features: dict[str, FeatureLine] = {}
    unnamed_counts = Counter[str]()
    for line in section.lines:
        kind, *words = line.text.split()
        if bare := next((word for word in words if "=" not in word), None):
            raise line.refuse(f"`{bare}` is not of the form key=value. A path cannot hold a space.")
        arguments = dict(word.split("=", 1) for word in words)
        name = arguments.pop("name", "")
        if not name:
            name = f"{kind}{unnamed_counts[kind]}"
            unnamed_counts[kind] += 1
        if name in features:
            raise line.refuse(f"there is a feature {name} already. Give each its own name=.")
        features[name] = FeatureLine(kind, name, arguments, line)
    return list(features.values())


def locate_file(named: str, config: Path, line: IniLine) -> Path:
    """Find a file that the moses.ini `config` names.

    Moses takes a path from its working folder, and adds `.gz` if need be. Systems also get moved as a whole.
    """
    for path in (config.parent / named, Path(named), config.parent / Path(named).name):
        for candidate in (path, Path(f"{path}.gz")):
            if os.path.isfile(candidate):  # noqa: PTH113, since Path's would raise for a name that is too long
                return candidate
    raise line.refuse(f"there is no file {named}, here or beside {config.name}. Correct its path=.")
