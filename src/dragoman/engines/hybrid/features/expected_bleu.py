"""The decoder's n-best lists of the corpus, and expected BLEU training of sparse reordering on them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from dragoman.core.arrays import load_arrays, save_arrays
from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.engines.hybrid.features.folds import NBestBatch, decode_folds, decode_nbest
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.sparse_reordering import SparseReordering
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.training.progress import LOG, TrainingLog
from dragoman.tuning.expected_bleu import expected_bleu, oracle_log_likelihood

logger = logging.getLogger(__name__)

_REORDERING_OBJECTIVES = {"bleu": (expected_bleu, 0.15), "likelihood": (oracle_log_likelihood, 0.01)}
"""Each objective's function, and AdaGrad's learning rate for it."""
_REORDERING_EPOCHS = 3
_WORDS_PER_UNIT_WEIGHT = 16  # a list counts by its reference's length, as it does in the BLEU of a corpus


@dataclass(frozen=True, eq=False)
class DecodedCorpus:
    """The decoder's n-best lists of the training pairs and of the development pairs."""

    training: list[NBestBatch]
    development: list[NBestBatch]


def decode_corpus(context: TrainingContext, budget: Budget) -> None:
    """Make the n-best lists that features are trained for BLEU on, and leave them in the context."""
    development = list(chain.from_iterable(decode_nbest(context, context.phrases.decoder(), context.held_out)))
    training = decode_folds(context, budget)
    if not (training and development):
        raise DragomanError("The pairs are too long to train a feature for BLEU on. Split them into sentences.")
    logger.info(f"Decoded {sum(len(batch.references) for batch in training):,} training sentences in folds.")
    context.decoded = DecodedCorpus(training, development)


class SparseReorderingSpec(FeatureSpec):
    """A linear reordering model with millions of indicator features (Auli, Galley and Gao 2014)."""

    trains_for_bleu = True
    scores_plain_text = False

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> SparseReordering:
        with explain_damage(folder / NETWORK_WEIGHTS):
            return SparseReordering.from_arrays(load_arrays(folder / NETWORK_WEIGHTS), len(phrases.pipeline.vocabulary))

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        """Keep the weights of the epoch with the highest expected BLEU on the development lists."""
        decoded: DecodedCorpus = context.decoded
        model = SparseReordering.untrained(*context.corpus.sides, len(context.spellings))
        objective, learning_rate = _REORDERING_OBJECTIVES[context.settings.reordering_objective]
        accumulators = np.zeros_like(model.weights)
        rng = np.random.default_rng(context.job.run.seed)
        best_bleu = -math.inf

        def rescore(batch: NBestBatch) -> Array:
            context_scores = model.score(batch.reordering_contexts)
            return batch.scores + batch.context_ids.sums(context_scores[batch.context_ids.values])

        def mean_expected_bleu(batches: Sequence[NBestBatch]) -> float:
            by_batch = [expected_bleu(rescore(batch), batch.sentence_bleu, batch.offsets)[0] for batch in batches]
            return 100 * np.concatenate(by_batch).mean()

        with TrainingLog(folder / LOG, 0) as journal:
            for epoch in range(_REORDERING_EPOCHS + 1):
                order = rng.permutation(len(decoded.training))
                if epoch > 0:  # epoch 0 only measures the baseline
                    for index in order:
                        batch = decoded.training[index]
                        _, gradients = objective(rescore(batch), batch.sentence_bleu, batch.offsets)
                        gradients *= np.repeat(
                            batch.references.lengths / _WORDS_PER_UNIT_WEIGHT, np.diff(batch.offsets)
                        )
                        context_gradients = np.bincount(batch.context_ids.values, gradients[batch.context_ids.rows])
                        model.adagrad_step(batch.reordering_contexts, context_gradients, learning_rate, accumulators)
                training_bleu = mean_expected_bleu(decoded.training)
                dev_bleu = mean_expected_bleu(decoded.development)
                journal.write(
                    "validation",
                    epoch=epoch,
                    expected_bleu=training_bleu,
                    dev_expected_bleu=dev_bleu,
                    seconds=budget.elapsed(),
                    weights=int(np.count_nonzero(model.weights)),
                )
                logger.info(f"Epoch {epoch}: expected BLEU {training_bleu:.2f}, and {dev_bleu:.2f} in development.")
                if dev_bleu > best_bleu or epoch == 1:
                    best_bleu = dev_bleu
                    save_arrays(folder / NETWORK_WEIGHTS, vars(model))
                if budget.is_spent():
                    break
