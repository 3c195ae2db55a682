"""The BLEU and chrF of a translator's output, and what a model learns of its own quality when its training ends."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sacrebleu.metrics.chrf import CHRF

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.translator import Evaluation, Translation, Translator
from dragoman.formats.languages import Direction, base_language
from dragoman.memory.store import TranslationMemory
from dragoman.metrics.bleu import corpus_scores
from dragoman.store.layout import MEMORY
from dragoman.translators.assessment import Assessor
from dragoman.translators.confidence import MIN_PAIRS_TO_FIT, fit_confidence, store_confidence_model
from dragoman.translators.segments import SegmentTranslator

logger = logging.getLogger(__name__)

_SENTENCES_PER_BATCH = 100
_SHARE_OF_TIME = 0.03
_MAX_SECONDS = 15
_MAX_PAIRS_TO_FIT = 1000
_MIN_ALARMING_GAP = 5  # BLEU


def score_translations(translator: Translator, translations: Sequence[str], references: Sequence[str]) -> Evaluation:
    """Score what `translator` wrote, with the tokeniser that suits its target language."""
    language = base_language(translator.target)
    scores = corpus_scores(translations, references, language, pretokenized=translator.pretokenized)
    off_target = translator.count_off_target(translations)
    return replace(scores, off_target=None if off_target is None else off_target / len(translations))


def seconds_for_report(budget: Budget) -> float:
    """Return the time to keep back for `report_quality`."""
    return _MAX_SECONDS if budget.seconds is None else min(_SHARE_OF_TIME * budget.seconds, _MAX_SECONDS)


def report_quality(
    translator: Translator,
    folder: Path,
    pairs: Sequence[Pair],
    budget: Budget,
    label: str = "",
    tuned_bleu: float | None = None,
) -> None:
    """Translate as many development pairs as there is time for, log the scores, and fit the model's confidence to them.

    Tuning sees only tokens. If these scores are far below its `tuned_bleu`, the text processing does not suit the text.
    """
    order = np.random.default_rng(0).permutation(len(pairs)).tolist()
    best: list[Translation] = []
    while len(best) < len(pairs) and not budget.is_spent():
        batch = [pairs[row][0] for row in order[len(best) : len(best) + _SENTENCES_PER_BATCH]]
        best += (candidates[0] for candidates in translator.nbest(batch, 1))
    if not best:
        return
    translated = [pairs[row] for row in order[: len(best)]]
    texts = [translation.text for translation in best]
    scores = score_translations(translator, texts, [reference for _, reference in translated])
    logger.info(f"{label}BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on {len(texts):,} development pairs.")
    if tuned_bleu and scores.bleu < min(tuned_bleu / 2, tuned_bleu - _MIN_ALARMING_GAP):
        logger.warning(
            f"The saved model scores {scores.bleu:.1f} BLEU on raw text, but tuning saw {tuned_bleu:.1f} on its words. "
            f"Something is lost between the two. It translates {translated[-1][0][:200]!r} as {texts[-1][:200]!r}."
        )
    if isinstance(translator, SegmentTranslator) and len(best) >= MIN_PAIRS_TO_FIT:
        _fit_confidence(translator, folder, pairs, translated[:_MAX_PAIRS_TO_FIT], best)


def _fit_confidence(
    translator: SegmentTranslator,
    folder: Path,
    held_out: Sequence[Pair],
    pairs: Sequence[Pair],
    best: Sequence[Translation],
) -> None:
    direction = Direction(translator.source, translator.target)
    has_memory = (folder / MEMORY).exists()
    assessor = Assessor(
        translator, [TranslationMemory.read(folder / MEMORY).without(held_out, direction)] if has_memory else []
    )
    metric = CHRF()
    samples = []
    scores = []
    for (source, reference), translation in zip(pairs, best, strict=False):
        samples.append(assessor.signals(source, translation))
        scores.append(metric.sentence_score(translation.text, [reference]).score)
    if model := fit_confidence(samples, scores):
        store_confidence_model(folder, direction.code, model)
