"""Tuning a decoder in rounds: translate, merge the n-best lists, find better weights for them, and repeat."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.kernels import Array
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.mert import optimize
from dragoman.tuning.metric import Score
from dragoman.tuning.risk import maximize_expected_score
from dragoman.tuning.settings import TuningSettings

_MIN_ROUND_GAIN = 0.02  # in points of the metric, for another round of translating
_MIN_NEW_SHARE = 0.03  # of a round's candidates must be new, for another round to be worth its time
_RISK_SHARPNESS = 15.0  # from a decoder's scores to logits
_RISK_STEPS = 40
_RISK_LEARNING_RATE = 0.25
_RISK_PRECISION = 0.2  # of the trust region, in the first round
_RISK_PATIENCE = 3  # rounds without a gain
_CLEAR_LOSS = 0.1


@dataclass(frozen=True)
class TuningRound:
    """A round of tuning translates the development set with one set of weights."""

    weights: Array
    counts: Array
    """The summed counts of the translations that those weights gave."""
    score: float
    """The metric's score of those counts."""
    candidates: int
    """The number of candidates in the merged n-best lists."""


def run_tuning(
    translate: Callable[[Array], NBest],
    history: Sequence[Array],
    free: Array,
    settings: TuningSettings,
    *,
    rounds: int,
    seed: int,
    threads: int,
    metric: Score = bleu,
    budget: Budget = UNLIMITED,
    positive: bool = False,
) -> Iterator[TuningRound]:
    """Run up to `rounds` of the settings' tuner, until convergence or the end of the `budget`.

    Only the `free` weights change. If they are to stay `positive`, the tuner is MERT.
    `translate` lists the best candidate first.
    `history` has the weights to begin with, and any that an earlier call went on to. Those are translated again,
    which brings back its lists, so that the later rounds are what they would have been.
    """
    weights_by_round = list(history)
    results: list[TuningRound] = []
    merged = None
    for number, weights in enumerate(weights_by_round):
        stopwatch = Budget()
        lists = translate(weights)
        counts = lists.counts[lists.offsets[:-1]].sum(0)
        previous_size = len(merged or ())
        merged = NBest.merge([merged, lists] if merged else [lists])
        search_budget = budget.less(stopwatch.elapsed())  # which leaves time for one more translation
        results.append(TuningRound(weights, counts, float(metric(counts)), len(merged)))
        yield results[-1]
        needs_new_weights = number + 1 == len(weights_by_round) < rounds
        has_new_candidates = len(merged) - previous_size > _MIN_NEW_SHARE * len(lists)
        if not needs_new_weights or not has_new_candidates or search_budget.is_spent():
            continue
        if settings.tuner == "mert" or positive:
            rng = np.random.default_rng([seed, number])
            new_weights, objective = optimize(
                merged, weights, free, settings, rng, threads, search_budget, metric=metric, positive=positive
            )
            if objective > results[-1].score + _MIN_ROUND_GAIN:
                weights_by_round.append(new_weights)
        elif not _has_stalled(results):
            weights_by_round.append(_step_by_risk(merged, results, free, metric))


def best_round(results: Sequence[TuningRound]) -> TuningRound:
    """Return the round that translated best, and of equals the first."""
    return max(results, key=lambda result: result.score)


def _has_stalled(results: Sequence[TuningRound]) -> bool:
    earlier = results[:-_RISK_PATIENCE]
    return bool(earlier) and best_round(results).score < best_round(earlier).score + _MIN_ROUND_GAIN


def _step_by_risk(lists: NBest, results: Sequence[TuningRound], free: Array, metric: Score) -> Array:
    """Return weights within a trust region around the best so far, since lists mislead far from what made them.

    The region shrinks after each round that clearly lost, and otherwise grows.
    """
    scores = [result.score for result in results]
    precision = _RISK_PRECISION
    for score, best_before in zip(scores[1:], accumulate(scores, max), strict=False):
        precision *= 3 if score < best_before - _CLEAR_LOSS else 0.7
    prior = _RISK_SHARPNESS * best_round(results).weights
    weights = maximize_expected_score(
        lists, metric, prior, free, precision=precision, steps=_RISK_STEPS, learning_rate=_RISK_LEARNING_RATE
    )
    return weights / _RISK_SHARPNESS
