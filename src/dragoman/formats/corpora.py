"""Reading the sentence pairs of whatever a user names as a corpus: a file, a folder, a prefix or two files."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from dragoman.core.corpus import Corpus, CorpusPath
from dragoman.core.errors import DragomanError
from dragoman.formats.catalogues import read_catalogue
from dragoman.formats.languages import Direction, MissingDirectionError, OtherLanguagesError
from dragoman.formats.lines import corpus_lines, format_of
from dragoman.formats.resources.bilingual import read_qt, read_string_catalog
from dragoman.formats.resources.files import holds_messages
from dragoman.formats.tables import read_table
from dragoman.formats.tmx import read_tmx
from dragoman.formats.xliff import XLIFF_SUFFIXES, read_xliff

logger = logging.getLogger(__name__)

_TABLE_SUFFIXES = {".tsv", ".csv", ".tab", ".xlsx"}
_BILINGUAL_READERS: dict[str, Callable[[Path, Direction], Corpus]] = {
    ".tmx": read_tmx,
    **dict.fromkeys(XLIFF_SUFFIXES, read_xliff),
    **dict.fromkeys([".po", ".mo"], read_catalogue),
    ".ts": read_qt,
    ".xcstrings": read_string_catalog,
}


def read_corpora(paths: Iterable[CorpusPath], direction: Direction, encoding: str | None = None) -> list[Corpus]:
    """Read every pair as it stands, empty ones included. `encoding` is for files that do not declare theirs."""
    return [corpus for path in paths for corpus in _read_named(path, direction, encoding)]


def read_monolingual(path: Path, encoding: str | None) -> Corpus:
    """Read monolingual text as pairs whose sides are the same, so that it can be cleaned as pairs are."""
    if is_corpus_file(path):
        raise DragomanError(f"{path} holds translations. Give it as a corpus, or give plain text in one language.")
    corpus = Corpus(str(path), files=(path,))
    for number, line in enumerate(corpus_lines(path, encoding), 1):
        corpus.add(line, line, number)
    return corpus


def _read_named(named: CorpusPath, direction: Direction, encoding: str | None) -> list[Corpus]:
    if isinstance(named, tuple):
        return [replace(_read_sides(Path(named[0]), Path(named[1]), encoding), names_languages=False)]
    path = Path(named)
    if path.is_file() and (is_corpus_file(path) or format_of(path) == ".txt"):
        return [_read_file(path, direction, encoding)]
    can_list = path.parent.is_dir() and os.access(path.parent, os.R_OK)
    files = sorted(path.parent.iterdir()) if can_list else []
    siblings = _by_prefix(files).get(path.name, {})
    if tags := direction.pick(siblings):
        return [_read_sides(siblings[tags[0]], siblings[tags[1]], encoding)]
    if path.is_dir():
        return _read_folder(path, direction, encoding)
    if path.exists():
        raise DragomanError(
            f"{path} is not a table, nor a TMX, XLIFF, PO, MO, Qt or Xcode file. If it is one side of a corpus, "
            "give the name without its language, or both sides as --pair SOURCE TARGET."
        )
    present = f" There is only {', '.join(side.name for side in siblings.values())}." if siblings else ""
    error_type = MissingDirectionError if len(siblings) > 1 else DragomanError
    raise error_type(
        f"Found neither {path} nor both of {path}.{direction.source} and {path}.{direction.target}.{present} "
        "Check the path, --from and --to."
    )


def _read_file(path: Path, direction: Direction, encoding: str | None) -> Corpus:
    reader = _BILINGUAL_READERS.get(format_of(path))
    corpus = reader(path, direction) if reader else read_table(path, direction, encoding)
    corpus.files = (path,)
    return corpus


def _read_sides(source: Path, target: Path, encoding: str | None) -> Corpus:
    corpus = Corpus(f"{source} and {target.name}", files=(source, target))
    pairs = zip_longest(corpus_lines(source, encoding), corpus_lines(target, encoding))
    for number, (source_line, target_line) in enumerate(pairs, 1):
        if source_line is None or target_line is None:
            shorter = number - 1
            longer = number + sum(1 for _ in pairs)
            source_count, target_count = (shorter, longer) if source_line is None else (longer, shorter)
            raise DragomanError(
                f"{source} has {source_count} lines, but {target} has {target_count}. "
                "Each line must stand opposite its translation. `dragoman pairs` aligns texts in which it does not."
            )
        corpus.add(source_line, target_line, number)
    return corpus


def _read_folder(folder: Path, direction: Direction, encoding: str | None) -> list[Corpus]:
    corpora = []
    other_languages = set[str]()
    passed_over = 0
    for files in walk_files(folder):
        for sides in _by_prefix(files).values():
            if tags := direction.pick(sides):
                corpora.append(_read_sides(sides[tags[0]], sides[tags[1]], encoding))
        for path in filter(is_corpus_file, files):
            if path.suffix == ".mo" and path.with_suffix(".po").exists():
                continue  # the same pairs, compiled
            try:
                corpora.append(_read_file(path, direction, encoding))
            except OtherLanguagesError as error:
                other_languages.update(error.languages)
                passed_over += 1
    if not corpora:
        raise OtherLanguagesError(folder, direction, other_languages)
    if passed_over:
        logger.info(f"{folder}: passed over {passed_over} files in other languages.")
    return corpora


def is_corpus_file(path: Path) -> bool:
    """Tell whether a file holds both languages."""
    if format_of(path) == ".ts":  # it may be TypeScript, or one side of a corpus in Tsonga
        return path.is_file() and holds_messages(path)
    return format_of(path) in _TABLE_SUFFIXES or format_of(path) in _BILINGUAL_READERS


def walk_files(folder: Path) -> Iterator[list[Path]]:
    """Yield the files of each folder below `folder`, in a fixed order, without the hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield [Path(parent, name) for name in sorted(names) if not name.startswith(".")]


def _by_prefix(files: Iterable[Path]) -> dict[str, dict[str, Path]]:
    """Index `train.en.gz` as `["train"]["en"]`. In sorted files a plain one comes before its gzip, and wins."""
    prefixes: dict[str, dict[str, Path]] = {}
    for path in files:
        name = path.stem if path.suffix.lower() == ".gz" else path.name
        prefix, _, tag = name.rpartition(".")
        prefixes.setdefault(prefix, {}).setdefault(tag, path)
    return prefixes
