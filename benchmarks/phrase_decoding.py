"""Decoding speed and model score beside Moses, which is given the export of the same model."""

import argparse
import json
import os
import tempfile
import threading
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple

import numpy as np
from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines

SCORE_TOLERANCE = 0.002


class Decoding(NamedTuple):
    """What a decoder took, and what it wrote."""

    loading_seconds: float
    """The time until a first line was answered."""
    seconds: float
    """The shortest time for all the lines after that."""
    megabytes: float
    output: list[str]


def decode(command: list[object], lines: list[str], folder: Path, repeats: int) -> Decoding:
    """Start a decoder in `folder`, and pipe one line through it and then all of them, `repeats` times."""
    times = []
    started = time.perf_counter()
    words = list(map(str, command))
    with Popen(words, cwd=folder, encoding="utf-8", stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:
        assert process.stdin and process.stdout
        for batch in [lines[:1]] + [lines] * repeats:
            # A thread writes, since both pipes could fill up otherwise.
            threading.Thread(
                target=print, args=batch, kwargs={"file": process.stdin, "sep": "\n", "flush": True}
            ).start()
            output = [process.stdout.readline() for _ in batch]
            times.append(time.perf_counter() - started)
            started = time.perf_counter()
        process.stdin.close()
        _, _, usage = os.wait4(process.pid, 0)
    return Decoding(times[0], min(times[1:]), usage.ru_maxrss * 1024 / 1e6, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a phrase-based model, trained with --pretokenized")
    parser.add_argument("text", type=Path, help="tokenised text")
    parser.add_argument("--moses", type=Path, nargs="+", required=True, help="its executable, and perhaps moses2's")
    parser.add_argument("--pop-limit", type=int, default=400)
    arguments = parser.parse_args()

    print(describe_processor())
    print("| Decoder | Threads | Loading, s | Words/s | MB | Mean score | Lines better, worse than Moses |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "moses")
        model = arguments.model.resolve()
        measure(*DRAGOMAN, "export", model, "--format=moses", "-o", folder)
        # Moses gets placeholders for numbers, as dragoman's decoder does.
        measure(*DRAGOMAN, "tokenize", model, arguments.text, "-o", folder / "tokens")
        texts = read_lines(arguments.text)
        tokenized = read_lines(folder / "tokens")
        word_count = sum(len(line.split()) for line in tokenized)
        scores_by_row = []

        def print_row(decoder: str, threads: int, decoding: Decoding, scores: list[float]) -> None:
            scores_by_row.append(np.array(scores))
            gains = scores_by_row[-1] - scores_by_row[0]
            costs = f"{decoding.loading_seconds:.1f} | {word_count / decoding.seconds:,.0f} | {decoding.megabytes:.0f}"
            quality = f"{np.mean(scores):.4f} | {(gains > SCORE_TOLERANCE).sum()}, {(gains < -SCORE_TOLERANCE).sum()}"
            print(f"| {decoder} | {threads} | {costs} | {quality} |", flush=True)

        search = ["-search-algorithm", 1, "-cube-pruning-pop-limit", arguments.pop_limit, "-output-hypo-score"]
        for binary in arguments.moses:
            command = [binary.resolve(), "-f", "moses.ini", "-v", 0, "-threads", 1, *search]
            decoding = decode(command, tokenized, folder, repeats=2)
            print_row(binary.name, 1, decoding, [float(line.split()[0]) for line in decoding.output])
        for threads in (1, 2):
            command = [*DRAGOMAN, "translate", model, "--threads", threads]
            records = decode([*command, "--json"], texts, folder, repeats=1).output
            scores = [json.loads(record)["score"] for record in records]
            print_row("dragoman", threads, decode(command, texts, folder, repeats=10), scores)


if __name__ == "__main__":
    main()
