"""A phrase-based model, in memory and in its folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from dragoman.align.symmetrization import Symmetrization
from dragoman.core.arrays import load_arrays, require_dtype_and_shape, save_arrays
from dragoman.core.files import explain_damage, write_atomically
from dragoman.core.kernels import Array
from dragoman.data.settings import CleaningSettings
from dragoman.engines.registry import require_kind
from dragoman.ngram.kneser_ney import MAX_ORDER
from dragoman.ngram.model import NgramModel
from dragoman.phrase.backoff import BACKOFF, BACKOFF_WEIGHTS, Backoff
from dragoman.phrase.decoder import Decoder, SearchSettings, Tables
from dragoman.phrase.estimation import TableSettings
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.lexicon import Lexicon
from dragoman.phrase.reordering import ReorderingModel
from dragoman.phrase.table import PhraseTable
from dragoman.phrase.word_forms import WORD_FORM_WEIGHTS, WORD_FORMS
from dragoman.store.layout import FEATURE_WEIGHTS, MANIFEST, TEXT
from dragoman.store.manifest import FORMAT_VERSION, Run, read_json, write_json
from dragoman.text.word_pipeline import WordPipeline, Words
from dragoman.translators.segments import MAX_BEAM
from dragoman.tuning.settings import TuningSettings
from dragoman.tuning.weights import NamedWeights, feature_widths, flatten

EXPANSION = "Expansion0"
TABLE = "phrases.safetensors"
LEXICON = "lexicon.safetensors"
_LM_ESTIMATES = "fluencies"  # the stored name of `Tables.lm_estimates`


class PhraseSettings(TuningSettings, SearchSettings, TableSettings, CleaningSettings):
    """All the settings of a phrase-based model."""

    symmetrization: Symmetrization = "grow-diag-final-and"
    """How the two directions of the word alignment are joined."""
    order: int = Field(default=5, ge=1, le=MAX_ORDER)
    """The longest n-grams of the language model."""
    beam: int = Field(default=120, ge=1, le=MAX_BEAM)
    """The hypotheses that a stack holds, unless the model is told another number."""
    expansion: bool = True
    """With `--source-mono`: guess translations for its words and usual pairs of words that the table lacks."""
    word_forms: bool = False
    """Score phrase pairs by their words' character n-grams too, so that the forms of a word share their evidence."""
    backoff: bool = False
    """Let a rare word take the translations of similar words or be copied, and a function word be left out."""

    def further_weights(self, *, is_expanded: bool) -> NamedWeights:
        """Return the usual weights of the features that the table's scores make up after its probabilities."""
        return {
            **({EXPANSION: [0.0, 0.0]} if is_expanded else {}),
            **({WORD_FORMS: list(WORD_FORM_WEIGHTS.values())} if self.word_forms else {}),
            **({BACKOFF: list(BACKOFF_WEIGHTS.values())} if self.backoff else {}),
        }


class PhraseManifest(BaseModel):
    """The model.json of a phrase-based model."""

    dragoman_format: int = FORMAT_VERSION
    architecture: Literal["phrase"] = "phrase"
    run: Run
    training_pairs: int | None
    """The size of the corpus, or None if the model came from Moses and so has no lexicon either."""
    settings: PhraseSettings
    reordering_models: list[ReorderingModel]
    language_models: int = Field(default=1, ge=1)
    guesses: int = Field(default=0, ge=0)
    """The number of entries that phrase table expansion induced for OOV phrases."""

    @property
    def further_scores(self) -> dict[str, int]:
        """The width of each feature that the table's scores make up after its probabilities."""
        return dict(feature_widths(self.settings.further_weights(is_expanded=bool(self.guesses))))


class TuningState(BaseModel):
    """The feature weights, and all that is needed to resume tuning."""

    weights: NamedWeights
    bleu: float | None = None
    """The BLEU of `weights`, on the tokens of the pairs that they were tuned on."""
    corpus: str | None = None
    """A digest of those pairs."""
    tried: list[list[FiniteFloat]] = []
    """The weights of each round so far."""
    seconds: float = 0
    """The time spent on those rounds."""
    log_bytes: int = 0
    """The size of the log after the last round."""


