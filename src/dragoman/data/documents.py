"""A corpus from a document and its translation, or from two folders of them."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import reduce
from pathlib import Path

from dragoman.core.corpus import Context, Corpus, CorpusPath, Unit
from dragoman.core.errors import DragomanError, require
from dragoman.data.sentence_pairs import ParallelText, pair_sentences
from dragoman.documents.catalogues.json import join_key
from dragoman.documents.passages import SourceFile
from dragoman.documents.unsupported import DOCUMENT_SUFFIXES
from dragoman.formats.corpora import is_corpus_file, read_corpora, walk_files
from dragoman.formats.languages import Direction, OtherLanguagesError, is_language_code, language_distance
from dragoman.formats.resources.files import FORMATS as RESOURCE_FORMATS
from dragoman.formats.resources.files import holds_messages, read_resource_pair
from dragoman.store.layout import LEARNT
from dragoman.store.learnt import open_learnt
from dragoman.store.manifest import read_header

logger = logging.getLogger(__name__)

_NAME_PART = re.compile(r"[._-]([A-Za-z]{2,3}(?:[-_][A-Za-z]{2,4})?)$")
_FILES_NAMED = 3


def read_corpora_or_documents(paths: Iterable[CorpusPath], direction: Direction, encoding: str | None) -> list[Corpus]:
    """Read each corpus. Two documents or two folders are aligned by sentence, but two plain files by line.

    A model's folder gives the pairs that it has learnt.
    """
    corpora = []
    for path in paths:
        if isinstance(path, tuple) and all(Path(side).suffix.lower() in RESOURCE_FORMATS for side in path):
            corpora.append(read_resource_pair(Path(path[0]), Path(path[1]), direction, encoding))
        elif isinstance(path, tuple) and any(Path(side).is_dir() or _is_document(Path(side)) for side in path):
            corpora.append(align_documents(Path(path[0]), Path(path[1]), direction, encoding))
        elif not isinstance(path, tuple) and (Path(path) / LEARNT).is_file():
            corpora.append(_read_learnt(Path(path), direction))
        else:
            corpora += read_corpora([path], direction, encoding)
    return corpora


def _read_learnt(folder: Path, direction: Direction) -> Corpus:
    """Return what the model in `folder` has learnt, as a corpus."""
    header = read_header(folder)
    offered = header.run.offered if header and header.run else []
    own = next(filter(direction.matches, offered), None)
    if not (header and header.run and own):
        raise OtherLanguagesError(folder, direction, {side for known in offered for side in astuple(known)})
    corpus = Corpus(str(folder), unit="learnt pair", files=(folder / LEARNT,))
    for number, unit in enumerate(open_learnt(folder, header.run, own).units(), 1):
        corpus.add_unit(unit, number)
    return corpus


def align_documents(source: Path, target: Path, direction: Direction, encoding: str | None) -> Corpus:
    """Return the sentence pairs of two documents, or of the documents that two folders have under the same names."""
    for path in (source, target):
        require(path.exists(), f"There is no {path}. Check the path.")
    require(
        source.is_dir() == target.is_dir(), f"Only one of {source} and {target} is a folder. Give two, or two files."
    )
    require(not source.samefile(target), f"{source} is given as its own translation. Give the translated one second.")
    files = _match_files(source, target, direction) if source.is_dir() else [(source, target)]
    texts: list[ParallelText] = []
    keys: list[str | None] = []
    units: list[Unit] = []
    for source_file, target_file in files:
        if {source_file.suffix.lower(), target_file.suffix.lower()} <= RESOURCE_FORMATS.keys():
            units += read_resource_pair(source_file, target_file, direction, encoding).units()
        elif is_corpus_file(target_file) and target_file.suffix.lower() != ".xlsx":  # it holds both languages
            units += (unit for unit in read_corpora([target_file], direction, encoding)[0].units() if all(unit[:2]))
        else:
            for key, text in _parallel_texts(source_file, target_file, direction, encoding):
                keys.append(key)
                texts.append(text)
    for key, pairs in zip(keys, pair_sentences(texts, direction), strict=True):
        units += (Unit(*pair, Context(key)) for pair in pairs)
    name = f"{source} and {target}"
    require(units, f"No sentence of {source} has a translation in {target}. Check that they say the same.")
    corpus = Corpus(name, unit="sentence", files=(source, target), names_languages=False)
    for number, unit in enumerate(units, 1):
        corpus.add_unit(unit, number)
    return corpus


def _is_document(path: Path) -> bool:
    return path.suffix.lower() in DOCUMENT_SUFFIXES


def _parallel_texts(
    source: Path, target: Path, direction: Direction, encoding: str | None
) -> Iterator[tuple[str | None, ParallelText]]:
    """Yield the stretches of two documents that are known to correspond: the messages of a key, or else the wholes."""
    from dragoman.documents.files import read_document, read_paragraphs

    paths = source, target
    contents = list(map(read_document, paths))
    sides = [
        read_paragraphs(
            SourceFile(
                path if _is_document(path) or path.suffix.lower() == ".txt" else Path(f"{path}.txt"),
                content,
                side,
                encoding,
            )
        )
        for path, content, side in zip(paths, contents, (direction, direction.reversed()), strict=True)
    ]
    if all(path.suffix.lower() in (".json", ".arb") for path in paths):
        try:
            sources, targets = (dict(_messages(json.loads(content))) for content in contents)
        except ValueError:  # it has comments, or is not in UTF-8
            sources = targets = {}
        if sources.keys() & targets.keys():
            yield from (
                (reduce(join_key, map(str, key), ""), ([sources[key]], [targets[key]]))
                for key in sources
                if key in targets
            )
            return
    yield None, (sides[0], sides[1])


def _messages(value: object, key: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], str]]:
    """Yield each string of a JSON value after its path. ARB's metadata, whose keys begin with @, is no message."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            if not str(name).startswith("@"):
                is_root_language = (
                    not key and isinstance(value, dict) and len(value) == 1 and is_language_code(str(name))
                )
                yield from _messages(child, key if is_root_language else (*key, name))


