"""`dragoman tune`"""

from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.systems import api


def tune(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A phrase-based model's folder, or a moses.ini.")],
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Tune a copy here, and leave MODEL alone.")
    ] = None,
    source: options.Source = None,
    target: options.Target = None,
    minutes: options.Minutes = None,
    steps: Annotated[int | None, typer.Option(help="The most rounds of translating the corpus.")] = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
) -> None:
    """Set a model's weights for the best BLEU on a corpus that it was not trained on."""
    budget, threads = api.start_budget(minutes, steps), api.choose_threads(threads)

    from dragoman.systems.data import prepare_development
    from dragoman.systems.folder import moses_config
    from dragoman.systems.phrase.opening import open_phrases
    from dragoman.systems.phrase.tuning import retune

    if moses_config(model) and not output:
        raise DragomanError(f"{model} is only read. Give -o a new folder for the tuned model.")
    opened = open_phrases(model, source, target)
    run, settings = opened.manifest.run, opened.manifest.settings
    read = api.read_named_corpora(options.corpus_paths(corpora, pair), run.source, run.target, encoding)
    pairs, overrides = prepare_development(read, settings), options.parse_assignments(assignments)
    retune(opened, pairs, output or model, overrides, budget, copy=output is not None, seed=seed, threads=threads)
    console.print(f"The tuned model is in {output or model}.")
