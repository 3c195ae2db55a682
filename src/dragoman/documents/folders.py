"""Translating a document on disk, or a folder of them, without losing anything that is there."""

import hashlib
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_write_errors, write_atomically
from dragoman.core.outputs import OutputFile, Receipts
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.documents.files import READERS, can_merge, read_document, require_format, translate_content
from dragoman.documents.passages import Omission, SourceFile
from dragoman.documents.unsupported import refuse_structured
from dragoman.formats.languages import Direction
from dragoman.formats.resources.files import holds_messages

logger = logging.getLogger(__name__)

_SEGMENTS_PER_BATCH = 1024
_UNFINISHED = ".dragoman-unfinished"
"""The receipts of a folder that is being translated in place. They stay in it until every file is done."""


@dataclass(frozen=True)
class DocumentTranslator:
    """A translator, with the options for reading and translating files."""

    translator: Translator
    beam: int | None = None
    encoding: str | None = None
    progress: Progress | None = None

    def translate(self, path: Path, content: bytes, existing: bytes | None = None) -> bytes:
        """Translate the `content` of `path`, merged with an `existing` translation, and report what was left out."""
        direction = Direction(self.translator.source, self.translator.target)
        source = SourceFile(path, content, direction, self.encoding, existing, self.translator.open_memory())
        document = translate_content(source, self._translate_segments)
        if document.omissions:
            logger.warning(f"{path}: {_summarize(document.omissions)}")
        if document.segments:
            logger.info(document.summarize().describe(path))
        return document.content

    def _translate_segments(self, texts: list[str], needs_links: bool) -> list[Translation]:
        translations: list[Translation] = []
        for start in range(0, len(texts), _SEGMENTS_PER_BATCH):
            batch = texts[start : start + _SEGMENTS_PER_BATCH]
            nbest_lists = self.translator.nbest(batch, 1, beam=self.beam, details=needs_links)
            translations += (candidates[0] for candidates in nbest_lists)
            if self.progress:
                self.progress(len(translations) / len(texts))
        return translations


class DocumentJob:
    """The files to translate and the place of each translation. Making one checks them all, and writes nothing."""

    def __init__(
        self,
        path: Path,
        output: Path,
        *,
        in_place: bool = False,
        force: bool = False,
    ) -> None:
        self._is_folder = path.is_dir()
        self._force = force
        self._outputs = _mirror_folder(path, output) if self._is_folder else {path: _place_file(path, output)}
        self._unfinished = Receipts(path / _UNFINISHED) if self._is_folder and in_place else None
        inputs = {_identity(file) for file in self._outputs if file.is_file()}
        for file, translation in self._outputs.items():
            is_input = translation.is_file() and _identity(translation) in inputs
            if is_input and not (in_place and translation.samefile(file)):
                raise DragomanError(
                    f"{translation} is the input as well. Give the output another name, or ask for --in-place."
                )
            OutputFile(translation, force or is_input or can_merge(file, translation)).check()

    def run(self, translator: DocumentTranslator) -> None:
        """Write every translation. A file that cannot be read does not hold up the others."""
        failures = 0
        for file, output in self._outputs.items():
            try:
                self._translate_file(translator, file, output)
            except DragomanError as error:
                if len(self._outputs) == 1:
                    raise
                logger.warning(error.message)
                failures += 1
        if failures:
            raise DragomanError(
                f"{failures} of the {len(self._outputs)} files could not be translated. The others are done."
            )
        if self._unfinished:
            shutil.rmtree(self._unfinished.folder, ignore_errors=True)

    def _translate_file(self, translator: DocumentTranslator, file: Path, output: Path) -> None:
        language = translator.translator.target
        content = read_document(file)
        is_in_place = output.is_file() and output.samefile(file)
        if is_in_place and self._is_translated(file, language):
            logger.info(f"{file} has been translated already, and stays as it is.")
            return
        is_merged = not is_in_place and can_merge(file, output) and output.is_file()
        replaced = content if is_in_place else read_document(output) if is_merged else None
        existing = replaced if is_merged and replaced and replaced.strip() else None
        translation = translator.translate(file, content, existing)

        if replaced is not None and read_document(output) != replaced:
            raise DragomanError(f"{output} was changed while it was being translated. Run the command again.")
        with explain_write_errors(output):
            output.parent.mkdir(parents=True, exist_ok=True)
        if is_merged:  # it holds people's work, so it gets no receipt that would let another command replace it
            write_atomically(output, translation)
            return
        if self._unfinished:  # first, so that no kill can leave a translated file without one
            self._unfinished.add(output, hashlib.sha256(translation).hexdigest(), language)
        OutputFile(output, self._force or is_in_place).write(translation, language)

    def _is_translated(self, file: Path, language: str) -> bool:
        records = filter(None, (self._unfinished, Receipts.of_user()))
        return any(receipts.label_of(file) == language for receipts in records)


def _place_file(path: Path, output: Path) -> Path:
    if path.suffix.lower() not in READERS:
        refuse_structured(path)
    require_format(path)
    return output / _translated_name(Path(path.name)) if output.is_dir() else output


def _mirror_folder(folder: Path, output: Path) -> dict[Path, Path]:
    """Map each document under `folder` to its place under `output`."""
    if output.exists() and not output.is_dir():
        raise DragomanError(f"{folder} is a folder, and {output} is not. Give -o a folder.")
    documents: dict[Path, Path] = {}  # by their outputs
    passed_over: Counter[str] = Counter()
    for file in _walk(folder, output):
        if file.suffix.lower() not in READERS or not holds_messages(file):
            passed_over[file.suffix.lower() or "no suffix"] += 1
            continue
        translation = output / _translated_name(file.relative_to(folder))
        # A catalogue holds translations, so it goes before its template.
        if translation not in documents or file.suffix.lower() != ".pot":
            documents[translation] = file
    if not documents:
        raise DragomanError(f"{folder} holds no file to translate. The formats are: {' '.join(READERS)}.")
    if passed_over:
        kinds = ", ".join(f"{suffix} ({count:,})" for suffix, count in passed_over.most_common(10))
        logger.info(f"{folder}: passed over {passed_over.total():,} files of other kinds: {kinds}.")
    return {file: translation for translation, file in documents.items()}


def _walk(folder: Path, output: Path) -> Iterator[Path]:
    """List the files under `folder`, without hidden files, Word's lock files and earlier translations."""
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and Path(parent, name).resolve() != output.resolve()
        )
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$")))
        yield from filter(Path.is_file, paths)


def _refuse_unreadable(error: OSError) -> None:
    raise DragomanError(f"Cannot read {error.filename}: {error.strerror}. Make it readable, or move it away.")


def _summarize(omissions: Sequence[Omission]) -> str:
    counts = Counter(omission.reason for omission in omissions)
    first_lines = {omission.reason: omission.line for omission in reversed(omissions)}
    subject = "part is" if len(omissions) == 1 else "parts are"
    summary = f"{len(omissions):,} {subject} left untranslated or out of place."
    for reason, count in counts.items():
        place = f" (first on line {first_lines[reason]:,})" if first_lines[reason] else ""
        summary += f"\n  {count:,}: {reason}{place}"
    return summary


def _translated_name(path: Path) -> Path:
    return path.with_suffix(".po") if path.suffix.lower() == ".pot" else path


def _identity(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino
