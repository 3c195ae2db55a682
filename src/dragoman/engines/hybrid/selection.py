"""Choosing between a hybrid and its engines, by bootstrap resampling of the development pairs."""

import logging

from dragoman.core.kernels import Array
from dragoman.engines.hybrid.folder import System
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.metric import Score, describe_counts
from dragoman.tuning.reranking import bootstrap_win_rate

logger = logging.getLogger(__name__)

MIN_CHANCE_OF_GAIN = 0.7
"""The share of resamples that a hybrid must win. It is slower, and the decoder's weights have seen these pairs."""


def choose_system(
    counts: dict[System, Array], metric: Score = bleu, *, enough_pairs: bool
) -> tuple[System, dict[System, float]]:
    """Return the system that is to translate, and the BLEU of each, given their counts for each sentence.

    Without enough development pairs to go by there is also little training text, which suits phrases.
    """
    scores = {name: round(float(bleu(system_counts.sum(axis=0))), 2) for name, system_counts in counts.items()}
    best_engine = max(
        (name for name in scores if name != "hybrid"), key=lambda name: float(metric(counts[name].sum(axis=0)))
    )
    chance = bootstrap_win_rate(counts["hybrid"], counts[best_engine], metric)
    chosen: System
    if enough_pairs:
        chosen = "hybrid" if chance >= MIN_CHANCE_OF_GAIN else best_engine
        reason = (
            f"the hybrid beats {best_engine} in {chance:.0%} of resamples of them, and needs {MIN_CHANCE_OF_GAIN:.0%}"
        )
    else:
        chosen = "phrase"
        reason = "they are too few to go by, and little text suits phrases"
    ranking = "; ".join(f"{name}, {describe_counts(rows.sum(axis=0))}" for name, rows in counts.items())
    logger.info(f"On the words of {len(counts[best_engine]):,} development pairs: {ranking}.")
    logger.info(f"Chose {chosen}: {reason}.")
    return chosen, scores
