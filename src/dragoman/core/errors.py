"""The one exception that users are meant to see."""

import re

# A flag that is not listed has an argument of the same name, with underscores.
_ARGUMENTS = {
    "-o": "output",
    "--from": "source",
    "--to": "target",
    "--with": "with_models",
    "--set": "settings",
    "--pair": "corpus=(SOURCE_FILE, TARGET_FILE)",
    "--in-place": "overwrite_input",
    "--allow-origin": "allow_origins",
}
_QUOTATION_OR_FLAG = re.compile(r"`[^`]*`|(?<![^\s(])(?P<flag>-o|--[a-z]+(?:-[a-z]+)*)(?![^\s.,;:)'])")


class DragomanError(Exception):
    """This error is a mistake that the user can put right. Its message names the cause and the remedy.

    A message is written with the flags of the command line. As a string, the error names Python's arguments instead.
    """

    @property
    def message(self) -> str:
        """The message as it was written, with flags."""
        return super().__str__()

    def __str__(self) -> str:
        return _QUOTATION_OR_FLAG.sub(_as_argument, self.message)


def require(condition: object, remedy: str) -> None:
    """Raise a `DragomanError` with the message `remedy`, unless `condition` holds."""
    if not condition:
        raise DragomanError(remedy)


def _as_argument(match: re.Match[str]) -> str:
    flag = match["flag"]
    if flag is None:
        return match[0]
    return f"`{_ARGUMENTS.get(flag) or flag.removeprefix('--').replace('-', '_')}`"
