"""`dragoman translate`"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dragoman.cli import options
from dragoman.cli.progress import LineProgress
from dragoman.cli.streams import in_batches, json_line, read_input, require_apart, write_output
from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_writer
from dragoman.core.translator import COPIES, Translation, Translator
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
    lattices: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a phrase-based model's lattices here, as JSON lines."),
    ] = None,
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
    require_apart(file, lattices)
    if lattices and output and lattices.resolve() == output.resolve():
        raise DragomanError(
            f"{output} cannot hold both the translation and the lattices. Give --lattices another name."
        )
    lines, beam = read_input(file, output, encoding), 1 if search is Search.GREEDY else beam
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

    def results(bar: LineProgress, write_lattices: Callable[[int, str], None]) -> Iterator[list[str]]:
        for batch in in_batches(lines):
            first, progress = bar.begin(len(batch))
            found = translator.nbest(batch, nbest or 1, beam=beam, progress=progress)
            for number, line in enumerate(batch, first):
                write_lattices(number, line)
            if as_json:
                yield [_json_line(candidates, listed=bool(nbest)) for candidates in found]
            elif nbest:
                yield [_moses_line(index, one) for index, candidates in enumerate(found, first) for one in candidates]
            else:
                yield [candidates[0].text for candidates in found]

    with LineProgress(file, output) as bar, _lattice_writer(translator, lattices, beam) as write_lattices:
        write_output(results(bar, write_lattices), output)


@contextmanager
def _lattice_writer(
    translator: Translator, path: Path | None, beam: int | None
) -> Iterator[Callable[[int, str], None]]:
    """Gives a function that writes the lattices of a numbered line, if any are wanted."""
    if path is None:
        yield lambda number, line: None
        return
    from dragoman.systems.phrase.translator import PhraseTranslator

    if not isinstance(translator, PhraseTranslator):
        raise DragomanError("--lattices needs a phrase-based model. Leave it out, or use --nbest.")
    with atomic_writer(path) as stream:
        yield lambda number, line: stream.writelines(
            f"{json_line({'line': number, **lattice})}\n".encode() for lattice in translator.lattices(line, beam=beam)
        )


def _json_line(candidates: list[Translation], *, listed: bool) -> str:
    objects = list(map(_json_object, candidates))
    return json_line({**objects[0], "nbest": objects} if listed else objects[0])


def _json_object(one: Translation) -> dict[str, Any]:
    facts = {"translation": one.text, "score": round(one.score, 6), "log_probability": round(one.log_probability, 6)}
    features = {name: [round(value, 6) for value in values] for name, values in one.features.items()}
    return {**facts, "features": features, "alignment": one.alignment} if features else facts


def _moses_line(index: int, candidate: Translation) -> str:
    text = candidate.text.replace("|", "&#124;")  # as Moses escapes it, so that a text cannot add a field
    features = [
        " ".join([f"{name}=", *(f"{value + 0:.7g}" for value in values)])
        for name, values in candidate.features.items()
        if name != COPIES
    ]
    values = " ".join(features) or f"Neural0= {candidate.log_probability:.6f}"
    return f"{index} ||| {text} ||| {values} ||| {candidate.score:.6f}"
