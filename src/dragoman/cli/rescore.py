"""The command `dragoman rescore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import checked_output, write_output
from dragoman.core.errors import DragomanError
from dragoman.formats.nbest import format_features

if TYPE_CHECKING:
    from dragoman.workflows.rescoring import Rescored


def rescore(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Any translator or language model, to score with.")],
    text: Annotated[Path, typer.Argument(metavar="SOURCE", help="The text that was translated.")],
    lists: Annotated[
        Path | None,
        typer.Argument(metavar="[NBEST]", help="Its n-best lists, in Moses' format; standard input if left out."),
    ] = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    with_models: options.With = None,
    source: Annotated[str | None, typer.Option("--from", help="The language of SOURCE, if not MODEL's source.")] = None,
    target: Annotated[
        str | None, typer.Option("--to", help="The language of the lists, if not MODEL's target.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="The features' weights. With --reference it is written.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A translation of SOURCE to tune the weights on.")
    ] = None,
    nbest: Annotated[int | None, typer.Option(min=1, help="Print this many of each list, with the new values.")] = None,
    precision: options.Precision = options.Precisions.AUTO,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
) -> None:
    """Rank n-best lists again with further models, and print each sentence's best."""
    destination = checked_output(output, force, text, lists, reference, weights)
    if weights and output and weights.resolve() == output.resolve():
        raise DragomanError(f"{output} cannot hold both the translation and the weights. Give --weights another name.")
    ranked_lists = dragoman.rescore(
        model,
        text,
        lists,
        with_models=with_models or (),
        source=source,
        target=target,
        weights=weights,
        reference=reference,
        force=force,
        precision=precision,
        threads=threads,
        encoding=encoding,
    )
    write_output(
        (map(_moses_line, ranked[:nbest]) if nbest else [ranked[0].text] for ranked in ranked_lists), destination
    )


def _moses_line(candidate: "Rescored") -> str:
    entry = candidate.entry
    features = f"{entry.features} {format_features(candidate.features.items())}".lstrip()
    return f"{entry.sentence} ||| {entry.text} ||| {features} ||| {candidate.score:.6f}"
