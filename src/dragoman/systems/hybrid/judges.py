"""Any of our models, as features of translations that were made elsewhere."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.formats.languages import Direction, distance
from dragoman.phrase.features import Sources
from dragoman.systems.engine import Tuning
from dragoman.systems.folder import HYBRID, LANGUAGE_MODELS, PHRASES, architecture_of, read_begun
from dragoman.systems.hybrid.folder import read_state
from dragoman.systems.hybrid.opening import read_features
from dragoman.systems.hybrid.pool import FIRST_PASS, WORDS, Entry, Pool
from dragoman.systems.hybrid.settings import NAMES
from dragoman.systems.language.opening import open_language_model
from dragoman.systems.neural import NeuralTranslator
from dragoman.systems.opening import is_pretrained, open_model
from dragoman.systems.phrase.opening import open_phrases


class Judge(NamedTuple):
    weigh: Callable[[Sequence[str], Array, Sequence[str]], dict[str, Array]]
    """From sources, each candidate's source and the candidates, to values [candidates, any] by name."""
    pretokenized: bool
    direction: Direction | None = None
    """Of the lists, as it takes them."""


def open_judge(name: Path, source: str | None, target: str | None, precision: str) -> Judge:
    """The languages are those of the lists, as far as they are known."""
    if (architecture := architecture_of(name)) in LANGUAGE_MODELS:
        return _language_model(name)
    if architecture in (HYBRID, "phrase"):
        return _tables_and_features(name, architecture == HYBRID, source, target, precision)
    return _translator(name, source, target, precision)


def _translator(name: Path, source: str | None, target: str | None, precision: str) -> Judge:
    has_several = is_pretrained(name) or bool((begun := read_begun(name)) and begun.run.directions)
    model = open_model(name, source, target) if has_several else open_model(name, None, None)
    run, translator = model.manifest.run, NeuralTranslator(model, Tuning(precision, shortlist=False), threads=1)
    crossed = [distance(asked, own) for asked, own in ((source, run.target), (target, run.source)) if asked]
    if not (reverse := bool(crossed) and None not in crossed):
        run.require_languages(source, target)

    def weigh(sources: Sequence[str], sentences: Array, texts: Sequence[str]) -> dict[str, Array]:
        sides = [sources[row] for row in sentences], texts
        values = translator.score_open(*(sides[::-1] if reverse else sides)).sum(axis=1, keepdims=True)
        return {NAMES["reverse" if reverse else "forward"]: values}

    return Judge(weigh, run.pretokenized, run.direction.reversed() if reverse else run.direction)


def _language_model(name: Path) -> Judge:
    model = open_language_model(name, "cpu", 1)

    def weigh(sources: Sequence[str], sentences: Array, texts: Sequence[str]) -> dict[str, Array]:
        # One that remembers what came before would let a candidate learn from its rivals.
        groups = [[text] for text in texts] if model.remembers else [list(texts)]
        scored = (model.reader()(list(map(model.split, group))) for group in groups)
        sums = [np.add.reduceat(own.log_probabilities, own.offsets[:-1]) for own in scored]
        return {"Language0": np.concatenate(sums)[:, None]}

    return Judge(weigh, model.pretokenized)


def _tables_and_features(name: Path, is_hybrid: bool, source: str | None, target: str | None, precision: str) -> Judge:
    """Every feature that a hybrid has trained, but for sparse reordering, which needs the phrases of a translation."""
    phrases = open_phrases(name / PHRASES if is_hybrid else name, source, target)
    trained = [own for own in read_state(name).done if own in NAMES and own != "sparse_reordering"] if is_hybrid else []
    features = {NAMES[key]: own for key, own in read_features(name, trained, phrases, precision).items()}
    pipeline, run = phrases.pipeline, phrases.manifest.run

    def weigh(sources: Sequence[str], sentences: Array, texts: Sequence[str]) -> dict[str, Array]:
        whole, listed = list(map(pipeline.whole, sources)), zip(sentences.tolist(), texts, strict=True)
        entries = [Entry(row, text, pipeline.read_translation(whole[row], text)[0], 0) for row, text in listed]
        values, _ = Pool(phrases, Sources.of(whole), entries).weigh(features, foreign=True)
        return {key: own for key, own in values.items() if key not in (FIRST_PASS, WORDS)}

    return Judge(weigh, run.pretokenized, run.direction if phrases.lexicon else None)
