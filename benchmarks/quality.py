"""Train for each of several times with no tuning flags, score each model, and plot BLEU against minutes."""

import argparse
import csv
import json
import tempfile
from pathlib import Path
from typing import Any

from measuring import DRAGOMAN, describe_processor, measure

RESULTS = Path(__file__).with_name("quality.csv")

Row = dict[str, Any]


def train_and_score(arguments: argparse.Namespace, minutes: float) -> Row:
    """Train a Transformer for `minutes`, and return its row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(arguments.keep or folder, f"{arguments.name}, {minutes:g} min")
        if model.exists():
            raise SystemExit(f"{model} exists, and would be resumed rather than timed. Remove it.")
        flags = [f"--from={arguments.source}", f"--to={arguments.target}", f"--minutes={minutes}", "--device=cpu"]
        flags.append("--arch=transformer")
        if arguments.pretokenized:
            flags.append("--pretokenized")
        cost = measure(*DRAGOMAN, "train", arguments.train, "--dev", arguments.dev, "-o", model, *flags)
        info = json.loads(measure(*DRAGOMAN, "info", model, "--json").output)
        dev, test = (
            json.loads(measure(*DRAGOMAN, "evaluate", model, corpus, "--json").output)
            for corpus in (arguments.dev, arguments.test)
        )
    return {
        "corpus": arguments.name,
        "minutes": f"{minutes:g}",
        "wall_minutes": f"{cost.seconds / 60:.2f}",
        "dev_bleu": f"{dev['bleu']:.2f}",
        "test_bleu": f"{test['bleu']:.2f}",
        "test_chrf": f"{test['chrf']:.2f}",
        "parameters": info["parameters"],
        "epochs": f"{info['training']['epoch']:.1f}",
        "peak_megabytes": f"{cost.megabytes:.0f}",
        "precision": info["settings"]["precision"],
        "processor": describe_processor(),
    }


def record(row: Row, path: Path) -> list[Row]:
    """Put `row` into the table at `path`, in place of an earlier run of the same kind, and return all the rows."""
    earlier = list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
    by_run = {(result["corpus"], float(result["minutes"])): result for result in [*earlier, row]}
    rows = [by_run[run] for run in sorted(by_run)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return rows


def plot(rows: list[Row], path: Path) -> None:
    """Draw each corpus's BLEU against the minutes of training."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    ticks = sorted({float(row["minutes"]) for row in rows})
    for corpus in dict.fromkeys(row["corpus"] for row in rows):
        points = [(float(row["minutes"]), float(row["test_bleu"])) for row in rows if row["corpus"] == corpus]
        if len(points) == 1 and len(ticks) > 1:
            continue  # a lone score of another corpus says nothing about the curves
        axes.plot(*zip(*points, strict=True), marker="o", label=corpus)
        for point in points:
            axes.annotate(f"{point[1]:.1f}", point, xytext=(0, 6), textcoords="offset points", ha="center", size=8)
    axes.set(xscale="log", xlabel="Minutes of training", ylabel="BLEU on the test set")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.margins(y=0.1)
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the corpus, for the table and the plot")
    for corpus in ("train", "dev", "test"):
        parser.add_argument(corpus, type=Path, help="a corpus, as `dragoman train` takes it")
    parser.add_argument("--from", dest="source", default="en")
    parser.add_argument("--to", dest="target", default="de")
    parser.add_argument("--pretokenized", action="store_true")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 3, 10])
    parser.add_argument("--results", type=Path, default=RESULTS, help="the table; the plot goes beside it")
    parser.add_argument("--keep", type=Path, help="a folder to keep the models in")
    arguments = parser.parse_args()

    for minutes in arguments.minutes:
        row = train_and_score(arguments, minutes)
        print(json.dumps(row), flush=True)
        plot(record(row, arguments.results), arguments.results.with_suffix(".png"))


if __name__ == "__main__":
    main()
