"""The time and the memory from the command to one translated sentence, by turns with another version of dragoman."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="from English to German")
    parser.add_argument("--against", type=Path, required=True, help="the `src` folder of the other version")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(describe_processor())
    print("| Model | Seconds | The other's | Ratio | Peak MB | The other's | Ratio |\n|---" + "|--:" * 6 + "|")
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as text:
        print("A man opens the door of the house.", file=text, flush=True)
        for model in options.models:
            command = [*DRAGOMAN, "translate", model, text.name, "--from=en", "--to=de"]
            rounds = [
                (measure(*command), measure(*command, PYTHONPATH=str(options.against)))
                for _ in range(options.rounds + 1)
            ]
            cells = [model]
            for figure, form in (("seconds", ".2f"), ("megabytes", ",.0f")):
                # The first round may compile kernels and pack weights.
                ours, theirs = (
                    statistics.median(getattr(costs[side], figure) for costs in rounds[1:]) for side in (0, 1)
                )
                cells += [format(ours, form), format(theirs, form), f"{ours / theirs:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
