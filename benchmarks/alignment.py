"""Alignment error rate and time on the Hansards, as whole commands, beside eflomal."""

import argparse
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, Cost, describe_processor, measure

from dragoman.align.aligner import DirectionalAlignments
from dragoman.align.gibbs import UNLINKED
from dragoman.align.symmetrization import Symmetrization, symmetrize
from dragoman.core.ragged import Ragged
from dragoman.formats.lines import read_bytes, read_lines

METHODS: tuple[Symmetrization, ...] = ("grow-diag-final-and", "intersection")
DEV_PAIRS = 147  # the first gold pairs, on which the aligner's constants were chosen

Links = set[tuple[int, ...]]


def parse_links(line: str, separator: str = "-") -> Links:
    """Return the links of a line such as `0-1 1?0` that are written with `separator`."""
    return {tuple(map(int, link.split(separator))) for link in line.split() if separator in link}


def alignment_error_rate(alignments: list[Links], gold: list[str]) -> float:
    """Return the AER (Och and Ney 2003) in percent. In `gold`, `i-j` is sure and `i?j` is possible."""
    matches = 0
    total = 0
    for links, line in zip(alignments, gold, strict=True):
        sure = parse_links(line)
        possible = sure | parse_links(line, "?")
        matches += len(links & sure) + len(links & possible)
        total += len(links) + len(sure)
    return 100 * (1 - matches / total)


def directional_alignment(lines: list[str], sentences: list[str], side: int) -> Ragged:
    """Return the position that each word of `sentences` is linked to. They are on `side` of each link, 0 or 1."""
    rows = [[UNLINKED] * len(sentence.split()) for sentence in sentences]
    for row, line in zip(rows, lines, strict=False):
        for link in parse_links(line):
            row[link[side]] = link[1 - side]
    return Ragged.from_rows(rows)


def print_row(aligner: str, cost: Cost, alignments_by_method: list[list[Links]], gold: list[str]) -> None:
    """Print an aligner's cost, and its error rates on all gold pairs and on the held-out ones."""
    rates = []
    for alignments in alignments_by_method:
        overall = alignment_error_rate(alignments, gold)
        held_out = alignment_error_rate(alignments[DEV_PAIRS:], gold[DEV_PAIRS:])
        rates.append(f"{overall:.2f}, {held_out:.2f}")
    print(f"| {aligner} | {cost.seconds:.1f} | {cost.megabytes:.0f} | {' | '.join(rates)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train.en.gz, gold.align.gz and the rest")
    parser.add_argument("--eflomal", type=Path, required=True, help="its eflomal-align")
    arguments = parser.parse_args()
    gold = read_lines(arguments.data / "gold.align.gz")

    print(describe_processor())
    print(f"| Aligner | Seconds | MB | {' | '.join(f'{method}: all, held out' for method in METHODS)} |")
    print("|---|---|---|---|---|")

    with tempfile.TemporaryDirectory() as scratch:
        english = Path(scratch, "en")
        french = Path(scratch, "fr")
        for path, suffix in ((english, "en"), (french, "fr-ascii")):
            path.write_bytes(b"".join(read_bytes(arguments.data / f"{part}.{suffix}.gz") for part in ("gold", "train")))

        align = (*DRAGOMAN, "align", "--from=en", "--to=fr", "--pretokenized", "--pair")
        measure(*align, arguments.data / "gold.en.gz", arguments.data / "gold.fr-ascii.gz")  # compiles the kernels
        costs = []
        alignments_by_method = []
        for method in METHODS:
            output = Path(scratch, method)
            costs.append(measure(*align, english, french, "--symmetrize", method, "-o", output))
            alignments_by_method.append([parse_links(line) for line in read_lines(output)[: len(gold)]])
        print_row("dragoman", costs[0], alignments_by_method, gold)

        forward_file = Path(scratch, "forward")
        reverse_file = Path(scratch, "reverse")
        outputs = ["-f", forward_file, "-r", reverse_file, "--overwrite"]
        cost = measure(arguments.eflomal, "-s", english, "-t", french, *outputs)
        forward = directional_alignment(read_lines(forward_file), read_lines(french)[: len(gold)], side=1)
        reverse = directional_alignment(read_lines(reverse_file), read_lines(english)[: len(gold)], side=0)
        alignments_by_method = []
        for method in METHODS:
            symmetrized = symmetrize(DirectionalAlignments(forward, reverse), method)
            alignments_by_method.append([set(map(tuple, links.tolist())) for links in symmetrized])
        print_row("eflomal", cost, alignments_by_method, gold)


if __name__ == "__main__":
    main()
