"""The import of a Moses system in text format: its moses.ini, its tables and its ARPA files."""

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
from dragoman.formats.moses_ini import FeatureLine, IniLine, IniSection, locate_file, parse_features, read_sections
from dragoman.ngram.arpa import read_arpa
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.phrase.constraints import estimate_lm_scores
from dragoman.phrase.coverage import MAX_DISTORTION
from dragoman.phrase.decoder import MAX_TABLE_LIMIT, Tables
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.moses_tables import MosesTableReader
from dragoman.phrase.reordering import Direction, OrientationClasses, ReorderingModel
from dragoman.store.manifest import Run
from dragoman.text.word_pipeline import WordPipeline, Words
from dragoman.translators.segments import MAX_BEAM
from dragoman.tuning.weights import NamedWeights

_TABLE = "PhraseDictionaryMemory"
_REORDERING = "LexicalReordering"
_LM = "KENLM"
_OOV_PENALTY = "UnknownWordPenalty"
_FACTORS = {"input-factor", "output-factor", "factor"}
_SUPPORTED_ARGUMENTS = {
    _TABLE: {"path", "table-limit", *_FACTORS},
    _REORDERING: {"path", "type", *_FACTORS},
    _LM: {"path", "order", "lazyken", "load", *_FACTORS},
    "Distortion": set(),
    "WordPenalty": set(),
    "PhrasePenalty": set(),
    _OOV_PENALTY: set(),
}
_SECTIONS_READ = {"feature", "weight", "distortion-limit", "max-phrase-length", "stack", "cube-pruning-pop-limit"}
# These sections must describe a phrase-based system of plain words, as Moses assumes without them.
_ALLOWED_VALUES = {
    "input-factors": {"0"},
    "output-factors": {"0"},
    "mapping": {"0 T 0", "T 0"},
    "inputtype": {"0"},
    "search-algorithm": {"0", "1"},
}
# These bear on Moses' own pruning, speed or output, and not on what a translation scores.
_SECTIONS_IGNORED = {
    "beam-threshold",
    "cube-pruning-diversity",
    "cube-pruning-lazy-scoring",
    "description",
    "early-discarding-threshold",
    "max-partial-trans-opt",
    "max-trans-opt-per-coverage",
    "n-best-factor",
    "n-best-list",
    "stack-diversity",
    "threads",
    "use-persistent-cache",
    "v",
    "verbose",
}


def read_moses(config: Path, source: str | None, target: str | None) -> PhraseModel:
    """Load the system that `config` describes. A moses.ini names no languages, so the caller's names are taken."""
    sections = read_sections(config)
    features = _supported_features(sections, config)
    (table_feature,) = features[_TABLE]
    reordering_types = [_parse_reordering_type(feature) for feature in features[_REORDERING]]
    reordering_models = [model for model, _ in reordering_types]
    table_width = _parse_int(table_feature.arguments.get("num-features", "4"), table_feature.line, 1, 1000)
    weights = _read_weights(sections.get("weight"), features, [model.width for model in reordering_models], table_width)
    settings = _read_settings(sections, table_feature)
    paths = {
        feature.name: _locate_text_file(feature, config)
        for kind in (_TABLE, _REORDERING, _LM)
        for feature in features[kind]
    }

    def lines_and_name(feature: FeatureLine) -> tuple[Iterator[str], str]:
        return stream_lines(paths[feature.name], remedy=CONVERT_TO_UTF8), str(paths[feature.name])

    vocabulary = GrowingVocabulary()
    max_source_length = min(_int_setting(sections, "max-phrase-length", default=20, minimum=1), MAX_DISTORTION)
    reader = MosesTableReader(*lines_and_name(table_feature), table_width, max_source_length, vocabulary)
    for feature, (model, has_targets) in zip(features[_REORDERING], reordering_types, strict=True):
        reader.add_reordering(*lines_and_name(feature), model.width, has_targets=has_targets)
    table = reader.build()
    del reader

    ngrams = [read_arpa(*lines_and_name(feature), vocabulary) for feature in features[_LM]]
    if not ngrams:  # the kernels always query one, so they get an empty one, whose weight is zero
        ngrams = [estimate_kneser_ney(Ragged.from_rows([[]]), 1, quiet=True)]
    main_lm, *further_lms = map(NgramModel.compile, ngrams)

    run = Run(source=source or "source", target=target or "target", pretokenized=True)
    manifest = PhraseManifest(
        run=run,
        training_pairs=None,
        settings=settings,
        reordering_models=reordering_models,
        language_models=len(ngrams),
    )
    pipeline = WordPipeline(Words(tokens=list(vocabulary), verbatim=True), run.text_rules)
    lm_estimates = estimate_lm_scores(table.targets, main_lm)
    tables = Tables(table, reordering_models, main_lm, lm_estimates, list(map(NgramFeature, further_lms)))
    return PhraseModel(manifest, pipeline, tables, lexicon=None, state=TuningState(weights=weights))


