"""Expected BLEU training of a recurrent model of the target, on the decoder's n-best lists."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.threads import parallel_map
from dragoman.engines.hybrid.features.expected_bleu import DecodedCorpus
from dragoman.engines.hybrid.features.folds import NBestBatch
from dragoman.engines.hybrid.features.recurrent_files import read_recurrent_feature
from dragoman.engines.hybrid.features.recurrent_training import RecurrentTraining
from dragoman.features.events import TokenMap
from dragoman.features.network import FeatureNetwork
from dragoman.features.recurrent import RecurrentFeature
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu, count_matches
from dragoman.nn.tensor_files import save_tensors
from dragoman.phrase.features import Phrases, score_whole_translations
from dragoman.store.layout import NETWORK_WEIGHTS
from dragoman.training.batches import Examples, count_labels
from dragoman.training.risk import GradedLists, RiskNetwork
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import TrainingTask
from dragoman.tuning.risk import maximize_expected_score

_EPOCHS = 2
_BATCH_TOKENS = (200, 600)  # for a small corpus, and for a large one
_LEARNING_RATE = 0.01
_WIDTH_DIVISOR = 3  # it is narrower than the networks that are trained by likelihood
_CANDIDATES = 12  # of a list's; the others hold next to no probability, and would take most of the time
_SOFTNESS = 0.6  # times the lists' scores, so that a candidate that is not first still has probability to gain from
_FITTING_SHARPNESS = 2.5  # times them, where the weight of the other RNN is fitted to the best candidates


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
            lists = Ragged(batch.scores, batch.offsets)
            top_rows = np.lexsort((-batch.scores, lists.rows))[lists.places < _CANDIDATES]
            words.append(batch.words.take(top_rows))
            scores.append(_SOFTNESS * batch.scores[top_rows])
            sentence_bleu.append(batch.sentence_bleu[top_rows])
        list_sizes = np.concatenate([np.diff(batch.offsets) for batch in batches]).clip(max=_CANDIDATES)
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


def train_for_expected_bleu(training: RecurrentTraining, folder: Path, budget: Budget) -> None:
    """Train the network on the context's n-best lists, and leave the feature in `folder`."""
    context = training.context
    decoded: DecodedCorpus = context.decoded
    if context.settings.rnn != "off":
        rnn = read_recurrent_feature(folder.with_name("rnn"), context.phrases, "auto")
        decoded = _rescore(decoded, rnn, context.cpu.threads)
    untrained = training.initialize(folder, max(context.settings.feature_width // _WIDTH_DIVISOR, 2))
    candidates = _Candidates.from_batches([*decoded.training, *decoded.development], untrained.encoder.token_map)
    examples = _list_examples(decoded.training, first_index=0)
    development = _list_examples(decoded.development, first_index=len(examples[0]))

    def save_weights(weights: Mapping[str, Tensor], summary: dict[str, Any]) -> None:
        renamed = {name.removeprefix("network."): tensor for name, tensor in weights.items()}
        save_tensors(folder / NETWORK_WEIGHTS, renamed, summary)

    network = _NBestRisk(untrained.network, candidates)
    task = TrainingTask(network, lambda *_: examples, development, save_weights, folder, selects_by_loss=True)
    batch_tokens = int(np.clip(math.sqrt(count_labels(examples)), *_BATCH_TOKENS))
    settings = TrainingSettings(
        batch_tokens=batch_tokens, learning_rate=_LEARNING_RATE, embedding_learning_rate=_LEARNING_RATE
    )
    steps = math.ceil(_EPOCHS * count_labels(examples) / (2 * batch_tokens))
    training.fit(task, settings, budget, steps)


def _rescore(decoded: DecodedCorpus, rnn: RecurrentFeature, threads: int) -> DecodedCorpus:
    """Return the lists as they score with the RNN that was trained by likelihood, at the weight that suits it.

    A network that learns from these learns what that RNN gets wrong, and not a poorer copy of what it knows.
    """

    def sentences_of(batch: NBestBatch) -> Array:
        return Ragged(batch.scores, batch.offsets).rows

    def feature_values(batch: NBestBatch) -> Array:
        sources = batch.references  # it reads no source, nor any link
        no_links = Ragged.from_lengths(np.zeros((0, 2), np.int32), [0] * len(batch.words))
        translations = Phrases.whole(sources, sentences_of(batch), batch.words, no_links)
        return np.column_stack(
            [batch.scores, batch.words.lengths, score_whole_translations(rnn, sources, translations)]
        )

    def rescore_batch(batch: NBestBatch) -> NBestBatch:
        return batch._replace(scores=feature_values(batch) @ weights / _FITTING_SHARPNESS)

    sizes = np.concatenate([np.diff(batch.offsets) for batch in decoded.development])
    values = np.vstack(list(map(feature_values, decoded.development)))
    counts = [count_matches(batch.words, batch.references, sentences_of(batch)) for batch in decoded.development]
    lists = NBest.of(np.repeat(np.arange(len(sizes)), sizes), values, np.vstack(counts))
    prior = np.array([_FITTING_SHARPNESS, 0, 0])
    weights = maximize_expected_score(lists, bleu, prior, prior == 0, precision=0.01, steps=100, learning_rate=0.4)
    return DecodedCorpus(
        *(parallel_map(rescore_batch, part, threads) for part in (decoded.training, decoded.development))
    )


def _list_examples(batches: Sequence[NBestBatch], first_index: int) -> Examples:
    """Return the examples of `_NBestRisk` for these lists, which are numbered from `first_index`."""
    references = Ragged.concatenate([batch.references for batch in batches])
    list_indices = Ragged(first_index + np.arange(len(references)), np.arange(len(references) + 1))
    return list_indices, references
