"""Expected BLEU training of features on the decoder's n-best lists. The feature's score is added to the decoder's."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dragoman.core.arrays import load_arrays, save_arrays
from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.engines.hybrid.features.folds import NBestBatch, decode_folds, decode_nbest
from dragoman.engines.hybrid.features.likelihood import RecurrentSpec
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.events import TokenMap
from dragoman.features.network import FeatureNetwork
from dragoman.features.sparse_reordering import SparseReordering
from dragoman.nn.tensor_files import save_tensors
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.training.batches import Examples, count_labels
from dragoman.training.progress import LOG, TrainingLog
from dragoman.training.risk import GradedLists, RiskNetwork
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import TrainingTask
from dragoman.tuning.expected_bleu import expected_bleu, oracle_log_likelihood

logger = logging.getLogger(__name__)

_REORDERING_OBJECTIVES = {"bleu": (expected_bleu, 0.15), "likelihood": (oracle_log_likelihood, 0.01)}
"""Each objective's function, and AdaGrad's learning rate for it."""
_REORDERING_EPOCHS = 3
_WORDS_PER_UNIT_WEIGHT = 16  # a list counts by its reference's length, as it does in the BLEU of a corpus
_RNN_EPOCHS = 2
_RNN_BATCH_TOKENS = 200
_RNN_LEARNING_RATE = 0.003
_RNN_WIDTH_DIVISOR = 3  # it is narrower than the networks that are trained by likelihood
_RNN_CANDIDATES = 30  # of a list's; the others hold next to no probability, and would take most of the time


@dataclass(frozen=True, eq=False)
class DecodedCorpus:
    """The decoder's n-best lists of the training pairs and of the development pairs."""

    training: list[NBestBatch]
    development: list[NBestBatch]


def decode_corpus(context: TrainingContext, budget: Budget) -> None:
    """Make the n-best lists that the features of this module learn from, and leave them in the context."""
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


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The top candidates of all the n-best lists, as the network's tokens."""

    rows: Ragged
    """For each list, the rows of its candidates in the other fields."""
    tokens: Ragged
    scores: Array
    sentence_bleu: Array

    @classmethod
    def from_batches(cls, batches: Sequence[NBestBatch], token_map: TokenMap) -> Self:
        words = []
        scores = []
        sentence_bleu = []
        for batch in batches:
            top_rows = np.flatnonzero(Ragged(batch.scores, batch.offsets).places < _RNN_CANDIDATES)
            words.append(batch.words.take(top_rows))
            scores.append(batch.scores[top_rows])
            sentence_bleu.append(batch.sentence_bleu[top_rows])
        list_sizes = np.concatenate([np.diff(batch.offsets) for batch in batches]).clip(max=_RNN_CANDIDATES)
        tokens = token_map.encode(Ragged.concatenate(words))
        return cls(
            Ragged.from_lengths(np.arange(len(tokens)), list_sizes),
            replace(tokens, values=tokens.values[:, None]),
            np.concatenate(scores),
            np.concatenate(sentence_bleu),
        )

    def __deepcopy__(self, _: object) -> Self:
        """Share the candidates, when the trainer copies its network to average the weights."""
        return self


class _NBestRisk(RiskNetwork):
    """Minimum risk training over fixed n-best lists. Its examples are the indices of lists, and their references."""

    def __init__(self, network: FeatureNetwork, candidates: _Candidates) -> None:
        super().__init__(sharpness=1)
        self.network = network
        self._candidates = candidates

    def forward(self, *columns: Ragged) -> tuple[Tensor, GradedLists]:
        list_indices, references = columns
        candidates = self._candidates
        rows = candidates.rows.take(list_indices.values)
        network_scores = self.network.sum_logits(candidates.tokens.take(rows.values))
        scores = network_scores + torch.from_numpy(candidates.scores[rows.values])
        return scores, GradedLists(candidates.sentence_bleu[rows.values], rows.offsets, references.lengths + 1)


class BleuRnnSpec(RecurrentSpec):
    """An unnormalised recurrent model of the target, trained for expected BLEU (Auli and Gao 2014)."""

    trains_for_bleu = True

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        decoded: DecodedCorpus = context.decoded
        untrained = self.initialize(folder, context, max(context.settings.feature_width // _RNN_WIDTH_DIVISOR, 2))
        candidates = _Candidates.from_batches([*decoded.training, *decoded.development], untrained.encoder.token_map)
        examples = _list_examples(decoded.training, first_index=0)
        development = _list_examples(decoded.development, first_index=len(examples[0]))

        def save_weights(weights: Mapping[str, Tensor], summary: dict[str, Any]) -> None:
            renamed = {name.removeprefix("network."): tensor for name, tensor in weights.items()}
            save_tensors(folder / NETWORK_WEIGHTS, renamed, summary)

        network = _NBestRisk(untrained.network, candidates)
        task = TrainingTask(network, lambda *_: examples, development, save_weights, folder, selects_by_loss=True)
        settings = TrainingSettings(
            batch_tokens=_RNN_BATCH_TOKENS, learning_rate=_RNN_LEARNING_RATE, embedding_learning_rate=_RNN_LEARNING_RATE
        )
        steps = math.ceil(_RNN_EPOCHS * count_labels(examples) / (2 * _RNN_BATCH_TOKENS))
        self.fit(task, context, settings, budget, steps)


def _list_examples(batches: Sequence[NBestBatch], first_index: int) -> Examples:
    """Return the examples of `_NBestRisk` for these lists, which are numbered from `first_index`."""
    references = Ragged.concatenate([batch.references for batch in batches])
    list_indices = Ragged(first_index + np.arange(len(references)), np.arange(len(references) + 1))
    return list_indices, references
