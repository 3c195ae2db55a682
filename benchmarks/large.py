"""How the time to prepare a corpus, and the memory to train on it, grow with its size."""

import argparse
import json
import random
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.api.arguments import read_pairs


def write_variations(pairs, count, prefix):
    """Each is one pair followed by another, so that hardly any two are the same."""
    rng = random.Random(0)
    english, german = prefix.with_suffix(".en"), prefix.with_suffix(".de")
    with english.open("w", encoding="utf-8") as sources, german.open("w", encoding="utf-8") as targets:
        for number in range(count):
            for file, first, second in zip(
                (sources, targets), pairs[number % len(pairs)], rng.choice(pairs), strict=True
            ):
                file.write(f"{first} {second}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="in English and German")
    parser.add_argument("--pairs", type=int, nargs="+", default=[300_000, 1_000_000, 3_000_000])
    parser.add_argument("--steps", default="300")
    parser.add_argument("--threads", default="1")
    arguments = parser.parse_args()
    pairs = read_pairs(arguments.corpus, "en", "de")
    print(describe_processor())
    for count in arguments.pairs:
        with tempfile.TemporaryDirectory() as folder:
            write_variations(pairs, count, corpus := Path(folder, "train"))
            flags = "--from=en", "--to=de", "--steps", arguments.steps, "--threads", arguments.threads
            cost = measure(*DRAGOMAN, "train", corpus, *flags, "-o", model := Path(folder, "model"))
            first = json.loads((model / "log.jsonl").read_text().splitlines()[0])
            seconds = first["seconds"] - first["tokens"] / first["tokens_per_second"]
            text, encoded = (
                sum(path.stat().st_size for path in Path(folder).glob(own)) / 1e6
                for own in ("train.*", "model/encoded/*")
            )
            print(
                f"{count:,} pairs, {text:,.0f} MB: first step after {seconds:.0f} s, "
                f"{1e6 * seconds / count:.0f} µs a pair; {encoded:,.0f} MB encoded; peak {cost.megabytes:,.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
