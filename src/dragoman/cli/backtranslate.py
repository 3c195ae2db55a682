"""The command `dragoman backtranslate`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError


def backtranslate(
    model: options.Model,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Text in the language that MODEL reads.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PREFIX", help="Write PREFIX.en and PREFIX.de, or the like.")
    ],
    source: options.Source = None,
    target: options.Target = None,
    beam: options.Beam = None,
    search: Annotated[options.Search, typer.Option(help="beam, greedy or sample.")] = options.Search.BEAM,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    seed: options.Seed = 1,
    precision: options.Precision = options.Precisions.AUTO,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Make a corpus from text in one language, for `train --synthetic`. The same command again resumes it."""
    if search is options.Search.EXACT:
        raise DragomanError("--search exact is too slow for a corpus. Choose beam, greedy or sample.")
    beam = options.check_search(search, beam, None, temperature, top_k, top_p)
    sampling = options.sampling(temperature, top_k, top_p, seed) if search is options.Search.SAMPLE else None
    source_file, target_file = dragoman.backtranslate(
        model,
        files,
        output,
        source=source,
        target=target,
        beam=beam,
        search=sampling,
        precision=precision,
        threads=threads,
        device=device,
        encoding=encoding,
    )
    console.print(f"The synthetic corpus is in {source_file} and {target_file}.")
