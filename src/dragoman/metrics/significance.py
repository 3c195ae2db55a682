"""Paired significance tests: whether two systems differ by more than the choice of test sentences explains."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

from sacrebleu.significance import PairedTest, Result

from dragoman.metrics.bleu import ChunkedCHRF, bleu_metric

Method = Literal["bootstrap", "randomization"]

MAX_SENTENCES = 20_000  # sacrebleu holds every resample at once, in 80 kB a sentence


@dataclass(frozen=True)
class Estimate:
    """An estimate is one system's score under one metric, with its uncertainty."""

    score: float
    margin: float
    """Half of the 95% confidence interval."""
    p_value: float | None
    """The p-value of the difference from the baseline, or None for the baseline itself."""


def compare_translations(
    systems: Sequence[Sequence[str]], references: Sequence[str], language: str, method: Method, *, pretokenized: bool
) -> tuple[list[dict[str, Estimate]], str]:
    """Return each system's `bleu` and `chrf`, tested against the first system's, and the signature of BLEU.

    The methods are the paired bootstrap (Koehn 2004) and approximate randomisation (Riezler and Maxwell 2005).
    """
    metrics = {"bleu": bleu_metric(language, pretokenized=pretokenized), "chrf": ChunkedCHRF()}
    named_systems = [(str(number), _compose_accents(lines)) for number, lines in enumerate(systems)]
    test_type = "bs" if method == "bootstrap" else "ar"
    # Randomisation gives no confidence interval by itself, and 0 asks sacrebleu for its usual bootstrap besides.
    interval_resamples = -1 if method == "bootstrap" else 0
    paired_test = PairedTest(
        named_systems, metrics, [_compose_accents(references)], test_type, n_ar_confidence=interval_resamples
    )
    signatures, results = paired_test()
    by_metric = [_estimates(cast(list[Result], results[metric])) for metric in signatures]
    by_system = [dict(zip(metrics, estimates, strict=True)) for estimates in zip(*by_metric, strict=True)]
    return by_system, str(signatures["BLEU"])


def _compose_accents(lines: Sequence[str]) -> Sequence[str]:
    return [unicodedata.normalize("NFC", line) for line in lines]


def _estimates(results: list[Result]) -> list[Estimate]:
    baseline = results[0]
    estimates = []
    for result in results:
        # sacrebleu counts only the samples that exceed the real difference, and so finds two equal systems to differ.
        p_value = 1.0 if result.p_value and result.score == baseline.score else result.p_value
        estimates.append(Estimate(result.score, float(result.ci or 0), p_value))
    return estimates
