"""`dragoman export`, and `tokenize` and `detokenize`, which go around an exported model."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dragoman.cli import options
from dragoman.cli.streams import checked_output, read_input, write_output
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.outputs import OutputFile

if TYPE_CHECKING:
    from dragoman.text.token_lines import TokenLines


class Format(StrEnum):
    CTRANSLATE2 = "ctranslate2"
    MOSES = "moses"
    ARPA = "arpa"
    DRAGOMAN = "dragoman"


_FORMATS = {
    "transformer": [Format.CTRANSLATE2],
    "phrase": [Format.MOSES, Format.DRAGOMAN],
    "ngram": [Format.ARPA, Format.DRAGOMAN],
}


def export(
    model: options.Model,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="The engine that is to load it.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="MODEL-FORMAT if left out.")
    ] = None,
    source: options.Source = None,
    target: options.Target = None,
    force: options.Force = False,
) -> None:
    """Write a model in the format of another engine, or a moses.ini or an ARPA file in ours."""
    from dragoman.systems.folder import FORWARD, KINDS, MANIFEST, PHRASES, architecture_of, is_arpa
    from dragoman.systems.hybrid.folder import sole_engine

    resolved = model.resolve()
    if (resolved.parent / MANIFEST).exists():  # an engine of a hybrid, whose export should not land inside that
        resolved = resolved.parent.with_name(f"{resolved.parent.name}-{resolved.name}")
    model = sole_engine(model, FORWARD if form is Format.CTRANSLATE2 else PHRASES, f"--format {form}")
    architecture = architecture_of(model)
    if architecture not in _FORMATS:
        raise DragomanError(f"{model} holds {KINDS[architecture]}, which no other engine loads. Use it with dragoman.")
    if form not in _FORMATS[architecture]:
        raise DragomanError(
            f"{model} cannot be written as {form}. Give --format {' or '.join(_FORMATS[architecture])}."
        )
    name = f"{resolved.name}.arpa" if form is Format.ARPA else f"{resolved.name}-{form}"
    output = output or (resolved.parent if model.exists() else Path()) / name
    if architecture == "ngram":
        from dragoman.systems.language.ngrams import NgramLanguageModel

        if form is Format.ARPA or is_arpa(output):
            arpa_file = OutputFile(output, force)
            arpa_file.check([model])
            with arpa_file.replacing():
                NgramLanguageModel.load(model).save_arpa(output)
        else:
            NgramLanguageModel.load(model).save(output)
    elif architecture == "phrase":
        from dragoman.systems.phrase.model import copy_model
        from dragoman.systems.phrase.opening import open_phrases
        from dragoman.systems.phrase.to_moses import export_moses

        (export_moses if form is Format.MOSES else copy_model)(open_phrases(model, source, target), output)
    else:
        from dragoman.systems.export import export_ctranslate2
        from dragoman.systems.opening import open_model

        export_ctranslate2(open_model(model, source, target), output)
    console.print(f"The exported model is in {output}.")


def tokenize(
    model: options.Model,
    file: options.InputFile = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    source: options.Source = None,
    target: options.Target = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the tokens that an exported model reads: a line for each sentence."""
    destination = checked_output(output, force, file)
    lines = read_input(file, encoding)
    write_output(map(_token_lines(model, source, target).tokenize, lines), destination)


def detokenize(
    model: options.Model,
    text: Annotated[Path, typer.Argument(metavar="TEXT", help="The file that was tokenized.")],
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Tokens; standard input if left out.")] = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    source: options.Source = None,
    target: options.Target = None,
    encoding: options.Encoding = None,
) -> None:
    """Turn an exported model's output into the translation of TEXT: one line out for each of its lines."""
    destination = checked_output(output, force, text, file)
    lines, translations = read_input(text, encoding), read_input(file, None)
    token_lines = _token_lines(model, source, target)

    def results() -> Iterator[list[str]]:
        yield from ([token_lines.detokenize(line, translations)] for line in lines)
        if any(line.strip() for line in translations):
            raise DragomanError(f"There are more lines of tokens than {text} has sentences. Give the same TEXT.")

    write_output(results(), destination)


def _token_lines(model: Path, source: str | None, target: str | None) -> "TokenLines":
    from dragoman.systems.folder import FORWARD, PHRASES, architecture_of, engine_of
    from dragoman.text.token_lines import TokenLines, WordLines

    if architecture_of(model := engine_of(model, FORWARD, PHRASES)) == "phrase":
        from dragoman.systems.phrase.opening import open_phrases
        from dragoman.systems.phrase.translator import LONGEST_SENTENCE

        return WordLines(open_phrases(model, source, target).pipeline, LONGEST_SENTENCE)

    from dragoman.systems.opening import open_model

    opened = open_model(model, source, target)
    return TokenLines(opened.pipeline, opened.manifest.habits.longest_source)
