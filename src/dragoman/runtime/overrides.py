"""The user's overrides of settings, from a TOML file and from the command."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dragoman.core.errors import DragomanError
from dragoman.formats.lines import read_lines
from dragoman.store.manifest import Group


@dataclass(frozen=True)
class Overrides:
    """Settings as the user wrote them, before it is known which group they must belong to."""

    from_command: Mapping[str, Any] = field(default_factory=dict)
    config: Path | None = None

    @cached_property
    def _in_config(self) -> dict[str, Any]:
        try:
            return tomllib.loads("\n".join(read_lines(self.config))) if self.config else {}
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise DragomanError(f"{self.config} is not TOML: {error}. Write lines such as `dropout = 0.2`.") from error

    @property
    def values(self) -> dict[str, Any]:
        """The unchecked values by name. The command's go before the file's."""
        return {**self._in_config, **self.from_command}

    def parse(self, group: type[Group], foreign: Collection[str] = ()) -> Group:
        """Check and convert the values. The `foreign` settings of the group mean nothing here, and are refused."""
        names = [name for name in group.model_fields if name not in foreign]
        for values, place in ((self._in_config, f"{self.config}: "), (self.from_command, "")):
            for name in values:
                if name not in names:
                    raise DragomanError(
                        f"{place}There is no setting `{name}` for this architecture. "
                        f"Did you mean `{_nearest_name(name, names)}`? The settings are: {', '.join(names)}."
                    )
            try:
                group(**values)
            except ValidationError as error:
                problem = error.errors()[0]
                raise DragomanError(
                    f"{place}`{problem['loc'][0]}` cannot be {problem['input']!r}. {problem['msg']}."
                ) from None
        return group(**self.values)


def _nearest_name(name: str, names: list[str]) -> str:
    name = name.lower().rpartition(".")[2]
    by_initials = [other for other in names if name == "".join(word[0] for word in other.split("_"))]
    return (by_initials or difflib.get_close_matches(name, names, n=1, cutoff=0))[0]