def _supported_features(sections: Mapping[str, IniSection], config: Path) -> dict[str, list[FeatureLine]]:
    """Return the system's features by kind, and refuse whatever would make Moses translate otherwise than we do."""
    by_kind: dict[str, list[FeatureLine]] = {kind: [] for kind in _SUPPORTED_ARGUMENTS}
    features = parse_features(sections["feature"]) if "feature" in sections else []
    for feature in features:
        kind = feature.kind
        line = feature.line
        if kind not in _SUPPORTED_ARGUMENTS:
            raise line.refuse(f"the feature {kind} is not supported. These are: {', '.join(_SUPPORTED_ARGUMENTS)}.")
        if by_kind[kind] and kind not in (_REORDERING, _LM):
            raise line.refuse(f"a second {kind} ({feature.name}) is not supported. Keep one.")
        supported_keys = {"num-features", "tuneable", *_SUPPORTED_ARGUMENTS[kind]}
        for key, value in feature.arguments.items():
            if key not in supported_keys or (key in _FACTORS and value != "0"):
                raise line.refuse(f"{key}={value} is not supported for {kind}. Give a system without it.")
        by_kind[kind].append(feature)

    for name, section in sections.items():
        if name in _ALLOWED_VALUES:
            for line in section.lines:
                if " ".join(line.text.split()) not in _ALLOWED_VALUES[name]:
                    raise line.refuse(
                        f"[{name}] {line.text} is not supported. Give a phrase-based system of plain words."
                    )
        elif name not in _SECTIONS_READ | _SECTIONS_IGNORED:
            raise section.heading.refuse(f"the section [{name}] is not supported. Give a system without it.")
    if not by_kind[_TABLE]:
        raise DragomanError(f"{config} has no {_TABLE} under [feature]. Add one, with the path of the phrase table.")
    return by_kind


def _parse_reordering_type(feature: FeatureLine) -> tuple[ReorderingModel, bool]:
    """Return the model that a type such as wbe-msd-bidirectional-fe names, and whether its table has target phrases."""
    type_name = feature.arguments.get("type", "")
    parts = set(type_name.split("-"))
    classes = [name for name in get_args(OrientationClasses) if name in parts]
    directions = [name for name in get_args(Direction) if name in parts]
    unsupported = parts - {*classes, *directions, "wbe", "phrase", "hier", "f", "fe", "allff", "unidirectional"}
    if unsupported or len(classes) != 1 or len(directions) > 1:
        raise feature.line.refuse(
            f"type={type_name} is not supported for {_REORDERING}. Give one such as wbe-msd-bidirectional-fe-allff."
        )
    model = ReorderingModel("hier" in parts, classes[0], directions[0] if directions else "backward")
    return model, "f" not in parts


