"""The command `dragoman translate`."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import dragoman
from dragoman.cli import options
from dragoman.cli.options import Search
from dragoman.cli.progress import compilation_progress, line_progress, share_progress
from dragoman.cli.streams import checked_output, json_line, write_bytes, write_output
from dragoman.core.errors import DragomanError, require
from dragoman.core.outputs import OutputFile
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import UNKNOWN_WORD_PENALTY, Translation, Translator
from dragoman.documents.outcomes import Summary
from dragoman.documents.passages import Outcome
from dragoman.documents.unsupported import ARCHIVE_SUFFIXES, is_document
from dragoman.formats.batching import in_batches
from dragoman.formats.lines import open_text
from dragoman.formats.nbest import format_features
from dragoman.runtime.cluster import count_processes_started, is_worker
from dragoman.runtime.hardware import Hardware

logger = logging.getLogger(__name__)


def translate(
    model: options.Model,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Text, a document or a folder; standard input if left out.")
    ] = None,
    output: options.OutputFile = None,
    force: options.Force = False,
    in_place: Annotated[bool, typer.Option("--in-place", help="Replace a document by its translation.")] = False,
    plain: Annotated[bool, typer.Option("--plain", help="Take FILE for plain text, whatever its suffix.")] = False,
    source: options.Source = None,
    target: options.Target = None,
    beam: options.Beam = None,
    nbest: Annotated[int | None, typer.Option(min=1, help="Print this many candidates for each line.")] = None,
    as_json: options.Json = False,
    lattices: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a phrase-based model's lattices here, as JSON lines."),
    ] = None,
    search: Annotated[Search, typer.Option(help="greedy is a beam of one.")] = Search.BEAM,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    seed: options.Seed = 1,
    nodes: Annotated[
        int | None,
        typer.Option(help=f"Prefixes that exact search may try for a sentence. {Exact.nodes:,} if left out."),
    ] = None,
    length_penalty: options.LengthPenalty = None,
    with_models: options.With = None,
    then: options.Then = None,
    via: options.Via = None,
    glossary: options.Glossary = None,
    memory: options.Memory = None,
    memory_pair: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="SRC TGT", help="A memory in two files, such as en.yml de.yml.")
    ] = None,
    protect: options.Protect = None,
    unknown: options.Unknown = None,
    precision: options.Precision = options.Precisions.AUTO,
    shortlist: options.Shortlist = None,
    batch_size: options.BatchSize = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Translate plain text, line for line; or a catalogue, a web page, subtitles, an office file or a folder."""
    beam = options.check_search(search, beam, nbest, temperature, top_k, top_p)
    if search is not Search.EXACT and nodes is not None:
        raise DragomanError("--nodes is for exact search. Add --search exact.")
    methods: dict[Search, Sampling | Exact] = {
        Search.SAMPLE: options.sampling(temperature, top_k, top_p, seed),
        Search.EXACT: Exact() if nodes is None else Exact(nodes),
    }
    if lattices and output and lattices.resolve() == output.resolve():
        raise DragomanError(
            f"{output} cannot hold both the translation and the lattices. Give --lattices another name."
        )
    load = partial(
        _open_translator,
        model,
        Hardware.choose(threads, device),
        source=source,
        target=target,
        precision=precision,
        shortlist=shortlist,
        batch_size=batch_size,
        with_models=with_models or (),
        search=methods.get(search),
        length_penalty=length_penalty,
        unknown=unknown,
        then=then or (),
        via=via or (),
        glossary=glossary,
        protect=protect or (),
        memory=options.corpus_paths(memory, memory_pair),
        encoding=encoding,
    )
    if is_worker():  # it reads and writes no file, and ends when rank 0 does
        with load():
            return
    aids = [*(glossary or ()), *(memory or ()), *(memory_pair or ())]
    if file and not (plain or as_json or nbest or lattices) and is_document(file):
        document_output = _document_output(file, output, in_place, aids)
        with load() as translator, share_progress() as progress:
            content = dragoman.translate_file(
                translator,
                file,
                document_output,
                beam=beam,
                encoding=encoding,
                overwrite_input=in_place,
                force=force,
                progress=progress,
            )
        write_bytes(content or b"")
        return
    if in_place:
        raise DragomanError("--in-place is for documents. Give plain text another name with -o.")
    destination = checked_output(output, force, file, *aids)
    lattice_file = checked_output(lattices, force, file, *aids)
    lines = open_text(file, encoding).lines
    details = as_json or bool(nbest and with_models)
    summary = Summary()

    def translate_batches(
        translator: Translator, show_lines: Callable[[int], None], write_lattices: Callable[[int, str], None]
    ) -> Iterator[list[str]]:
        first = 0
        for batch in in_batches(lines, count_processes_started()):
            nbest_lists = translator.nbest(
                batch,
                nbest or 1,
                beam=beam,
                progress=lambda share: show_lines(first + round(share * len(batch))),  # noqa: B023
                details=details,
            )
            output_lines = []
            for number, (line, candidates) in enumerate(zip(batch, nbest_lists, strict=True), first):
                write_lattices(number, line)
                summary.add([Outcome.of(line, candidates[0])], number + 1)
                if candidates[0].exact is False:
                    logger.warning(f"Exact search ran out of --nodes on line {number + 1}, which may not be the best.")
                if as_json:
                    objects = list(map(_json_object, candidates))
                    output_lines.append(json_line({**objects[0], "nbest": objects} if nbest else objects[0]))
                elif nbest:
                    output_lines += [_moses_line(number, candidate) for candidate in candidates]
                else:
                    output_lines.append(candidates[0].text)
            yield output_lines
            first += len(batch)

    with (
        load() as translator,
        line_progress(file, output) as show_lines,
        _lattice_writer(translator, lattice_file, beam) as write_lattices,
    ):
        write_output(translate_batches(translator, show_lines, write_lattices), destination)
    if file and destination and summary.words.total():
        logger.info(summary.describe(file))


