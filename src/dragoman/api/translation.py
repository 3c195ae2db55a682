"""Loading translators, and translating files with them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from dragoman.api.arguments import (
    PRECISIONS,
    CorpusArgument,
    PathsArgument,
    as_paths,
    as_patterns,
    read_named_corpora,
    require_choice,
)
from dragoman.core.corpus import StrPath, Unit, all_units
from dragoman.core.errors import require
from dragoman.core.outputs import OutputFile
from dragoman.core.search_methods import Exact, Sampling
from dragoman.core.translator import Progress, Translator
from dragoman.engines.base import LoadOptions, NeuralOptions
from dragoman.engines.registry import resolve
from dragoman.formats.languages import Direction
from dragoman.loading.loader import chain_translators, load_translator
from dragoman.loading.pivots import plan_legs
from dragoman.memory.store import TranslationMemory
from dragoman.runtime.hardware import Hardware

_UNKNOWN_WORD_METHODS = ("dictionary", "copy", "mark")


def load(
    model: StrPath,
    *,
    source: str | None = None,
    target: str | None = None,
    precision: str = "auto",
    shortlist: bool | None = None,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
    with_models: Sequence[StrPath] = (),
    search: Sampling | Exact | None = None,
    length_penalty: float | None = None,
    unknown: str | None = None,
    then: Sequence[StrPath] = (),
    via: Sequence[str] = (),
    glossary: PathsArgument = None,
    memory: CorpusArgument | None = None,
    encoding: str | None = None,
    protect: str | Sequence[str] = (),
) -> Translator:
    """Load the translator in the folder `model`, the Moses system of a moses.ini, or a model on Hugging Face.

    `source` and `target` choose among a model's directions, and are a check if it has only one.
    `shortlist` says whether to use the model's own, if it has one; by default, as its settings say, in int8 only.
    `batch_size` counts sentences, and changes only the speed.
    The next four are for neural translators. In a hybrid, `search` makes the network translate alone, and the others
    change the candidates that it adds.
    `with_models` are translators and language models to add to the score.
    `search` takes the place of beam search, and `length_penalty` that of the model's setting.
    `unknown` says what a model of whole words writes for one that it lacks: dictionary, copy or mark.
    `then` are models to pass the translation through in turn; `target` is the last one's, and the options for neural
    translators are the first one's. `via` are the languages between them, where the models leave a choice.
    `glossary` is a CSV, TSV or TBX file of terms that search must use.
    `memory` is a corpus whose translations are given for its sources. `encoding` is that of these two.
    `protect` are regular expressions for what must be copied, beside any that the model was trained with.
    """
    require_choice("--precision", precision, PRECISIONS)
    require_choice("--unknown", unknown, _UNKNOWN_WORD_METHODS)
    require(batch_size is None or batch_size > 0, "--batch-size must be 1 or more.")
    require(length_penalty is None or 0 <= length_penalty <= 5, "--length-penalty must be from 0 to 5.")
    require(not isinstance(with_models, str), "Put a single model in a list: with_models=[model].")
    require(not isinstance(then, str) and not isinstance(via, str), "Put a single model or language in a list.")
    require(then or not via, "--via is the language between two models. Add --then.")
    require(not (glossary and then), "A glossary is for one model. Leave out --then, or pipe one command into another.")
    require(not glossary or not (search or shortlist), "A glossary needs beam search over the whole vocabulary.")

    options = LoadOptions(
        Hardware.choose(threads, device), precision=precision, batch_size=batch_size, protect=as_patterns(protect)
    )
    neural = NeuralOptions(list(map(resolve, with_models)), search, length_penalty, unknown, shortlist)
    models = list(map(resolve, [model, *then]))
    legs = plan_legs(models, source, via, target) if then else [(source, target)]
    first, *others = (replace(options, source=reads, target=writes) for reads, writes in legs)

    def read_memory(direction: Direction) -> Iterable[Unit]:
        return all_units(read_named_corpora(memory or [], direction, encoding))

    own_reader = read_memory if memory and not then else None
    translator = load_translator(models[0], replace(first, neural=neural), as_paths(glossary), encoding, own_reader)
    if not then:
        return translator
    later = list(map(load_translator, models[1:], others))
    direction = Direction(translator.source, later[-1].target)
    return chain_translators(
        translator, later, TranslationMemory.of(read_memory(direction), direction) if memory else None
    )


def translate_file(
    translator: Translator,
    path: StrPath,
    output: StrPath | None = None,
    *,
    beam: int | None = None,
    encoding: str | None = None,
    overwrite_input: bool = False,
    force: bool = False,
    plain: bool = False,
    progress: Progress | None = None,
) -> bytes | None:
    """Translate a document, or each one in a folder. Its suffix tells the format, and all but its text stays.

    A catalogue at `output` is merged. Any other file that a person may have edited is replaced only with `force`.
    Without an `output`, the translated document is returned. `plain` reads a file as text, whatever its suffix.
    """
    from dragoman.documents.files import read_document
    from dragoman.documents.folders import DocumentJob, DocumentTranslator

    path = Path(path)
    document_translator = DocumentTranslator(translator, beam, encoding, progress)
    if output is not None and not plain:
        DocumentJob(path, Path(output), in_place=overwrite_input, force=force).run(document_translator)
        return None
    require(not path.is_dir(), f"{path} is a folder. Give -o a folder for its translation, and leave out --plain.")
    output_file = None if output is None else OutputFile(Path(output), force or overwrite_input)
    if output_file:
        output_file.check([] if overwrite_input else [path])
    content = document_translator.translate(path.with_name(f"{path.name}.txt") if plain else path, read_document(path))
    if output_file is None:
        return content
    output_file.write(content)
    return None