def _read_weights(
    section: IniSection | None,
    features: Mapping[str, list[FeatureLine]],
    reordering_widths: list[int],
    table_width: int,
) -> NamedWeights:
    """Return the weights in the decoder's order. A feature that the system does without gets a weight of zero."""
    unread_lines = {line.text.split("=")[0].strip(): line for line in section.lines} if section else {}

    def pop_weights(feature: FeatureLine, count: int) -> list[float]:
        line = unread_lines.pop(feature.name, None)
        if line is None:
            if feature.kind == _OOV_PENALTY:
                return [1.0]
            raise feature.line.refuse(f"{feature.name} has no weights. Add `{feature.name}= ...` under [weight].")
        try:
            values = list(map(float, line.text.partition("=")[2].split()))
            if len(values) == count and all(abs(value) < 1e6 for value in values):
                return values
        except ValueError:
            pass
        numbers = "numbers" if count > 1 else "number"
        raise line.refuse(f"{feature.name} needs {count} {numbers} of a size below a million.")

    def first_of_kind(kind: str, default_name: str) -> NamedWeights:
        if not features[kind]:
            return {default_name: [0.0]}
        feature = features[kind][0]
        return {feature.name: pop_weights(feature, 1)}

    weights = {
        feature.name: pop_weights(feature, width)
        for feature, width in zip(features[_REORDERING], reordering_widths, strict=True)
    }
    weights |= first_of_kind("Distortion", "Distortion0")
    weights |= first_of_kind(_LM, "LM0")
    weights |= first_of_kind("WordPenalty", "WordPenalty0")
    weights |= first_of_kind("PhrasePenalty", "PhrasePenalty0")
    weights |= {feature.name: pop_weights(feature, table_width) for feature in features[_TABLE]}
    weights |= {feature.name: pop_weights(feature, 1) for feature in features[_LM][1:]}
    (weights[UNKNOWN_WORD_PENALTY],) = first_of_kind(_OOV_PENALTY, UNKNOWN_WORD_PENALTY).values()
    if unread_lines:
        name, line = unread_lines.popitem()
        raise line.refuse(f"there is no feature {name}, and sparse weights are not supported. Take the line out.")
    return weights


def _read_settings(sections: Mapping[str, IniSection], table_feature: FeatureLine) -> PhraseSettings:
    """Return the limits of search. Where the system sets none, it gets the highest that there is."""
    distortion_limit = _int_setting(sections, "distortion-limit", default=-1, minimum=-1)
    table_limit = _parse_int(table_feature.arguments.get("table-limit", "20"), table_feature.line, minimum=0)
    beam = _int_setting(sections, "stack", default=200, minimum=1)
    if "cube-pruning-pop-limit" in sections:
        pop_limit = _int_setting(sections, "cube-pruning-pop-limit", default=1000, minimum=1)
        beam = math.ceil(pop_limit / PhraseSettings().proposals)
    return PhraseSettings(
        distortion_limit=MAX_DISTORTION if distortion_limit < 0 else min(distortion_limit, MAX_DISTORTION),
        table_limit=min(table_limit or MAX_TABLE_LIMIT, MAX_TABLE_LIMIT),
        beam=min(beam, MAX_BEAM),
    )


def _int_setting(sections: Mapping[str, IniSection], name: str, default: int, minimum: int) -> int:
    lines = sections[name].lines if name in sections else []
    return _parse_int(lines[0].text, lines[0], minimum) if lines else default


def _parse_int(text: str, line: IniLine, minimum: int, maximum: int = 10**9) -> int:
    if len(text) < 11 and text.removeprefix("-").isdecimal() and minimum <= int(text) <= maximum:
        return int(text)
    raise line.refuse(f"expected a whole number from {minimum} to {maximum:,}, not `{text}`.")


def _locate_text_file(feature: FeatureLine, config: Path) -> Path:
    """Return the file that a feature's path= names, which must not be binarised."""
    if "path" not in feature.arguments:
        raise feature.line.refuse(f"{feature.name} has no path=. Add one.")
    path = locate_file(feature.arguments["path"], config, feature.line)
    with open_bytes(path) as stream:
        if b"\0" in stream.read(256):
            raise feature.line.refuse(
                f"{feature.name} is in a binary format, which is not supported. Give its text file."
            )
    return path