@contextmanager
def _open_translator(model: str, hardware: Hardware, **options: Any) -> Iterator[Translator]:
    """Load a model in each process that there is. All that loading makes is there to stay, so no garbage is sought."""
    gc.disable()
    try:
        from dragoman.stages.processes import across_processes

        def load(own: Hardware) -> Translator:
            with compilation_progress():
                translator = dragoman.load(model, threads=own.threads, device=own.device, **options)
            gc.freeze()
            gc.enable()
            return translator

        with across_processes(load, hardware) as translator:
            yield translator
    finally:
        gc.enable()


def _document_output(file: Path, output: Path | None, in_place: bool, aids: list[Path]) -> Path | None:
    """Return the place of a document's translation, or None for standard output."""
    require(not (in_place and output), "Give -o or --in-place, not both.")
    if in_place:
        return file
    if output is None or output == Path("-"):
        is_printable = not file.is_dir() and file.suffix.lower() not in ARCHIVE_SUFFIXES
        require(is_printable, f"The translation of {file} is not text to print. Give it a name with -o.")
        return None
    if output.is_file():
        OutputFile(output, force=True).check(aids)
    return output


@contextmanager
def _lattice_writer(
    translator: Translator, output: OutputFile | None, beam: int | None
) -> Iterator[Callable[[int, str], None]]:
    """Give a function that writes the lattices of a numbered line to `output`, or does nothing without one."""
    if output is None:
        yield lambda number, line: None
        return
    with output.open() as stream:
        yield lambda number, line: stream.writelines(
            f"{json_line({'line': number, **lattice})}\n".encode() for lattice in translator.lattices(line, beam=beam)
        )


def _json_object(candidate: Translation) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "translation": candidate.text,
        "score": round(candidate.score, 6),
        "log_probability": round(candidate.log_probability, 6),
    }
    if candidate.features:
        fields["features"] = {
            name: [round(value, 6) for value in values] for name, values in candidate.features.items()
        }
    fields["alignment"] = candidate.alignment
    fields["confidence"] = candidate.confidence
    fields["origin"] = candidate.origin
    fields["match"] = candidate.match and candidate.match._asdict()
    fields["warnings"] = candidate.warnings
    if candidate.exact is not None:
        fields["exact"] = candidate.exact
    return fields


def _moses_line(index: int, candidate: Translation) -> str:
    text = candidate.text.replace("|", "&#124;")  # as Moses escapes it, so that a text cannot add a field
    features = format_features(
        (name, values) for name, values in candidate.features.items() if name != UNKNOWN_WORD_PENALTY
    )
    values = features or f"Neural0= {candidate.log_probability:.6f}"
    return f"{index} ||| {text} ||| {values} ||| {candidate.score:.6f}"
