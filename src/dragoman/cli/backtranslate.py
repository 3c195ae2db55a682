"""`dragoman backtranslate`"""

from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.systems import api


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
    api.choose_threads(threads)

    from dragoman.systems import cluster
    from dragoman.systems.hardware import Hardware
    from dragoman.systems.synthetic.backtranslation import Writer
    from dragoman.systems.synthetic.writing import write_corpus

    hardware = cluster.join(Hardware(threads, device))
    writer = Writer(model=model, source=source, target=target, beam=beam, sampling=sampling, precision=precision)
    written = write_corpus(writer, files, encoding, output, hardware)
    console.print(f"The synthetic corpus is in {written[0]} and {written[1]}.")
