"""Tuning a phrase-based model's weights on pairs of text, a round at a time."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.spool import estimate_sum, sample
from dragoman.core.threads import in_parallel
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.data.dataset import Dataset, prepare_development
from dragoman.engines.base import TuningJob
from dragoman.engines.phrase.model import PhraseModel, TuningState, write_phrase_model
from dragoman.engines.phrase.translator import LONGEST_SENTENCE, batches_of
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import count_matches
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Sources
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.store.locks import claim
from dragoman.store.manifest import write_json
from dragoman.text.pipeline import Sentence
from dragoman.training.journal import LOG, Journal
from dragoman.tuning.mert import FEWEST_PAIRS, TuningSettings, tune
from dragoman.tuning.weights import feature_names, unflatten

logger = logging.getLogger(__name__)

Search = Callable[[Sources], tuple[Derivations, Array]]
"""Gives translations, and their values [translations, weights]."""

_SECONDS_A_WORD = 6e-4  # for enough rounds, on one slow core


def tune_model(
    model: PhraseModel, pairs: list[Pair], folder: Path, budget: Budget, *, seed: int, threads: int
) -> PhraseModel:
    """Store each round in `folder`, and return the model with the best round's weights.

    If the model was being tuned on these pairs that goes on, and otherwise its weights are the first round's.
    """
    state, settings, digest = model.state, model.manifest.settings, Dataset([], pairs).digest()
    if state.corpus != digest:
        state = TuningState(weights=state.weights, corpus=digest, log_bytes=state.log_bytes)
    rounds, earlier_seconds = budget.steps or settings.tuning_rounds, state.seconds
    budget = budget.less(earlier_seconds)
    if len(state.tried) >= rounds:
        return model
    if budget.is_spent():
        logger.warning("No time is left for tuning. Give more --minutes to go on.")
        return model
    if done := len(state.tried):
        logger.info(f"Resuming after round {done}.")

    translate = list_candidates(model, affordable(pairs, budget, threads), threads)
    free = np.array(feature_names(state.weights)) != UNKNOWN_WORD_PENALTY
    history, best = list(map(np.array, state.tried)) or [model.weights], -1.0
    with Journal(folder / LOG, state.log_bytes) as journal:
        journal.show("tuning", None)
        found = tune(translate, history, free, settings, rounds=rounds, seed=seed, threads=threads, budget=budget)
        for number, latest in enumerate(found, 1):
            if latest.bleu > best:
                weights, best = unflatten(state.weights, latest.weights), latest.bleu
            if number <= done:
                continue
            seconds = earlier_seconds + budget.elapsed()
            journal.write("tuning", round=number, dev_bleu=latest.bleu, candidates=latest.candidates, seconds=seconds)
            journal.show(f"tuning, round {number}, BLEU {best:.1f}", None)
            state = TuningState(
                weights=weights,
                bleu=best,
                corpus=digest,
                tried=[*state.tried, latest.weights.tolist()],
                seconds=seconds,
                log_bytes=journal.size,
            )
            write_json(folder / FEATURE_WEIGHTS, state)
    logger.info(
        f"Tuning ended with round {len(state.tried)}. The best BLEU, on the tokens of its pairs, is {best:.1f}."
    )
    return dataclasses.replace(model, state=state)


def retune(model: PhraseModel, folder: Path, job: TuningJob) -> None:
    """Tune a finished model in its `folder`, or in a copy. The job's overrides hold for this once."""
    pairs = prepare_development(job.read_corpora(model.manifest.run.direction), model.manifest.settings)
    overrides = job.overrides.parse(TuningSettings).model_dump(exclude_unset=True)
    if len(pairs) < FEWEST_PAIRS:
        logger.warning(f"With under {FEWEST_PAIRS} pairs, the weights may suit them and nothing else.")
    model = model.without_history() if job.output else model
    settings = model.manifest.settings.model_copy(update={"tuning_rounds": TuningSettings().tuning_rounds} | overrides)
    manifest = model.manifest.model_copy(update={"settings": settings})
    to_tune = dataclasses.replace(model, manifest=manifest, state=model.state.model_copy(update={"seconds": 0}))
    with atomic_folder(job.output) if job.output else claim(folder) as copy:
        if copy:
            write_phrase_model(copy, model)
        tune_model(to_tune, pairs, copy or folder, job.budget, seed=job.seed, threads=job.options.hardware.threads)


def affordable(pairs: list[Pair], budget: Budget, threads: int, cost: float = 1) -> list[Pair]:
    """Return as many of `pairs` as there is time to tune on. `cost` is that of a round, against the plain decoder."""
    seconds_per_pair = cost * _SECONDS_A_WORD * count_words(pairs) / len(pairs) / threads
    count = min(max(budget.seconds_left() / seconds_per_pair, 2 * FEWEST_PAIRS), len(pairs))
    return list(sample(pairs, int(count)))


def count_words(pairs: Sequence[Pair]) -> float:
    """Of one side, roughly, whatever the script."""
    return estimate_sum(lambda pair: len("".join(pair).encode()), pairs) / 10


def encode_tuned(model: PhraseModel, pairs: Sequence[Pair]) -> list[tuple[Sentence, list[int], str]]:
    """Of each pair that can be tuned on: its source, and its reference as ids and as text."""
    pipeline, encoded = model.pipeline, ((model.pipeline.encode_pair(*pair), pair) for pair in pairs)
    usable = [
        (Sentence(ids, pipeline.slot_source(*pair), capitals=False), reference, pair[1])
        for (ids, reference), pair in encoded
        if 0 < len(ids) <= LONGEST_SENTENCE and reference
    ]
    if not usable:
        raise DragomanError(f"No pair to tune on has from 1 to {LONGEST_SENTENCE} words. Give pairs of sentences.")
    return usable


def list_candidates(
    model: PhraseModel, pairs: Sequence[Pair], threads: int, search: Callable[[Array], Search] | None = None
) -> Callable[[Array], NBest]:
    """A function from weights to the n-best lists of `pairs`, by the model's decoder unless `search` gives another."""
    sentences, ids, _ = zip(*encode_tuned(model, pairs), strict=True)
    references, settings = Ragged.from_rows(ids), model.manifest.settings

    def decode(weights: Array) -> Search:
        decoder = model.decoder(weights)
        return lambda sources: (found := decoder.search(sources, settings.beam, settings.tuning_nbest), found.values)

    def translate(weights: Array) -> NBest:
        find = (search or decode)(weights)

        def list_batch(rows: slice) -> tuple[Array, Array, Array]:
            found, values = find(Sources.of(sentences[rows]))
            return (
                found.sentences + rows.start,
                values,
                count_matches(found.words, references, found.sentences + rows.start),
            )

        batches = in_parallel(list_batch, batches_of(sentences, threads), threads)
        return NBest.of(*map(np.concatenate, zip(*batches, strict=True)))

    return translate
