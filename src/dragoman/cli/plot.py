"""The commands `dragoman plot attention`, `curves` and `weights`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.core.console import console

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
    with_models: options.With = None,
    device: options.Device = None,
) -> None:
    """Draw a heat map of the source words that a neural translator attends to for each word that it writes."""
    dragoman.plot_attention(
        model,
        text,
        output,
        source=source,
        target=target,
        beam=beam,
        with_models=with_models or (),
        device=device,
        force=force,
    )
    console.print(f"The heat map is in {output}.")


@app.command()
def curves(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Model folders, finished or not.")],
    output: Picture,
    force: options.Force = False,
) -> None:
    """Draw the learning curves of one model or several from their logs."""
    dragoman.plot_curves(models, output, force=force)
    console.print(f"The curves are in {output}.")


@app.command()
def weights(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model that was trained with `split_by_order`.")],
    output: Picture,
    force: options.Force = False,
) -> None:
    """Draw the tuned weights of the n-gram model and the recurrent one, by the length of the n-gram that matched."""
    dragoman.plot_weights(model, output, force=force)
    console.print(f"The weights are in {output}.")
