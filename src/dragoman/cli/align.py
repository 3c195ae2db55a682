"""The command `dragoman align`."""

from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.streams import checked_output, json_line, write_output

_LINES_PER_WRITE = 1000


class Method(StrEnum):
    """These are the choices of `--symmetrize`."""

    GROW_DIAG_FINAL_AND = "grow-diag-final-and"
    GROW_DIAG_FINAL = "grow-diag-final"
    GROW_DIAG = "grow-diag"
    INTERSECTION = "intersection"
    UNION = "union"
    FORWARD = "forward"
    REVERSE = "reverse"


def align(
    source: options.SourceLanguage,
    target: options.TargetLanguage,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    pretokenized: options.Pretokenized = False,
    method: Annotated[
        Method, typer.Option("--symmetrize", case_sensitive=False, help="How the two directions are joined.")
    ] = Method.GROW_DIAG_FINAL_AND,
    as_json: Annotated[bool, typer.Option("--json", help="Print each pair's tokens, and links between those.")] = False,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
) -> None:
    """Print a line for each pair, with a link `i-j` wherever source word i and target word j correspond."""
    corpus = options.corpus_paths(corpora, pair)
    side_files = (
        path.with_name(f"{path.name}.{language}")
        for path in corpora or ()
        if path.name
        for language in (source, target)
    )
    destination = checked_output(output, force, *(corpora or ()), *(pair or ()), *side_files)
    aligned_pairs = dragoman.align_words(
        corpus,
        source=source,
        target=target,
        symmetrize=method.value,
        pretokenized=pretokenized,
        seed=seed,
        threads=threads,
        encoding=encoding,
    )
    if as_json:
        lines = (
            json_line({"source": aligned.tokens[0], "target": aligned.tokens[1], "links": aligned.links})
            for aligned in aligned_pairs
        )
    else:
        lines = (" ".join([f"{i}-{j}" for i, j in aligned.word_links]) for aligned in aligned_pairs)
    batches = iter(lambda: list(islice(lines, _LINES_PER_WRITE)), [])
    write_output(batches, destination)
