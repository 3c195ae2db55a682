"""Tuning a phrase-based model's weights, resumable after each round."""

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
from dragoman.core.threads import parallel_map
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.data.dataset import Dataset, prepare_development
from dragoman.engines.base import TuningJob
from dragoman.engines.phrase.model import PhraseModel, TuningState, write_phrase_model
from dragoman.engines.phrase.translator import MAX_SENTENCE_LENGTH, batch_sentences, resolve_placeholders
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu, count_matches
from dragoman.phrase.decoder import Decoder
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Sources
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.store.locks import claim
from dragoman.store.manifest import write_json
from dragoman.text.pipeline import Sentence
from dragoman.training.progress import LOG, TrainingLog
from dragoman.tuning.metric import Metric, describe_counts
from dragoman.tuning.rounds import best_round, run_tuning
from dragoman.tuning.settings import MIN_TUNING_PAIRS, TuningSettings
from dragoman.tuning.weights import feature_names, unflatten

logger = logging.getLogger(__name__)

NBestSearch = Callable[[Sources], tuple[Derivations, Array]]
"""A function from sources to their n-best derivations, and the feature values [derivations, weights] of those."""

_SECONDS_PER_WORD = 6e-4  # for enough rounds, on one slow core


def tune_model(
    model: PhraseModel, pairs: list[Pair], folder: Path, budget: Budget, *, seed: int, threads: int
) -> PhraseModel:
    """Tune on `pairs`, store each round in `folder`, and return the model with the best round's weights.

    If the model was being tuned on these pairs that is resumed, and otherwise its weights are the first round's.
    """
    state = model.state
    settings = model.manifest.settings
    digest = Dataset([], pairs).digest()
    if state.corpus != digest:
        state = TuningState(weights=state.weights, corpus=digest, log_bytes=state.log_bytes)
    rounds = budget.steps or settings.tuning_rounds
    earlier_seconds = state.seconds
    budget = budget.less(earlier_seconds)
    if len(state.tried) >= rounds:
        return model
    if budget.is_spent():
        logger.warning("No time is left for tuning. Give more --minutes to go on.")
        return model
    rounds_done = len(state.tried)
    if rounds_done:
        logger.info(f"Resuming after round {rounds_done}.")

    metric = Metric.of(settings, model.pipeline.rules)
    translate = nbest_generator(model, affordable_pairs(pairs, budget, threads), metric, threads)
    is_tunable = np.array(feature_names(state.weights)) != UNKNOWN_WORD_PENALTY
    history = [np.array(weights) for weights in state.tried] or [model.weights]
    results = []
    with TrainingLog(folder / LOG, state.log_bytes) as journal:
        journal.show("tuning", None)
        for result in run_tuning(
            translate,
            history,
            is_tunable,
            settings,
            rounds=rounds,
            seed=seed,
            threads=threads,
            metric=metric,
            budget=budget,
        ):
            results.append(result)
            best = best_round(results)
            number = len(results)
            if number <= rounds_done:
                continue
            seconds = earlier_seconds + budget.elapsed()
            scores = {"dev_bleu": float(bleu(result.counts)), "dev_score": result.score}
            journal.write("tuning", round=number, **scores, candidates=result.candidates, seconds=seconds)
            journal.show(f"tuning, round {number}, {describe_counts(best.counts)}", None)
            state = TuningState(
                weights=unflatten(state.weights, best.weights),
                bleu=float(bleu(best.counts)),
                corpus=digest,
                tried=[*state.tried, result.weights.tolist()],
                seconds=seconds,
                log_bytes=journal.size,
            )
            write_json(folder / FEATURE_WEIGHTS, state)
    logger.info(
        f"Tuning ended with round {len(state.tried)}, at {describe_counts(best.counts)} on the words of its pairs."
    )
    return dataclasses.replace(model, state=state)


