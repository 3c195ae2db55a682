"""The command `dragoman transliterate`."""

from enum import StrEnum
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import checked_output, write_each


class Schemes(StrEnum):
    """These are the transliteration schemes that the command takes."""

    ISO9 = "iso9"
    GUJARATI = "gujarati"


def transliterate(
    scheme: Annotated[
        Schemes, typer.Argument(case_sensitive=False, help="iso9: Cyrillic as Latin. gujarati: Devanagari as Gujarati.")
    ],
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    undo: Annotated[bool, typer.Option("--undo", help="Turn transliterated text back.")] = False,
    encoding: options.Encoding = None,
) -> None:
    """Write text in another script, reversibly. What was in that script already is put between ⟨ and ⟩."""
    destination = checked_output(output, force, file)
    write_each(dragoman.transliterate(scheme, file, undo=undo, encoding=encoding), destination)
