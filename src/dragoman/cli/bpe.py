"""The commands `dragoman bpe learn`, `apply` and `undo`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import checked_output, write_each, write_output

app = typer.Typer(no_args_is_help=True, help="Byte-pair encoding by itself, in subword-nmt's formats.")


@app.command()
def learn(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Tokenised text, of one language or more.")],
    merges: Annotated[int, typer.Option(help="How many merges to learn.")],
    output: options.OutputFile = None,
    force: options.Force = False,
    min_frequency: Annotated[int, typer.Option(min=1, help="Stop when no pair is this frequent.")] = 2,
    encoding: options.Encoding = None,
) -> None:
    """Learn merges jointly from all the files."""
    destination = checked_output(output, force, *files)
    write_output([dragoman.learn_bpe(files, merges, min_frequency=min_frequency, encoding=encoding)], destination)


@app.command()
def apply(
    codes_file: Annotated[Path, typer.Argument(metavar="CODES", help="Merges, of version 0.1 or 0.2.")],
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    vocabulary: Annotated[Path | None, typer.Option(help="Lines of a subword and its count.")] = None,
    vocabulary_threshold: Annotated[int, typer.Option(help="Split subwords that it counts less often.")] = 1,
    encoding: options.Encoding = None,
) -> None:
    """Split words into subwords, all but the last of each ending in @@."""
    destination = checked_output(output, force, codes_file, file, vocabulary)
    lines = dragoman.apply_bpe(
        codes_file, file, vocabulary=vocabulary, vocabulary_threshold=vocabulary_threshold, encoding=encoding
    )
    write_each(lines, destination)


@app.command()
def undo(
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    encoding: options.Encoding = None,
) -> None:
    """Join subwords into words again."""
    destination = checked_output(output, force, file)
    write_each(dragoman.undo_bpe(file, encoding=encoding), destination)
