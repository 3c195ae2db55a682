"""Tuning the weights of a neural translator and the models that are joined to it."""

import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.files import atomic_folder
from dragoman.core.kernels import Array
from dragoman.core.spool import sample
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import count_matches
from dragoman.systems.ensemble import store_weights
from dragoman.systems.folder import LOCK, architecture_of, claim
from dragoman.systems.language.model import split_line
from dragoman.systems.neural import NeuralTranslator
from dragoman.systems.overrides import read_overrides
from dragoman.tuning.mert import FEWEST_PAIRS, TuningSettings, tune

logger = logging.getLogger(__name__)

_DEFAULTS = {"tuning_rounds": 4, "tuning_nbest": 8}  # few weights need few candidates, and each is dear
_PAIRS_TO_TRUST = 500
_PAIRS_TO_TIME_BY = 40  # fewer would not fill the batches, and would make it look slow


def tune_ensemble(
    translator: NeuralTranslator,
    root: Path,
    models: Sequence[Path],
    pairs: list[Pair],
    copy: Path | None,
    overrides: Mapping[str, Any],
    budget: Budget,
    *,
    seed: int,
    threads: int,
) -> None:
    """Store the best round's weights in the folder of the first of `models`.

    That is `root` or, in a hybrid, a part of it. With `copy`, all of `root` is copied there, and stays as it was.
    """
    settings = TuningSettings(**_DEFAULTS | read_overrides(TuningSettings, None, overrides))
    rounds, deadline = budget.steps or max(settings.tuning_rounds, 1), time.monotonic() + budget.seconds_left()

    def translate(weights: Array) -> NBest:
        translator.weights = weights.tolist()
        return _list_candidates(translator, pairs, settings.tuning_nbest)

    first = np.array(translator.weights)
    if budget.seconds and len(pairs) > FEWEST_PAIRS:
        began = time.monotonic()
        _list_candidates(translator, sample(pairs, _PAIRS_TO_TIME_BY), settings.tuning_nbest)
        seconds_a_pair = (time.monotonic() - began) / _PAIRS_TO_TIME_BY
        pairs = list(sample(pairs, max(int(budget.seconds_left() / min(rounds, 3) / seconds_a_pair), FEWEST_PAIRS)))
    if len(pairs) < _PAIRS_TO_TRUST:
        logger.warning(f"Weights from {len(pairs):,} pairs may do worse on other text than untuned ones. Compare them.")
    tried, free = [], np.ones(len(first), bool)
    options: dict[str, Any] = {"rounds": rounds, "seed": seed, "threads": threads, "deadline": deadline}
    for latest in tune(translate, [first], free, settings, positive=True, **options):
        tried.append(latest)
        logger.info(f"Round {len(tried)}: BLEU {latest.bleu:.2f} on the words of {len(pairs):,} pairs.")
    folder, *others = models
    weights = max(tried, key=lambda one: one.bleu).weights.tolist()
    logger.info(f"The weights are {', '.join(f'{one:.3f} for {at}' for one, at in zip(weights, models, strict=True))}.")
    with atomic_folder(copy) if copy else claim(folder, architecture_of(folder)) as partial:
        if partial:
            shutil.copytree(root, partial, ignore=shutil.ignore_patterns(LOCK), dirs_exist_ok=True)
        store_weights((partial or root) / folder.relative_to(root), others, weights)


def _list_candidates(translator: NeuralTranslator, pairs: Sequence[Pair], n: int) -> NBest:
    """The values are normalised for length as the scores are, so that those are their weighted sums."""
    lists, words = translator.nbest((source for source, _ in pairs), n, details=True), GrowingVocabulary()
    candidates, sentences = [one for own in lists for one in own], np.repeat(range(len(lists)), list(map(len, lists)))
    values = np.array([[value for (value,) in one.features.values()] for one in candidates])
    values *= np.array([one.score / (one.log_probability or 1) for one in candidates])[:, None]
    translations, references = (
        words.encode(split_line(text, translator.pretokenized) for text in texts)
        for texts in ((one.text for one in candidates), (target for _, target in pairs))
    )
    return NBest.of(sentences, values, count_matches(translations, references, sentences))
