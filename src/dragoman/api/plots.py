"""Pictures of a model, as PNG or SVG. `force` replaces a file that somebody may have edited."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from dragoman.api.arguments import as_paths
from dragoman.api.translation import load
from dragoman.core.corpus import StrPath
from dragoman.core.outputs import OutputFile
from dragoman.engines.registry import network_of, resolve
from dragoman.plots.canvas import picture_format
from dragoman.plots.curves import FIELDS, draw_curves
from dragoman.plots.heat_map import draw_attention
from dragoman.plots.orders import draw_weights_by_order
from dragoman.training.progress import LOG, read_log


def plot_attention(
    model: StrPath,
    text: str,
    output: StrPath,
    *,
    source: str | None = None,
    target: str | None = None,
    beam: int | None = None,
    with_models: Sequence[StrPath] = (),
    device: str | None = None,
    force: bool = False,
) -> None:
    """Draw a heat map of the source words that a neural translator attends to for each word that it writes."""
    with _replacing_picture(output, force) as path:
        translator = load(network_of(model).path, source=source, target=target, device=device, with_models=with_models)
        sentences = translator.attention(text, beam=beam)
        draw_attention([(sentence.sources, sentence.targets, sentence.weights) for sentence in sentences], path)


def plot_curves(models: StrPath | Sequence[StrPath], output: StrPath, *, force: bool = False) -> None:
    """Draw the learning curves of model folders, finished or not. One without a log gives those of its parts."""
    with _replacing_picture(output, force) as path:
        folders = []
        for model in as_paths(models):
            parts = [] if (model / LOG).exists() else sorted(log.parent for log in model.glob(f"*/{LOG}"))
            folders += parts or [model]
        draw_curves({str(folder): read_log(folder, FIELDS) for folder in folders}, path)


def plot_weights(model: StrPath, output: StrPath, *, force: bool = False) -> None:
    """Draw the tuned weights of the n-gram model and the recurrent one, by the length of the n-gram that matched."""
    with _replacing_picture(output, force) as path:
        resolved = resolve(model)
        draw_weights_by_order(*resolved.engine.weights_by_order(resolved), path)


def _replacing_picture(output: StrPath, force: bool) -> AbstractContextManager[Path]:
    picture_format(Path(output))
    return OutputFile(Path(output), force).replacing()
