"""The model folder: JSON, text and safetensors, under one format version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import safetensors.numpy
from filelock import FileLock, Timeout
from pydantic import BaseModel

from dragoman.core.errors import DragomanError
from dragoman.core.files import PARTIAL_SUFFIX, explain_damage, explain_write_errors, write_atomically
from dragoman.formats.languages import base_language
from dragoman.models.shortlist import Shortlist
from dragoman.models.transformer import OURS, Dialect
from dragoman.systems.settings import Settings
from dragoman.text.bpe import Codes
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.piece_pipeline import PiecePipeline, Segmenter, Side
from dragoman.text.pipeline import Pipeline
from dragoman.text.subwords import Subwords

FORMAT_VERSION = 2
MANIFEST, TEXT, CODES, WEIGHTS, LOCK = "model.json", "text.json", "bpe.codes", "weights.safetensors", ".lock"
SHORTLIST = "shortlist.safetensors"


_SegmenterFile = Literal["spiece.model", "tokenizer.json", "source.spm", "target.spm"]


class Run(BaseModel):
    """What the user asked for. Only a command that asks for the same may resume the training."""

    source: str
    target: str
    pretokenized: bool
    seed: int = 0
    overrides: dict[str, Any] = {}
    corpus: str = ""
    """A digest of the cleaned training and development pairs."""
    init: str | None = None
    """The name of the model that training began from."""


class Habits(BaseModel):
    """What the training pairs look like, which bounds what search may do."""

    longest_source: int
    """Tokens. A longer sentence is translated in pieces."""
    length_ratio: float
    """Target tokens for each source token."""
    doubles: list[int] | None
    """The tokens that stand twice running in some targets, if all that the model learnt from is known."""


class Manifest(BaseModel):
    """Fixed when training begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["transformer"] = "transformer"
    run: Run
    training_pairs: int
    settings: Settings
    habits: Habits
    family: str | None = None
    """Of the pretrained model that this is, or descends from."""
    dialect: Dialect = OURS
    has_shortlist: bool = False


class _BpeText(BaseModel):
    merges: int
    source_pieces: list[str]
    target_pieces: list[str]
    casing: dict[str, str]


class _PieceText(BaseModel):
    source_pieces: list[str]
    target_pieces: list[str]
    source_segmenter: _SegmenterFile
    target_segmenter: _SegmenterFile
    prompt: list[str]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        problem = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder"
        raise DragomanError(
            f"{folder} {problem}. Give the folder that `dragoman train -o` made, or a pretrained model: "
            "its folder, or its whole name on Hugging Face, such as google-t5/t5-small."
        )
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


def read_pipeline(folder: Path, manifest: Manifest) -> Pipeline:
    language, pretokenized = base_language(manifest.run.source), manifest.run.pretokenized
    if manifest.family:
        with explain_damage(folder / TEXT):
            pieces = _PieceText.model_validate_json((folder / TEXT).read_bytes())
        read = cache(partial(_read_segmenter, folder))
        source = Side(read(pieces.source_segmenter), pieces.source_pieces)
        target = Side(read(pieces.target_segmenter), pieces.target_pieces)
        return PiecePipeline(source, target, pieces.prompt, language, pretokenized=pretokenized)
    with explain_damage(folder / TEXT):
        text = _BpeText.model_validate_json((folder / TEXT).read_bytes())
    with explain_damage(folder / CODES, DragomanError):
        *lines, unfinished = (folder / CODES).read_bytes().decode().replace("\r\n", "\n").split("\n")
        codes = Codes.parse(lines, CODES)
        if unfinished or len(codes.merges) != text.merges:
            raise ValueError(f"{len(codes.merges)} of {text.merges} merges")
    subwords = Subwords(codes, text.source_pieces, text.target_pieces)
    return BpePipeline(subwords, text.casing, language, pretokenized=pretokenized)


def _read_segmenter(folder: Path, name: str) -> Segmenter:
    with explain_damage(folder / name, RuntimeError):
        return Segmenter.parse(name, (folder / name).read_bytes())


def read_shortlist(folder: Path, pipeline: Pipeline) -> Shortlist:
    with explain_damage(folder / SHORTLIST, safetensors.SafetensorError):
        shortlist = Shortlist(**safetensors.numpy.load_file(folder / SHORTLIST))
        shortlist.check(len(pipeline.source_vocabulary), pipeline.target_tokens)
        return shortlist


def pipeline_files(pipeline: Pipeline) -> dict[str, str | bytes]:
    if isinstance(pipeline, PiecePipeline):
        source, target = pipeline.source, pipeline.target
        pieces = {"source_pieces": source.pieces, "target_pieces": target.pieces, "prompt": pipeline.prompt}
        names = {"source_segmenter": source.segmenter.name, "target_segmenter": target.segmenter.name}
        segmenters = {side.segmenter.name: side.segmenter.content for side in (source, target)}
        return {TEXT: _PieceText.model_validate(pieces | names).model_dump_json(), **segmenters}
    assert isinstance(pipeline, BpePipeline)
    subwords = pipeline.subwords
    text = _BpeText(
        merges=len(subwords.codes.merges),
        source_pieces=list(subwords.source_pieces),
        target_pieces=list(subwords.target_pieces),
        casing=dict(pipeline.casing),
    )
    return {TEXT: text.model_dump_json(), CODES: "\n".join([*subwords.codes.lines(), ""])}


def write_all_but_weights(folder: Path, manifest: Manifest, pipeline: Pipeline, shortlist: Shortlist | None) -> None:
    write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2))  # first: it marks the folder as ours
    for name, content in pipeline_files(pipeline).items():
        write_atomically(folder / name, content)
    if shortlist:
        write_atomically(folder / SHORTLIST, safetensors.numpy.save(vars(shortlist)))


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
        for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield
    finally:
        lock.release()
        if is_new and not (folder / MANIFEST).exists():
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _is_leftover(path: Path) -> bool:
    return path.name == LOCK or (path.name.startswith(".") and path.suffix == PARTIAL_SUFFIX)
