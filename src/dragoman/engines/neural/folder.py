"""The folder of a neural translator: JSON, text and safetensors."""

from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import safetensors.numpy
from pydantic import BaseModel, RootModel

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage, write_atomically
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.registry import NEURAL_ARCHITECTURES, network_of, require_kind
from dragoman.formats.languages import Direction, base_language, closest
from dragoman.models.shortlist import Shortlist
from dragoman.models.transformer import OURS, Dialect
from dragoman.models.translators import Architecture
from dragoman.store.layout import MANIFEST, TEXT
from dragoman.store.manifest import FORMAT_VERSION, BaseRun, Run, read_json, write_json
from dragoman.text.bpe import Codes, WholeWords
from dragoman.text.bpe_pipeline import BpePipeline, Languages, PipelineSettings
from dragoman.text.piece_pipeline import PiecePipeline, Segmenter, Side
from dragoman.text.pipeline import Pipeline
from dragoman.text.subwords import Subwords

CODES = "bpe.codes"
SHORTLIST = "shortlist.safetensors"
DICTIONARY = "dictionary.json"

AnyPipeline = TypeVar("AnyPipeline", bound=Pipeline)
_SegmenterFile = Literal["spiece.model", "tokenizer.json", "source.spm", "target.spm"]


class CorpusStatistics(BaseModel):
    """What the training pairs look like, which bounds what search may do."""

    longest_source: int
    """Tokens. A longer sentence is translated in pieces."""
    length_ratio: float
    """Target tokens for each source token."""
    doubles: list[int] | None
    """The tokens that stand twice running in some targets, if all that the model learnt from is known."""


class NeuralManifest(BaseModel):
    """Fixed when training begins."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Architecture = "transformer"
    run: Run
    training_pairs: int
    most_pairs: int | None = None
    """That each part of the mixture gave. `training_pairs`, if None."""
    settings: NeuralSettings
    habits: CorpusStatistics
    family: str | None = None
    """Of the pretrained model that this is, or descends from."""
    dialect: Dialect = OURS
    has_shortlist: bool = False


class _BpeText(BaseModel):
    merges: int
    source_pieces: list[str]
    target_pieces: list[str]
    casing: dict[str, str]
    by_language: dict[str, list[str]] = {}
    tags: list[str] = []
    languages: Languages = Languages()


class _PieceText(BaseModel):
    source_pieces: list[str]
    target_pieces: list[str]
    source_segmenter: _SegmenterFile
    target_segmenter: _SegmenterFile
    prompt: list[str]


_Dictionary = RootModel[dict[str, str]]


def read_neural_manifest(folder: Path) -> NeuralManifest:
    require_kind(folder, "This command needs a neural translator.", *NEURAL_ARCHITECTURES)
    return read_json(folder / MANIFEST, NeuralManifest)


def read_pipeline(folder: Path, manifest: NeuralManifest) -> Pipeline:
    language, pretokenized = base_language(manifest.run.source), manifest.run.pretokenized
    if manifest.family:
        pieces = read_json(folder / TEXT, _PieceText)
        read = cache(partial(_read_segmenter, folder))
        source = Side(read(pieces.source_segmenter), pieces.source_pieces)
        target = Side(read(pieces.target_segmenter), pieces.target_pieces)
        return PiecePipeline(source, target, pieces.prompt, language, pretokenized=pretokenized)
    text = read_json(folder / TEXT, _BpeText)
    with explain_damage(folder / CODES, DragomanError):
        *lines, unfinished = (folder / CODES).read_bytes().decode().replace("\r\n", "\n").split("\n")
        codes = Codes.parse(lines, CODES)
        if unfinished or len(codes.merges) != text.merges:
            raise ValueError(f"{len(codes.merges)} of {text.merges} merges")
    codes = WholeWords() if manifest.settings.units == "words" else codes
    subwords = Subwords(codes, text.source_pieces, text.target_pieces, text.by_language, text.tags)
    pipeline = BpePipeline(subwords, text.casing, language, pretokenized=pretokenized, languages=text.languages)
    return pipeline_towards(pipeline, manifest.run.direction)


def pipeline_towards(pipeline: AnyPipeline, direction: Direction) -> AnyPipeline:
    """A pipeline of several target languages needs a tag for this one."""
    if not isinstance(pipeline, BpePipeline):
        pipeline.language = base_language(direction.source)
        return pipeline
    tagged = list(pipeline.subwords.by_language)
    target = closest(direction.target, tagged or pipeline.languages.in_devanagari or ())
    if tagged and target is None:
        raise DragomanError(f"The model has no tag for {direction.target}. It writes {', '.join(tagged)}.")
    return cast(AnyPipeline, pipeline.towards(base_language(direction.source), target or direction.target))


def borrow_pipeline(name: str, request: BaseRun) -> tuple[BpePipeline, dict[str, Any]]:
    """Of the translator that the setting `vocabulary` names, with the settings that it was made by."""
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


def _read_segmenter(folder: Path, name: str) -> Segmenter:
    with explain_damage(folder / name, RuntimeError):
        return Segmenter.parse(name, (folder / name).read_bytes())


def read_shortlist(folder: Path, pipeline: Pipeline) -> Shortlist:
    with explain_damage(folder / SHORTLIST, safetensors.SafetensorError):
        shortlist = Shortlist(**safetensors.numpy.load_file(folder / SHORTLIST))
        shortlist.check(len(pipeline.source_vocabulary), pipeline.target_tokens)
        return shortlist


def read_dictionary(folder: Path, manifest: NeuralManifest) -> dict[str, str]:
    return read_json(folder / DICTIONARY, _Dictionary).root if manifest.settings.units == "words" else {}


def pipeline_files(pipeline: Pipeline) -> dict[str, str | bytes]:
    if isinstance(pipeline, PiecePipeline):
        source, target = pipeline.source, pipeline.target
        pieces = {"source_pieces": source.pieces, "target_pieces": target.pieces, "prompt": pipeline.prompt}
        names = {"source_segmenter": source.segmenter.name, "target_segmenter": target.segmenter.name}
        segmenters = {side.segmenter.name: side.segmenter.content for side in (source, target)}
        return {TEXT: _PieceText.model_validate(pieces | names).model_dump_json(), **segmenters}
    assert isinstance(pipeline, BpePipeline)
    subwords = pipeline.subwords
    text = _BpeText(
        merges=len(subwords.codes.merges),
        source_pieces=list(subwords.source_pieces),
        target_pieces=list(subwords.target_pieces),
        casing=dict(pipeline.casing),
        by_language={name: list(own) for name, own in subwords.by_language.items()},
        tags=list(subwords.tags),
        languages=pipeline.languages,
    )
    return {TEXT: text.model_dump_json(exclude_defaults=True), CODES: "\n".join([*subwords.codes.lines(), ""])}


def write_all_but_weights(
    folder: Path, manifest: NeuralManifest, pipeline: Pipeline, shortlist: Shortlist | None, dictionary: dict[str, str]
) -> None:
    write_json(folder / MANIFEST, manifest)  # first: it marks the folder as ours
    for name, content in pipeline_files(pipeline).items():
        write_atomically(folder / name, content)
    if manifest.settings.units == "words":
        write_atomically(folder / DICTIONARY, _Dictionary(dictionary).model_dump_json())
    if shortlist:
        write_atomically(folder / SHORTLIST, safetensors.numpy.save(vars(shortlist)))
