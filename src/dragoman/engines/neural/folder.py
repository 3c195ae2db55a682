"""Reading and writing the folder of a neural translator, which holds only JSON, text and safetensors."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel, Field, RootModel

from dragoman.core.arrays import load_arrays, save_arrays
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage, write_atomically
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.registry import NEURAL_ARCHITECTURES, network_of, require_kind
from dragoman.formats.languages import Direction, closest_language
from dragoman.models.settings import DEFAULT_CONFIG, Architecture, TransformerConfig
from dragoman.models.shortlist import Shortlist
from dragoman.store.layout import MANIFEST, TEXT
from dragoman.store.manifest import FORMAT_VERSION, BaseRun, Run, read_json, write_json
from dragoman.text.bpe_pipeline import BpePipeline, Languages, PipelineSettings
from dragoman.text.piece_pipeline import PiecePipeline, Segmenter, Side
from dragoman.text.pipeline import Pipeline
from dragoman.text.rules import Conventions
from dragoman.text.subwords.bpe import Codes, WholeWords
from dragoman.text.subwords.vocabulary import Subwords

CODES = "bpe.codes"
SHORTLIST = "shortlist.safetensors"
DICTIONARY = "dictionary.json"

AnyPipeline = TypeVar("AnyPipeline", bound=Pipeline)
_SegmenterFile = Literal["spiece.model", "tokenizer.json", "source.spm", "target.spm", "sentencepiece.bpe.model"]


class CorpusStatistics(BaseModel):
    """What the training pairs look like, which bounds what search may do."""

    longest_source: int
    """The most tokens in a source. A longer sentence is translated in pieces."""
    length_ratio: float
    """The number of target tokens for each source token."""
    doubles: list[int] | None
    """The tokens that stand twice running in some targets, if all that the model learnt from is known."""


class Provenance(BaseModel):
    """Which pretrained model a network descends from."""

    name: str
    revision: str | None = None
    """The commit on Hugging Face, if it came from there."""
    licence: str | None = None
    megabytes: int


class NeuralManifest(BaseModel):
    """The manifest of a neural translator, which is fixed when training begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Architecture = "transformer"
    run: Run
    training_pairs: int
    most_pairs: int | None = None
    """The most pairs that were taken from any part of the training data. None stands for `training_pairs`."""
    settings: NeuralSettings
    habits: CorpusStatistics
    """The statistics of the training corpus."""
    family: str | None = None
    """The family of the pretrained model that this is, or descends from."""
    base: Provenance | None = None
    added_subwords: int = Field(default=0, ge=0)
    """How many subwords, at the end of the vocabulary, the model that this began from lacks."""
    dialect: TransformerConfig = DEFAULT_CONFIG
    """The model config: the variant of the Transformer, where a pretrained model's differs from ours."""
    has_shortlist: bool = False


class _StoredBpePipeline(BaseModel):
    """The stored form of a `BpePipeline`, but for its merges, which are only counted here."""

    merges: int
    source_pieces: list[str]
    target_pieces: list[str]
    casing: dict[str, str]
    by_language: dict[str, list[str]] = {}
    tags: list[str] = []
    languages: Languages = Languages()


class _StoredPiecePipeline(BaseModel):
    """The stored form of a pretrained model's `PiecePipeline`, with the names of its segmenters' files."""

    source_pieces: list[str]
    target_pieces: list[str]
    source_segmenter: _SegmenterFile
    target_segmenter: _SegmenterFile
    prompt: list[str]
    start: str | None = None
    conventions: Conventions | None = None


_Dictionary = RootModel[dict[str, str]]


def read_neural_manifest(folder: Path) -> NeuralManifest:
    """Read the manifest of a neural translator, and refuse any other kind of model."""
    require_kind(folder, "This command needs a neural translator.", *NEURAL_ARCHITECTURES)
    return read_json(folder / MANIFEST, NeuralManifest)


def read_pipeline(folder: Path, manifest: NeuralManifest) -> Pipeline:
    """Read a model's text pipeline, set to the direction that its manifest has."""
    rules = manifest.run.text_rules
    if manifest.family:
        pieces = read_json(folder / TEXT, _StoredPiecePipeline)
        segmenters = {}
        for name in dict.fromkeys([pieces.source_segmenter, pieces.target_segmenter]):  # the sides may share one
            with explain_damage(folder / name, RuntimeError):
                segmenters[name] = Segmenter.parse(name, (folder / name).read_bytes())
        source = Side(segmenters[pieces.source_segmenter], pieces.source_pieces)
        target = Side(segmenters[pieces.target_segmenter], pieces.target_pieces)
        return PiecePipeline(
            source, target, pieces.prompt, replace(rules, conventions=pieces.conventions), pieces.start
        )
    stored = read_json(folder / TEXT, _StoredBpePipeline)
    with explain_damage(folder / CODES, DragomanError):
        *lines, unfinished = (folder / CODES).read_bytes().decode().replace("\r\n", "\n").split("\n")
        codes = Codes.parse(lines, CODES)
        if unfinished or len(codes.merges) != stored.merges:
            raise ValueError(f"{len(codes.merges)} of {stored.merges} merges")
    if manifest.settings.units == "words":
        codes = WholeWords()
    subwords = Subwords(codes, stored.source_pieces, stored.target_pieces, stored.by_language, stored.tags)
    pipeline = BpePipeline(subwords, stored.casing, rules, stored.languages)
    return pipeline_for_direction(pipeline, manifest.run.direction)


