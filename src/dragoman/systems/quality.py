"""The score that training ends by reporting."""

import logging
import time
from collections.abc import Sequence

from dragoman.core.corpus import Pair
from dragoman.core.translator import Translator
from dragoman.formats.languages import base_language
from dragoman.metrics.bleu import corpus_scores

logger = logging.getLogger(__name__)

_SENTENCES_SCORED_AT_ONCE = 100


def report_quality(translator: Translator, pairs: Sequence[Pair], seconds: float) -> None:
    """Score as many development pairs as there is time for."""
    deadline = time.monotonic() + seconds
    translations: list[str] = []
    while len(translations) < len(pairs) and time.monotonic() < deadline:
        batch = pairs[len(translations) : len(translations) + _SENTENCES_SCORED_AT_ONCE]
        translations += translator.translate(source for source, _ in batch)
    references = [target for _, target in pairs[: len(translations)]]
    if references:
        language = base_language(translator.target)
        scores = corpus_scores(translations, references, language, pretokenized=translator.pretokenized)
        logger.info(f"BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on {len(references):,} development pairs.")
