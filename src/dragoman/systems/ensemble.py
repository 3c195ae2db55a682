"""The models that `--with` joins to a neural translator, and their weights."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, PositiveFloat

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage, write_atomically
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.search.fusion import NgramScorer, Renumbered
from dragoman.systems.folder import LANGUAGE_MODELS, architecture_of, read_json
from dragoman.systems.language.ngrams import NGRAMS, NgramLanguageModel
from dragoman.systems.language.opening import open_language_model
from dragoman.systems.model import Model
from dragoman.systems.neural_folder import WEIGHTS, read_manifest
from dragoman.systems.opening import open_model
from dragoman.text.bpe import END
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.pipeline import Pipeline

ENSEMBLES = "ensembles.json"

_LANGUAGE_MODEL_WEIGHT = 0.1
_LEAST_SHARED = 0.5  # of the whole words among a translator's tokens, that an n-gram model must know


@dataclass(frozen=True)
class Ensemble:
    others: Sequence[Model | Scorer[Any]]
    names: Sequence[str]
    """Of the features, the first model's included."""
    weights: Sequence[float]


ALONE = Ensemble((), ("Neural0",), (1.0,))


class _Tuned(BaseModel):
    sets: list[list[tuple[str, PositiveFloat]]] = []
    """For each set of models that has been tuned, their fingerprints and weights."""


def open_ensemble(model: Model, name: Path, others: Sequence[Path]) -> Ensemble:
    """With the weights that `tune` stored for just these models. Failing that, the translators count alike."""
    members = [_open_member(model, name, other) for other in others]
    kinds = ["Neural", *("Neural" if isinstance(member, Model) else "LM" for member in members)]
    weights = [1 / kinds.count(kind) * (1 if kind == "Neural" else _LANGUAGE_MODEL_WEIGHT) for kind in kinds]
    if others and (name / ENSEMBLES).exists():
        prints = list(map(_fingerprint, [name, *others]))
        for tuned in filter(lambda own: _is_of(own, prints), read_json(name / ENSEMBLES, _Tuned).sets):
            weights = [sum(value for key, value in tuned if key == own) / prints.count(own) for own in prints]
    return Ensemble(members, [f"{kind}{kinds[:place].count(kind)}" for place, kind in enumerate(kinds)], weights)


def store_weights(folder: Path, others: Sequence[Path], weights: Sequence[float]) -> None:
    prints = list(map(_fingerprint, [folder, *others]))
    stored = read_json(folder / ENSEMBLES, _Tuned) if (folder / ENSEMBLES).exists() else _Tuned()
    sets = [*(own for own in stored.sets if not _is_of(own, prints)), list(zip(prints, weights, strict=True))]
    write_atomically(folder / ENSEMBLES, _Tuned(sets=sets).model_dump_json(indent=2))


def _is_of(tuned: list[tuple[str, float]], fingerprints: list[str]) -> bool:
    return sorted(key for key, _ in tuned) == sorted(fingerprints)


def _fingerprint(model: Path) -> str:
    """It survives a move, and not further training. A pretrained model goes by its name."""
    for path in filter(Path.is_file, (model, model / WEIGHTS, model / NGRAMS)):
        with explain_damage(path), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return model.name


def _open_member(model: Model, name: Path, other: Path) -> Model | Scorer[Any]:
    run, pipeline, device = model.manifest.run, model.pipeline, model.network.device
    if (architecture := architecture_of(other)) == "phrase":
        raise DragomanError(f"{other} is phrase-based. --with takes neural translators and language models.")
    if architecture in LANGUAGE_MODELS:
        return _fuse(pipeline, name, other, device)
    has_one = (other / WEIGHTS).exists() and not read_manifest(other).run.directions
    member = open_model(other, None, None) if has_one else open_model(other, run.source, run.target)
    if not member.manifest.run.direction.matches(run.direction):
        raise DragomanError(f"{other} translates {member.manifest.run.direction}, and {name} {run.direction}.")
    if _units(member.pipeline) != _units(pipeline):
        remedy = f"--init {name}" if model.manifest.family else f"--set vocabulary={name}, or --init {name}"
        raise DragomanError(
            f"{other} has another vocabulary than {name}, so they cannot be joined. Train it with {remedy}."
        )
    member.network.to(device)
    return member


def _units(pipeline: Pipeline) -> tuple[object, ...]:
    vocabularies = pipeline.source_vocabulary.tokens, pipeline.target_vocabulary.tokens
    return *vocabularies, pipeline.target_tokens, pipeline.pretokenized, list(pipeline.prompt_ids)


def _fuse(pipeline: Pipeline, name: Path, other: Path, device: torch.device) -> Scorer[Any]:
    if not isinstance(pipeline, BpePipeline):
        raise DragomanError(f"{name} has a pretrained model's vocabulary, which no language model of ours shares.")
    language_model, tokens = open_language_model(other, str(device)), pipeline.target_tokens
    if language_model.pretokenized != pipeline.pretokenized:
        raise DragomanError(f"{other} and {name} split text differently. Train both with --pretokenized, or neither.")
    pieces = pipeline.target_pieces
    if isinstance(language_model, NgramLanguageModel):
        words, spell = language_model.vocabulary, pipeline.subwords.encoder(pieces)
        whole = words.encode(piece.removesuffix(END) for piece in pieces if piece.endswith(END))
        if whole.count(UNK) > (1 - _LEAST_SHARED) * len(whole):
            raise DragomanError(
                f"{other} lacks most of the vocabulary of {name}. Train it on the target language; or, for a script "
                f"without spaces, train a network with --set vocabulary={name}."
            )
        spelt = ((phrase, spell(word)) for phrase, word in language_model.tokenizer_words())
        spellings = {phrase: ids for phrase, ids in spelt if UNK not in ids}
        return NgramScorer(language_model.ngrams, spellings, tokens, pipeline.inner_ids, pipeline.slot_ids, device)
    lexicon = language_model.lexicon
    if lexicon.codes.merges != pipeline.subwords.codes.merges or UNK in lexicon.vocabulary.encode(pieces):
        raise DragomanError(
            f"{other} has another vocabulary than {name}, so they cannot be joined. "
            f"Train it with --set vocabulary={name}."
        )
    ids = [*range(SPECIALS), *lexicon.vocabulary.encode(pipeline.target_vocabulary.tokens)][:tokens]
    return Renumbered(language_model.network, torch.tensor(ids, device=device), pipeline.slot_ids)
