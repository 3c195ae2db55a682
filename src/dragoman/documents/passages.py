"""Text with inline markup, as every format hands it over and gets it back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, Self

from dragoman.core.translator import Recall, Translation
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
    unfolded: "Sequence[Part]" = ()
    """The tags and the text that it stands for, if a person might have translated those along with their sentence."""


class SpelledText(str):
    """Text that remembers how the file spelt it, with its entities or escapes."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, text: str, spelling: str) -> "SpelledText":
        written = super().__new__(cls, text)
        written.spelling = spelling
        return written


Part = str | Mark


class Outcome(NamedTuple):
    """How one segment was translated. It holds nothing of a stored pair, which may be somebody's private text."""

    source: str
    confidence: float | None
    is_stored: bool
    similarity: int
    """That of the nearest stored pair, or 0 if none is near."""
    warnings: tuple[str, ...]
    is_final: bool = False
    """Whether it needs no review."""

    @classmethod
    def of(cls, source: str, translation: Translation, *, is_final: bool = False) -> Self:
        """Return what a document may say of a translation."""
        similarity = translation.match.similarity if translation.match else 0
        is_stored = translation.origin == "memory"
        return cls(source, translation.confidence, is_stored, similarity, tuple(translation.warnings), is_final)


class Passage:
    """A sequence of text and marks.

    Translation replaces its `parts`. Each mark stays exactly once, and pairs stay well nested.
    """

    __slots__ = ("key", "line", "original", "outcomes", "parts")

    def __init__(self, parts: Iterable[Part]) -> None:
        self.original = list(parts)
        self.parts = self.original
        self.key: str | None = None
        """The key of the message that it belongs to, by which a memory chooses among translations."""
        self.line: int | None = None
        self.outcomes: Sequence[Outcome] = ()
        """One for each of its segments, once it is translated."""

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
    recall: Recall | None = None
    """Looks a text up in the translator's memories, if it has any."""

    @property
    def to_merge(self) -> bytes | None:
        """The `existing` file, unless it is blank or is the input itself."""
        return self.existing if self.existing and self.existing.strip() and self.existing != self.content else None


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
