"""The metric that tuning maximises, from counts that add up over sentences."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Literal, Self

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.settings import SettingsGroup
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.metrics.bleu_counts import WIDTH, bleu, count_matches, length_ratio
from dragoman.metrics.chrf_counts import character_ratio, chrf, count_chrf
from dragoman.text.rules import TextRules
from dragoman.text.words import split_line

MetricName = Literal["bleu", "chrf", "both"]
Score = Callable[[Array], Array]
"""A function from rows of summed counts to their scores, from 0 to 100."""

_CHRF_SHARES = {"chrf": 1.0, "both": 0.5}
_FREE_LENGTH_ERROR = 0.05
_LENGTH_PENALTY = 25.0  # for a unit of the ratio, which is about twice what chrF gains from it
_PENALTY_SMOOTHING = 0.02  # a corner would stall the gradient


class MetricSettings(SettingsGroup):
    """What the weights of a model are tuned for."""

    metric: MetricName = "bleu"
    """`bleu`; `chrf`, which is chrF++ with the length held near the references'; or `both`, their mean."""


@dataclass(frozen=True)
class Metric:
    """A metric for the text of one language. It is a `Score`, whose counts begin with BLEU's."""

    name: MetricName
    pretokenized: bool
    language: str = ""
    """The bare code of the language."""

    @classmethod
    def of(cls, settings: MetricSettings, rules: TextRules) -> Self:
        """Return the metric that `settings` name, for the translations of a model with these `rules`."""
        return cls(settings.metric, rules.pretokenized, rules.target_language)

    def count(self, texts: Iterable[str], references: Iterable[str], sentences: Array) -> Array:
        """Return the counts of each of `texts` against its reference, whose index is in the ascending `sentences`."""
        texts = list(texts)
        references = list(references)
        split = self._splitter()
        words = GrowingVocabulary()
        counts = count_matches(words.encode(map(split, texts)), words.encode(map(split, references)), sentences)
        return counts if self.name == "bleu" else np.hstack([counts, count_chrf(texts, references, sentences)])

    def __call__(self, counts: Array) -> Array:
        """Score each row of summed counts. chrF rewards long output, so it comes with a penalty on the length."""
        if self.name == "bleu":
            return bleu(counts)
        share = _CHRF_SHARES[self.name]
        ratios = np.stack([length_ratio(counts), character_ratio(counts[..., WIDTH:])])
        errors = np.maximum(abs(ratios - 1) - _FREE_LENGTH_ERROR, 0)
        penalty = _LENGTH_PENALTY * (np.hypot(errors, _PENALTY_SMOOTHING) - _PENALTY_SMOOTHING).sum(axis=0)
        return share * (chrf(counts[..., WIDTH:]) - penalty) + (1 - share) * bleu(counts)

    def _splitter(self) -> Callable[[str], list[str]]:
        """Return what splits a text into words. Beside chrF they are sacrebleu's, whose length ratio is reported."""
        if self.name == "bleu":
            return partial(split_line, pretokenized=self.pretokenized)
        from dragoman.metrics.bleu import bleu_metric

        tokenize = bleu_metric(self.language, pretokenized=self.pretokenized).tokenizer
        split_chunk = cache(lambda chunk: tokenize(chunk).split())
        return lambda text: list(chain.from_iterable(map(split_chunk, text.split())))


def describe_counts(counts: Array) -> str:
    """Put the scores of some summed counts into words, for a message."""
    if len(counts) == WIDTH:
        return f"BLEU {bleu(counts):.1f}"
    return f"chrF++ {chrf(counts[WIDTH:]):.1f} (BLEU {bleu(counts):.1f}, length ratio {length_ratio(counts):.2f})"
