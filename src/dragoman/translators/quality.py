"""The BLEU and chrF of a translator's output."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.translator import Evaluation, Translator
from dragoman.formats.languages import base_language
from dragoman.metrics.bleu import corpus_scores

logger = logging.getLogger(__name__)

_SENTENCES_PER_BATCH = 100


def score_translations(translator: Translator, translations: Sequence[str], references: Sequence[str]) -> Evaluation:
    """Score what `translator` wrote, with the tokeniser that suits its target language."""
    language = base_language(translator.target)
    scores = corpus_scores(translations, references, language, pretokenized=translator.pretokenized)
    off_target = translator.count_off_target(translations)
    return replace(scores, off_target=None if off_target is None else off_target / len(translations))


def report_quality(translator: Translator, pairs: Sequence[Pair], budget: Budget, label: str = "") -> None:
    """Log the scores on as many development pairs as there is time for."""
    translations: list[str] = []
    while len(translations) < len(pairs) and not budget.is_spent():
        batch = pairs[len(translations) : len(translations) + _SENTENCES_PER_BATCH]
        translations += translator.translate(source for source, _ in batch)
    if references := [target for _, target in pairs[: len(translations)]]:
        scores = score_translations(translator, translations, references)
        logger.info(
            f"{label}BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on {len(references):,} development pairs."
        )
