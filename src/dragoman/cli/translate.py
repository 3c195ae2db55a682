"""`dragoman translate`"""

import json
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any

import typer

from dragoman.cli import options
from dragoman.cli.progress import LineProgress
from dragoman.cli.streams import in_batches, read_input, write_output
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translation
from dragoman.systems import api


class Search(StrEnum):
    BEAM = "beam"
    GREEDY = "greedy"


def translate(
    model: options.Model,
    file: options.InputFile = None,
    output: options.OutputFile = None,
    source: options.Source = None,
    target: options.Target = None,
    beam: options.Beam = None,
    nbest: Annotated[int | None, typer.Option(min=1, help="Print this many candidates for each line.")] = None,
    as_json: options.Json = False,
    search: Annotated[Search, typer.Option(help="greedy is a beam of one.")] = Search.BEAM,
    precision: options.Precision = options.Precisions.AUTO,
    shortlist: options.Shortlist = None,
    batch_size: options.BatchSize = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Translate plain text: one line out for each line in."""
    if search is Search.GREEDY and (beam not in (None, 1) or nbest not in (None, 1)):
        raise DragomanError("--search greedy finds a single translation. Leave out --beam and --nbest.")
    lines = read_input(file, output, encoding)
    translator = api.load(
        model,
        source=source,
        target=target,
        precision=precision,
        shortlist=shortlist,
        device=device,
        threads=threads,
        batch_size=batch_size,
    )

    def results(bar: LineProgress) -> Iterator[list[str]]:
        for batch in in_batches(lines):
            first, progress = bar.begin(len(batch))
            found = translator.nbest(batch, nbest or 1, beam=1 if search is Search.GREEDY else beam, progress=progress)
            if as_json:
                yield [_json_line(candidates, listed=bool(nbest)) for candidates in found]
            elif nbest:
                yield [_moses_line(index, one) for index, candidates in enumerate(found, first) for one in candidates]
            else:
                yield [candidates[0].text for candidates in found]

    with LineProgress(file, output) as bar:
        write_output(results(bar), output)


def _json_line(candidates: list[Translation], *, listed: bool) -> str:
    objects: list[dict[str, Any]] = [
        {"translation": one.text, "score": round(one.score, 6), "log_probability": round(one.log_probability, 6)}
        for one in candidates
    ]
    line = json.dumps({**objects[0], "nbest": objects} if listed else objects[0], ensure_ascii=False)
    # Some readers of JSON lines take these for line ends.
    return line.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def _moses_line(index: int, candidate: Translation) -> str:
    text = candidate.text.replace("|", "&#124;")  # as Moses escapes it, so that a text cannot add a field
    return f"{index} ||| {text} ||| Neural0= {candidate.log_probability:.6f} ||| {candidate.score:.6f}"
