"""Ranking another system's n-best lists again."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dragoman.api.arguments import PRECISIONS, require_choice
from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError, require
from dragoman.core.outputs import OutputFile
from dragoman.engines.base import LoadOptions
from dragoman.engines.registry import resolve
from dragoman.formats.lines import TextArgument, open_text
from dragoman.formats.nbest import read_nbest
from dragoman.runtime.hardware import Hardware
from dragoman.workflows.rescoring import Reranker, Rescored, ScoredList


def rescore(
    model: StrPath,
    sources: TextArgument,
    nbest_lists: TextArgument,
    *,
    with_models: Sequence[StrPath] = (),
    source: str | None = None,
    target: str | None = None,
    weights: StrPath | None = None,
    reference: TextArgument = None,
    force: bool = False,
    precision: str = "auto",
    threads: int | None = None,
    encoding: str | None = None,
) -> Iterator[list[Rescored]]:
    """Rank n-best lists in Moses' format again, with the features of `model` and `with_models`.

    Each text is a file or its lines. One list comes for each line of `sources`, the best first.
    `weights` is a JSON file of the features' weights. With a `reference` translation they are tuned, and it is written.
    """
    require_choice("--precision", precision, PRECISIONS)
    require(weights or reference is None, "--reference tunes the weights. Name a file for them with --weights.")
    source_text = open_text(sources, encoding)
    nbest_text = open_text(nbest_lists, encoding)
    source_lines = list(source_text.lines)
    weights_output = None
    references = []
    if weights and reference is not None:
        reference_text = open_text(reference, encoding)
        references = list(reference_text.lines)
        weights_output = OutputFile(Path(weights), force)
        weights_output.check([source_text.path, nbest_text.path, reference_text.path])
        if len(references) != len(source_lines):
            raise DragomanError(
                f"{source_text.name} has {len(source_lines):,} lines, and {reference_text.name} {len(references):,}. "
                "Give a line for each."
            )
    options = LoadOptions(Hardware.choose(threads), source, target, precision)
    reranker = Reranker.open(list(map(resolve, [model, *with_models])), options)
    scored: Iterable[ScoredList] = reranker.score(source_lines, read_nbest(*nbest_text[:2], len(source_lines)))
    if weights_output:
        scored = list(scored)
        weights_output.write(json.dumps(reranker.tune(scored, references), indent=2).encode())
    return reranker.rank(scored, Path(weights) if weights else None)
