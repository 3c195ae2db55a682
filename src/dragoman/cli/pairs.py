"""The command `dragoman pairs`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import write_bytes
from dragoman.core.console import console
from dragoman.formats.languages import Direction
from dragoman.formats.tables import format_tsv


def pairs(
    source_path: Annotated[Path, typer.Argument(metavar="SOURCE", help="A document, or a folder of them.")],
    target_path: Annotated[Path, typer.Argument(metavar="TARGET", help="Its translation.")],
    source: options.SourceLanguage,
    target: options.TargetLanguage,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A TSV or TMX file. TSV on standard output if left out.")
    ] = None,
    force: options.Force = False,
    encoding: options.Encoding = None,
) -> None:
    """Align the sentences of a document and its translation, to make a corpus or a translation memory."""
    sentence_pairs = dragoman.pairs(
        source_path, target_path, source=source, target=target, output=output, force=force, encoding=encoding
    )
    if output:
        console.print(f"{len(sentence_pairs):,} pairs are in {output}.")
    else:
        write_bytes(format_tsv(sentence_pairs, Direction(source, target)))
