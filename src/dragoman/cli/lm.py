"""The commands `dragoman lm train`, `perplexity`, `score` and `sample`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import checked_output, json_line, write_each, write_output
from dragoman.core.console import console

if TYPE_CHECKING:
    from dragoman.api.language_models import LineScore

app = typer.Typer(no_args_is_help=True, help="Language models by themselves.")

_SUMMARY = (
    "Perplexity {perplexity:.3f} on {tokens:,} tokens; {perplexity_without_unknown:.3f} without {unknown:,} unknown"
)

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A folder that `lm train` made, or an ARPA file.")]
With = Annotated[
    list[str] | None, typer.Option("--with", metavar="MODEL", help="Interpolate with this model. May be repeated.")
]
InterpolationText = Annotated[
    Path | None, typer.Option("--dev", metavar="FILE", help="Text to fit the weights of --with on.")
]


class Architecture(StrEnum):
    """These are the choices of `--arch` for a language model."""

    NGRAM = "ngram"
    CONV = "conv"
    RNN = "rnn"
    TRANSFORMER = "transformer"
    XL = "xl"
    DYNCONV = "dynconv"


@app.command()
def train(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Text, with a sentence on each line.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="A folder, or for n-grams a file ending in .arpa.")
    ],
    arch: Annotated[Architecture, typer.Option(case_sensitive=False, help="The kind of model.")] = Architecture.NGRAM,
    order: Annotated[int | None, typer.Option(help="The longest n-grams. 5 if left out.")] = None,
    pretokenized: options.Pretokenized = False,
    force: options.Force = False,
    dev: Annotated[Path | None, typer.Option(metavar="FILE", help="Text to validate on.")] = None,
    minutes: options.Minutes = None,
    steps: Annotated[int | None, typer.Option(help="Updates to make, in place of a time.")] = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Estimate a modified Kneser-Ney model, or train a network. The same command again resumes a network."""
    dragoman.train_language_model(
        file,
        output,
        arch=arch.value,
        order=order,
        pretokenized=pretokenized,
        dev=dev,
        minutes=minutes,
        steps=steps,
        config=config,
        settings=options.parse_assignments(assignments),
        seed=seed,
        force=force,
        threads=threads,
        device=device,
        encoding=encoding,
    )
    console.print(f"The model is in {output}.")


@app.command()
def perplexity(
    model: Model,
    file: options.InputFile = None,
    with_models: With = None,
    dev: InterpolationText = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the perplexity for each word. Ends of sentences and unknown words count."""
    language_model = dragoman.load_language_model(
        model, with_models=with_models or (), dev=dev, threads=threads, device=device, encoding=encoding
    )
    result = dragoman.perplexity(language_model, file, encoding=encoding)
    write_output([[json.dumps(result) if as_json else _SUMMARY.format(**result)]])


@app.command()
def score(
    model: Model,
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Also each word's share, and the order that matched.")
    ] = False,
    with_models: With = None,
    dev: InterpolationText = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural log of each line's probability."""
    destination = checked_output(output, force, Path(model), file, dev, *map(Path, with_models or ()))
    language_model = dragoman.load_language_model(
        model, with_models=with_models or (), dev=dev, threads=threads, device=device, encoding=encoding
    )
    scores = dragoman.score_lines(language_model, file, encoding=encoding)
    write_each((_json_score(line) if as_json else f"{line.log_probability:.6f}" for line in scores), destination)


def _json_score(line: "LineScore") -> str:
    fields = {
        "log_probability": round(line.log_probability, 6),
        "words": line.words,
        "log_probabilities": [round(value, 6) for value in line.log_probabilities],
    }
    return json_line(fields if line.orders is None else fields | {"orders": line.orders})


@app.command()
def sample(
    model: Model,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="Sentences to draw.")] = 10,
    output: options.OutputFile = None,
    force: options.Force = False,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    max_tokens: Annotated[int, typer.Option(help="A sentence is cut off after this many.")] = 200,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    device: options.Device = None,
) -> None:
    """Print sentences drawn from the model, one on each line."""
    sampling = options.sampling(temperature, top_k, top_p, seed)
    destination = checked_output(output, force, Path(model))
    language_model = dragoman.load_language_model(model, threads=threads, device=device)
    write_each(dragoman.sample_lines(language_model, count, sampling=sampling, max_tokens=max_tokens), destination)
