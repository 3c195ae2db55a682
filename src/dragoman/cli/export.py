"""The command `dragoman export`, and `tokenize` and `detokenize`, which go around an exported model."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import checked_output, write_each, write_output
from dragoman.core.console import console


class Format(StrEnum):
    """These are the choices of `--format`."""

    CTRANSLATE2 = "ctranslate2"
    MOSES = "moses"
    ARPA = "arpa"
    DRAGOMAN = "dragoman"
    TMX = "tmx"
    LEAN = "lean"


def export(
    model: options.Model,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The engine that is to load it, or tmx, or lean.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="MODEL-FORMAT if left out.")
    ] = None,
    source: options.Source = None,
    target: options.Target = None,
    force: options.Force = False,
    memory: Annotated[bool, typer.Option(help="Keep the stored and the learnt pairs in a lean model.")] = True,
    quantise: Annotated[bool, typer.Option(help="Round a lean model's weights and phrase scores.")] = True,
) -> None:
    """Write a lean copy of a model, or convert it to or from another engine's format, or write learnt pairs as TMX."""
    destination = dragoman.export(
        model, form.value, output, source=source, target=target, force=force, memory=memory, quantise=quantise
    )
    console.print(f"The {'learnt pairs are' if form is Format.TMX else 'exported model is'} in {destination}.")


def tokenize(
    model: options.Model,
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    source: options.Source = None,
    target: options.Target = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the tokens that an exported model reads: a line for each sentence."""
    destination = checked_output(output, force, file)
    write_output(dragoman.tokenize(model, file, source=source, target=target, encoding=encoding), destination)


def detokenize(
    model: options.Model,
    text: Annotated[Path, typer.Argument(metavar="TEXT", help="The file that was tokenized.")],
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Tokens; standard input if left out.")] = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    source: options.Source = None,
    target: options.Target = None,
    encoding: options.Encoding = None,
) -> None:
    """Turn an exported model's output into the translation of TEXT: one line out for each of its lines."""
    destination = checked_output(output, force, text, file)
    write_each(dragoman.detokenize(model, text, file, source=source, target=target, encoding=encoding), destination)
