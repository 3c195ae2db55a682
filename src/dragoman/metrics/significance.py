"""Whether one system's scores differ from another's by more than the choice of test sentences explains."""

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
    score: float
    margin: float
    """Half of the 95% confidence interval."""
    p_value: float | None
    """Of the difference from the baseline, which itself has none."""


def compare_translations(
    systems: Sequence[Sequence[str]], references: Sequence[str], language: str, method: Method, *, pretokenized: bool
) -> tuple[list[dict[str, Estimate]], str]:
    """For each system its `bleu` and `chrf`, with the first as the baseline; and the signature of BLEU."""
    metrics = {"bleu": bleu_metric(language, pretokenized=pretokenized), "chrf": ChunkedCHRF()}
    references, *systems = ([unicodedata.normalize("NFC", line) for line in own] for own in (references, *systems))
    named: list[tuple[str, Sequence[str]]] = [(str(number), lines) for number, lines in enumerate(systems)]
    kind, resamples = ("bs", -1) if method == "bootstrap" else ("ar", 0)  # randomization gives no interval by itself
    signatures, table = PairedTest(named, metrics, [references], kind, n_ar_confidence=resamples)()
    columns = (_estimates(cast(list[Result], table[name])) for name in signatures)
    return [dict(zip(metrics, row, strict=True)) for row in zip(*columns, strict=True)], str(signatures["BLEU"])


def _estimates(results: list[Result]) -> list[Estimate]:
    """sacrebleu counts only the samples that exceed the real difference, and so finds two equal systems to differ."""
    baseline = results[0]
    return [
        Estimate(one.score, float(one.ci or 0), 1.0 if one.p_value and one.score == baseline.score else one.p_value)
        for one in results
    ]
