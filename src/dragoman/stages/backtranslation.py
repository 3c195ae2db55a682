"""Translating one side of many pairs into a new corpus: resumably, and on every machine of a team."""

import hashlib
import io
import json
import logging
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.corpus import Pair, side_of
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_write_errors, write_lines
from dragoman.core.search_methods import Sampling
from dragoman.core.translator import Translator
from dragoman.engines.base import LoadOptions, NeuralOptions
from dragoman.engines.registry import resolve
from dragoman.formats.languages import Direction
from dragoman.loading.loader import load_translator
from dragoman.runtime.cluster import share_job
from dragoman.runtime.hardware import Hardware
from dragoman.store.layout import ALIGNED_CORPUS, DROPPED, ENCODED, MANIFEST, SYNTHETIC
from dragoman.training.journal import CHECKPOINT, training_bar

if TYPE_CHECKING:
    from dragoman.training.process_group import Team

logger = logging.getLogger(__name__)

JOB_KIND = "translate"

_NOT_FOR_TRANSLATING = {SYNTHETIC, ENCODED, DROPPED, CHECKPOINT, ALIGNED_CORPUS}
_FIRST_BLOCK, _LARGEST_BLOCK = 128, 4096  # lines for each process
_SECONDS_A_BLOCK = 2.0


class ReverseModel(BaseModel):
    """The model that writes the sources, and how it searches."""

    model: Path
    source: str | None = None
    target: str | None = None
    beam: int | None = None
    sampling: Sampling | None = None
    precision: str = "auto"

    def open(self, hardware: Hardware, stream: int = 0) -> Translator:
        """Each `stream` draws samples of its own."""
        search = self.sampling and replace(self.sampling, seed=self.sampling.seed + (stream << 32))
        options = LoadOptions(hardware, self.source, self.target, self.precision, neural=NeuralOptions(search=search))
        return load_translator(resolve(self.model), options)


def sides_of(prefix: Path, direction: Direction) -> tuple[Path, Path]:
    names = [f"{prefix.name}.{side}" for side in (direction.source, direction.target)]
    if not prefix.name or any(Path(name).name != name for name in names):
        raise DragomanError(f"{' and '.join(names)} are no names for files. Give -o a prefix, such as data/synthetic.")
    return prefix.with_name(names[0]), prefix.with_name(names[1])


def is_written(files: tuple[Path, Path]) -> bool:
    return all(map(Path.exists, files)) and not is_unfinished(files)


def is_unfinished(files: tuple[Path, Path]) -> bool:
    return _journal_of(files).exists()


def backtranslate(
    reverse_model: ReverseModel,
    translator: Translator,
    pairs: Sequence[Pair],
    files: tuple[Path, Path],
    budget: Budget = UNLIMITED,
) -> int:
    """Write to `files` the translations of the first sides of `pairs`, and their second sides as they are.

    `translator` is the opened model. It stops when the `budget` is spent, and returns how many pairs it reached.
    """
    texts = side_of(pairs, 0)
    size = _FIRST_BLOCK
    journal = _Journal(_journal_of(files), _digest(reverse_model, pairs))
    if journal.count:
        logger.info(f"Resuming from line {journal.count + 1:,}.")
    with _shared_out(reverse_model) as team, training_bar("Translating") as show:
        processes = team.size if team else 1
        while journal.count < len(pairs) and (not budget.is_spent() or not journal.count):
            started, block = time.monotonic(), list(texts[journal.count : journal.count + size * processes])
            journal.add(_translate(translator, block, reverse_model.beam, team))
            if time.monotonic() - started < _SECONDS_A_BLOCK / 2:
                size = min(2 * size, _LARGEST_BLOCK)
            show(f"{journal.count:,} of {len(pairs):,} lines", journal.count / len(pairs))
    write_lines(files[1], islice(side_of(pairs, 1), journal.count))
    write_lines(files[0], chain.from_iterable(journal.blocks()))
    journal.path.unlink()
    return journal.count


def translate_as_worker(team: "Team", job: bytes, hardware: Hardware) -> None:
    """Translate the lines that the leader sends, until it sends none."""
    reverse_model = ReverseModel.model_validate_json(job)
    with _receive_folder(team) as folder:
        translator = reverse_model.model_copy(update={"model": folder or reverse_model.model}).open(hardware, team.rank)
        while content := team.receive():
            team.send(json.dumps(translator.translate(json.loads(content), beam=reverse_model.beam)).encode())


@contextmanager
def _shared_out(reverse_model: ReverseModel) -> Iterator["Team | None"]:
    with share_job(JOB_KIND, reverse_model.model_dump_json().encode()) as team:
        if team:
            _send_folder(team, reverse_model.model if (reverse_model.model / MANIFEST).exists() else None)
        yield team


def _send_folder(team: "Team", folder: Path | None) -> None:
    """Send a model to the workers, which need not share a disk with rank 0."""

    def if_needed(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path(entry.name).name in _NOT_FOR_TRANSLATING else entry

    packed = io.BytesIO()
    if folder:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            archive.add(folder.resolve(), ".", filter=if_needed)
    team.send_to_all(packed.getvalue())


@contextmanager
def _receive_folder(team: "Team") -> Iterator[Path | None]:
    with tempfile.TemporaryDirectory() as name:
        if content := team.receive():
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                archive.extractall(name, filter="data")
        yield Path(name) if content else None


def _translate(translator: Translator, texts: list[str], beam: int | None, team: "Team | None") -> list[str]:
    if not team:
        return translator.translate(texts, beam=beam)
    for rank in team.followers:
        team.send(json.dumps(texts[rank :: team.size]).encode(), rank)
    translations = texts.copy()
    translations[:: team.size] = translator.translate(texts[:: team.size], beam=beam)
    for rank in team.followers:
        translations[rank :: team.size] = json.loads(team.receive(rank))
    return translations


class _Journal:
    """A line of JSON that names the work, and one for each block of translations that is done."""

    def __init__(self, path: Path, work: str) -> None:
        self.path, self.count = path, 0
        header = f"{json.dumps(work)}\n".encode()
        with explain_write_errors(path), path.open("a+b") as file:
            file.seek(0)
            whole = len(header) if file.readline() == header else 0
            with suppress(ValueError):  # a crash may have cut a line short
                for line in file if whole else ():
                    self.count += len(json.loads(line[:-1]))
                    whole += len(line)
            file.truncate(whole)
            file.write(b"" if whole else header)

    def add(self, translations: list[str]) -> None:
        with explain_write_errors(self.path), self.path.open("ab") as file:
            file.write(f"{json.dumps(translations, ensure_ascii=False)}\n".encode())
        self.count += len(translations)

    def blocks(self) -> Iterator[list[str]]:
        with self.path.open("rb") as file:
            yield from map(json.loads, islice(file, 1, None))


def _journal_of(files: tuple[Path, Path]) -> Path:
    return files[0].with_name(f"{files[0].name}.unfinished")


def _digest(reverse_model: ReverseModel, pairs: Sequence[Pair]) -> str:
    """Of all that the translations depend on. A model's files go by their sizes and times."""
    files = sorted(reverse_model.model.glob("*.safetensors")) + sorted(reverse_model.model.glob("*.json"))
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files] or reverse_model.model
    digest = hashlib.sha256(f"{reverse_model.model_dump_json(exclude={'model'})}{stamps}".encode())
    for text, _ in pairs:
        digest.update(f"{text}\n".encode())
    return digest.hexdigest()
