"""`dragoman evaluate`, `score` and `info`"""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import starmap
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from dragoman.cli import options
from dragoman.cli.progress import share_progress
from dragoman.cli.streams import write_output
from dragoman.core.translator import Evaluation
from dragoman.systems import api

if TYPE_CHECKING:
    from dragoman.formats.languages import Direction


def evaluate(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    source: options.Source = None,
    target: options.Target = None,
    as_json: options.Json = False,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    others: options.With = None,
    then: options.Then = None,
    via: options.Via = None,
    glossary: options.Glossary = None,
    unknown: options.Unknown = None,
    precision: options.Precision = options.Precisions.AUTO,
    shortlist: options.Shortlist = None,
    batch_size: options.BatchSize = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Translate a corpus, and print sacrebleu's BLEU and chrF. A model of several directions is scored in each."""
    from dragoman.systems.quality import directions_to_score

    load = partial(
        api.load,
        model,
        precision=precision,
        shortlist=shortlist,
        device=device,
        threads=threads,
        batch_size=batch_size,
        with_models=others or (),
        length_penalty=length_penalty,
        unknown=unknown,
        then=then or (),
        via=via or (),
        glossary=glossary,
        encoding=encoding,
    )
    corpus = options.corpus_paths(corpora, pair)
    found: dict[Direction | None, Evaluation] = {}
    for direction in [None] if then else directions_to_score(model, source, target, corpus, encoding):
        translator = load(**vars(direction)) if direction else load(source=source, target=target)
        with share_progress() as progress:
            found[direction] = api.evaluate(translator, corpus, beam=beam, encoding=encoding, progress=progress)
    write_output([[json.dumps(_scores_object(found))] if as_json else starmap(_scores_line, found.items())])


def _scores_line(direction: "Direction | None", scores: Evaluation) -> str:
    astray = "" if scores.off_target is None else f"off target {scores.off_target:.1%}  "
    label = f"{direction.code}  " if direction else ""
    return f"{label}BLEU {scores.bleu:.2f}  chrF {scores.chrf:.2f}  {astray}{scores.signature}"


def _scores_object(found: "dict[Direction | None, Evaluation]") -> dict[str, Any]:
    """With several directions, their means come first."""
    each = {one: {name: own for name, own in vars(scores).items() if own is not None} for one, scores in found.items()}
    if None in each:
        return each[None]
    means = {name: fmean(own[name] for own in each.values()) for name in ("bleu", "chrf")}
    signatures = " ".join(dict.fromkeys(scores.signature for scores in found.values()))
    return {**means, "signature": signatures, "directions": {one.code: own for one, own in each.items() if one}}


def score(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    source: options.Source = None,
    target: options.Target = None,
    others: options.With = None,
    precision: options.Precision = options.Precisions.FP32,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural log of each target's probability given its source."""
    translator = api.load(
        model,
        source=source,
        target=target,
        precision=precision,
        device=device,
        threads=threads,
        with_models=others or (),
    )
    sources, targets = zip(*api.read_pairs(translator, options.corpus_paths(corpora, pair), encoding), strict=True)
    write_output([[f"{value:.6f}" for value in translator.score(sources, targets)]])


def info(model: options.Model, as_json: options.Json = False) -> None:
    """Show a model's languages, size, training and settings."""
    facts = _describe(model)
    write_output([[json.dumps(facts)] if as_json else _outline(facts)])


def _describe(model: Path) -> dict[str, Any]:
    from dragoman.systems.folder import HYBRID, NEURAL_LM, architecture_of

    if (architecture := architecture_of(model)) == "phrase":
        from dragoman.systems.phrase.opening import open_phrases

        return open_phrases(model, None, None).describe()
    if architecture == HYBRID:
        from dragoman.systems.hybrid.opening import describe as describe_hybrid

        return describe_hybrid(model)
    if architecture == "ngram":
        from dragoman.systems.language.ngrams import NgramLanguageModel

        return NgramLanguageModel.load(model).describe()
    if architecture == NEURAL_LM:
        from dragoman.systems.language.neural import NeuralLanguageModel

        return NeuralLanguageModel.load(model).describe(model)

    from dragoman.systems.opening import describe

    return describe(model)


def _outline(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        else:
            values = value if isinstance(value, list) else [value]
            yield f"{indent}{name}: {' '.join(f'{one:g}' if isinstance(one, float) else str(one) for one in values)}"
