"""A phrase-based model, in memory and in its folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from dragoman.align.symmetry import Symmetrization
from dragoman.core.arrays import load_arrays, require_form, save_arrays
from dragoman.core.files import explain_damage, write_atomically
from dragoman.core.kernels import Array
from dragoman.engines.registry import require_kind
from dragoman.formats.languages import base_language
from dragoman.ngram.kneser_ney import MAX_ORDER
from dragoman.ngram.model import NgramModel
from dragoman.phrase.decoder import Decoder, SearchSettings, Tables, with_terms
from dragoman.phrase.estimation import TableSettings
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.lexicon import Lexicon
from dragoman.phrase.reordering import ReorderingModel
from dragoman.phrase.table import PhraseTable
from dragoman.store.layout import FEATURE_WEIGHTS, MANIFEST, TEXT
from dragoman.store.manifest import FORMAT_VERSION, Run, read_json, write_json
from dragoman.text.cleaning import CleaningSettings
from dragoman.text.glossary import Glossary
from dragoman.text.word_pipeline import WordPipeline, Words
from dragoman.translators.segments import MAX_BEAM
from dragoman.tuning.mert import TuningSettings
from dragoman.tuning.weights import NamedWeights, flatten

EXPANSION = "Expansion0"
TABLE = "phrases.safetensors"
LEXICON = "lexicon.safetensors"


class PhraseSettings(TuningSettings, SearchSettings, TableSettings, CleaningSettings):
    symmetrization: Symmetrization = "grow-diag-final-and"
    """How the two directions of the word alignment are joined."""
    order: int = Field(default=5, ge=1, le=MAX_ORDER)
    """The longest n-grams of the language model."""
    beam: int = Field(default=120, ge=1, le=MAX_BEAM)
    """The hypotheses that a stack holds, unless the model is told another number."""
    expansion: bool = True
    """With `--source-mono`: guess translations for its words and usual pairs of words that the table lacks."""


class PhraseManifest(BaseModel):
    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["phrase"] = "phrase"
    run: Run
    training_pairs: int | None
    """None if it came from Moses, and so has no lexicon either."""
    settings: PhraseSettings
    reordering_models: list[ReorderingModel]
    language_models: int = Field(default=1, ge=1)
    guesses: int = Field(default=0, ge=0)
    """The entries that expansion added."""


class TuningState(BaseModel):
    """The weights, and all that is needed to go on tuning them."""

    weights: NamedWeights
    bleu: float | None = None
    """Theirs, on the tokens of the pairs that they were tuned on."""
    corpus: str | None = None
    """A digest of those pairs."""
    tried: list[list[FiniteFloat]] = []
    """The weights of each round so far."""
    seconds: float = 0
    log_bytes: int = 0


@dataclass(frozen=True, eq=False)
class PhraseModel:
    manifest: PhraseManifest
    pipeline: WordPipeline
    tables: Tables
    lexicon: Lexicon | None
    state: TuningState

    @property
    def weights(self) -> Array:
        return flatten(self.state.weights)

    @property
    def language_models(self) -> list[NgramModel]:
        further = [feature.model for feature in self.tables.features if isinstance(feature, NgramFeature)]
        return [self.tables.language_model, *further]

    def decoder(self, weights: Array | None = None) -> Decoder:
        return Decoder(self.tables, self.weights if weights is None else weights, self.manifest.settings)

    def with_terms(self, glossary: Glossary | None) -> "PhraseModel":
        """Return the model with an entry in its table for each translation in `glossary` that it can spell."""
        targets = sorted({*map(self.pipeline.spell_term, glossary.targets)} - {()}) if glossary else []
        return replace(self, tables=with_terms(self.tables, targets)) if targets else self

    def without_history(self) -> "PhraseModel":
        """Return the model with its weights alone, for a new folder that has no log of their tuning."""
        return replace(self, state=TuningState(weights=self.state.weights))

    def describe(self) -> dict[str, Any]:
        manifest, state = self.manifest, self.state
        training = {"pairs": manifest.training_pairs, "tuning_rounds": len(state.tried), "dev_bleu": state.bleu}
        searching = {*SearchSettings.model_fields, "beam"}
        return {
            "format": manifest.dragoman_format,
            "architecture": manifest.architecture,
            **manifest.run.model_dump(include={"source", "target", "pretokenized", "seed"}),
            "phrase_pairs": self.tables.table.size,
            **({"guessed_pairs": manifest.guesses} if manifest.guesses else {}),
            "vocabulary": len(self.pipeline.vocabulary),
            "training": {name: value for name, value in training.items() if value is not None},
            "weights": state.weights,
            "settings": manifest.settings.model_dump(include=None if manifest.training_pairs else searching),
        }


def write_phrase_model(folder: Path, model: PhraseModel) -> None:
    """The manifest comes first and marks the folder as ours. The weights come last and mark it as whole."""
    write_json(folder / MANIFEST, model.manifest)
    write_atomically(folder / TEXT, model.pipeline.words.model_dump_json())
    save_arrays(folder / TABLE, {**model.tables.table._asdict(), "fluencies": model.tables.fluencies})
    for number, language_model in enumerate(model.language_models):
        language_model.save(_language_model_file(folder, number))
    if model.lexicon:
        save_arrays(folder / LEXICON, vars(model.lexicon))
    write_json(folder / FEATURE_WEIGHTS, model.state)


def read_phrase_model(folder: Path) -> PhraseModel:
    require_kind(folder, "Give one that `dragoman train --arch phrase` made, or a moses.ini.", "phrase")
    manifest, words = read_json(folder / MANIFEST, PhraseManifest), read_json(folder / TEXT, Words)
    with explain_damage(folder / TEXT):
        pipeline = WordPipeline(words, base_language(manifest.run.source), pretokenized=manifest.run.pretokenized)
    with explain_damage(folder / TABLE):
        table = PhraseTable.from_arrays(arrays := load_arrays(folder / TABLE), len(pipeline.vocabulary))
        require_form(arrays["fluencies"], np.float32, table.size)
        require_form(table.reordering, np.float32, None, sum(own.width for own in manifest.reordering_models))
    first, *further = (
        NgramModel.load(_language_model_file(folder, number)) for number in range(manifest.language_models)
    )
    features, expanded = list(map(NgramFeature, further)), bool(manifest.guesses)
    tables = Tables(table, manifest.reordering_models, first, arrays["fluencies"], features, expanded=expanded)
    state = read_json(folder / FEATURE_WEIGHTS, TuningState)
    with explain_damage(folder / FEATURE_WEIGHTS):
        if list(map(len, state.weights.values())) != tables.widths or {*map(len, state.tried)} - {sum(tables.widths)}:
            raise ValueError("the weights do not fit the features")
    return PhraseModel(manifest, pipeline, tables, _read_lexicon(folder) if manifest.training_pairs else None, state)


def _language_model_file(folder: Path, number: int) -> Path:
    return folder / f"ngrams{number}.safetensors"


def _read_lexicon(folder: Path) -> Lexicon:
    with explain_damage(folder / LEXICON):
        lexicon = Lexicon(**load_arrays(folder / LEXICON))
        require_form(lexicon.keys, np.int64, None)
        require_form(lexicon.probabilities, np.float32, len(lexicon.keys), 2)
        return lexicon
