"""Scores of a translator: those that training ends by reporting, and those of each of its directions."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from dragoman.core.corpus import CorpusPath, Pair
from dragoman.core.translator import Evaluation, Translator
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction, MissingDirectionError, base_language
from dragoman.metrics.bleu import corpus_scores
from dragoman.systems.folder import MANIFEST, NEURAL_TRANSLATORS, Begun, architecture_of, read_begun

logger = logging.getLogger(__name__)

_SENTENCES_SCORED_AT_ONCE = 100


def directions_to_score(
    model: Path, source: str | None, target: str | None, corpus: Sequence[CorpusPath], encoding: str | None
) -> Sequence[Direction | None]:
    """Those of a model's that fit the languages, and that `corpus` has. [None] if there is no choice to make."""
    is_ours = architecture_of(model) in NEURAL_TRANSLATORS and (model / MANIFEST).exists()
    if (source and target) or not is_ours or not (run := cast(Begun, read_begun(model)).run).directions or run.via:
        return [None]
    first, found = run.choose(source, target), list[Direction]()
    for one in run.offered:
        if (not source or one.source == first.source) and (not target or one.target == first.target):
            with suppress(MissingDirectionError):
                corpora = read_corpora([path for path in corpus if not isinstance(path, tuple)], one, encoding)
                found += [one] * (bool(corpora) and all(own.names_languages for own in corpora))
    return found or [None]


def assess(translator: Translator, translations: Sequence[str], references: Sequence[str]) -> Evaluation:
    language, astray = base_language(translator.target), translator.count_off_target(translations)
    scores = corpus_scores(translations, references, language, pretokenized=translator.pretokenized)
    return replace(scores, off_target=None if astray is None else astray / len(translations))


def report_quality(translator: Translator, pairs: Sequence[Pair], seconds: float, label: str = "") -> None:
    """Score as many development pairs as there is time for."""
    deadline = time.monotonic() + seconds
    translations: list[str] = []
    while len(translations) < len(pairs) and time.monotonic() < deadline:
        batch = pairs[len(translations) : len(translations) + _SENTENCES_SCORED_AT_ONCE]
        translations += translator.translate(source for source, _ in batch)
    if references := [target for _, target in pairs[: len(translations)]]:
        scores = assess(translator, translations, references)
        logger.info(
            f"{label}BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on {len(references):,} development pairs."
        )
