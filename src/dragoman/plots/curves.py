"""Learning curves, from the entries of training logs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.lines import Line2D

from dragoman.plots.canvas import canvas

Log = Sequence[Mapping[str, float]]

# The name of each panel, and the fields that it shows.
_PANELS = {
    "Loss for each token: development, and training (faint)": ("dev_loss", "loss"),
    "Development accuracy": ("dev_accuracy",),
    "Development BLEU in tuning": ("dev_bleu",),
    "Expected BLEU: development, and training (faint)": ("dev_expected_bleu", "expected_bleu"),
}
_STYLES: list[dict[str, Any]] = [{"marker": "."}, {"alpha": 0.35, "linewidth": 1}]
FIELDS = [field for fields in _PANELS.values() for field in fields]


def draw_curves(logs: Mapping[str, Log], path: Path) -> None:
    """Draw learning curves against minutes, with a colour for each log, in the panels that some log has values for."""
    logged = {field for log in logs.values() for entry in log for field in entry}
    panels = {title: fields for title, fields in _PANELS.items() if logged.intersection(fields)}
    with canvas(path, (6 * len(panels), 4), logs) as figure:
        for position, (title, fields) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), position)
            lines: dict[str, Line2D] = {}
            for number, (name, log) in enumerate(logs.items()):
                for field, style in zip(fields, _STYLES, strict=False):
                    if points := [(entry["seconds"] / 60, entry[field]) for entry in log if field in entry]:
                        minutes, values = zip(*points, strict=True)
                        (line,) = axes.plot(minutes, values, f"C{number}", **style)
                        lines.setdefault(name, line)
            axes.set(title=title, xlabel="Minutes")
            axes.grid(alpha=0.3)
            axes.legend(lines.values(), lines.keys())
