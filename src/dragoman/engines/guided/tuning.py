"""Tuning a guided network: the weights of guidance by likelihood, those of reranking, and what translates."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.vocabulary import UNK
from dragoman.engines.base import LoadOptions
from dragoman.engines.guided.folder import GuidedState, System, read_guided_manifest
from dragoman.engines.guided.guides import Suggestions
from dragoman.engines.guided.loader import load_guided_translator
from dragoman.engines.guided.settings import PRIOR_WEIGHTS
from dragoman.engines.guided.translator import GuidedTranslator
from dragoman.formats.languages import Direction
from dragoman.lattice.nbest import NBest
from dragoman.memory.records import split_pair
from dragoman.memory.store import TranslationMemory
from dragoman.metrics.bleu_counts import bleu
from dragoman.search.guidance import ForcedChoices, Guidance
from dragoman.search.guidance_tuning import maximize_likelihood
from dragoman.store.layout import MEMORY
from dragoman.text.characters import normalize
from dragoman.text.pipeline import Sentence
from dragoman.translators.segments import SearchRequest, Segment
from dragoman.tuning.metric import Metric, describe_counts
from dragoman.tuning.reranking import bootstrap_win_rate, fit_weights
from dragoman.tuning.settings import MIN_TUNING_PAIRS
from dragoman.tuning.weights import NamedWeights, feature_names, flatten, unflatten

logger = logging.getLogger(__name__)

_SENTENCES_PER_ROUND = 200
_MAX_SENTENCES = 2000
_MAX_LIKELIHOOD_TOKENS = 40_000  # more change no weight
_LIKELIHOOD_SHARE = 0.3  # of the time
_PRIOR_STRENGTH = 10.0  # the precision of a Gaussian around each prior weight
_MIN_SENTENCES_TO_RERANK = 200
_MIN_CHANCE_OF_GAIN = 0.7

_Example = tuple[Sentence, str]
"""A source sentence, and its reference."""
_Guided = tuple[list[Suggestions], Guidance]


def tune_in_folder(
    folder: Path, state: GuidedState, pairs: Sequence[Pair], budget: Budget, options: LoadOptions, *, chooses: bool
) -> GuidedTranslator:
    """Fit `state` to `pairs`, and return the translator. Its memory is the folder's, less those pairs."""
    run = read_guided_manifest(folder).run
    translator = load_guided_translator(folder, state, replace(options, precision="auto"))
    translator.protect(run.protect)
    if (folder / MEMORY).exists():
        translator.consult(TranslationMemory.read(folder / MEMORY).without(pairs, run.direction))
    tune_guidance(translator, pairs, budget, options.hardware.threads, chooses=chooses, has_base=run.init is not None)
    return translator


def tune_guidance(
    translator: GuidedTranslator, pairs: Sequence[Pair], budget: Budget, threads: int, *, chooses: bool, has_base: bool
) -> None:
    """Fit the translator's state to `pairs`, which nothing in it may have learnt from, as far as the time allows.

    If it `chooses`, the phrases translate alone where they do better. With too few pairs to tell, a base decides it.
    """
    state = translator.state
    examples = _sentence_pairs(translator, pairs)
    prompt_length = len(translator.pipeline.prompt_ids)
    sources = [sentence.ids[prompt_length:] for sentence, _ in examples]
    state.unseen_share = translator.domain.measure_unseen_share(sources)
    state.guidance = _prior_for(state)
    state.reranking = {}
    state.dev_bleu = {}
    rounds = [examples[start : start + _SENTENCES_PER_ROUND] for start in range(0, len(examples), _SENTENCES_PER_ROUND)]
    guided_rounds = _fit_guidance(translator, rounds, budget.portion(_LIKELIHOOD_SHARE))
    if len(examples) < MIN_TUNING_PAIRS:
        state.chosen = "guided" if has_base or not chooses else "phrase"
        reason = "a network that was trained before is the safer choice" if has_base else "little text suits phrases"
        if chooses:
            logger.info(f"Chose {state.chosen}: the development pairs are too few to go by, and {reason}.")
        return

    metric = Metric.of(state.settings, translator.pipeline.rules)
    counts = _tune_reranking(translator, rounds, guided_rounds, metric, budget, threads)
    state.dev_bleu = {system: round(float(bleu(rows.sum(axis=0))), 2) for system, rows in counts.items()}
    ranking = ", ".join(f"{system} {score:.1f}" for system, score in state.dev_bleu.items())
    logger.info(f"BLEU on the words of {len(counts['guided']):,} development sentences: {ranking}.")
    state.chosen = "guided"
    if chooses:
        chance = bootstrap_win_rate(counts["guided"], counts["phrase"], metric)
        # A network that was trained before also translates what the development pairs do not show.
        needed = 1 - _MIN_CHANCE_OF_GAIN if has_base else _MIN_CHANCE_OF_GAIN
        state.chosen = "guided" if chance >= needed else "phrase"
        logger.info(
            f"Chose {state.chosen}: the guided network beats the phrases in {chance:.0%} of resamples of them, "
            f"and needs {needed:.0%}."
        )


