"""`dragoman rescore`"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.cli.streams import checked_output, read_input, write_output
from dragoman.core.errors import DragomanError
from dragoman.systems import api


def rescore(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Any translator or language model, to score with.")],
    text: Annotated[Path, typer.Argument(metavar="SOURCE", help="The text that was translated.")],
    lists: Annotated[
        Path | None,
        typer.Argument(metavar="[NBEST]", help="Its n-best lists, in Moses' format; standard input if left out."),
    ] = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    others: options.With = None,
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
    if reference and not weights:
        raise DragomanError("--reference tunes the weights. Name a file for them with --weights.")
    destination = checked_output(output, force, text, lists, reference, weights)
    weights_file = checked_output(weights, force, text, lists, reference) if reference else None
    if weights and output and weights.resolve() == output.resolve():
        raise DragomanError(f"{output} cannot hold both the translation and the weights. Give --weights another name.")

    from dragoman.formats.lines import read_lines
    from dragoman.formats.nbest import read_nbest, write_features
    from dragoman.systems.hybrid.rescoring import Rescorer, Weighed, read_weights, unescaped
    from dragoman.systems.hybrid.tuning import usual_weights
    from dragoman.systems.phrase.model import by_name, in_a_row

    sources, references = read_lines(text, encoding), read_lines(reference, encoding) if reference else None
    if references is not None and len(references) != len(sources):
        raise DragomanError(
            f"{text} has {len(sources):,} lines, and {reference} {len(references):,}. Give a line for each."
        )
    rescorer = Rescorer.open([model, *(others or ())], source, target, precision, api.choose_threads(threads))
    candidates = read_nbest(read_input(lists, encoding), str(lists or "standard input"), len(sources))
    weighed: Iterable[Weighed] = rescorer.weigh(sources, candidates)
    neutral = rescorer.neutral_weights()
    if weights_file and references is not None:
        weighed = list(weighed)
        weights_file.write(json.dumps(rescorer.tune(weighed, references), indent=2).encode())
    tuned = in_a_row(read_weights(weights, neutral)) if weights else None

    def lines(own: Weighed) -> Iterator[str]:
        totals = own.values @ (usual_weights(neutral, own.values.T) if tuned is None else tuned)
        for at in (-totals).argsort(kind="stable")[: nbest or 1]:
            one, values = own.candidates[at], write_features(by_name(neutral, own.values[at].tolist()).items())
            listed = f"{one.sentence} ||| {one.text} ||| {f'{one.features} {values}'.lstrip()} ||| {totals[at]:.6f}"
            yield listed if nbest else unescaped(one.text, own.source)

    write_output(map(lines, weighed), destination)
