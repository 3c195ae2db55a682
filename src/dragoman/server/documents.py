"""Translating uploaded files and HTML on a worker thread, and wording their faults for the client."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TypeVar

from dragoman.core.errors import DragomanError
from dragoman.core.translator import Recall, Translation, Translator
from dragoman.documents.files import READERS, Reader, TranslatedDocument, sample_text, translate_content
from dragoman.documents.passages import Omission, SourceFile
from dragoman.formats.languages import Direction, english_name
from dragoman.server.charsets import is_charset
from dragoman.server.errors import Refusal
from dragoman.server.limits import Limits
from dragoman.server.pieces import Pieces
from dragoman.server.routing import AUTO, Route, Router
from dragoman.server.scheduler import NBestLists, Query, Scheduler

_MAX_OMISSIONS_LISTED = 100
_PIECES_PER_JOB = 256
_HOLDS_SURROGATE = "holds half of a character, such as \\ud83d alone. Delete it, or add its other half."
_FLAG = re.compile(r"(?<![\w-])--[a-z]")
_SENTENCE_GAP = re.compile(r"(?<=[.?]) ")

_Result = TypeVar("_Result")


class Document(NamedTuple):
    """A document as a client sent it."""

    name: str
    """The client's name for the document. It goes into answers, and never into the log."""
    suffix: str
    content: bytes
    encoding: str | None = None
    reader: Reader | None = None
    """What reads it, if its suffix does not say."""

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

    def is_larger_than(self, size: int) -> bool:
        """Tell whether the document has over `size` bytes, once it is unpacked if it is a zip archive like a DOCX."""
        if len(self.content) > size:
            return True
        try:
            with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
                return sum(member.file_size for member in archive.infolist()) > size
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            return False

    def as_source(self, direction: Direction, recall: Recall | None = None) -> SourceFile:
        """Return the document in the form that the readers take."""
        return SourceFile(self.anonymous_path, self.content, direction, self.encoding, recall=recall)


Adaptation = Callable[[Route], Route]
"""Gives a route the translator that one request needs, such as one that follows its glossary."""
DocumentResult = tuple[list[TranslatedDocument], Route]
"""The translations of one request's documents, and the route that they took."""


class DocumentJob:
    """A job takes one request's documents, which share a name and a format, through a worker thread."""

    def __init__(
        self, documents: Sequence[Document], direction: Direction, router: Router, scheduler: Scheduler, limits: Limits
    ) -> None:
        self._documents = documents
        self._direction = direction
        self._router = router
        self._scheduler = scheduler
        self._limits = limits
        self._characters = 0
        self._pending: Future[NBestLists] | None = None
        self._is_abandoned = False

    def run(self, adapt: Adaptation | None) -> DocumentResult:
        """Translate the documents. This blocks until the scheduler has translated all of their text."""
        return refusing_faults(self._documents[0], partial(self._translate_documents, adapt))

    def abandon(self) -> None:
        """Drop the work that is left, because the client has gone."""
        self._is_abandoned = True
        if self._pending:
            self._pending.cancel()

    def _translate_documents(self, adapt: Adaptation | None) -> DocumentResult:
        samples = []
        if self._direction.source.lower() == AUTO:
            samples = [
                sample_text(document.as_source(self._direction), document.reader) for document in self._documents
            ]
            _check_encodable(samples)
        route = self._router.route(self._direction.source, self._direction.target, samples)
        route = adapt(route) if adapt else route
        if route.translator is None:
            omission = Omission(None, f"the whole file, which is in {english_name(route.target)} already")
            unchanged = [TranslatedDocument(document.content, 0, [omission]) for document in self._documents]
            return unchanged, route
        translate = partial(self._translate_texts, route.translator)
        direction = Direction(route.source, route.translator.target)
        recall = route.translator.open_memory()
        translated = [
            translate_content(document.as_source(direction, recall), translate, document.reader)
            for document in self._documents
        ]
        return translated, route

    def _translate_texts(self, translator: Translator, texts: list[str], needs_links: bool) -> list[Translation]:
        self._characters += sum(map(len, texts))
        if self._characters > self._limits.queued_characters:
            limit = f"{self._limits.queued_characters:,} characters to translate"
            raise Refusal(413, f"{self._documents[0].name} is over the limit of {limit}. Split it.")
        _check_encodable(texts)
        query = Query(translator, 1, needs_links)
        pieces = Pieces(texts, translator, self._scheduler.max_piece_length(query))
        nbest_lists: NBestLists = []
        # Queued whole, a large file would fill the queue, and everyone else would be refused until it was done.
        for start in range(0, len(pieces.texts), _PIECES_PER_JOB):
            chunk = pieces.texts[start : start + _PIECES_PER_JOB]
            self._pending = self._scheduler.submit(query, chunk, is_continuation=self._pending is not None)
            if self._is_abandoned:
                self._pending.cancel()
            nbest_lists += self._pending.result()
        return [candidates[0] for candidates in pieces.join(nbest_lists)]


def refusing_faults(document: Document, work: Callable[[], _Result]) -> _Result:
    """Do some work on a document, and turn whatever is wrong with that into a refusal."""
    try:
        return work()
    except Refusal as error:
        refusal = error.with_traceback(None)
    except DragomanError as error:
        refusal = _reword(error.message, document)
    except UnicodeEncodeError:
        refusal = Refusal(400, f"{document.name} {_HOLDS_SURROGATE}")
    # Raised here, the refusal does not keep the parsed document alive through a traceback.
    raise refusal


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
