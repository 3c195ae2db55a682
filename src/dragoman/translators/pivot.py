"""Direct pivoting: one translator's output as the next one's input."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from dragoman.core.translator import Progress, Translation, Translator
from dragoman.translators.segments import checked_texts

logger = logging.getLogger(__name__)


class PivotTranslator(Translator):
    """Only the first translator's best goes on. The scores are those of both, added up."""

    def __init__(self, first: Translator, second: Translator) -> None:
        self.first, self.second = first, second
        self.source, self.target, self.pretokenized = first.source, second.target, second.pretokenized
        if first.pretokenized != second.pretokenized:
            logger.warning("Only one of these models is for tokenised text, so the second may not know its words.")

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        first, second = (progress and partial(_half, progress, half) for half in (0, 1))
        pivots = [best for best, *_ in self.first.nbest(texts, 1, beam=beam, progress=first, details=details)]
        found = self.second.nbest([one.text for one in pivots], n, beam=beam, progress=second, details=details)
        return [[_joined(pivot, one) for one in own] for pivot, own in zip(pivots, found, strict=True)]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Of each target together with the best pivot, which is a lower bound on that of the target."""
        pivots = self.first.translate(sources := checked_texts(sources))
        return list(map(float.__add__, self.first.score(sources, pivots), self.second.score(pivots, targets)))

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        return self.second.count_off_target(translations)


def _half(progress: Progress, half: int, share: float) -> None:
    progress((half + share) / 2)


def _joined(first: Translation, second: Translation) -> Translation:
    onwards = defaultdict(list)
    for pivot, target in second.alignment:
        onwards[pivot].append(target)
    links = tuple(sorted({(source, target) for source, pivot in first.alignment for target in onwards[pivot]}))
    total = first.log_probability + second.log_probability
    return Translation(second.text, first.score + second.score, total, alignment=links, exact=first.exact)
