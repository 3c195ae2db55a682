"""The command `dragoman tune`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.core.console import console


def tune(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model folder, or a moses.ini.")],
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Tune a copy here, and leave MODEL alone.")
    ] = None,
    with_models: options.With = None,
    source: options.Source = None,
    target: options.Target = None,
    minutes: options.Minutes = None,
    steps: Annotated[int | None, typer.Option(help="The most rounds of translating the corpus.")] = None,
    metric: options.Metric = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Fit the weights of a phrase-based model, a hybrid, or models joined by --with, to new pairs."""
    dragoman.tune(
        model,
        options.corpus_paths(corpora, pair),
        output=output,
        with_models=with_models or (),
        source=source,
        target=target,
        minutes=minutes,
        steps=steps,
        settings=options.parse_assignments(assignments),
        metric=metric,
        seed=seed,
        threads=threads,
        device=device,
        encoding=encoding,
    )
    console.print(f"The tuned model is in {output or model}.")
