"""The commands `dragoman evaluate`, `score` and `info`."""

import json
from collections.abc import Iterator, Mapping
from itertools import starmap
from statistics import fmean
from typing import Any

import dragoman
from dragoman.cli import options
from dragoman.cli.progress import share_progress
from dragoman.cli.streams import write_output
from dragoman.core.translator import Evaluation


def evaluate(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    source: options.Source = None,
    target: options.Target = None,
    as_json: options.Json = False,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    with_models: options.With = None,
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
    with share_progress() as progress:
        evaluations = dragoman.evaluate_directions(
            model,
            options.corpus_paths(corpora, pair),
            source=source,
            target=target,
            beam=beam,
            encoding=encoding,
            progress=progress,
            precision=precision,
            shortlist=shortlist,
            device=device,
            threads=threads,
            batch_size=batch_size,
            with_models=with_models or (),
            length_penalty=length_penalty,
            unknown=unknown,
            then=then or (),
            via=via or (),
            glossary=glossary,
        )
    write_output([[json.dumps(_scores_object(evaluations))] if as_json else starmap(_scores_line, evaluations.items())])


def _scores_line(direction: str | None, scores: Evaluation) -> str:
    off_target = "" if scores.off_target is None else f"off target {scores.off_target:.1%}  "
    label = f"{direction}  " if direction else ""
    figures = f"BLEU {scores.bleu:.2f}  chrF {scores.chrf:.2f}  length ratio {scores.length_ratio:.2f}"
    return f"{label}{figures}  {off_target}{scores.signature}"


def _scores_object(evaluations: dict[str | None, Evaluation]) -> dict[str, Any]:
    """Return the JSON object of the scores. With several directions, their means come first."""
    by_direction = {
        direction: {name: value for name, value in vars(scores).items() if value is not None}
        for direction, scores in evaluations.items()
    }
    if None in by_direction:
        return by_direction[None]
    means = {name: fmean(scores[name] for scores in by_direction.values()) for name in ("bleu", "chrf")}
    signatures = " ".join(dict.fromkeys(scores.signature for scores in evaluations.values()))
    return {**means, "signature": signatures, "directions": by_direction}


def score(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    source: options.Source = None,
    target: options.Target = None,
    with_models: options.With = None,
    precision: options.Precision = options.Precisions.FP32,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural log of each target's probability given its source."""
    translator = dragoman.load(
        model,
        source=source,
        target=target,
        precision=precision,
        device=device,
        threads=threads,
        with_models=with_models or (),
    )
    scores = dragoman.score(translator, options.corpus_paths(corpora, pair), encoding=encoding)
    write_output([[f"{value:.6f}" for value in scores]])


def info(model: options.Model, as_json: options.Json = False) -> None:
    """Show a model's languages, size, training and settings."""
    facts = dragoman.describe(model)
    write_output([[json.dumps(facts)] if as_json else _outline(facts)])


def _outline(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        else:
            values = value if isinstance(value, list) else [value]
            texts = (f"{item:g}" if isinstance(item, float) else str(item) for item in values)
            yield f"{indent}{name}: {' '.join(texts)}"
