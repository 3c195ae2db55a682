"""`dragoman lm train`, `perplexity`, `score` and `sample`"""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from dragoman.cli import options
from dragoman.cli.streams import checked_output, in_batches, json_line, read_input, write_output
from dragoman.core.allocator import tune_allocator
from dragoman.core.budget import Budget
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.files import require_new_folder
from dragoman.systems import api

if TYPE_CHECKING:
    from dragoman.models.language import Architecture as Mixer
    from dragoman.systems.language.model import LanguageModel
    from dragoman.systems.language.training import Text

app = typer.Typer(no_args_is_help=True, help="Language models by themselves.")

_SUMMARY = (
    "Perplexity {perplexity:.3f} on {tokens:,} tokens; {perplexity_without_unknown:.3f} without {unknown:,} unknown"
)

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that `lm train` made, or an ARPA file.")]
Others = Annotated[
    list[Path] | None, typer.Option("--with", metavar="MODEL", help="Interpolate with this model. May be repeated.")
]
Fitted = Annotated[Path | None, typer.Option("--dev", metavar="FILE", help="Text to fit the weights of --with on.")]


class Architecture(StrEnum):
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
    from dragoman.systems.folder import Request, is_arpa

    budget, threads = api.start_budget(minutes, steps), api.choose_threads(threads)
    text = read_input(file, encoding), str(file)
    development = (read_input(dev, encoding), str(dev)) if dev else None
    if arch is Architecture.NGRAM:
        if steps or config or assignments:
            raise DragomanError("--steps, --config and --set are for networks. Leave them out, or choose an --arch.")
        arpa_file = checked_output(output, force, file, dev) if is_arpa(output) else None
        with arpa_file.replacing() if arpa_file else nullcontext():
            _count_ngrams(text, development, output, 5 if order is None else order, budget, pretokenized)
    else:
        from dragoman.nn.hardware import choose_device
        from dragoman.systems.language.settings import LanguageSettings, foreign_settings
        from dragoman.systems.language.training import train_language_model
        from dragoman.systems.overrides import read_overrides
        from dragoman.systems.recipe import measure_machine

        if order is not None or is_arpa(output):
            raise DragomanError(f"--order and ARPA files are for --arch ngram. A model of --arch {arch} is a folder.")
        tune_allocator()
        mixer, asked = cast("Mixer", arch.value), options.parse_assignments(assignments)
        overrides = read_overrides(LanguageSettings, config, asked, foreign_settings(mixer))
        machine = measure_machine(choose_device(device), threads, overrides.get("precision"))
        request = Request(pretokenized=pretokenized, seed=seed, overrides=overrides)
        train_language_model(output, mixer, text, development, request, budget, machine)
    console.print(f"The model is in {output}.")


def _count_ngrams(
    text: "Text", development: "Text | None", output: Path, order: int, budget: Budget, pretokenized: bool
) -> None:
    from dragoman.ngram.kneser_ney import MAX_ORDER
    from dragoman.systems.folder import is_arpa
    from dragoman.systems.language.ngrams import NgramLanguageModel

    if not 1 <= order <= MAX_ORDER:
        raise DragomanError(f"--order must be from 1 to {MAX_ORDER}.")
    if not is_arpa(output):
        require_new_folder(output)
    model = NgramLanguageModel.train(*text, order, budget, pretokenized=pretokenized)
    if development:
        console.print(f"Perplexity {model.perplexity(*development)['perplexity']:.3f} on {development[1]}.")
    model.save(output)


@app.command()
def perplexity(
    model: Model,
    file: options.InputFile = None,
    others: Others = None,
    dev: Fitted = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the perplexity for each word. Ends of sentences and unknown words count."""
    opened, fitted = _open([model, *(others or [])], dev, device, threads, encoding)
    facts = opened.perplexity(read_input(file, encoding), str(file or "standard input"))
    write_output([[json.dumps(facts | fitted) if as_json else _SUMMARY.format(**facts)]])


def _open(
    paths: list[Path], dev: Path | None, device: str | None, threads: int | None, encoding: str | None
) -> tuple["LanguageModel", dict[str, list[float]]]:
    """The one model or the mixture of several, and the weights of that."""
    from dragoman.systems.language.mixture import Mixture
    from dragoman.systems.language.opening import open_language_model

    if (len(paths) > 1) != (dev is not None):
        raise DragomanError("--with and --dev go together: the models' weights are fitted on the text of --dev.")
    members = [open_language_model(path, device, api.choose_threads(threads)) for path in paths]
    if dev is None:
        return members[0], {}
    mixture = Mixture.fit(members, read_input(dev, encoding), str(dev))
    shares = ", ".join(f"{weight:.3f} for {path}" for weight, path in zip(mixture.weights, paths, strict=True))
    console.print(f"The weights are {shares}.")
    return mixture, {"weights": mixture.weights.tolist()}


@app.command()
def score(
    model: Model,
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Also each word's share, and the order that matched.")
    ] = False,
    others: Others = None,
    dev: Fitted = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural log of each line's probability."""
    destination = checked_output(output, force, model, file, dev, *(others or ()))
    lines = read_input(file, encoding)
    opened, _ = _open([model, *(others or [])], dev, device, threads, encoding)
    read = opened.reader()

    def results(batch: list[str]) -> Iterator[str]:
        scores = read(sentences := list(map(opened.split, batch)))
        for words, (start, end) in zip(sentences, pairwise(scores.offsets), strict=True):
            own = scores.log_probabilities[start:end]
            if as_json:
                parts = {"words": words, "log_probabilities": own.round(6).tolist()}
                if scores.orders is not None:
                    parts["orders"] = scores.orders[start:end].tolist()
                yield json_line({"log_probability": round(own.sum(), 6), **parts})
            else:
                yield f"{own.sum():.6f}"

    write_output(map(results, in_batches(lines)), destination)


@app.command()
def sample(
    model: Model,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="Sentences to draw.")] = 10,
    output: options.OutputFile = None,
    force: options.Force = False,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    max_tokens: Annotated[int, typer.Option(min=1, max=2048, help="A sentence is cut off after this many.")] = 200,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    device: options.Device = None,
) -> None:
    """Print sentences drawn from the model, one on each line."""
    method, threads = options.sampling(temperature, top_k, top_p, seed), api.choose_threads(threads)
    destination = checked_output(output, force, model)

    from dragoman.nn.hardware import torch_threads
    from dragoman.systems.language.opening import open_language_model
    from dragoman.systems.language.sampling import sample_sentences

    with torch_threads(threads):
        write_output(sample_sentences(open_language_model(model, device), count, method, max_tokens), destination)
