"""Describing models, exporting them, and the text processing that goes around an exported one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from dragoman.api.arguments import require_choice
from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError, require
from dragoman.core.outputs import OutputFile
from dragoman.engines.base import ExportFormat, LoadOptions, ModelRef
from dragoman.engines.registry import resolve
from dragoman.formats.lines import TextArgument, open_text
from dragoman.formats.tmx import format_tmx
from dragoman.loading.loader import read_own_memory
from dragoman.runtime.hardware import Hardware
from dragoman.store.layout import MANIFEST
from dragoman.store.lean import write_lean
from dragoman.store.learnt import open_learnt
from dragoman.text.token_lines import TokenLines


def describe(model: StrPath) -> dict[str, Any]:
    """Return a model's languages, size, training and settings. The whole model is loaded, so this also checks it."""
    resolved = resolve(model)
    description = resolved.engine.describe(resolved)
    memory = read_own_memory(resolved)
    run = resolved.run
    learnt = sum(len(open_learnt(resolved.path, run, direction).units()) for direction in run.offered) if run else 0
    counts = {"stored_pairs": len(memory) if memory else 0, "learnt_pairs": learnt}
    return description | {name: count for name, count in counts.items() if count}


def export(
    model: StrPath,
    format: ExportFormat,
    output: StrPath | None = None,
    *,
    source: str | None = None,
    target: str | None = None,
    force: bool = False,
    memory: bool = True,
    quantise: bool = True,
) -> Path:
    """Write a model in the format of another engine, or a moses.ini or an ARPA file in ours, and return its place.

    The format "tmx" gives the pairs that the model has learnt, which no other engine's format holds.
    The format "lean" gives a compressed model of ours, without what only training needs. It may leave out the `memory`,
    which is the stored and the learnt pairs, and need not `quantise` large networks and phrase tables.
    Without an `output`, the place is beside the model. `force` replaces an ARPA or TMX file that is there.
    """
    require_choice("--format", format, get_args(ExportFormat))
    resolved = resolve(model)
    destination = _default_export_path(resolved.path, format) if output is None else Path(output)
    require(format == "lean" or (memory and quantise), "--no-memory and --no-quantise go with --format lean alone.")
    if format == "lean":
        if not (resolved.path / MANIFEST).exists():
            resolved.refuse(", and only a model folder of ours can be made lean. Give one that `dragoman train` wrote.")
        resolved.engine.describe(resolved)  # so that an unfinished or damaged model is refused
        write_lean(resolved.path, destination, keeps_pairs=memory, quantises=quantise)
        return destination
    if format == "tmx":
        _export_learnt(resolved, source, target, OutputFile(destination, force))
        return destination
    formats = resolved.engine.export_formats.get(resolved.kind.architecture)
    if not formats:
        resolved.refuse(", which no other engine loads. Use it with dragoman.")
    require(format in formats, f"{model} cannot be written as {format}. Give --format {' or '.join(formats)}.")
    options = LoadOptions(Hardware.choose(None), source, target)
    resolved.engine.export(resolved, format, OutputFile(destination, force), options)
    return destination


def tokenize(
    model: StrPath,
    text: TextArgument,
    *,
    source: str | None = None,
    target: str | None = None,
    encoding: str | None = None,
) -> Iterator[list[str]]:
    """Yield, for each line of `text`, the lines of tokens that the exported model reads: one for each sentence."""
    return map(_token_lines(model, source, target).tokenize, open_text(text, encoding).lines)


def detokenize(
    model: StrPath,
    text: TextArgument,
    tokens: TextArgument,
    *,
    source: str | None = None,
    target: str | None = None,
    encoding: str | None = None,
) -> Iterator[str]:
    """Yield the translation of each line of `text`, given the `tokens` that the exported model wrote for it."""
    token_lines = _token_lines(model, source, target)
    source_text = open_text(text, encoding)
    translations = open_text(tokens, None).lines
    yield from (token_lines.detokenize(line, translations) for line in source_text.lines)
    if any(line.strip() for line in translations):
        raise DragomanError(
            f"There are more lines of tokens than {source_text.name} has sentences. Give the same TEXT."
        )


def _export_learnt(model: ModelRef, source: str | None, target: str | None, output: OutputFile) -> None:
    if not model.run:
        model.refuse(" that has learnt nothing. Give the folder that `dragoman learn` wrote to.")
    direction = model.run.choose_direction(source, target)
    units = open_learnt(model.path, model.run, direction).units()
    require(units, f"{model} has learnt no pair. Teach it with `dragoman learn`.")
    output.write(format_tmx(units, direction))


def _token_lines(model: StrPath, source: str | None, target: str | None) -> TokenLines:
    resolved = resolve(model)
    return resolved.engine.token_lines(resolved, LoadOptions(Hardware.choose(None), source, target))


def _default_export_path(model: Path, format: str) -> Path:
    path = model.resolve()
    if (path.parent / MANIFEST).exists():  # a part of another model, whose export should not land inside that
        path = path.parent.with_name(f"{path.parent.name}-{path.name}")
    name = f"{path.name}.{format}" if format in ("arpa", "tmx") else f"{path.name}-{format}"
    return (path.parent if model.exists() else Path()) / name
