"""`dragoman train`"""

from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.systems import api


def train(
    source: Annotated[str, typer.Option("--from", help="The source language, such as en.")],
    target: Annotated[str, typer.Option("--to", help="The target language, such as de.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The folder for the model.")],
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    dev: Annotated[
        list[Path] | None, typer.Option(metavar="CORPUS", help="To validate on. A slice is held out if left out.")
    ] = None,
    dev_pair: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="SRC TGT", help="To validate on, as two files.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Wall time of the whole command.")] = None,
    steps: Annotated[int | None, typer.Option(help="Updates to make, in place of a time.")] = None,
    arch: Annotated[str, typer.Option(help=f"One of: {', '.join(api.ARCHITECTURES)}.")] = "auto",
    pretokenized: Annotated[bool, typer.Option("--pretokenized", help="Split the text at spaces only.")] = False,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Fine-tune this model: one of ours, or a pretrained one.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A file of settings.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting. May be repeated.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the initial weights, the batches and the dropout.")] = 1,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Train a translator, until converged if given no time. The same command again resumes it."""
    api.train(
        options.corpus_paths(corpora, pair),
        source=source,
        target=target,
        output=output,
        dev=options.corpus_paths(dev, dev_pair),
        minutes=minutes,
        steps=steps,
        arch=arch,
        pretokenized=pretokenized,
        config=config,
        settings=dict(map(_parse_assignment, assignments or [])),
        seed=seed,
        threads=threads,
        device=device,
        encoding=encoding,
        init=init,
    )
    console.print(f"The model is in {output}.")


def _parse_assignment(assignment: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise DragomanError(f"--set {assignment} gives no value. Write it as KEY=VALUE, such as dropout=0.2.")
    return name.strip(), value.strip()
