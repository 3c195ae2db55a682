"""`dragoman evaluate`, `score` and `info`"""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

from dragoman.cli import options
from dragoman.cli.streams import write_output
from dragoman.systems import api


def evaluate(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    as_json: options.Json = False,
    beam: options.Beam = None,
    batch_size: options.BatchSize = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Translate a corpus, and print sacrebleu's BLEU and chrF."""
    translator = api.load(model, device=device, threads=threads, batch_size=batch_size)
    scores = api.evaluate(translator, options.corpus_paths(corpora, pair), beam=beam, encoding=encoding)
    text = f"BLEU {scores.bleu:.2f}  chrF {scores.chrf:.2f}  {scores.signature}"
    write_output([[json.dumps(dataclasses.asdict(scores)) if as_json else text]])


def score(
    model: options.Model,
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural log of each target's probability given its source."""
    translator = api.load(model, device=device, threads=threads)
    sources, targets = zip(*api.read_pairs(translator, options.corpus_paths(corpora, pair), encoding), strict=True)
    write_output([[f"{value:.6f}" for value in translator.score(sources, targets)]])


def info(model: options.Model, as_json: options.Json = False) -> None:
    """Show a model's languages, size, training and settings."""
    from dragoman.systems.neural import describe

    facts = describe(model)
    write_output([[json.dumps(facts)] if as_json else _outline(facts)])


def _outline(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        else:
            yield f"{indent}{name}: {value:g}" if isinstance(value, float) else f"{indent}{name}: {value}"
