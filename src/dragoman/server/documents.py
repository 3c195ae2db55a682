"""Translating uploaded files and HTML on a worker thread, and wording their faults for the client."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translation, Translator
from dragoman.documents.files import READERS, TranslatedDocument, sample_text, translate_content
from dragoman.documents.passages import Omission, Source
from dragoman.formats.languages import Direction, english_name
from dragoman.server.charsets import is_charset
from dragoman.server.errors import Refusal
from dragoman.server.pieces import Pieces
from dragoman.server.routing import AUTO, Router
from dragoman.server.scheduler import Lists, Query, Scheduler

_MAX_OMISSIONS_LISTED = 100
_FLAG = re.compile(r"(?<![\w-])--[a-z]")
_SENTENCE_GAP = re.compile(r"(?<=[.?]) ")


class Document(NamedTuple):
    """A document as a client sent it."""

    name: str
    """The client's name for the document. It goes into answers, and never into the log."""
    suffix: str
    content: bytes
    encoding: str | None = None

    @classmethod
    def from_upload(cls, filename: str, content: bytes, encoding: str | None) -> "Document":
        """Check an upload's format and encoding, and drop the folders from its name."""
        path = PureWindowsPath(filename)
        name = path.name or "The file"
        suffix = path.suffix.lower()
        if suffix not in READERS:
            raise Refusal(
                400, f"{name} is of no format that can be translated. Save it as one of: {' '.join(READERS)}."
            )
        if encoding and not is_charset(encoding):
            message = f"The encoding {encoding[:40]} is unknown. Choose another, such as utf-8, utf-16 or cp1252."
            raise Refusal(400, message, "encoding")
        return cls(name, suffix, content, encoding or None)

    @property
    def anonymous_path(self) -> Path:
        """The path that the readers see, since they may log it."""
        return Path(f"upload{self.suffix}")

    def as_source(self, direction: Direction) -> Source:
        """Return the document in the form that the readers take."""
        return Source(self.anonymous_path, self.content, direction, self.encoding)


class DocumentResult(NamedTuple):
    """The translations of one request's documents."""

    documents: list[TranslatedDocument]
    source: str
    confidence: float | None
    """The confidence in `source`, if that language was detected."""


class DocumentJob:
    """One request's documents, which share a name and a format, on their way through a worker thread."""

    def __init__(self, router: Router, scheduler: Scheduler, documents: Sequence[Document], direction: Direction):
        self._router = router
        self._scheduler = scheduler
        self._documents = documents
        self._direction = direction
        self._pending: Future[Lists] | None = None
        self._is_abandoned = False

    def run(self) -> DocumentResult:
        """Translate the documents. This blocks until the scheduler has translated all of their text."""
        try:
            return self._translate_documents()
        except DragomanError as error:
            refusal = _reword(str(error), self._documents[0])
        except UnicodeEncodeError:
            name = self._documents[0].name
            refusal = Refusal(400, f"{name} holds half of a character, such as \\ud83d alone. Delete or complete it.")
        # Raised here, the refusal does not keep the parsed document alive through the first error's traceback.
        raise refusal

    def abandon(self) -> None:
        """Drop the text that still waits for the scheduler."""
        self._is_abandoned = True
        if self._pending:
            self._pending.cancel()

    def _translate_documents(self) -> DocumentResult:
        target = self._direction.target
        samples = []
        if self._direction.source.lower() == AUTO:
            samples = [sample_text(document.as_source(self._direction)) for document in self._documents]
            _check_encodable(samples)
        source, confidence = self._router.choose_source(self._direction.source, target, samples)
        translator = self._router.route(source, target)
        if translator is None:
            omission = Omission(None, f"the whole file, which is in {english_name(target)} already")
            unchanged = [TranslatedDocument(document.content, 0, [omission]) for document in self._documents]
            return DocumentResult(unchanged, source, confidence)
        translate = partial(self._translate_texts, translator)
        direction = Direction(source, target)
        translated = [translate_content(document.as_source(direction), translate) for document in self._documents]
        return DocumentResult(translated, source, confidence)

    def _translate_texts(self, translator: Translator, texts: list[str], needs_links: bool) -> list[Translation]:
        _check_encodable(texts)
        pieces = Pieces(texts, translator)
        self._pending = self._scheduler.submit(Query(translator, 1, needs_links), pieces.texts)
        if self._is_abandoned:
            self._pending.cancel()
        return [candidates[0] for candidates in pieces.join(self._pending.result())]


def describe_omissions(omissions: Sequence[Omission]) -> list[str]:
    """Return a short phrase for each of the first omissions, and one that counts the rest."""
    phrases = [
        omission.reason if omission.line is None else f"line {omission.line}: {omission.reason}"
        for omission in omissions[:_MAX_OMISSIONS_LISTED]
    ]
    if len(omissions) > len(phrases):
        phrases.append(f"and {len(omissions) - len(phrases):,} more")
    return phrases


def _check_encodable(texts: Sequence[str]) -> None:
    """Raise UnicodeEncodeError for a lone surrogate, which an escape in a document can produce."""
    for text in texts:
        text.encode()


def _reword(message: str, document: Document) -> Refusal:
    """Turn a reader's message, which is written for the command line, into one for the client."""
    cause, *remedies = _SENTENCE_GAP.split(message)
    is_encoding = any("--encoding" in remedy for remedy in remedies)
    usable_remedies = [remedy for remedy in remedies if not _FLAG.search(remedy)]
    if is_encoding:
        usable_remedies.append("Choose its encoding, such as cp1252 or utf-16, or save it as UTF-8.")
    elif remedies and not usable_remedies:
        usable_remedies.append("Correct the file, or export it again, and send it once more.")
    reworded = " ".join([cause, *usable_remedies]).replace(str(document.anonymous_path), document.name)
    return Refusal(400, reworded, "encoding" if is_encoding else None)
