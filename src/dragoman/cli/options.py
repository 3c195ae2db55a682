"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dragoman.core.corpus import CorpusPath
from dragoman.core.errors import DragomanError
from dragoman.core.search_methods import Sampling


class Precisions(StrEnum):
    """These are the choices of `--precision`."""

    AUTO = "auto"
    FP32 = "fp32"
    BF16 = "bf16"
    INT8 = "int8"


class Search(StrEnum):
    """These are the choices of `--search`."""

    BEAM = "beam"
    GREEDY = "greedy"
    SAMPLE = "sample"
    EXACT = "exact"


CORPUS_HELP = "A prefix (data/train for data/train.en and .de), a TSV, CSV, TMX, XLIFF, PO or MO file, or a folder."

# A model's name stays a string, since a Path drops the `./` that tells a folder from a name on the hub.
Model = Annotated[
    str,
    typer.Argument(
        help="A model folder, a moses.ini, or a T5 or Marian model's folder or name on Hugging Face.", metavar="MODEL"
    ),
]
Corpora = Annotated[list[Path] | None, typer.Argument(help=CORPUS_HELP, metavar="CORPUS...", show_default=False)]
Pair = Annotated[
    tuple[Path, Path] | None,
    typer.Option(metavar="SRC TGT", help="Two files aligned by line, or two documents or folders."),
]
Protect = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="Copy whatever this matches, without translating it.")
]
InputFile = Annotated[Path | None, typer.Argument(help="Text; standard input if left out.", metavar="[FILE]")]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", help="Write here, not to standard output.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an output file that somebody may have edited.")]
Encoding = Annotated[str | None, typer.Option(help="Of plain text files. UTF-8 if left out.")]
Beam = Annotated[int | None, typer.Option(help="Hypotheses kept. The model's own setting if left out.")]
BatchSize = Annotated[int | None, typer.Option(help="The most sentences translated at once.")]
Threads = Annotated[int | None, typer.Option(help="CPU threads. One for each core if left out.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. A GPU if there is one.")]
Source = Annotated[str | None, typer.Option("--from", help="The source language, if the model has several.")]
Target = Annotated[str | None, typer.Option("--to", help="The target language, if the model has several.")]
Precision = Annotated[Precisions, typer.Option(case_sensitive=False, help="Of the matrix products.")]
Shortlist = Annotated[
    bool | None,
    typer.Option(help="Consider only each sentence's likely subwords. The model's setting, in int8, if left out."),
]
SourceLanguage = Annotated[str, typer.Option("--from", help="The source language, such as en.")]
TargetLanguage = Annotated[str, typer.Option("--to", help="The target language, such as de.")]
Pretokenized = Annotated[bool, typer.Option("--pretokenized", help="Split the text at spaces only.")]
Minutes = Annotated[float | None, typer.Option(help="Wall time of the whole command.")]
Metric = Annotated[str | None, typer.Option(metavar="bleu|chrf|both", help="What the weights are tuned for.")]
Seed = Annotated[int, typer.Option(min=0, help="Fixes whatever is drawn at random.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A file of settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting. May be repeated.")
]
With = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="MODEL", help="Add a translator or a language model to the score. May be repeated."),
]
Then = Annotated[
    list[str] | None, typer.Option(metavar="MODEL", help="Pass the translation through this model. May be repeated.")
]
Via = Annotated[
    list[str] | None, typer.Option(metavar="LANGUAGE", help="The language before each --then, if there is a choice.")
]
Glossary = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Terms to translate as this CSV, TSV or TBX file says.")
]
Memory = Annotated[
    list[Path] | None, typer.Option(metavar="CORPUS", help="Give its translation of any segment that it holds.")
]
LengthPenalty = Annotated[
    float | None, typer.Option(help="Rank by log-probability over length to this power. The model's own if left out.")
]
Unknown = Annotated[
    str | None, typer.Option(help="What a model of whole words writes for one it lacks: dictionary, copy or mark.")
]
Temperature = Annotated[float | None, typer.Option(help="In sampling, divides the log-probabilities. 1 if left out.")]
TopK = Annotated[int | None, typer.Option(help="Sample from only this many of the likeliest tokens.")]
TopP = Annotated[float | None, typer.Option(help="Sample from the fewest tokens that hold this much probability.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def corpus_paths(corpora: list[Path] | None, pair: tuple[Path, Path] | None) -> list[CorpusPath]:
    """Return the corpora that are named by one path each, and then the one that is a `pair` of files."""
    paths: list[CorpusPath] = list(corpora or [])
    if pair:
        paths.append(pair)
    return paths


def check_search(search: Search, beam: int | None, nbest: int | None, *sampling_options: float | None) -> int | None:
    """Refuse the options that do not go with `search`, and return the beam size to use."""
    if search is Search.GREEDY and (beam not in (None, 1) or nbest not in (None, 1)):
        raise DragomanError("--search greedy finds a single translation. Leave out --beam and --nbest.")
    if search is Search.SAMPLE and beam is not None:
        raise DragomanError("--search sample has no beam. For several samples, give --nbest.")
    if search is not Search.SAMPLE and any(value is not None for value in sampling_options):
        raise DragomanError("--temperature, --top-k and --top-p are for sampling. Add --search sample.")
    return 1 if search is Search.GREEDY else beam


def sampling(temperature: float | None, top_k: int | None, top_p: float | None, seed: int) -> Sampling:
    """Return the sampling options, with the defaults for the flags that were left out."""
    return Sampling(1.0 if temperature is None else temperature, top_k, 1.0 if top_p is None else top_p, seed)


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    """Return the settings of all `--set KEY=VALUE` flags, by name."""
    settings = {}
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise DragomanError(f"--set {assignment} gives no value. Write it as KEY=VALUE, such as dropout=0.2.")
        settings[name.strip()] = value.strip()
    return settings
