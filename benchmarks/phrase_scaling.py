"""What training a phrase-based system costs for each word of a corpus, on corpora of different sizes."""

import argparse
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pair", type=Path, nargs=2, action="append", required=True, help="tokenised; may be repeated")
    arguments = parser.parse_args()

    train = [*DRAGOMAN, "train", "--from=source", "--to=target", "--arch=phrase", "--pretokenized"]

    print(describe_processor())
    print("| Corpus | Words | Tuned | Seconds | MB | µs a word | Bytes a word |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for number, pair in enumerate(arguments.pair):
            words = sum(len(line.split()) for side in pair for line in read_lines(side))
            for tuned, options in (("no", ["--set=tuning_rounds=0"]), ("yes", [])):
                cost = measure(*train, "--pair", *pair, *options, "-o", Path(work, f"{number}{tuned}"))
                totals = f"{words:,} | {tuned} | {cost.seconds:.1f} | {cost.megabytes:.0f}"
                per_word = f"{cost.seconds * 1e6 / words:.1f} | {cost.megabytes * 1e6 / words:.0f}"
                print(f"| {pair[0].parent.name} | {totals} | {per_word} |", flush=True)


if __name__ == "__main__":
    main()
