"""Alignment error rate and time on the Hansards, as whole commands, beside eflomal."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import DRAGOMAN, describe_processor, measure

from dragoman.align.aligner import Directions
from dragoman.align.gibbs import UNLINKED
from dragoman.align.symmetry import symmetrize
from dragoman.core.ragged import Ragged
from dragoman.formats.lines import read_bytes, read_lines

METHODS = ("grow-diag-final-and", "intersection")
DEVELOPMENT = 147  # the first gold pairs, on which the aligner's constants were chosen


def parse(line: str, mark: str = "-") -> set[tuple[int, int]]:
    return {tuple(map(int, link.split(mark))) for link in line.split() if mark in link}


def error_rate(found: list[set], gold: list[str]) -> float:
    """Och and Ney's, in percent. In `gold`, `i-j` is sure and `i?j` is possible."""
    agreed = sizes = 0
    for links, line in zip(found, gold, strict=True):
        sure = parse(line)
        agreed += len(links & sure) + len(links & (sure | parse(line, "?")))
        sizes += len(links) + len(sure)
    return 100 * (1 - agreed / sizes)


def one_direction(links: list[str], sentences: list[str], made: int) -> Ragged:
    rows = [np.full(len(sentence.split()), UNLINKED) for sentence in sentences]
    for row, line in zip(rows, links, strict=False):
        for link in parse(line):
            row[link[made]] = link[1 - made]
    return Ragged.from_rows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train.en.gz, gold.align.gz and the rest")
    parser.add_argument("--eflomal", type=Path, required=True, help="its eflomal-align")
    arguments = parser.parse_args()
    gold = read_lines(arguments.data / "gold.align.gz")

    print(describe_processor())
    print(f"| Aligner | Seconds | MB | {' | '.join(f'{method}: all, held out' for method in METHODS)} |")
    print("|---|---|---|---|---|")

    def report(name, cost, alignments) -> None:
        rates = (
            f"{error_rate(found, gold):.2f}, {error_rate(found[DEVELOPMENT:], gold[DEVELOPMENT:]):.2f}"
            for found in alignments
        )
        print(f"| {name} | {cost.seconds:.1f} | {cost.megabytes:.0f} | {' | '.join(rates)} |", flush=True)

    with tempfile.TemporaryDirectory() as name:
        english, french, first, second = (Path(name, file) for file in ("en", "fr", "first", "second"))
        for path, suffix in ((english, "en"), (french, "fr-ascii")):
            path.write_bytes(b"".join(read_bytes(arguments.data / f"{part}.{suffix}.gz") for part in ("gold", "train")))

        ours = (*DRAGOMAN, "align", "--from=en", "--to=fr", "--pretokenized", "--pair")
        measure(*ours, *(arguments.data / f"gold.{suffix}.gz" for suffix in ("en", "fr-ascii")))  # compiles
        runs = list(zip(METHODS, (first, second), strict=True))
        costs = [measure(*ours, english, french, "--symmetrize", method, "-o", path) for method, path in runs]
        report("dragoman", costs[0], [list(map(parse, read_lines(path)[: len(gold)])) for _, path in runs])

        cost = measure(arguments.eflomal, "-s", english, "-t", french, "-f", first, "-r", second, "--overwrite")
        forward = one_direction(read_lines(first), read_lines(french)[: len(gold)], 1)
        reverse = one_direction(read_lines(second), read_lines(english)[: len(gold)], 0)
        joined = (symmetrize(Directions(forward, reverse), method) for method in METHODS)
        report("eflomal", cost, [[set(map(tuple, links.tolist())) for links in own] for own in joined])


if __name__ == "__main__":
    main()