@dataclass(frozen=True, eq=False)
class PhraseModel:
    """A phrase-based model with its text processing and its weights."""

    manifest: PhraseManifest
    pipeline: WordPipeline
    tables: Tables
    lexicon: Lexicon | None
    state: TuningState

    @property
    def weights(self) -> Array:
        """The feature weights as one vector."""
        return flatten(self.state.weights)

    @property
    def language_models(self) -> list[NgramModel]:
        """All the n-gram models, beginning with the one that the kernels query."""
        further = [feature.model for feature in self.tables.features if isinstance(feature, NgramFeature)]
        return [self.tables.language_model, *further]

    def decoder(self, weights: Array | None = None) -> Decoder:
        """Return a decoder with the model's own weights, or with others."""
        return Decoder(self.tables, self.weights if weights is None else weights, self.manifest.settings)

    def without_history(self) -> "PhraseModel":
        """Return the model with its weights alone, for a new folder that has no log of their tuning."""
        return replace(self, state=TuningState(weights=self.state.weights))

    def describe(self) -> dict[str, Any]:
        """Return what `dragoman info` shows. Of a Moses system's settings, only those of search are known."""
        manifest = self.manifest
        state = self.state
        training = {"pairs": manifest.training_pairs, "tuning_rounds": len(state.tried), "dev_bleu": state.bleu}
        search_settings = {*SearchSettings.model_fields, "beam"}
        return {
            "format": manifest.dragoman_format,
            "architecture": manifest.architecture,
            **manifest.run.model_dump(include={"source", "target", "pretokenized", "seed"}),
            "phrase_pairs": self.tables.table.size,
            **({"guessed_pairs": manifest.guesses} if manifest.guesses else {}),
            "vocabulary": len(self.pipeline.vocabulary),
            "training": {name: value for name, value in training.items() if value is not None},
            "weights": state.weights,
            "settings": manifest.settings.model_dump(include=None if manifest.training_pairs else search_settings),
        }


def write_phrase_model(folder: Path, model: PhraseModel) -> None:
    """Save `model`. The manifest comes first and marks the folder as ours, and the weights last to mark it whole."""
    write_json(folder / MANIFEST, model.manifest)
    write_atomically(folder / TEXT, model.pipeline.words.model_dump_json())
    save_arrays(folder / TABLE, {**model.tables.table._asdict(), _LM_ESTIMATES: model.tables.lm_estimates})
    for number, language_model in enumerate(model.language_models):
        language_model.save(_language_model_file(folder, number))
    if model.lexicon:
        save_arrays(folder / LEXICON, vars(model.lexicon))
    write_json(folder / FEATURE_WEIGHTS, model.state)


def read_phrase_model(folder: Path, *, only_to_translate: bool = False) -> PhraseModel:
    """Load the model in `folder`, and check that its files fit each other.

    One that is read `only_to_translate` may lack the phrases' counts, and so must not be written anywhere.
    """
    require_kind(folder, "Give one that `dragoman train --arch phrase` made, or a moses.ini.", "phrase")
    manifest = read_json(folder / MANIFEST, PhraseManifest)
    words = read_json(folder / TEXT, Words)
    with explain_damage(folder / TEXT):
        pipeline = WordPipeline(words, manifest.run.text_rules)

    with explain_damage(folder / TABLE):
        arrays = load_arrays(folder / TABLE, ["counts"] if only_to_translate and not manifest.settings.backoff else [])
        arrays.setdefault("counts", np.empty((len(arrays["scores"]), 0), np.float32))
        table = PhraseTable.from_arrays(arrays, len(pipeline.vocabulary))
        lm_estimates = arrays[_LM_ESTIMATES]
        require_dtype_and_shape(lm_estimates, np.float32, table.size)
        require_dtype_and_shape(
            table.reordering, np.float32, None, sum(model.width for model in manifest.reordering_models)
        )
    main_lm, *further_lms = (
        NgramModel.load(_language_model_file(folder, number)) for number in range(manifest.language_models)
    )
    features = list(map(NgramFeature, further_lms))
    further_scores = list(manifest.further_scores.values())
    tables = Tables(table, manifest.reordering_models, main_lm, lm_estimates, features, further_scores)

    state = read_json(folder / FEATURE_WEIGHTS, TuningState)
    with explain_damage(folder / FEATURE_WEIGHTS):
        widths = [len(weights) for weights in state.weights.values()]
        if widths != tables.widths or any(len(weights) != sum(widths) for weights in state.tried):
            raise ValueError("the weights do not fit the features")

    lexicon = None
    if manifest.training_pairs:
        with explain_damage(folder / LEXICON):
            lexicon = Lexicon(**load_arrays(folder / LEXICON))
            require_dtype_and_shape(lexicon.keys, np.int64, None)
            require_dtype_and_shape(lexicon.probabilities, np.float32, len(lexicon.keys), 2)
            if manifest.settings.backoff:
                require_dtype_and_shape(table.counts, np.float32, None, 3)
                tables = replace(tables, backoff=Backoff(table, lexicon, pipeline))
    return PhraseModel(manifest, pipeline, tables, lexicon, state)


def _language_model_file(folder: Path, number: int) -> Path:
    return folder / f"ngrams{number}.safetensors"
