"""Minimum risk training: networks that the trainer fits to expected BLEU in place of likelihood."""

from abc import ABC, abstractmethod
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.search_methods import Sampling
from dragoman.core.vocabulary import PAD
from dragoman.metrics.bleu_counts import count_matches, sentence_bleu
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.nn.dropout import draw_seed
from dragoman.search.sampling import Sampler
from dragoman.tuning.expected_bleu import argmax_per_list, expected_bleu

# Sampling is sharpened, since label smoothing leaves a tenth of the probability to tokens that are never right.
_TEMPERATURE = 0.7
_TOP_K = 10


class GradedLists(NamedTuple):
    """Lists of candidate translations, as far as the loss needs them beside the network's scores."""

    qualities: Array
    """The sentence BLEU of each candidate, from 0 to 1."""
    offsets: Array
    """Where each list begins among the candidates, and where the last one ends."""
    labels: Array
    """The weight of each list: its reference's tokens with EOS, by which the trainer divides."""


class RiskNetwork(nn.Module, ABC):
    """A `Network` whose loss is one less the expected BLEU, and whose accuracy is the BLEU of its best candidates."""

    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    @abstractmethod
    def forward(self, *columns: Ragged) -> tuple[Tensor, GradedLists]:
        """Return the scores of some candidates for each example, and how good those candidates are."""

    def loss(self, scores: Tensor, lists: GradedLists, smoothing: float) -> Tensor:
        """Return the risk, summed over the lists by their weights."""
        host_scores = scores.detach().cpu().numpy()
        expected, gradient = expected_bleu(host_scores, lists.qualities, lists.offsets, self.sharpness)
        weighted_gradient = torch.from_numpy(gradient * np.repeat(lists.labels, np.diff(lists.offsets))).to(scores)
        # The second term is zero, and carries the gradient.
        return float(lists.labels @ (1 - expected)) - (weighted_gradient * (scores - scores.detach())).sum()

    def score_labels(self, scores: Tensor, lists: GradedLists) -> tuple[Tensor, Tensor]:
        """Return each list's negated risk and the BLEU of its best-scored candidate, both times the list's weight."""
        host_scores = scores.cpu().numpy()
        expected, _ = expected_bleu(host_scores, lists.qualities, lists.offsets, self.sharpness)
        one_best_bleu = lists.qualities[argmax_per_list(host_scores, lists.offsets)]
        return torch.from_numpy(lists.labels * (expected - 1)), torch.from_numpy(lists.labels * one_best_bleu)


class MinimumRisk(RiskNetwork):
    """Minimum risk training of a translator on its own distinct samples (Shen et al. 2016)."""

    def __init__(self, translator: EncoderDecoder, samples: int, sharpness: float, inner_ids: Array) -> None:
        """`inner_ids` are the subwords that do not end a word."""
        super().__init__(sharpness)
        self.translator = translator
        self.samples = samples
        self._inner_ids = inner_ids

    def train(self, mode: bool = True) -> "MinimumRisk":
        """Set the mode, but leave dropout off. Its noise would swamp the differences between the samples' scores."""
        super().train(False)
        self.training = mode
        return self

    def forward(self, *columns: Ragged) -> tuple[Tensor, GradedLists]:
        sources, *_, references = columns
        method = Sampling(_TEMPERATURE, _TOP_K, seed=draw_seed() if self.training else 0)
        sampler = Sampler(self.translator, self.translator.device, method, self.samples)
        max_lengths = (references.lengths * 5 // 4 + 3).tolist()
        candidate_lists = []
        for samples in sampler(sources, max_lengths, range(len(sources))):
            distinct = {tuple(token for token in sample.tokens if token != PAD) for sample in samples}
            candidate_lists.append(sorted(distinct))
        sentences = np.repeat(np.arange(len(candidate_lists)), list(map(len, candidate_lists)))
        candidates = Ragged.from_rows(list(chain.from_iterable(candidate_lists)))
        counts = count_matches(self._hash_words(candidates), self._hash_words(references), sentences)
        scores = self.translator.force(sources.take(sentences), candidates)
        offsets = np.searchsorted(sentences, np.arange(len(candidate_lists) + 1))
        return scores, GradedLists(sentence_bleu(counts), offsets, references.lengths + 1)

    def _hash_words(self, texts: Ragged) -> Ragged:
        """Replace the subwords of each word by one number, since BLEU counts words."""
        is_last = texts.places == texts.lengths[texts.rows] - 1
        ends_word = ~np.isin(texts.values, self._inner_ids) | is_last
        words = Ragged(texts.values, np.append(0, np.flatnonzero(ends_word) + 1))
        hashes = np.array([hash(tuple(word.tolist())) % 2**31 for word in words], np.int32)
        return Ragged(hashes, np.append(0, np.cumsum(ends_word))[texts.offsets])