def _match_files(source: Path, target: Path, direction: Direction) -> list[tuple[Path, Path]]:
    """Pair the documents whose paths are the same but for a language's code, and perhaps for their formats."""
    sources = _documents_by_name(source, direction.source, outside=target)
    targets = _documents_by_name(target, direction.target, outside=source)
    files = []
    unmatched = [path for name in targets.keys() - sources.keys() for path in targets[name]]
    for name, paths in sources.items():
        candidates = {path.suffix.lower(): path for path in targets.get(name, [])}
        for path in paths:
            only_one = next(iter(candidates.values())) if len(paths) == len(candidates) == 1 else None
            if counterpart := candidates.get(path.suffix.lower(), only_one):
                files.append((path, counterpart))
            else:
                unmatched.append(path)
    if not files:
        raise DragomanError(f"No document of {source} has one of the same name in {target}. Name them alike.")
    if unmatched:
        _warn_of_unmatched(sorted(unmatched))
    return files


def _documents_by_name(folder: Path, language: str, outside: Path) -> dict[Path, list[Path]]:
    """Index a folder's documents by their paths, less suffix and language. The other folder may lie within it."""
    documents = defaultdict[Path, list[Path]](list)
    skipped = outside.resolve() if outside.resolve().is_relative_to(folder.resolve()) else None
    for paths in walk_files(folder):
        for path in paths:
            is_wanted = (_is_document(path) and holds_messages(path)) or path.suffix.lower() == ".txt"
            if is_wanted and skipped not in path.resolve().parents:
                parts = [_without_language(part, language) for part in path.relative_to(folder).with_suffix("").parts]
                documents[Path(*parts)].append(path)
    return documents


def _without_language(name: str, language: str) -> str:
    if language_distance(language, name) is not None:
        return ""
    ending = _NAME_PART.search(name)
    return name[: ending.start()] if ending and language_distance(language, ending[1]) is not None else name


def _warn_of_unmatched(paths: Sequence[Path]) -> None:
    others = f" and {len(paths) - _FILES_NAMED:,} more" if len(paths) > _FILES_NAMED else ""
    logger.warning(f"Left out for lack of a counterpart: {', '.join(map(str, paths[:_FILES_NAMED]))}{others}.")