def _sentence_pairs(translator: GuidedTranslator, pairs: Sequence[Pair]) -> list[_Example]:
    """Return the sentences of `pairs` whose references are known, shuffled, since time may run out."""
    direction = Direction(translator.source, translator.target)
    examples = []
    for row in np.random.default_rng(0).permutation(len(pairs))[:_MAX_SENTENCES].tolist():
        for pair in [pairs[row]] if translator.pretokenized else split_pair(pairs[row], direction):
            source, reference = translator.pipeline.rules.simplify_pair(pair)
            sentences = [part for part in translator.split(Segment(source)) if isinstance(part, Sentence)]
            if len(sentences) == 1 and not sentences[0].surface.capitals:
                examples.append((sentences[0], normalize(reference).strip()))
    return examples[:_MAX_SENTENCES]


def _prior_for(state: GuidedState) -> NamedWeights:
    """Return the prior weights, with zeros for the n-gram model if that is not to guide."""
    return PRIOR_WEIGHTS | ({} if state.settings.ngram_guide else {"Ngrams": [0.0] * len(PRIOR_WEIGHTS["Ngrams"])})


def _fit_guidance(translator: GuidedTranslator, rounds: Sequence[list[_Example]], budget: Budget) -> list[_Guided]:
    """Set the weights of guidance by forced decoding of the first rounds, and return the guides of those."""
    state = translator.state
    guided_rounds = []
    by_sentence: list[ForcedChoices] = []
    for examples in rounds:
        suggestions, guidance = translator.guide([sentence for sentence, _ in examples])
        guided_rounds.append((suggestions, guidance))
        pairs = [(sentence.ids, translator.pipeline.encode_translation(sentence, text)) for sentence, text in examples]
        writable = [row for row, (_, target) in enumerate(pairs) if UNK not in target]
        by_sentence += translator.session.force_guided([pairs[row] for row in writable], guidance.take(writable))
        if budget.is_spent() or sum(len(forced.is_label) for forced in by_sentence) > _MAX_LIKELIHOOD_TOKENS:
            break
    if not by_sentence:
        return guided_rounds
    forced = ForcedChoices.concatenate(by_sentence)
    is_tunable = np.array([state.settings.ngram_guide or name != "Ngrams" for name in feature_names(state.guidance)])
    weights = maximize_likelihood(forced, flatten(state.guidance), _PRIOR_STRENGTH, is_tunable)
    state.guidance = unflatten(state.guidance, weights)
    logger.info(
        f"Guidance lowers the loss on {len(forced.is_label):,} development tokens "
        f"from {-forced.label_scores.mean():.3f} to {-forced.guided_scores(weights).mean():.3f}."
    )
    return guided_rounds


def _tune_reranking(
    translator: GuidedTranslator,
    rounds: Sequence[list[_Example]],
    guided_rounds: Sequence[_Guided],
    metric: Metric,
    budget: Budget,
    threads: int,
) -> dict[System, Array]:
    """Search the rounds that there is time for, and set the weights of reranking if it gains under cross-validation.

    Return each system's counts for those sentences.
    """
    state = translator.state
    weights = flatten(state.guidance)
    lists = []
    phrase_counts = []
    started = budget.elapsed()
    for number, examples in enumerate(rounds):
        if number and budget.seconds_left() < (budget.elapsed() - started) / number:
            break
        sentences, references = map(list, zip(*examples, strict=True))
        suggestions, guidance = guided_rounds[number] if number < len(guided_rounds) else translator.guide(sentences)
        pool = translator.pool(sentences, suggestions, replace(guidance, weights=weights), SearchRequest())
        counts = metric.count(pool.texts, references, pool.sentences)
        lists.append((pool.sentences + number * _SENTENCES_PER_ROUND, np.hstack(list(pool.features.values())), counts))
        texts = translator.suggester.phrases.translate(sentence.masked.whole for sentence in sentences)
        phrase_counts.append(metric.count(texts, references, np.arange(len(texts))))
    nbest = NBest.of(*map(np.concatenate, zip(*lists, strict=True)))
    guided_counts = nbest.counts[nbest.offsets[:-1]]
    if state.settings.rerank and nbest.sentence_count >= _MIN_SENTENCES_TO_RERANK:
        fitted = fit_weights(nbest, threads, metric)
        before, after = (describe_counts(counts.sum(axis=0)) for counts in (guided_counts, fitted.counts))
        gains = bootstrap_win_rate(fitted.counts, guided_counts, metric) >= _MIN_CHANCE_OF_GAIN
        verdict = "" if gains else ", which is not worth its time"
        logger.info(f"Reranking goes from {before} to {after}, by cross-validation{verdict}.")
        if gains:
            layout = {name: [0.0] * values.shape[1] for name, values in pool.features.items()}
            state.reranking = unflatten(layout, fitted.weights)
            guided_counts = fitted.counts
    return {"guided": guided_counts, "phrase": np.concatenate(phrase_counts)}
