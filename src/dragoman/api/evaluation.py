"""Measuring translators, and scoring given translations."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from dragoman.api.arguments import CorpusArgument, as_corpora, as_names, as_paths, read_pairs, require_choice
from dragoman.api.translation import load
from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError, require
from dragoman.core.translator import Evaluation, Progress, Translator
from dragoman.engines.base import ModelRef
from dragoman.engines.registry import moses_config, resolve
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction, MissingDirectionError, base_language
from dragoman.formats.lines import read_lines
from dragoman.loading.pivots import Leg
from dragoman.metrics.significance import MAX_SENTENCES, Estimate, Method, compare_translations
from dragoman.translators.quality import score_translations


class Comparison(NamedTuple):
    """The result of a paired significance test."""

    systems: list[dict[str, Estimate]]
    """For each system, its estimates under `bleu` and `chrf`."""
    signature: str
    """sacrebleu's record of how BLEU was computed."""


def evaluate(
    translator: Translator,
    corpus: CorpusArgument,
    *,
    beam: int | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Return sacrebleu's BLEU and chrF for the translation of `corpus`, none of which is cleaned away."""
    sources, references = zip(*read_pairs(corpus, translator.source, translator.target, encoding), strict=True)
    translations = translator.translate(sources, beam=beam, progress=progress)
    return score_translations(translator, translations, references)


def evaluate_directions(
    model: StrPath,
    corpus: CorpusArgument,
    *,
    source: str | None = None,
    target: str | None = None,
    beam: int | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str | None, Evaluation]:
    """Load `model` and evaluate it in each of its directions that fits the languages and that `corpus` has.

    The keys are codes such as "en:de", or only None if there is no choice to make. `options` are those of `load`.
    """
    directions = [] if options.get("then") else _directions_in(resolve(model), source, target, corpus, encoding)
    languages: dict[str | None, Leg] = {
        direction.code: (direction.source, direction.target) for direction in directions
    }
    evaluations = {}
    for code, (reads, writes) in (languages or {None: (source, target)}).items():
        translator = load(model, source=reads, target=writes, encoding=encoding, **options)
        evaluations[code] = evaluate(translator, corpus, beam=beam, encoding=encoding, progress=progress)
    return evaluations


def score(translator: Translator, corpus: CorpusArgument, *, encoding: str | None = None) -> list[float]:
    """Return the natural log of the probability of each target of `corpus`, given its source."""
    sources, targets = zip(*read_pairs(corpus, translator.source, translator.target, encoding), strict=True)
    return translator.score(sources, targets)


def compare(
    systems: Sequence[StrPath],
    corpus: CorpusArgument,
    *,
    source: str | None = None,
    target: str | None = None,
    method: Method = "bootstrap",
    pretokenized: bool = False,
    precision: str = "auto",
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Test whether each system differs from the first in BLEU and chrF by more than chance.

    A system is a model, or a file with a translation on each line. If none is a model, the languages must be given.
    """
    names = as_names(systems)
    paths = as_paths(names)
    require_choice("--method", method, get_args(Method))
    require(len(paths) > 1, "Name a baseline and at least one other system. To score one, use `dragoman evaluate`.")
    require(as_corpora(corpus), "Name the test set with --corpus, or its two files with --pair.")
    outputs: dict[Path, list[str]] = {}
    translators: dict[Path, Translator] = {}
    for path, name in dict(zip(paths, names, strict=True)).items():
        # A pipe counts as a file. A name that is not there may be a model's on Hugging Face.
        if path.exists() and not path.is_dir() and not moses_config(path):
            outputs[path] = read_lines(path, encoding)
            continue
        translators[path] = load(
            name, source=source, target=target, precision=precision, device=device, threads=threads
        )
        source = source or translators[path].source
        target = target or translators[path].target
    if not (source and target):
        raise DragomanError("No system is a model, so give the corpus's languages with --from and --to.")
    tokenizations = {translator.pretokenized or pretokenized for translator in translators.values()} or {pretokenized}
    require(len(tokenizations) == 1, "Only some of the models are --pretokenized, so their scores cannot be compared.")

    sources, references = zip(*read_pairs(corpus, source, target, encoding), strict=True)
    if len(sources) > MAX_SENTENCES:
        raise DragomanError(f"The corpus has {len(sources):,} pairs, and the limit is {MAX_SENTENCES:,}. Give a part.")
    for path, lines in outputs.items():
        if len(lines) < len(sources) or any(map(str.strip, lines[len(sources) :])):
            raise DragomanError(
                f"{path} has {len(lines):,} lines, and the corpus {len(sources):,} pairs. Give a translation of each."
            )
        del lines[len(sources) :]
    outputs |= {path: translator.translate(sources, progress=progress) for path, translator in translators.items()}
    translations = [outputs[path] for path in paths]
    language = base_language(target)
    return Comparison(
        *compare_translations(translations, references, language, method, pretokenized=tokenizations.pop())
    )


def _directions_in(
    model: ModelRef, source: str | None, target: str | None, corpus: CorpusArgument, encoding: str | None
) -> list[Direction]:
    """List the directions of a multilingual model that fit the languages, and that every corpus names."""
    run = model.run
    if (source and target) or not run or not run.directions or run.via:
        return []
    chosen = run.choose_direction(source, target)
    paths = [path for path in as_corpora(corpus) if not isinstance(path, tuple)]
    directions = []
    for direction in run.offered:
        if (source and direction.source != chosen.source) or (target and direction.target != chosen.target):
            continue
        with suppress(MissingDirectionError):
            corpora = read_corpora(paths, direction, encoding)
            if corpora and all(part.names_languages for part in corpora):
                directions.append(direction)
    return directions
