"""The command `dragoman compare`."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.progress import share_progress
from dragoman.cli.streams import write_output

if TYPE_CHECKING:
    from dragoman.metrics.significance import Estimate


class Method(StrEnum):
    """These are the choices of `--method`."""

    BOOTSTRAP = "bootstrap"
    RANDOMIZATION = "randomization"


def compare(
    systems: Annotated[
        list[str],
        typer.Argument(metavar="SYSTEM...", help="Models, or files of their translations. The first is the baseline."),
    ],
    corpus: Annotated[Path | None, typer.Option("--corpus", metavar="CORPUS", help=options.CORPUS_HELP)] = None,
    pair: options.Pair = None,
    source: options.Source = None,
    target: options.Target = None,
    method: Annotated[Method, typer.Option(case_sensitive=False, help="The paired test.")] = Method.BOOTSTRAP,
    pretokenized: options.Pretokenized = False,
    as_json: options.Json = False,
    precision: options.Precision = options.Precisions.AUTO,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Test whether systems differ from a baseline in BLEU and chrF by more than chance."""
    with share_progress() as progress:
        rows, signature = dragoman.compare(
            systems,
            options.corpus_paths([corpus] if corpus else None, pair),
            source=source,
            target=target,
            method=method.value,
            pretokenized=pretokenized,
            precision=precision,
            threads=threads,
            device=device,
            encoding=encoding,
            progress=progress,
        )
    paths = list(map(Path, systems))
    if as_json:
        listed = [{"system": str(path), **row} for path, row in zip(paths, rows, strict=True)]
        write_output([[json.dumps({"systems": listed, "signature": signature}, default=dataclasses.asdict)]])
    else:
        write_output([[*_table(paths, rows), signature]])


def _table(systems: Sequence[Path], rows: Sequence[dict[str, "Estimate"]]) -> Iterator[str]:
    yield f"{'BLEU':>6}{'p':>16}{'chrF':>9}{'p':>16}   System"
    for path, row in zip(systems, rows, strict=True):
        cells = []
        for estimate in row.values():
            p_value = "" if estimate.p_value is None else f"{estimate.p_value:.4f}"
            cells.append(f"{estimate.score:6.2f} ± {estimate.margin:5.2f}  {p_value:>6}")
        yield "   ".join([*cells, str(path)])