def retune(model: PhraseModel, folder: Path, job: TuningJob) -> None:
    """Tune a finished model in its `folder`, or in a copy. The job's overrides hold for this once."""
    pairs = prepare_development(job.read_corpora(model.manifest.run.direction), model.manifest.settings)
    overrides = job.overrides.parse(TuningSettings).model_dump(exclude_unset=True)
    if len(pairs) < MIN_TUNING_PAIRS:
        logger.warning(f"With under {MIN_TUNING_PAIRS} pairs, the weights may suit them and nothing else.")
    if job.output:
        model = model.without_history()
    settings = model.manifest.settings.model_copy(update={"tuning_rounds": TuningSettings().tuning_rounds} | overrides)
    manifest = model.manifest.model_copy(update={"settings": settings})
    state = model.state.model_copy(update={"seconds": 0})
    to_tune = dataclasses.replace(model, manifest=manifest, state=state)
    with atomic_folder(job.output) if job.output else claim(folder) as copy:
        if copy:
            write_phrase_model(copy, model)
        tune_model(to_tune, pairs, copy or folder, job.budget, seed=job.seed, threads=job.options.hardware.threads)


def affordable_pairs(pairs: list[Pair], budget: Budget, threads: int, cost: float = 1) -> list[Pair]:
    """Return as many of `pairs` as there is time to tune on. `cost` is that of a round, against the plain decoder."""
    seconds_per_pair = cost * _SECONDS_PER_WORD * count_words(pairs) / len(pairs) / threads
    count = min(max(budget.seconds_left() / seconds_per_pair, 2 * MIN_TUNING_PAIRS), len(pairs))
    return list(sample(pairs, int(count)))


def count_words(pairs: Sequence[Pair]) -> float:
    """Estimate the number of words on one side of `pairs` from their bytes, whatever the script."""
    return estimate_sum(lambda pair: len("".join(pair).encode()), pairs) / 10


def encode_tuning_pairs(model: PhraseModel, pairs: Sequence[Pair]) -> list[tuple[Sentence, list[int], str]]:
    """Return for each pair that can be tuned on: its source, and its reference as ids and as text."""
    usable = []
    for source, reference in pairs:
        source_ids, reference_ids = model.pipeline.encode_pair(source, reference)
        if 0 < len(source_ids) <= MAX_SENTENCE_LENGTH and reference_ids:
            sentence = Sentence(source_ids, model.pipeline.mask_source(source, reference))
            usable.append((sentence, reference_ids, reference))
    if not usable:
        raise DragomanError(f"No pair to tune on has from 1 to {MAX_SENTENCE_LENGTH} words. Give pairs of sentences.")
    return usable


def nbest_generator(
    model: PhraseModel,
    pairs: Sequence[Pair],
    metric: Metric,
    threads: int,
    search: Callable[[Array], NBestSearch] | None = None,
) -> Callable[[Array], NBest]:
    """Return a function from weights to the n-best lists of `pairs`. `search` can replace the model's decoder."""
    sentences, reference_ids, reference_texts = zip(*encode_tuning_pairs(model, pairs), strict=True)
    references = Ragged.from_rows(reference_ids)
    settings = model.manifest.settings

    def translate(weights: Array) -> NBest:
        searcher = search(weights) if search else model.decoder(weights)

        def translate_batch(rows: slice) -> tuple[Array, Array, Array]:
            sources = Sources.of(sentences[rows])
            if isinstance(searcher, Decoder):
                derivations = searcher.search(sources, settings.beam, settings.tuning_nbest)
                values = derivations.values
            else:
                derivations, values = searcher(sources)
            sentence_of = derivations.sentences + rows.start
            if metric.name == "bleu":  # which is quicker on ids
                return sentence_of, values, count_matches(derivations.words, references, sentence_of)
            words = resolve_placeholders(model.pipeline, sources, derivations.as_single_phrases()).to_lists()
            texts = map(model.pipeline.render, (sentences[row] for row in sentence_of.tolist()), words)
            return sentence_of, values, metric.count(texts, reference_texts[rows], derivations.sentences)

        batches = parallel_map(translate_batch, batch_sentences(sentences, threads), threads)
        return NBest.of(*map(np.concatenate, zip(*batches, strict=True)))

    return translate
