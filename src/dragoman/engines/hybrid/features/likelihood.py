"""The features that model the aligned corpus: n-gram models of recoded words, and recurrent networks."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from dragoman.core.arrays import load_arrays, require_dtype_and_shape, require_indices, save_arrays
from dragoman.core.budget import Budget
from dragoman.core.files import explain_damage
from dragoman.engines.hybrid.features.recurrent_files import TOKENS_FILE, read_recurrent_feature
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.events import EventKind
from dragoman.features.ngram_features import ClassNgrams, RecodedNgrams
from dragoman.features.recurrent import RecurrentFeature
from dragoman.ngram.model import NgramModel
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.training.batches import count_labels

if TYPE_CHECKING:
    from dragoman.engines.hybrid.features.recurrent_training import RecurrentTraining

_OPERATIONS_PER_TOKEN = 130  # of the machine's useful ones, times the square of the width


@dataclass(frozen=True, kw_only=True)
class NgramSpec(FeatureSpec):
    """An n-gram model of word classes or of minimum translation units."""

    model: type[RecodedNgrams]

    def estimate_model(self, context: TrainingContext, corpus: AlignedCorpus) -> RecodedNgrams:
        """Estimate the model from `corpus`, which may be a fold of the context's."""
        return self.model.train(self.training_corpus(context, corpus), len(context.spellings))

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        feature = self.estimate_model(context, context.corpus)
        save_arrays(folder / TOKENS_FILE, {"codes": feature.codes})
        feature.model.save(folder / NETWORK_WEIGHTS)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> RecodedNgrams:
        with explain_damage(folder / TOKENS_FILE):
            codes = load_arrays(folder / TOKENS_FILE)["codes"]
            require_dtype_and_shape(codes, np.int64, None)
            if self.model is ClassNgrams:
                require_indices(codes, 2**31)
        return self.model(NgramModel.load(folder / NETWORK_WEIGHTS), codes, len(phrases.pipeline.vocabulary))


@dataclass(frozen=True, kw_only=True)
class RecurrentSpec(FeatureSpec):
    """A recurrent model of the target (Auli et al. 2013), or of minimum translation units (Hu et al. 2014)."""

    events: EventKind = "words"
    source_input: Literal["sentence", "window"] | None = None
    """What the network sees of the source."""
    maps_to_target: bool = False
    """Whether a sentence's vector is a prediction of its target's LSA, and not its own LSA."""

    def count_tokens(self, context: TrainingContext) -> float:
        """Return the maximum number of tokens that the network is trained on. Monolingual text doubles it."""
        tokens = context.epochs * count_labels((context.corpus.targets,))
        return 2 * tokens if self.learns_from_mono and len(context.mono) else tokens

    def seconds_to_train(self, context: TrainingContext) -> float:
        """Estimate the time that training on `count_tokens` takes."""
        operations = self.count_tokens(context) * _OPERATIONS_PER_TOKEN * context.settings.feature_width**2
        return operations / context.cpu.speed

    def estimate_seconds(self, context: TrainingContext, seconds_left: float) -> float:
        return 1.2 * self.seconds_to_train(context)

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        self._training(context).train_by_likelihood(folder, budget)

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> RecurrentFeature:
        return read_recurrent_feature(folder, phrases, precision)

    def _training(self, context: TrainingContext) -> "RecurrentTraining":
        from dragoman.engines.hybrid.features.recurrent_training import RecurrentTraining

        corpus = self.training_corpus(context, context.corpus)
        kind = self.events, self.source_input, self.maps_to_target, self.trains_for_bleu
        return RecurrentTraining(context, corpus, *kind, self.count_tokens(context), self.seconds_to_train(context))


class BleuRnnSpec(RecurrentSpec):
    """An unnormalised recurrent model of the target, trained for expected BLEU (Auli and Gao 2014)."""

    trains_for_bleu = True

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        from dragoman.engines.hybrid.features.bleu_rnn import train_for_expected_bleu

        train_for_expected_bleu(self._training(context), folder, budget)
