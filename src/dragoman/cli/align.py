"""`dragoman align`"""

from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.cli.streams import checked_output, json_line, write_output
from dragoman.systems import api

_LINES_AT_ONCE = 1000


class Method(StrEnum):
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
    from dragoman.systems.alignment import align_pairs

    threads = api.choose_threads(threads)
    read = api.read_named_corpora(options.corpus_paths(corpora, pair), source, target, encoding)
    destination = checked_output(output, force, *(file for corpus in read for file in corpus.files))
    aligned = align_pairs(api.all_pairs(read), method.value, pretokenized=pretokenized, seed=seed, threads=threads)
    if as_json:
        lines = (
            json_line(dict(zip(("source", "target", "links"), (*one.tokens, one.links), strict=True)))
            for one in aligned
        )
    else:
        lines = (" ".join([f"{i}-{j}" for i, j in one.word_links]) for one in aligned)
    write_output(iter(lambda: list(islice(lines, _LINES_AT_ONCE)), []), destination)