def pipeline_for_direction(pipeline: AnyPipeline, direction: Direction) -> AnyPipeline:
    """Return the pipeline set to `direction`. One of several target languages must have a tag for this one."""
    if not isinstance(pipeline, BpePipeline):
        pipeline.rules = replace(pipeline.rules, direction=direction)
        return pipeline
    tagged = list(pipeline.subwords.by_language)
    target = closest_language(direction.target, tagged or pipeline.languages.in_devanagari or ())
    if tagged and target is None:
        raise DragomanError(f"The model has no tag for {direction.target}. It writes {', '.join(tagged)}.")
    return cast(AnyPipeline, pipeline.towards(direction, target or direction.target))


def borrow_pipeline(name: str, request: BaseRun) -> tuple[BpePipeline, dict[str, Any]]:
    """Return the pipeline of the translator that the setting `vocabulary` names, and the settings that it fixes."""
    folder = network_of(name).path
    manifest = read_neural_manifest(folder)
    pipeline = read_pipeline(folder, manifest)
    if not isinstance(pipeline, BpePipeline):
        raise DragomanError(f"{name} has a pretrained model's subwords, which only --init can take over.")
    if pipeline.pretokenized != request.pretokenized:
        verb = "was" if pipeline.pretokenized else "was not"
        raise DragomanError(f"{name} {verb} trained with --pretokenized. To share its vocabulary, do the same.")
    fixed = PipelineSettings.model_fields.keys() - {"vocabulary"}
    if clashing := sorted(fixed & request.overrides.keys()):
        raise DragomanError(f"`{clashing[0]}` is fixed by the model given as `vocabulary`. Leave it out.")
    return pipeline, manifest.settings.model_dump(include=fixed)


def read_shortlist(folder: Path, pipeline: Pipeline) -> Shortlist:
    """Read a model's lexical shortlist, and check it against the vocabularies of `pipeline`."""
    with explain_damage(folder / SHORTLIST):
        shortlist = Shortlist(**load_arrays(folder / SHORTLIST))
        shortlist.check(len(pipeline.source_vocabulary), pipeline.target_tokens)
        return shortlist


def read_dictionary(folder: Path, manifest: NeuralManifest) -> dict[str, str]:
    """Read the dictionary for OOV words. It is empty for a model of subwords, which has no such words."""
    return read_json(folder / DICTIONARY, _Dictionary).root if manifest.settings.units == "words" else {}


def pipeline_files(pipeline: Pipeline) -> dict[str, str | bytes]:
    """Return the content of each file that stores `pipeline`, by name."""
    if isinstance(pipeline, PiecePipeline):
        source = pipeline.source
        target = pipeline.target
        pieces = {"source_pieces": source.pieces, "target_pieces": target.pieces}
        names = {"source_segmenter": source.segmenter.name, "target_segmenter": target.segmenter.name}
        segmenters = {side.segmenter.name: side.segmenter.content for side in (source, target)}
        others = {"prompt": pipeline.prompt, "start": pipeline.start, "conventions": pipeline.rules.conventions}
        return {TEXT: _StoredPiecePipeline.model_validate(pieces | names | others).model_dump_json(), **segmenters}
    assert isinstance(pipeline, BpePipeline)
    subwords = pipeline.subwords
    stored = _StoredBpePipeline(
        merges=len(subwords.codes.merges),
        source_pieces=list(subwords.source_pieces),
        target_pieces=list(subwords.target_pieces),
        casing=dict(pipeline.casing),
        by_language={language: list(writable) for language, writable in subwords.by_language.items()},
        tags=list(subwords.tags),
        languages=pipeline.languages,
    )
    return {TEXT: stored.model_dump_json(exclude_defaults=True), CODES: "\n".join([*subwords.codes.lines(), ""])}


def write_all_but_weights(
    folder: Path, manifest: NeuralManifest, pipeline: Pipeline, shortlist: Shortlist | None, dictionary: dict[str, str]
) -> None:
    """Write the files of a model that are fixed before training begins."""
    write_json(folder / MANIFEST, manifest)  # first: it marks the folder as ours
    for name, content in pipeline_files(pipeline).items():
        write_atomically(folder / name, content)
    if manifest.settings.units == "words":
        write_atomically(folder / DICTIONARY, _Dictionary(dictionary).model_dump_json())
    if shortlist:
        save_arrays(folder / SHORTLIST, vars(shortlist))
