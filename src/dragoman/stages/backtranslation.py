"""Back-translation (Sennrich et al. 2016) of one side of many pairs: resumably, and shared among a process group."""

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
from dragoman.store.layout import MANIFEST, TRAINING_FILES
from dragoman.training.progress import training_bar

if TYPE_CHECKING:
    from dragoman.training.process_group import ProcessGroup

logger = logging.getLogger(__name__)

JOB_KIND = "translate"

_MIN_BLOCK_SIZE = 128  # lines for each process
_MAX_BLOCK_SIZE = 4096
_SECONDS_PER_BLOCK = 2.0


class ReverseModel(BaseModel):
    """The reverse model writes the synthetic sources. This names it, and says how it searches."""

    model: Path
    source: str | None = None
    target: str | None = None
    beam: int | None = None
    sampling: Sampling | None = None
    precision: str = "auto"

    def open(self, hardware: Hardware, stream: int = 0) -> Translator:
        """Load the model. Each `stream` of random numbers gives samples of its own."""
        search = self.sampling and replace(self.sampling, seed=self.sampling.seed + (stream << 32))
        options = LoadOptions(hardware, self.source, self.target, self.precision, neural=NeuralOptions(search=search))
        return load_translator(resolve(self.model), options)


def side_files(prefix: Path, direction: Direction) -> tuple[Path, Path]:
    """Return the source and the target file of the corpus at `prefix`."""
    names = [f"{prefix.name}.{side}" for side in (direction.source, direction.target)]
    if not prefix.name or any(Path(name).name != name for name in names):
        raise DragomanError(f"{' and '.join(names)} are no names for files. Give -o a prefix, such as data/synthetic.")
    return prefix.with_name(names[0]), prefix.with_name(names[1])


def is_complete(files: tuple[Path, Path]) -> bool:
    """Tell whether a synthetic corpus has been written to its end."""
    return all(map(Path.exists, files)) and not journal_path(files).exists()


def journal_path(files: tuple[Path, Path]) -> Path:
    """Return the path of a synthetic corpus's journal, which exists only while the corpus is unfinished."""
    return files[0].with_name(f"{files[0].name}.unfinished")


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
    block_size = _MIN_BLOCK_SIZE
    journal = _Journal(journal_path(files), _digest_job(reverse_model, pairs))
    if journal.count:
        logger.info(f"Resuming from line {journal.count + 1:,}.")
    job = reverse_model.model_dump_json().encode()
    with share_job(JOB_KIND, job) as group, training_bar("Translating") as show:
        if group:
            _send_model(group, reverse_model.model)
        processes = group.size if group else 1
        while journal.count < len(pairs) and (not budget.is_spent() or not journal.count):
            started = time.monotonic()
            block = list(texts[journal.count : journal.count + block_size * processes])
            journal.add(_translate_block(translator, block, reverse_model.beam, group))
            if time.monotonic() - started < _SECONDS_PER_BLOCK / 2:
                block_size = min(2 * block_size, _MAX_BLOCK_SIZE)
            show(f"{journal.count:,} of {len(pairs):,} lines", journal.count / len(pairs))
    write_lines(files[1], islice(side_of(pairs, 1), journal.count))
    write_lines(files[0], chain.from_iterable(journal.blocks()))
    journal.path.unlink()
    return journal.count


def translate_as_worker(group: "ProcessGroup", job: bytes, hardware: Hardware) -> None:
    """Translate the lines that rank 0 sends, until it sends none."""
    reverse_model = ReverseModel.model_validate_json(job)
    with _receive_model(group) as folder:
        local_model = reverse_model.model_copy(update={"model": folder or reverse_model.model})
        translator = local_model.open(hardware, group.rank)
        while message := group.receive():
            translations = translator.translate(json.loads(message), beam=reverse_model.beam)
            group.send(json.dumps(translations).encode())


def _send_model(group: "ProcessGroup", folder: Path) -> None:
    """Send a model of ours to the workers, which need not share a disk with rank 0. Any other they open by its name."""
    packed = io.BytesIO()
    if (folder / MANIFEST).exists():
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            archive.add(
                folder.resolve(), ".", filter=lambda entry: None if Path(entry.name).name in TRAINING_FILES else entry
            )
    group.send_to_all(packed.getvalue())


@contextmanager
def _receive_model(group: "ProcessGroup") -> Iterator[Path | None]:
    """Give a temporary folder with the model that rank 0 sent, or None if it sent none."""
    with tempfile.TemporaryDirectory() as name:
        if content := group.receive():
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                archive.extractall(name, filter="data")
        yield Path(name) if content else None


def _translate_block(
    translator: Translator, texts: list[str], beam: int | None, group: "ProcessGroup | None"
) -> list[str]:
    """Translate `texts`, dealing them out in turn among the processes of the `group`, if there is one."""
    if not group:
        return translator.translate(texts, beam=beam)
    for rank in group.worker_ranks:
        group.send(json.dumps(texts[rank :: group.size]).encode(), rank)
    translations = texts.copy()
    translations[:: group.size] = translator.translate(texts[:: group.size], beam=beam)
    for rank in group.worker_ranks:
        translations[rank :: group.size] = json.loads(group.receive(rank))
    return translations


class _Journal:
    """A journal has a line of JSON with the job's digest, and then one for each block of translations that is done."""

    def __init__(self, path: Path, job_digest: str) -> None:
        """Open the journal, keeping its complete lines if it is of the same job."""
        self.path = path
        self.count = 0
        header = f"{json.dumps(job_digest)}\n".encode()
        with explain_write_errors(path), path.open("a+b") as file:
            file.seek(0)
            if file.readline() != header:
                file.truncate(0)
                file.write(header)
                return
            valid_size = len(header)
            with suppress(ValueError):  # a crash may have cut a line short
                for line in file:
                    self.count += len(json.loads(line[:-1]))
                    valid_size += len(line)
            file.truncate(valid_size)

    def add(self, translations: list[str]) -> None:
        """Append a block of translations."""
        with explain_write_errors(self.path), self.path.open("ab") as file:
            file.write(f"{json.dumps(translations, ensure_ascii=False)}\n".encode())
        self.count += len(translations)

    def blocks(self) -> Iterator[list[str]]:
        """Yield the blocks of translations in order."""
        with self.path.open("rb") as file:
            yield from map(json.loads, islice(file, 1, None))


def _digest_job(reverse_model: ReverseModel, pairs: Sequence[Pair]) -> str:
    """Return a digest of all that the translations depend on. A model's files go by their sizes and times."""
    files = sorted(reverse_model.model.glob("*.safetensors")) + sorted(reverse_model.model.glob("*.json"))
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files] or reverse_model.model
    digest = hashlib.sha256(f"{reverse_model.model_dump_json(exclude={'model'})}{stamps}".encode())
    for text, _ in pairs:
        digest.update(f"{text}\n".encode())
    return digest.hexdigest()
