"""Checking bilingual files."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dragoman.api.arguments import PathsArgument, as_paths
from dragoman.checks.files import FileChecker
from dragoman.core.corpus import StrPath
from dragoman.core.errors import require
from dragoman.formats.bilingual import UNNAMED, read_bilingual, read_bilingual_pair
from dragoman.formats.corpora import is_corpus_file, walk_files
from dragoman.loading.loader import read_glossaries


class Finding(NamedTuple):
    """A fault of a translation, and its place."""

    file: Path
    line: int
    kind: str
    """One of: placeholder, tag, number, term, untranslated, omission, inconsistent, emails, newlines and tabs."""
    message: str
    source: str
    target: str


def check(
    files: PathsArgument = None,
    *,
    pair: tuple[StrPath, StrPath] | None = None,
    glossary: PathsArgument = None,
    source: str | None = None,
    target: str | None = None,
    encoding: str | None = None,
) -> list[Finding]:
    """Return the faults of the translations in bilingual files, or in folders of them. Drafts are checked too.

    `pair` is a resource file that holds one language, and its translation.
    `source` and `target` are needed only for files that do not name their languages, or that have several.
    """
    paths = as_paths(files)
    require(paths or pair, "Name a file to check.")
    findings = []
    read = ((path, read_bilingual(path, source, target, encoding)) for path in _list_files(paths))
    paired = [read_bilingual_pair((Path(pair[0]), Path(pair[1])), source, target, encoding)] if pair else []
    for path, parts in chain(read, ((part.path, [part]) for part in paired)):
        require(
            any(part.segments for part in parts), f"{path} holds no segment in two languages. Check --from and --to."
        )
        for name, direction, segments in parts:
            is_named = direction.target != UNNAMED.target and direction.source != UNNAMED.source
            require(
                is_named or not glossary,
                f"{name} does not name its languages, which a glossary needs. Give --from and --to.",
            )
            terms = read_glossaries(as_paths(glossary), direction, encoding) if glossary else None
            checker = FileChecker(segments, direction, terms)
            for segment in segments:
                findings += [
                    Finding(name, segment.line, *fault, segment.source, segment.target)
                    for fault in checker.check(segment)
                ]
    return findings


def _list_files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        files = [file for files in walk_files(path) for file in files if is_corpus_file(file) and file.suffix != ".mo"]
        require(files, f"{path} holds no PO, XLIFF, TMX, TSV or CSV file. Name the files to check.")
        yield from files
