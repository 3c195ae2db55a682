"""Text with inline markup, as every format hands it over and gets it back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.formats.languages import Direction


class Kind(Enum):
    OPEN = "begins a stretch, such as a bold one"
    CLOSE = "ends the stretch that the open mark with its key began"
    WORD = "stands where a word would, and is not translated"
    POINT = "takes no room, as a comment or a footnote's anchor"
    WRAP = "breaks a line inside a sentence, in place of a space"
    EDGE = "parts two stretches that are translated apart"


@dataclass(eq=False)
class Mark:
    kind: Kind
    data: Any
    """The format's own. In one that is edited as text, what stands there."""
    key: object = None


class Written(str):
    """Text that remembers how the file spelt it, with its entities or escapes."""

    spelling: str

    def __new__(cls, text: str, spelling: str) -> "Written":
        (written := super().__new__(cls, text)).spelling = spelling
        return written


Part = str | Mark


class Passage:
    """Translation replaces its `parts`. Each mark stays exactly once, and pairs stay well nested."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = self.original = list(parts)

    @property
    def is_changed(self) -> bool:
        return self.parts != self.original

    def spell(self, escape: Callable[[str], str] = str) -> str:
        """For a format that is edited as text."""
        return "".join(
            part.data if isinstance(part, Mark) else part.spelling if isinstance(part, Written) else escape(part)
            for part in self.parts
        )


class Source(NamedTuple):
    """A file to translate."""

    path: Path
    content: bytes
    direction: Direction
    encoding: str | None
    existing: bytes | None = None
    """The file that is already at the output's place. A format that merges keeps its translations."""


class Omission(NamedTuple):
    """Text that should have been translated, and is left as it was because of a fault or a limit."""

    line: int | None
    reason: str
    """A phrase such as "a cue whose times cannot be read". It never quotes the document."""


class Draft(NamedTuple):
    """A parsed document: the passages to translate, and the way back to a file."""

    passages: Sequence[Passage]
    write: Callable[[], bytes]
    """Returns the file, with the passages as they then are."""
    omissions: Sequence[Omission] = ()
    """These are read after `write` has run, so a list may grow until then."""


def line_break(data: Any, following: str) -> Mark:
    """One that the author put in. A small letter after it shows that the sentence goes on."""
    return Mark(Kind.WRAP if following.lstrip(" \t")[:1].islower() else Kind.EDGE, data)
