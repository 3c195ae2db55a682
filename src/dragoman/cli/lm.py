"""`dragoman lm train`, `perplexity` and `score`"""

import json
from collections.abc import Iterator
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.cli.streams import in_batches, json_line, read_input, write_output
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.files import require_new_folder
from dragoman.systems import api

app = typer.Typer(no_args_is_help=True, help="Language models by themselves.")

_SUMMARY = (
    "Perplexity {perplexity:.3f} on {tokens:,} tokens; {perplexity_without_unknown:.3f} without {unknown:,} unknown"
)

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that `lm train` made, or an ARPA file.")]


class Architecture(StrEnum):
    NGRAM = "ngram"


@app.command()
def train(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Text, with a sentence on each line.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="A new folder, or a file ending in .arpa[.gz].")
    ],
    arch: Annotated[Architecture, typer.Option(case_sensitive=False, help="The kind of model.")] = Architecture.NGRAM,
    order: Annotated[int, typer.Option(help="The longest n-grams.")] = 5,
    pretokenized: options.Pretokenized = False,
    dev: Annotated[Path | None, typer.Option(metavar="FILE", help="Text to report the perplexity on.")] = None,
    minutes: options.Minutes = None,
    encoding: options.Encoding = None,
) -> None:
    """Estimate an interpolated modified Kneser-Ney model."""
    budget = api.start_budget(minutes, None)

    from dragoman.ngram.kneser_ney import MAX_ORDER
    from dragoman.systems.folder import is_arpa
    from dragoman.systems.language_model import LanguageModel

    if not 1 <= order <= MAX_ORDER:
        raise DragomanError(f"--order must be from 1 to {MAX_ORDER}.")
    if not is_arpa(output):
        require_new_folder(output)
    model = LanguageModel.train(read_input(file, output, encoding), str(file), order, budget, pretokenized=pretokenized)
    if dev:
        facts = model.perplexity(read_input(dev, output, encoding), str(dev))
        console.print(f"Perplexity {facts['perplexity']:.3f} on {dev}.")
    model.save(output)
    console.print(f"The model is in {output}.")


@app.command()
def perplexity(
    model: Model, file: options.InputFile = None, as_json: options.Json = False, encoding: options.Encoding = None
) -> None:
    """Print the perplexity for each word. Ends of sentences and unknown words count."""
    from dragoman.systems.language_model import LanguageModel

    facts = LanguageModel.load(model).perplexity(read_input(file, None, encoding), str(file or "standard input"))
    write_output([[json.dumps(facts) if as_json else _SUMMARY.format(**facts)]])


@app.command()
def score(
    model: Model,
    file: options.InputFile = None,
    output: options.OutputFile = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Also each word's share, and the order that matched.")
    ] = False,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural log of each line's probability."""
    from dragoman.systems.language_model import LanguageModel

    lines, opened = read_input(file, output, encoding), LanguageModel.load(model)

    def results(batch: list[str]) -> Iterator[str]:
        scores = opened.score(sentences := list(map(opened.split, batch)))
        for words, (start, end) in zip(sentences, pairwise(scores.offsets), strict=True):
            own = scores.log_probabilities[start:end]
            if as_json:
                parts = {
                    "words": words,
                    "log_probabilities": own.round(6).tolist(),
                    "orders": scores.orders[start:end].tolist(),
                }
                yield json_line({"log_probability": round(own.sum(), 6), **parts})
            else:
                yield f"{own.sum():.6f}"

    write_output(map(results, in_batches(lines)), output)
