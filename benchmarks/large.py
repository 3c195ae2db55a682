"""How the time to prepare a corpus, and the memory to train on it, grow with its size."""

import argparse
import json
import random
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.api.arguments import read_pairs


def write_corpus(pairs, count, prefix):
    """Write `count` pairs, each made by joining two of `pairs`, so that hardly any two are the same."""
    rng = random.Random(0)
    english = prefix.with_suffix(".en")
    german = prefix.with_suffix(".de")
    with english.open("w", encoding="utf-8") as sources, german.open("w", encoding="utf-8") as targets:
        for index in range(count):
            first_source, first_target = pairs[index % len(pairs)]
            second_source, second_target = rng.choice(pairs)
            sources.write(f"{first_source} {second_source}\n")
            targets.write(f"{first_target} {second_target}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="in English and German")
    parser.add_argument("--pairs", type=int, nargs="+", default=[300_000, 1_000_000, 3_000_000])
    parser.add_argument("--steps", default="300")
    parser.add_argument("--threads", default="1")
    arguments = parser.parse_args()
    pairs = read_pairs(arguments.corpus, "en", "de")
    flags = ["--from=en", "--to=de", "--steps", arguments.steps, "--threads", arguments.threads]

    print(describe_processor())
    for count in arguments.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch, "train")
            model = Path(scratch, "model")
            write_corpus(pairs, count, corpus)
            cost = measure(*DRAGOMAN, "train", corpus, *flags, "-o", model)
            first_report = json.loads((model / "log.jsonl").read_text().splitlines()[0])
            text_mb = sum(path.stat().st_size for path in Path(scratch).glob("train.*")) / 1e6
            encoded_mb = sum(path.stat().st_size for path in model.glob("encoded/*")) / 1e6
        seconds = first_report["seconds"] - first_report["tokens"] / first_report["tokens_per_second"]
        print(
            f"{count:,} pairs, {text_mb:,.0f} MB: first step after {seconds:.0f} s, "
            f"{1e6 * seconds / count:.0f} µs a pair; {encoded_mb:,.0f} MB encoded; peak {cost.megabytes:,.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
