"""Which format a file is in, and translating one file or a folder of them."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_write_errors, write_atomically
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.documents.bundles import read_json
from dragoman.documents.catalogues import read_po
from dragoman.documents.inline import Translate, translate_passages
from dragoman.documents.markdown import read_markdown
from dragoman.documents.pages import read_html
from dragoman.documents.passages import Draft, Kind, Mark, Omission, Passage, Source
from dragoman.documents.subtitles import read_subtitles
from dragoman.documents.texts import decode
from dragoman.documents.word import read_docx
from dragoman.documents.xliff import read_xliff
from dragoman.formats.languages import Direction
from dragoman.formats.lines import read_bytes

logger = logging.getLogger(__name__)

MAX_DOCUMENT_SIZE = 2**26
_TEXTS_AT_ONCE, _PARTS_SAMPLED = 1024, 200


def _read_text(source: Source) -> Draft:
    pieces = re.split(r"([\r\n\t]\s*+)", decode(source)[1])
    passage = Passage(Mark(Kind.EDGE, piece) if at % 2 else piece for at, piece in enumerate(pieces))
    return Draft([passage], lambda: passage.spell().encode())


READERS: dict[str, Callable[[Source], Draft]] = {
    **dict.fromkeys([".po", ".pot"], read_po),
    **dict.fromkeys([".xlf", ".xliff"], read_xliff),
    **dict.fromkeys([".html", ".htm"], read_html),
    **dict.fromkeys([".md", ".markdown"], read_markdown),
    **dict.fromkeys([".srt", ".vtt"], read_subtitles),
    **dict.fromkeys([".json", ".arb"], read_json),
    ".docx": read_docx,
    ".txt": _read_text,
}


class TranslatedDocument(NamedTuple):
    content: bytes
    segments: int
    """The number of texts that went to the translator. With none, there was nothing to translate."""
    omissions: Sequence[Omission]


def translate_content(source: Source, translate: Translate) -> TranslatedDocument:
    segments = 0

    def counting(texts: list[str], needs_links: bool) -> list[Translation]:
        nonlocal segments
        segments += len(texts)
        return translate(texts, needs_links)

    draft = _read(source)
    translate_passages(draft.passages, counting)
    return TranslatedDocument(draft.write(), segments, draft.omissions)


def sample_text(source: Source) -> str:
    """The beginning of what is to be translated."""
    parts = (part for passage in _read(source).passages for part in passage.parts)
    return " ".join(islice((part for part in parts if isinstance(part, str) and not part.isspace()), _PARTS_SAMPLED))


def _read(source: Source) -> Draft:
    """The suffix of its path tells the format."""
    if (reader := READERS.get(source.path.suffix.lower())) is None:
        raise DragomanError(f"{source.path} is of no format that can be translated. These are: {' '.join(READERS)}.")
    if len(source.content) > MAX_DOCUMENT_SIZE and reader is not read_docx:
        raise DragomanError(
            f"{source.path} is over the limit of {MAX_DOCUMENT_SIZE >> 20} MiB for a document. Split it."
        )
    return reader(source)


def translate_path(
    translator: Translator, path: Path, beam: int | None, encoding: str | None, progress: Progress | None
) -> bytes:
    def translate(texts: list[str], needs_links: bool) -> list[Translation]:
        found: list[Translation] = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = texts[start : start + _TEXTS_AT_ONCE]
            found += (best for best, *_ in translator.nbest(batch, 1, beam=beam, details=needs_links))
            if progress:
                progress(len(found) / len(texts))
        return found

    source = Source(path, read_bytes(path), Direction(translator.source, translator.target), encoding)
    return translate_content(source, translate).content


def plan_outputs(path: Path, output: Path, *, overwrite: bool) -> dict[Path, Path]:
    """For each file to translate, where its translation goes. None goes over any of them, unless told to."""
    if not path.is_dir():
        plan = {path: output / _translated_name(Path(path.name)) if output.is_dir() else output}
    elif output.exists() and not output.is_dir():
        raise DragomanError(f"{path} is a folder, and {output} is not. Give -o a folder.")
    else:
        found = list(_walk(path, output))
        plan = {
            file: output / _translated_name(file.relative_to(path)) for file in found if file.suffix.lower() in READERS
        }
        # A catalogue holds translations, which its template would replace.
        plan = {
            file: own
            for file, own in plan.items()
            if file.suffix.lower() != ".pot" or file.with_suffix(".po") not in plan
        }
        if not plan:
            raise DragomanError(f"{path} holds no file to translate. The formats are: {' '.join(READERS)}.")
        if len(plan) < len(found):
            logger.info(f"{path}: passed over {len(found) - len(plan):,} files of other kinds.")
    inputs = {_identity(file) for file in plan if file.is_file()}
    if not overwrite and (clashing := [own for own in plan.values() if own.is_file() and _identity(own) in inputs]):
        raise DragomanError(f"{clashing[0]} is the input as well. Give the output another name, or ask for --in-place.")
    return plan


def translate_files(plan: dict[Path, Path], translate: Callable[[Path], bytes]) -> None:
    """One that cannot be read does not hold up the others."""
    failed = 0
    for file, output in plan.items():
        try:
            content = translate(file)
        except DragomanError as error:
            if len(plan) == 1:
                raise
            logger.warning(str(error))
            failed += 1
            continue
        with explain_write_errors(output):
            output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, content)
    if failed:
        raise DragomanError(f"{failed} of the {len(plan)} files could not be translated. The others are done.")


def _walk(folder: Path, output: Path) -> Iterator[Path]:
    """Without hidden files, or earlier translations."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and Path(parent, name).resolve() != output.resolve()
        )
        yield from filter(
            Path.is_file, (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$")))
        )


def _translated_name(path: Path) -> Path:
    return path.with_suffix(".po") if path.suffix.lower() == ".pot" else path


def _identity(file: Path) -> tuple[int, int]:
    return (facts := file.stat()).st_dev, facts.st_ino
