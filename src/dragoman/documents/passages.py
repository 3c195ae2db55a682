"""Text with inline markup, as every format hands it over and gets it back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.formats.languages import Direction


class MarkKind(Enum):
    """The role that a piece of markup plays in the text around it."""

    OPEN = "begins a stretch, such as a bold one"
    CLOSE = "ends the stretch that the open mark with its key began"
    WORD = "stands where a word would, and is not translated"
    POINT = "takes no room, as a comment or a footnote's anchor"
    WRAP = "breaks a line inside a sentence, in place of a space"
    EDGE = "parts two stretches that are translated apart"


@dataclass(eq=False, slots=True)
class Mark:
    """A piece of markup among the text, which the translator never sees. Marks are compared by identity."""

    kind: MarkKind
    data: Any
    """What the format needs to write the mark back. A format that is edited as text keeps its spelling here."""
    key: object = None
    """An opening mark is paired with the closing mark that has an equal key."""


class SpelledText(str):
    """Text that remembers how the file spelt it, with its entities or escapes."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, text: str, spelling: str) -> "SpelledText":
        written = super().__new__(cls, text)
        written.spelling = spelling
        return written


Part = str | Mark


class Passage:
    """A sequence of text and marks.

    Translation replaces its `parts`. Each mark stays exactly once, and pairs stay well nested.
    """

    __slots__ = ("original", "parts")

    def __init__(self, parts: Iterable[Part]) -> None:
        self.original = list(parts)
        self.parts = self.original

    @property
    def is_changed(self) -> bool:
        """This is true once translation has altered the text or moved a mark."""
        return self.parts != self.original

    def spell(self, escape: Callable[[str], str] = str) -> str:
        """Return the passage in a format that is edited as text. New text goes through `escape`."""
        return "".join(
            part.data if isinstance(part, Mark) else part.spelling if isinstance(part, SpelledText) else escape(part)
            for part in self.parts
        )


class SourceFile(NamedTuple):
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


class ParsedDocument(NamedTuple):
    """A parsed document: the passages to translate, and the way back to a file."""

    passages: Sequence[Passage]
    write: Callable[[], bytes]
    """Returns the file, with the passages as they then are."""
    omissions: Sequence[Omission] = ()
    """These are read after `write` has run, so a list may grow until then."""


def line_break(data: Any, following: str) -> Mark:
    """Return the mark for a line break that the author put in. A small letter after it continues the sentence."""
    return Mark(MarkKind.WRAP if following.lstrip(" \t")[:1].islower() else MarkKind.EDGE, data)
