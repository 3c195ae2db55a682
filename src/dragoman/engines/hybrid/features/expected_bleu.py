"""Training features for expected BLEU, on the decoder's lists. The feature's score is added to the decoder's."""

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
from dragoman.engines.hybrid.features.folds import Lists, decode, decode_folds
from dragoman.engines.hybrid.features.likelihood import RecurrentSpec
from dragoman.engines.hybrid.features.spec import FeatureSpec, TrainingContext
from dragoman.engines.phrase.model import PhraseModel
from dragoman.features.network import FeatureNetwork
from dragoman.features.reading import Inventory
from dragoman.features.sparse_reordering import SparseReordering
from dragoman.nn.tensor_files import save_tensors
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.training.batches import Examples, count_labels
from dragoman.training.journal import LOG, Journal
from dragoman.training.risk import Graded, Risk
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import Task
from dragoman.tuning.expected_bleu import expected_bleu, likelihood_of_best

logger = logging.getLogger(__name__)

_OBJECTIVES = {"bleu": (expected_bleu, 0.25), "likelihood": (likelihood_of_best, 0.01)}  # and AdaGrad's rate
_REORDERING_EPOCHS = 4
_RNN_EPOCHS, _RNN_BATCH_TOKENS, _RNN_RATE, _RNN_NARROWER = 2, 200, 0.003, 3
_RNN_CANDIDATES = 30  # of a list's; the others hold next to no probability, and would take most of the time


@dataclass(frozen=True, eq=False)
class Decoded:
    training: list[Lists]
    development: list[Lists]


def decode_corpus(context: TrainingContext, budget: Budget) -> None:
    """Make the n-best lists that the features of this module learn from, and leave them in the context."""
    development = [*chain.from_iterable(decode(context, context.phrases.decoder(), context.held_out))]
    training = decode_folds(context, budget)
    if not (training and development):
        raise DragomanError("The pairs are too long to train a feature for BLEU on. Split them into sentences.")
    logger.info(f"Decoded {sum(len(lists.references) for lists in training):,} training sentences in folds.")
    context.decoded = Decoded(training, development)


class SparseReorderingSpec(FeatureSpec):
    """A linear reordering model with millions of indicator features (Auli, Galley and Gao 2014)."""

    trains_for_bleu = True
    scores_plain_text = False

    def load(self, folder: Path, phrases: PhraseModel, precision: str | None) -> SparseReordering:
        with explain_damage(folder / NETWORK_WEIGHTS):
            return SparseReordering.from_arrays(load_arrays(folder / NETWORK_WEIGHTS), len(phrases.pipeline.vocabulary))

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        """Keep the weights of the epoch with the highest expected BLEU on the development lists."""
        decoded: Decoded = context.decoded
        model = SparseReordering.blank(*context.corpus.sides, len(context.spellings))
        objective, rate = _OBJECTIVES[context.settings.reordering_objective]
        squares, rng, best = np.zeros_like(model.weights), np.random.default_rng(context.job.run.seed), -math.inf

        def score(lists: Lists) -> Array:
            return lists.scores + lists.turns_taken.sums(model.score(lists.turns)[lists.turns_taken.values])

        def measure(batches: Sequence[Lists]) -> float:
            expected = [expected_bleu(score(own), own.qualities, own.offsets)[0] for own in batches]
            return 100 * np.concatenate(expected).mean()

        with Journal(folder / LOG, 0) as journal:
            for epoch in range(_REORDERING_EPOCHS + 1):
                for lists in (decoded.training[at] for at in rng.permutation(len(decoded.training)) if epoch):
                    taken, slopes = lists.turns_taken, objective(score(lists), lists.qualities, lists.offsets)[1]
                    model.ascend(lists.turns, np.bincount(taken.values, slopes[taken.rows]), rate, squares)
                trained, held_out = measure(decoded.training), measure(decoded.development)
                figures = {"expected_bleu": trained, "dev_expected_bleu": held_out, "seconds": budget.elapsed()}
                journal.write("validation", epoch=epoch, **figures, weights=int(np.count_nonzero(model.weights)))
                logger.info(f"Epoch {epoch}: expected BLEU {trained:.2f}, and {held_out:.2f} in development.")
                if held_out > best or epoch == 1:
                    best = held_out
                    save_arrays(folder / NETWORK_WEIGHTS, vars(model))
                if budget.is_spent():
                    break


class _ListedRisk(Risk):
    """Its examples are the numbers of lists, and their references."""

    def __init__(self, network: FeatureNetwork, candidates: "_Candidates") -> None:
        super().__init__(sharpness=1)
        self.network, self._candidates = network, candidates

    def forward(self, *columns: Ragged) -> tuple[Tensor, Graded]:
        own, rows = self._candidates, self._candidates.rows.take(columns[0].values)
        scores = self.network.totals(own.tokens.take(rows.values)) + torch.from_numpy(own.scores[rows.values])
        return scores, Graded(own.qualities[rows.values], rows.offsets, columns[1].lengths + 1)


@dataclass(frozen=True, eq=False)
class _Candidates:
    rows: Ragged
    """Of each list."""
    tokens: Ragged
    scores: Array
    qualities: Array

    @classmethod
    def of(cls, batches: Sequence[Lists], inventory: Inventory) -> Self:
        kept = [np.flatnonzero(Ragged(own.scores, own.offsets).places < _RNN_CANDIDATES) for own in batches]
        sizes = np.concatenate([np.diff(own.offsets) for own in batches]).clip(max=_RNN_CANDIDATES)
        words = Ragged.join([own.words.take(rows) for own, rows in zip(batches, kept, strict=True)])
        return cls(
            Ragged.from_lengths(np.arange(len(words)), sizes),
            replace(words, values=inventory.tokens[inventory.known(words.values), None]),
            np.concatenate([own.scores[rows] for own, rows in zip(batches, kept, strict=True)]),
            np.concatenate([own.qualities[rows] for own, rows in zip(batches, kept, strict=True)]),
        )

    def __deepcopy__(self, _: object) -> Self:
        """The trainer copies its network to average the weights."""
        return self


class BleuRnnSpec(RecurrentSpec):
    """An unnormalised recurrent model of the target, trained for expected BLEU (Auli and Gao 2014)."""

    trains_for_bleu = True

    def train(self, folder: Path, context: TrainingContext, budget: Budget) -> None:
        decoded: Decoded = context.decoded
        untrained = self.initialize(folder, context, max(context.settings.feature_width // _RNN_NARROWER, 2))
        candidates = _Candidates.of([*decoded.training, *decoded.development], untrained.reading.inventory)
        examples = _numbered(decoded.training, 0)
        development = _numbered(decoded.development, len(examples[0]))

        def keep(weights: Mapping[str, Tensor], summary: dict[str, Any]) -> None:
            renamed = {name.removeprefix("network."): tensor for name, tensor in weights.items()}
            save_tensors(folder / NETWORK_WEIGHTS, renamed, summary)

        network = _ListedRisk(untrained.network, candidates)
        task = Task(network, lambda *_: examples, development, keep, folder, for_probabilities=True)
        settings = TrainingSettings(
            batch_tokens=_RNN_BATCH_TOKENS, learning_rate=_RNN_RATE, embedding_learning_rate=_RNN_RATE
        )
        steps = math.ceil(_RNN_EPOCHS * count_labels(examples) / (2 * _RNN_BATCH_TOKENS))
        self.fit(task, context, settings, budget, steps)


def _numbered(batches: Sequence[Lists], first: int) -> Examples:
    references = Ragged.join([lists.references for lists in batches])
    return Ragged(first + np.arange(len(references)), np.arange(len(references) + 1)), references
