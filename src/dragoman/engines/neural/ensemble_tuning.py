"""MERT (Och 2003) for the weights of an ensemble: a neural translator, and the models that are joined to it."""

import logging
from collections.abc import Sequence
from itertools import chain

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.spool import sample
from dragoman.engines.base import TuningJob
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.lattice.nbest import NBest
from dragoman.tuning.metric import Metric, describe_counts
from dragoman.tuning.rounds import best_round, run_tuning
from dragoman.tuning.settings import MIN_TUNING_PAIRS, TuningSettings

logger = logging.getLogger(__name__)

_ROUNDS = 4
_NBEST = 8  # few weights need few candidates, and each is dear
_MIN_RELIABLE_PAIRS = 500
_TIMING_PAIRS = 40  # fewer would not fill the batches, and would make it look slow


def tune_ensemble_weights(translator: NeuralTranslator, pairs: Sequence[Pair], job: TuningJob) -> list[float]:
    """Return the weights of the round that translated `pairs` best."""
    budget = job.budget
    settings = job.overrides.parse(TuningSettings).with_defaults(tuning_rounds=_ROUNDS, tuning_nbest=_NBEST)
    max_rounds = budget.steps or max(settings.tuning_rounds, 1)
    metric = Metric.of(settings, translator.pipeline.rules)
    translator.warm_up()
    if budget.is_timed and len(pairs) > MIN_TUNING_PAIRS:
        trial = Budget()
        _decode_nbest(translator, sample(pairs, _TIMING_PAIRS), settings.tuning_nbest, metric)
        seconds_per_pair = trial.elapsed() / _TIMING_PAIRS
        affordable = int(budget.seconds_left() / min(max_rounds, 3) / seconds_per_pair)
        pairs = list(sample(pairs, max(affordable, MIN_TUNING_PAIRS)))
    if len(pairs) < _MIN_RELIABLE_PAIRS:
        logger.warning(f"Weights from {len(pairs):,} pairs may do worse on other text than untuned ones. Compare them.")

    def translate(weights: Array) -> NBest:
        translator.weights = weights.tolist()
        return _decode_nbest(translator, pairs, settings.tuning_nbest, metric)

    initial = np.array(translator.weights)
    free = np.ones(len(initial), bool)
    threads = job.options.hardware.threads
    rounds = []
    for latest in run_tuning(
        translate,
        [initial],
        free,
        settings,
        rounds=max_rounds,
        seed=job.seed,
        threads=threads,
        metric=metric,
        budget=budget,
        positive=True,
    ):
        rounds.append(latest)
        logger.info(f"Round {len(rounds)}: {describe_counts(latest.counts)} on the words of {len(pairs):,} pairs.")
    return best_round(rounds).weights.tolist()


def _decode_nbest(translator: NeuralTranslator, pairs: Sequence[Pair], n: int, metric: Metric) -> NBest:
    """Translate `pairs`. The values are normalised for length as the scores are, so those are their weighted sums."""
    nbest_lists = translator.nbest((source for source, _ in pairs), n, details=True)
    candidates = list(chain.from_iterable(nbest_lists))
    sentences = np.repeat(range(len(nbest_lists)), list(map(len, nbest_lists)))
    values = np.array([[value for (value,) in candidate.features.values()] for candidate in candidates])
    values *= np.array([candidate.score / (candidate.log_probability or 1) for candidate in candidates])[:, None]
    texts = (candidate.text for candidate in candidates)
    counts = metric.count(texts, (target for _, target in pairs), sentences)
    return NBest.of(sentences, values, counts)
