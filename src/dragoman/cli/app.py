"""The `dragoman` command: its subcommands, and how it ends."""

import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import dragoman
from dragoman.cli import (
    align,
    backtranslate,
    bpe,
    compare,
    export,
    lm,
    pairs,
    plot,
    reports,
    rescore,
    review,
    serve,
    train,
    translate,
    transliterate,
    tune,
)
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.nn.allocator import claim_process

USER_ERROR = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: list[Callable[..., None]] = [
    train.train,
    translate.translate,
    review.learn,
    review.check,
    reports.evaluate,
    reports.score,
    reports.info,
    rescore.rescore,
    compare.compare,
    tune.tune,
    serve.serve,
    backtranslate.backtranslate,
    transliterate.transliterate,
    pairs.pairs,
    align.align,
    export.export,
    export.tokenize,
    export.detokenize,
]
for command in _COMMANDS:
    app.command()(command)
app.add_typer(bpe.app, name="bpe")
app.add_typer(lm.app, name="lm")
app.add_typer(plot.app, name="plot")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dragoman {dragoman.__version__}")
        raise typer.Exit


@app.callback(help=dragoman.__doc__)
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


class _ConsoleHandler(logging.Handler):
    """This handler prints log messages above any progress bar, with warnings in yellow."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            console.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            console.print(record.getMessage())


def main() -> None:
    """Run the command line. A user's mistake ends with status 2, and Typer ends quietly on Ctrl-C or a closed pipe."""
    claim_process()
    logger = logging.getLogger("dragoman")
    logger.handlers = [_ConsoleHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    try:
        for flag in ("--pair", "--dev-pair"):
            if sys.argv.count(flag) > 1:  # Typer would keep the last, and the other corpus would be left out unseen
                raise DragomanError(f"{flag} can be given once. Name the other corpora by their prefixes.")
        app(prog_name="dragoman")
    except DragomanError as error:
        console.print(f"Error: {error.message}", style="red")
        sys.exit(USER_ERROR)
