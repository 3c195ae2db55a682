"""The command `dragoman train`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.core.console import console


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The folder for the model.")],
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    source: Annotated[str | None, typer.Option("--from", help="The source language, such as en.")] = None,
    target: Annotated[str | None, typer.Option("--to", help="The target language, such as de.")] = None,
    directions: Annotated[
        list[str] | None, typer.Option(metavar="en:de,de:en", help="Train one model for all of these.")
    ] = None,
    via: Annotated[
        str | None, typer.Option(metavar="LANGUAGE", help="Make more pairs through this language of the corpora.")
    ] = None,
    mono: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Text in the target language, to learn from as well.")
    ] = None,
    source_mono: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Text in the source language, to expand the phrase table.")
    ] = None,
    synthetic: Annotated[
        list[Path] | None, typer.Option(metavar="CORPUS", help="Pairs that `backtranslate` made, to mix in.")
    ] = None,
    dev: Annotated[
        list[Path] | None, typer.Option(metavar="CORPUS", help="To validate on. A slice is held out if left out.")
    ] = None,
    dev_pair: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="SRC TGT", help="To validate on, as two files.")
    ] = None,
    minutes: options.Minutes = None,
    steps: Annotated[int | None, typer.Option(help="Updates to make, or rounds of tuning, in place of a time.")] = None,
    arch: Annotated[str, typer.Option(help="auto, transformer, rnn, dynconv, phrase, hybrid or guided.")] = "auto",
    pretokenized: options.Pretokenized = False,
    init: Annotated[
        str | None,
        typer.Option(
            metavar="auto|none|MODEL", help="What to fine-tune. By default, a pretrained model if there is one."
        ),
    ] = None,
    protect: options.Protect = None,
    metric: options.Metric = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Train a translator, until converged if given no time. The same command again resumes it."""
    dragoman.train(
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
        settings=options.parse_assignments(assignments),
        seed=seed,
        threads=threads,
        device=device,
        encoding=encoding,
        init=init,
        mono=mono,
        source_mono=source_mono,
        synthetic=options.corpus_paths(synthetic, None),
        directions=directions or (),
        via=via,
        protect=protect or (),
        metric=metric,
    )
    console.print(f"The model is in {output}.")
