"""The BLEU and chrF of a translator's output."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.translator import Evaluation, Translator
from dragoman.formats.languages import base_language
from dragoman.metrics.bleu import corpus_scores

logger = logging.getLogger(__name__)

_SENTENCES_PER_BATCH = 100
_SHARE_OF_TIME = 0.03
_MAX_SECONDS = 15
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
    translator: Translator, pairs: Sequence[Pair], budget: Budget, label: str = "", tuned_bleu: float | None = None
) -> None:
    """Log the scores of a saved model's raw translations of as many development pairs as there is time for.

    Tuning sees only tokens. If these scores are far below its `tuned_bleu`, the text processing does not suit the text.
    """
    order = np.random.default_rng(0).permutation(len(pairs)).tolist()
    sources: list[str] = []
    translations: list[str] = []
    while len(translations) < len(pairs) and not budget.is_spent():
        sources = [pairs[row][0] for row in order[len(translations) : len(translations) + _SENTENCES_PER_BATCH]]
        translations += translator.translate(sources)
    if not translations:
        return
    scores = score_translations(translator, translations, [pairs[row][1] for row in order[: len(translations)]])
    logger.info(f"{label}BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on {len(translations):,} development pairs.")
    if tuned_bleu and scores.bleu < min(tuned_bleu / 2, tuned_bleu - _MIN_ALARMING_GAP):
        logger.warning(
            f"The saved model scores {scores.bleu:.1f} BLEU on raw text, but tuning saw {tuned_bleu:.1f} on its words. "
            f"Something is lost between the two. It translates {sources[-1][:200]!r} as {translations[-1][:200]!r}."
        )
