"""Choosing between a hybrid and its engines, by the development pairs."""

import logging

import numpy as np

from dragoman.core.kernels import Array
from dragoman.engines.hybrid.folder import System
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.hybrid.tuning import Judged
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.metrics.bleu_counts import bleu
from dragoman.tuning.references import count_text_matches
from dragoman.tuning.reranking import chance_of_gain

logger = logging.getLogger(__name__)

_LEAST_CHANCE = 0.7  # the hybrid is slower, and the decoder's weights have seen these pairs


def judge_phrases(hybrid: Hybrid, judged: Judged, threads: int) -> Array:
    texts = PhraseTranslator(hybrid.phrases, threads=threads).translate(own.masked.whole for own in judged.sentences)
    return count_text_matches(hybrid.phrases.pipeline.pretokenized, texts, judged.references, np.arange(len(texts)))


def is_gain(counts: Array, baseline: Array) -> bool:
    return chance_of_gain(counts, baseline) >= _LEAST_CHANCE


def choose(counts: dict[System, Array], *, trusted: bool) -> tuple[System, dict[System, float]]:
    """With the BLEU of each. Too few pairs are not `trusted`, and then there is little text, which suits phrases."""
    scores = {name: round(float(bleu(own.sum(axis=0))), 2) for name, own in counts.items()}
    single = max((name for name in scores if name != "hybrid"), key=scores.__getitem__)
    chance = chance_of_gain(counts["hybrid"], counts[single])
    chosen: System = "phrase" if not trusted else "hybrid" if chance >= _LEAST_CHANCE else single
    reason = f"the hybrid beats {single} in {chance:.0%} of resamples of them, and needs {_LEAST_CHANCE:.0%}"
    listed = ", ".join(f"{name} {score:.1f}" for name, score in sorted(scores.items(), key=lambda named: -named[1]))
    logger.info(f"BLEU on the words of {len(counts[single]):,} development pairs: {listed}.")
    logger.info(f"Chose {chosen}: {reason if trusted else 'they are too few to go by, and little text suits phrases'}.")
    return chosen, scores
