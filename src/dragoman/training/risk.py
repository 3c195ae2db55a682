"""Networks that the trainer fits to expected BLEU in place of likelihood."""

from abc import ABC, abstractmethod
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
from dragoman.tuning.expected_bleu import expected_bleu, first_best

_TEMPERATURE, _TOP_K = 0.7, 10  # label smoothing leaves a tenth of the probability to tokens that are never right


class Graded(NamedTuple):
    """Lists of candidates, but for their scores."""

    qualities: Array
    offsets: Array
    labels: Array
    """What each list counts for: its reference's tokens and the end, by which the trainer divides."""


class Risk(nn.Module, ABC):
    """A `Network` whose loss is one less the expected BLEU, and whose accuracy is the BLEU of its best candidates."""

    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    @abstractmethod
    def forward(self, *columns: Ragged) -> tuple[Tensor, Graded]:
        """The scores of some candidates for each example."""

    def loss(self, scores: Tensor, lists: Graded, smoothing: float) -> Tensor:
        expected, gradient = expected_bleu(
            scores.detach().cpu().numpy(), lists.qualities, lists.offsets, self.sharpness
        )
        slopes = torch.from_numpy(gradient * np.repeat(lists.labels, np.diff(lists.offsets))).to(scores)
        # The second term is zero, and carries the gradient.
        return float(lists.labels @ (1 - expected)) - (slopes * (scores - scores.detach())).sum()

    def judge(self, scores: Tensor, lists: Graded) -> tuple[Tensor, Tensor]:
        expected, _ = expected_bleu(own := scores.cpu().numpy(), lists.qualities, lists.offsets, self.sharpness)
        chosen = lists.qualities[first_best(own, lists.offsets)]
        return torch.from_numpy(lists.labels * (expected - 1)), torch.from_numpy(lists.labels * chosen)


class MinimumRisk(Risk):
    """A translator, on the different ones among its own samples (Shen et al. 2016)."""

    def __init__(self, translator: EncoderDecoder, samples: int, sharpness: float, inner_ids: Array) -> None:
        """`inner_ids` are the subwords that do not end a word."""
        super().__init__(sharpness)
        self.translator, self.samples, self._inner_ids = translator, samples, inner_ids

    def train(self, mode: bool = True) -> "MinimumRisk":
        """Without dropout, whose noise would swamp the differences between the samples' scores."""
        super().train(False)
        self.training = mode
        return self

    def forward(self, *columns: Ragged) -> tuple[Tensor, Graded]:
        sources, *_, references = columns
        method = Sampling(_TEMPERATURE, _TOP_K, seed=draw_seed() if self.training else 0)
        sampler = Sampler(self.translator, self.translator.device, method, self.samples)
        drawn = sampler(sources, (references.lengths * 5 // 4 + 3).tolist(), range(len(sources)))
        lists = [sorted({tuple(token for token in one.tokens if token != PAD) for one in own}) for own in drawn]
        sentences = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        candidates = Ragged.from_rows([one for own in lists for one in own])
        counts = count_matches(self._words(candidates), self._words(references), sentences)
        scores = self.translator.force(sources.take(sentences), candidates)
        offsets = np.searchsorted(sentences, np.arange(len(lists) + 1))
        return scores, Graded(sentence_bleu(counts), offsets, references.lengths + 1)

    def _words(self, texts: Ragged) -> Ragged:
        """A number for each run of subwords that is a word, since BLEU counts those."""
        ends = ~np.isin(texts.values, self._inner_ids) | (texts.places == texts.lengths[texts.rows] - 1)
        words = Ragged(texts.values, np.append(0, np.flatnonzero(ends) + 1))
        numbers = np.array([hash(tuple(word.tolist())) % 2**31 for word in words], np.int32)
        return Ragged(numbers, np.append(0, np.cumsum(ends))[texts.offsets])
