"""The time and the memory of `dragoman translate`, for a text and for ten times as much."""

import argparse
import random
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags are passed to the command.")
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--lines", type=int, default=3000, help="of the shorter text")
    options, flags = parser.parse_known_args()

    # Different lines, since a repeated one is translated once; shuffled, so that both texts are alike.
    lines = random.Random(0).sample(sorted(set(read_lines(options.text))), 10 * options.lines)
    print(describe_processor(), "| Lines | Seconds | After starting | Peak MB |", "|---|---|---|---|", sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        costs = {}
        for count in (0, 0, options.lines, 10 * options.lines):  # the first run may compile
            Path(scratch, "in").write_text("".join(f"{line}\n" for line in lines[:count]), encoding="utf-8")
            costs[count] = measure(*DRAGOMAN, "translate", options.model, Path(scratch, "in"), *flags)
    for count, cost in costs.items():
        print(f"| {count:,} | {cost.seconds:.1f} | {cost.seconds - costs[0].seconds:.1f} | {cost.megabytes:,.0f} |")


if __name__ == "__main__":
    main()
