"""`dragoman bpe learn`, `apply` and `undo`"""

from collections import Counter
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.cli.streams import checked_output, read_input, write_output
from dragoman.text.bpe import Codes, mark_pieces, parse_vocabulary, unmark_pieces
from dragoman.text.bpe_learning import MAX_MERGES, learn_codes

app = typer.Typer(no_args_is_help=True, help="Byte-pair encoding by itself, in subword-nmt's formats.")


@app.command()
def learn(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Tokenised text, of one language or more.")],
    merges: Annotated[int, typer.Option(min=0, max=MAX_MERGES, help="How many merges to learn.")],
    output: options.OutputFile = None,
    force: options.Force = False,
    min_frequency: Annotated[int, typer.Option(min=1, help="Stop when no pair is this frequent.")] = 2,
    encoding: options.Encoding = None,
) -> None:
    """Learn merges jointly from all the files."""
    destination = checked_output(output, force, *files)
    lines = (line for file in files for line in read_input(file, encoding))
    counts = Counter(chain.from_iterable(line.split(" ") for line in lines))
    del counts[""]
    write_output([learn_codes(counts, merges, min_frequency).lines()], destination)


@app.command()
def apply(
    codes_file: Annotated[Path, typer.Argument(metavar="CODES", help="Merges, of version 0.1 or 0.2.")],
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    vocabulary: Annotated[Path | None, typer.Option(help="Lines of a subword and its count.")] = None,
    vocabulary_threshold: Annotated[int, typer.Option(help="Split subwords that it counts less often.")] = 1,
    encoding: options.Encoding = None,
) -> None:
    """Split words into subwords, all but the last of each ending in @@."""
    destination = checked_output(output, force, codes_file, file, vocabulary)
    codes = Codes.parse(read_input(codes_file, None), str(codes_file))
    known = None
    if vocabulary:
        known = parse_vocabulary(read_input(vocabulary, None), str(vocabulary), vocabulary_threshold)

    @lru_cache(2**18)
    def segment(word: str) -> str:
        pieces = codes.split(word)
        return mark_pieces(pieces if known is None else codes.restrict(pieces, known))

    lines = read_input(file, encoding)
    write_output(([" ".join([word and segment(word) for word in line.split(" ")])] for line in lines), destination)


@app.command()
def undo(
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    encoding: options.Encoding = None,
) -> None:
    """Join subwords into words again."""
    destination = checked_output(output, force, file)
    write_output(([unmark_pieces(line)] for line in read_input(file, encoding)), destination)
