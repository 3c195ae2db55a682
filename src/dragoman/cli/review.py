"""The commands `dragoman learn` and `dragoman check`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import json_line, write_output
from dragoman.core.console import console

FAULTS_FOUND = 1


def learn(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Teach a copy here, and leave MODEL alone.")
    ] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Take these learnt pairs back.")] = False,
    source: options.Source = None,
    target: options.Target = None,
    encoding: options.Encoding = None,
) -> None:
    """Teach a model new and corrected translations. They take effect at once, without training."""
    corpus = options.corpus_paths(corpora, pair)
    count = dragoman.learn(model, corpus, output=output, forget=forget, source=source, target=target, encoding=encoding)
    console.print(f"{output or model} has {'forgotten' if forget else 'learnt'} {count:,} pair{'s' * (count != 1)}.")


def check(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Files that hold two languages, or folders.")
    ] = None,
    pair: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="SRC TGT", help="A resource file and its translation.")
    ] = None,
    glossary: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Terms that the translations must have.")
    ] = None,
    as_json: options.Json = False,
    source: Annotated[str | None, typer.Option("--from", help="The source language, if the file names none.")] = None,
    target: Annotated[str | None, typer.Option("--to", help="The target language, if the file names none.")] = None,
    encoding: options.Encoding = None,
) -> None:
    """Find lost placeholders, tags, numbers and terms, and untranslated, cut or inconsistent segments."""
    findings = dragoman.check(files, pair=pair, glossary=glossary, source=source, target=target, encoding=encoding)
    objects = [
        finding._asdict() | {"file": str(finding.file).encode(errors="replace").decode()} for finding in findings
    ]
    lines = ("{file}:{line}: {message}".format_map(fields) for fields in objects)
    write_output([[json_line(objects)] if as_json else lines])
    console.print(f"Found {len(findings):,} fault{'s' * (len(findings) != 1)}.")
    if findings:
        raise typer.Exit(FAULTS_FOUND)
