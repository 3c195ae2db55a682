"""A Moses system in text format, as a model of ours."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.engines.phrase.model import PhraseManifest, PhraseModel, PhraseSettings, TuningState
from dragoman.formats.lines import CONVERT_TO_UTF8, open_bytes, stream_lines
from dragoman.formats.moses_ini import Feature, Line, Section, locate, parse_features, read_sections
from dragoman.ngram.arpa import read_arpa
from dragoman.ngram.kneser_ney import estimate
from dragoman.ngram.model import NgramModel
from dragoman.phrase.coverage import MAX_JUMP
from dragoman.phrase.decoder import MAX_TABLE_LIMIT, Tables, score_fluencies
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.reordering import Classes, Direction, ReorderingModel
from dragoman.phrase.text_tables import TableReader
from dragoman.store.manifest import Run
from dragoman.text.word_pipeline import WordPipeline, Words
from dragoman.translators.segments import MAX_BEAM
from dragoman.tuning.weights import NamedWeights

_TABLE, _REORDERING, _NGRAMS, _UNKNOWN = "PhraseDictionaryMemory", "LexicalReordering", "KENLM", "UnknownWordPenalty"
_FACTORS = {"input-factor", "output-factor", "factor"}
_ARGUMENTS = {
    _TABLE: {"path", "table-limit", *_FACTORS},
    _REORDERING: {"path", "type", *_FACTORS},
    _NGRAMS: {"path", "order", "lazyken", "load", *_FACTORS},
    **{kind: set() for kind in ("Distortion", "WordPenalty", "PhrasePenalty", _UNKNOWN)},
}
_SECTIONS_READ = {"feature", "weight", "distortion-limit", "max-phrase-length", "stack", "cube-pruning-pop-limit"}
# These must say what Moses assumes without them.
_PLAIN = {"input-factors": {"0"}, "output-factors": {"0"}, "mapping": {"0 T 0", "T 0"}, "inputtype": {"0"}}
_PLAIN["search-algorithm"] = {"0", "1"}
# These bear on Moses' own pruning, speed or output, and not on what a translation scores.
_SECTIONS_IGNORED = {"threads", "verbose", "v", "beam-threshold", "early-discarding-threshold", "n-best-factor"}
_SECTIONS_IGNORED |= {"cube-pruning-diversity", "cube-pruning-lazy-scoring", "stack-diversity", "n-best-list"}
_SECTIONS_IGNORED |= {"max-trans-opt-per-coverage", "max-partial-trans-opt", "use-persistent-cache", "description"}


def read_moses(config: Path, source: str | None, target: str | None) -> PhraseModel:
    """A moses.ini does not say what its languages are, so they are whatever the user calls them."""
    sections = read_sections(config)
    features = _supported_features(sections, config)
    (phrases,), vocabulary = features[_TABLE], GrowingVocabulary()
    reordering = [_reordering_model(feature) for feature in features[_REORDERING]]
    width = _whole(phrases.arguments.get("num-features", "4"), phrases.line, 1, 1000)
    weights = _weights(sections.get("weight"), features, [model.width for model, _ in reordering], width)
    settings = _settings(sections, phrases)
    files = {own.name: _text_file(own, config) for kind in (_TABLE, _REORDERING, _NGRAMS) for own in features[kind]}

    def contents(feature: Feature) -> tuple[Iterator[str], str]:
        return stream_lines(files[feature.name], remedy=CONVERT_TO_UTF8), str(files[feature.name])

    longest = min(_setting(sections, "max-phrase-length", 20, 1), MAX_JUMP)
    reader = TableReader(*contents(phrases), width, longest, vocabulary)
    for feature, (model, by_target) in zip(features[_REORDERING], reordering, strict=True):
        reader.add_reordering(*contents(feature), model.width, by_target=by_target)
    table, models = reader.table(), [model for model, _ in reordering]
    del reader
    listed = [read_arpa(*contents(feature), vocabulary) for feature in features[_NGRAMS]]
    first, *further = map(NgramModel.compile, listed or [estimate(Ragged.from_rows([[]]), 1, quiet=True)])

    run = Run(source=source or "source", target=target or "target", pretokenized=True)
    return PhraseModel(
        PhraseManifest(
            run=run, training_pairs=None, settings=settings, reordering_models=models, language_models=1 + len(further)
        ),
        WordPipeline(Words(tokens=list(vocabulary), verbatim=True), run.source, pretokenized=True),
        Tables(table, models, first, score_fluencies(table, first), list(map(NgramFeature, further))),
        None,
        TuningState(weights=weights),
    )


def _supported_features(sections: Mapping[str, Section], config: Path) -> dict[str, list[Feature]]:
    """By kind. Whatever would make Moses translate otherwise than we do is refused."""
    by_kind: dict[str, list[Feature]] = {kind: [] for kind in _ARGUMENTS}
    for feature in parse_features(sections["feature"]) if "feature" in sections else []:
        kind, line = feature.kind, feature.line
        if kind not in _ARGUMENTS:
            raise line.refuse(f"the feature {kind} is not supported. These are: {', '.join(_ARGUMENTS)}.")
        if by_kind[kind] and kind not in (_REORDERING, _NGRAMS):
            raise line.refuse(f"a second {kind} ({feature.name}) is not supported. Keep one.")
        for key, value in feature.arguments.items():
            if key not in {"num-features", "tuneable", *_ARGUMENTS[kind]} or (key in _FACTORS and value != "0"):
                raise line.refuse(f"{key}={value} is not supported for {kind}. Give a system without it.")
        by_kind[kind].append(feature)
    for name, section in sections.items():
        if name in _PLAIN:
            if other := next((line for line in section.lines if " ".join(line.text.split()) not in _PLAIN[name]), None):
                raise other.refuse(
                    f"[{name}] {other.text} is not supported. Give a phrase-based system of plain words."
                )
        elif name not in _SECTIONS_READ | _SECTIONS_IGNORED:
            raise section.heading.refuse(f"the section [{name}] is not supported. Give a system without it.")
    if not by_kind[_TABLE]:
        raise DragomanError(f"{config} has no {_TABLE} under [feature]. Add one, with the path of the phrase table.")
    return by_kind


def _reordering_model(feature: Feature) -> tuple[ReorderingModel, bool]:
    """And whether its table has target phrases."""
    parts = set(feature.arguments.get("type", "").split("-"))
    classes, directions = ([own for own in get_args(kind) if own in parts] for kind in (Classes, Direction))
    others = parts - {*classes, *directions, "wbe", "phrase", "hier", "f", "fe", "allff", "unidirectional"}
    if others or len(classes) != 1 or len(directions) > 1:
        raise feature.line.refuse(
            f"type={feature.arguments.get('type', '')} is not supported for {_REORDERING}. "
            "Give one such as wbe-msd-bidirectional-fe-allff."
        )
    return ReorderingModel("hier" in parts, *classes, *(directions or ["backward"])), "f" not in parts


def _weights(
    section: Section | None, features: Mapping[str, list[Feature]], reordering_widths: list[int], width: int
) -> NamedWeights:
    """In our order. A feature that the system does without gets no weight."""
    given = {line.text.split("=")[0].strip(): line for line in section.lines} if section else {}

    def of(feature: Feature, count: int) -> list[float]:
        if (line := given.pop(feature.name, None)) is None:
            if feature.kind == _UNKNOWN:
                return [1.0]
            raise feature.line.refuse(f"{feature.name} has no weights. Add `{feature.name}= ...` under [weight].")
        try:
            values = list(map(float, line.text.partition("=")[2].split()))
            if len(values) == count and all(abs(value) < 1e6 for value in values):
                return values
        except ValueError:
            pass
        raise line.refuse(f"{feature.name} needs {count} number{'s' * (count > 1)} of a size below a million.")

    def first(kind: str, name: str) -> NamedWeights:
        return {own.name: of(own, 1) for own in features[kind][:1]} or {name: [0.0]}

    weights = {own.name: of(own, count) for own, count in zip(features[_REORDERING], reordering_widths, strict=True)}
    weights |= first("Distortion", "Distortion0") | first(_NGRAMS, "LM0")
    weights |= first("WordPenalty", "WordPenalty0") | first("PhrasePenalty", "PhrasePenalty0")
    weights |= {own.name: of(own, width) for own in features[_TABLE]}
    weights |= {own.name: of(own, 1) for own in features[_NGRAMS][1:]}
    (weights[UNKNOWN_WORD_PENALTY],) = first(_UNKNOWN, UNKNOWN_WORD_PENALTY).values()
    if given:
        name, line = given.popitem()
        raise line.refuse(f"there is no feature {name}, and sparse weights are not supported. Take the line out.")
    return weights


def _settings(sections: Mapping[str, Section], phrases: Feature) -> PhraseSettings:
    """Where the system sets no limit, it gets the highest that there is."""
    distortion_limit = _setting(sections, "distortion-limit", -1, -1)
    table_limit = _whole(phrases.arguments.get("table-limit", "20"), phrases.line, 0)
    beam = _setting(sections, "stack", 200, 1)
    if "cube-pruning-pop-limit" in sections:
        beam = math.ceil(_setting(sections, "cube-pruning-pop-limit", 1000, 1) / PhraseSettings().proposals)
    return PhraseSettings(
        distortion_limit=MAX_JUMP if distortion_limit < 0 else min(distortion_limit, MAX_JUMP),
        table_limit=min(table_limit or MAX_TABLE_LIMIT, MAX_TABLE_LIMIT),
        beam=min(beam, MAX_BEAM),
    )


def _setting(sections: Mapping[str, Section], name: str, default: int, least: int) -> int:
    lines = sections[name].lines if name in sections else []
    return _whole(lines[0].text, lines[0], least) if lines else default


def _whole(text: str, line: Line, least: int, most: int = 10**9) -> int:
    if len(text) < 11 and text.removeprefix("-").isdecimal() and least <= int(text) <= most:
        return int(text)
    raise line.refuse(f"expected a whole number from {least} to {most:,}, not `{text}`.")


def _text_file(feature: Feature, config: Path) -> Path:
    if "path" not in feature.arguments:
        raise feature.line.refuse(f"{feature.name} has no path=. Add one.")
    path = locate(feature.arguments["path"], config, feature.line)
    with open_bytes(path) as stream:
        if b"\0" in stream.read(256):
            raise feature.line.refuse(
                f"{feature.name} is in a binary format, which is not supported. Give its text file."
            )
    return path
