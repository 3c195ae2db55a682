"""Decoding speed and model score beside Moses, which is given the export of the same model."""

import argparse
import json
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines


def run(command: list[object], lines: list[str], folder: Path, repeats: int) -> tuple[float, float, float, list[str]]:
    """The seconds until a first line is answered; the fewest for all `lines` after that; peak MB; the output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    started, times = time.perf_counter(), []
    with subprocess.Popen(list(map(str, command)), cwd=folder, encoding="utf-8", **pipes) as process:
        for batch in (lines[:1], *[lines] * repeats):
            feed = {"file": process.stdin, "sep": "\n", "flush": True}
            threading.Thread(target=print, args=batch, kwargs=feed).start()
            output = [process.stdout.readline() for _ in batch]
            times.append(time.perf_counter() - started)
            started = time.perf_counter()
        process.stdin.close()
        _, _, usage = os.wait4(process.pid, 0)
    return times[0], min(times[1:]), usage.ru_maxrss * 1024 / 1e6, output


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
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name, "moses"), arguments.model.resolve()
        measure(*DRAGOMAN, "export", model, "--format=moses", "-o", folder)
        # With slots in place of numbers, as ours has them.
        measure(*DRAGOMAN, "tokenize", model, arguments.text, "-o", folder / "tokens")
        texts, tokens, reference = read_lines(arguments.text), read_lines(folder / "tokens"), None

        def report(
            decoder: str, threads: int, loading: float, seconds: float, memory: float, scores: list[float]
        ) -> None:
            nonlocal reference
            reference = np.array(scores) if reference is None else reference
            speed, gains = sum(len(line.split()) for line in tokens) / seconds, np.array(scores) - reference
            quality = f"{np.mean(scores):.4f} | {(gains > 0.002).sum()}, {(gains < -0.002).sum()}"
            print(f"| {decoder} | {threads} | {loading:.1f} | {speed:,.0f} | {memory:.0f} | {quality} |", flush=True)

        search = ["-search-algorithm", 1, "-cube-pruning-pop-limit", arguments.pop_limit, "-output-hypo-score"]
        for binary in arguments.moses:
            *costs, output = run(
                [binary.resolve(), "-f", "moses.ini", "-v", 0, "-threads", 1, *search], tokens, folder, 2
            )
            report(binary.name, 1, *costs, [float(line.split()[0]) for line in output])
        for threads in (1, 2):
            command = [*DRAGOMAN, "translate", model, "--threads", threads]
            scores = [json.loads(line)["score"] for line in run([*command, "--json"], texts, folder, 1)[-1]]
            report("dragoman", threads, *run(command, texts, folder, 10)[:-1], scores)


if __name__ == "__main__":
    main()
