"""Measure how the time and the memory for a workbook and for each kind of catalogue grow with their size."""

import json
import resource
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import openpyxl

import dragoman

_CATALOGUES = {
    ".xml": ("<resources>\n", '  <string name="m{0}">{1}</string>\n', "</resources>\n"),
    ".strings": ("", '"m{0}" = "{1}";\n', ""),
    ".properties": ("", "m{0} = {1}\n", ""),
    ".yml": ("en:\n", "  m{0}: {1}\n", ""),
    ".ftl": ("", "m{0} = {1}\n", ""),
    ".resx": ("<root>\n", '  <data name="m{0}"><value>{1}</value></data>\n', "</root>\n"),
    ".ts": ("<TS><context><name>A</name>\n", "<message><source>{1}</source></message>\n", "</context></TS>\n"),
}


class Capitals(dragoman.Translator):
    """A translator that takes no time, so that only the format's is measured."""

    source = "en"
    target = "de"
    pretokenized = False

    def nbest(self, texts: Iterable[str], n: int, **_: Any) -> list[list[dragoman.Translation]]:
        return [[dragoman.Translation(text.upper(), 0, 0)] for text in texts]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        return [0.0 for _ in sources]


def write(path: Path, count: int) -> None:
    """Write a file of so many different texts."""
    texts = [f"Open the file number {number} now" for number in range(count)]
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for start in range(0, count, 10):
            workbook.active.append(texts[start : start + 10])
        workbook.save(path)
    elif path.suffix == ".xcstrings":
        path.write_text(json.dumps({"sourceLanguage": "en", "strings": {text: {} for text in texts}}))
    else:
        opening, line, closing = _CATALOGUES[path.suffix]
        path.write_text(opening + "".join(line.format(*entry) for entry in enumerate(texts)) + closing)


def measure(warm_up: Path, path: Path) -> tuple[float, float]:
    """Return the seconds of CPU time, and the MB by which the peak rises."""
    dragoman.translate_file(Capitals(), warm_up)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    started = time.process_time()
    dragoman.translate_file(Capitals(), path)
    return time.process_time() - started, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024


def main() -> None:
    print("| Format | Texts | Seconds | Seconds for a tenth | MB | MB for a tenth |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for suffix in [".xlsx", *_CATALOGUES, ".xcstrings"]:
            count = 100_000 if suffix == ".xlsx" else 50_000
            paths = {size: Path(folder, f"{size}{suffix}") for size in (10, count // 10, count)}
            list(pool.map(write, paths.values(), paths))
            warm_up, *measured = paths.values()
            tenth, whole = pool.map(measure, [warm_up] * 2, measured)
            print(f"| `{suffix}` | {count:,} | {whole[0]:.1f} | {tenth[0]:.2f} | {whole[1]:.0f} | {tenth[1]:.0f} |")


if __name__ == "__main__":
    main()
