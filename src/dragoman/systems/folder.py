"""The model folder: JSON, text and safetensors, under one format version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from dragoman.core.errors import DragomanError
from dragoman.core.files import PARTIAL_SUFFIX, explain_damage, explain_write_errors, write_atomically
from dragoman.formats.languages import base_language
from dragoman.systems.settings import Settings
from dragoman.text.bpe import Codes
from dragoman.text.pipeline import TextPipeline
from dragoman.text.subwords import Subwords

FORMAT_VERSION = 1
MANIFEST, TEXT, CODES, WEIGHTS, LOCK = "model.json", "text.json", "bpe.codes", "weights.safetensors", ".lock"


class Run(BaseModel):
    """What the user asked for. Only a command that asks for the same may resume the training."""

    source: str
    target: str
    pretokenized: bool
    seed: int
    overrides: dict[str, Any]
    corpus: str
    """A digest of the cleaned training and development pairs."""


class Habits(BaseModel):
    """What the training pairs look like, which bounds what search may do."""

    longest_source: int
    """Tokens. A longer sentence is translated in pieces."""
    length_ratio: float
    """Target tokens for each source token."""
    doubles: list[int]
    """The tokens that stand twice running in some targets."""


class Manifest(BaseModel):
    """Fixed when training begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["transformer"] = "transformer"
    run: Run
    training_pairs: int
    settings: Settings
    habits: Habits


class _Text(BaseModel):
    merges: int
    source_pieces: list[str]
    target_pieces: list[str]
    casing: dict[str, str]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        problem = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder"
        raise DragomanError(f"{folder} {problem}. Give the folder that `dragoman train -o` made.")
    with explain_damage(path):
        fields = json.loads(path.read_bytes())
        if "dragoman_format" not in fields:
            raise DragomanError(f"{folder} holds something other than a dragoman model. Choose another folder.")
        if fields["dragoman_format"] > FORMAT_VERSION:
            raise DragomanError(
                f"{folder} is in model format {fields['dragoman_format']}, which is newer than the version "
                f"{FORMAT_VERSION} that this dragoman reads. Upgrade dragoman."
            )
        return Manifest.model_validate(fields)


def read_pipeline(folder: Path, run: Run) -> TextPipeline:
    with explain_damage(folder / TEXT):
        text = _Text.model_validate_json((folder / TEXT).read_bytes())
    with explain_damage(folder / CODES, DragomanError):
        *lines, unfinished = (folder / CODES).read_bytes().decode().replace("\r\n", "\n").split("\n")
        codes = Codes.parse(lines, CODES)
        if unfinished or len(codes.merges) != text.merges:
            raise ValueError(f"{len(codes.merges)} of {text.merges} merges")
    subwords = Subwords(codes, text.source_pieces, text.target_pieces)
    return TextPipeline(subwords, text.casing, base_language(run.source), pretokenized=run.pretokenized)


def write_all_but_weights(folder: Path, manifest: Manifest, pipeline: TextPipeline) -> None:
    subwords = pipeline.subwords
    text = _Text(
        merges=len(subwords.codes.merges),
        source_pieces=list(subwords.source_pieces),
        target_pieces=list(subwords.target_pieces),
        casing=dict(pipeline.casing),
    )
    write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2))  # first: it marks the folder as ours
    write_atomically(folder / TEXT, text.model_dump_json())
    write_atomically(folder / CODES, "\n".join([*subwords.codes.lines(), ""]))


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold `folder` for training. It must be new, empty or ours, and in no other process's hands."""
    with explain_write_errors(folder):
        is_new = not folder.exists()
        if (folder / MANIFEST).exists():
            read_manifest(folder)
        elif not is_new and (not folder.is_dir() or not all(map(_is_leftover, folder.iterdir()))):
            raise DragomanError(f"{folder} holds something other than a dragoman model. Give -o a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise DragomanError(f"Another process is training in {folder}. Wait, or give -o a new folder.") from None
    try:
        for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
        yield
    finally:
        lock.release()
        if is_new and not (folder / MANIFEST).exists():
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _is_leftover(path: Path) -> bool:
    return path.name == LOCK or (path.name.startswith(".") and path.suffix == PARTIAL_SUFFIX)
