"""`dragoman plot attention`, `curves` and `weights`"""

from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.outputs import OutputFile
from dragoman.systems import api

app = typer.Typer(no_args_is_help=True, help="Pictures of a model, as PNG or SVG.")

Picture = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A file that ends in .png or .svg.")]


@app.command()
def attention(
    model: options.Model,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A sentence to translate.")],
    output: Picture,
    force: options.Force = False,
    source: options.Source = None,
    target: options.Target = None,
    beam: options.Beam = None,
    others: options.With = None,
    device: options.Device = None,
) -> None:
    """Draw a heat map of the source words that a neural translator attends to for each word that it writes."""
    from dragoman.plots.heat_map import draw_attention
    from dragoman.systems.folder import FORWARD, engine_of
    from dragoman.systems.neural import NeuralTranslator

    picture = _checked_picture(output, force)
    model = engine_of(model, FORWARD)
    translator = api.load(model, source=source, target=target, device=device, with_models=others or ())
    if not isinstance(translator, NeuralTranslator):
        raise DragomanError(f"{model} is phrase-based, and has no attention. `translate --json` gives its word links.")
    sentences = translator.attention(text, beam=beam)
    with picture.replacing():
        draw_attention([(sentence.sources, sentence.targets, sentence.weights) for sentence in sentences], output)
    console.print(f"The heat map is in {output}.")


@app.command()
def curves(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Model folders, finished or not.")],
    output: Picture,
    force: options.Force = False,
) -> None:
    """Draw the learning curves of one model or several from their logs."""
    from dragoman.plots.curves import FIELDS, draw_curves
    from dragoman.training.journal import read_log

    picture = _checked_picture(output, force)
    parts = [own for model in models for own in _parts_with_logs(model) or [model]]
    with picture.replacing():
        draw_curves({str(part): read_log(part, FIELDS) for part in parts}, output)
    console.print(f"The curves are in {output}.")


@app.command()
def weights(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that was trained with `split_by_order`.")],
    output: Picture,
    force: options.Force = False,
) -> None:
    """Draw the tuned weights of the n-gram model and the recurrent one, by the length of the n-gram that matched."""
    from dragoman.plots.orders import draw_weights_by_order
    from dragoman.systems.folder import HYBRID, require_architecture
    from dragoman.systems.hybrid.opening import open_hybrid

    picture = _checked_picture(output, force)
    remedy = "Train one with --set rnn=decoder --set split_by_order=true."
    require_architecture(model, remedy, HYBRID)
    if not (hybrid := open_hybrid(model, None)).settings.split_by_order:
        raise DragomanError(f"{model} has no weights by order. {remedy}")
    with picture.replacing():
        draw_weights_by_order(*hybrid.weights_by_order(), output)
    console.print(f"The weights are in {output}.")


def _checked_picture(path: Path, force: bool) -> OutputFile:
    from dragoman.plots.canvas import picture_format

    picture_format(path)
    picture = OutputFile(path, force)
    picture.check()
    return picture


def _parts_with_logs(model: Path) -> list[Path]:
    """Of a hybrid."""
    from dragoman.training.journal import LOG

    return [] if (model / LOG).exists() else sorted(log.parent for log in model.glob(f"*/{LOG}"))
