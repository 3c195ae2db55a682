"""Direct pivoting: one translator's output as the next one's input."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from dragoman.core.translator import Progress, Translation, Translator
from dragoman.translators.segments import checked_texts

logger = logging.getLogger(__name__)


class PivotTranslator(Translator):
    """A pivot translator passes the first translator's 1-best to the second, and adds up the scores of both."""

    def __init__(self, first: Translator, second: Translator) -> None:
        self.first = first
        self.second = second
        self.source = first.source
        self.target = second.target
        self.pretokenized = second.pretokenized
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
        first_half: Progress | None = (lambda share: progress(share / 2)) if progress else None
        second_half: Progress | None = (lambda share: progress((1 + share) / 2)) if progress else None
        pivots = [best for best, *_ in self.first.nbest(texts, 1, beam=beam, progress=first_half, details=details)]
        pivot_texts = [pivot.text for pivot in pivots]
        nbest_lists = self.second.nbest(pivot_texts, n, beam=beam, progress=second_half, details=details)
        return [
            [_compose(pivot, candidate) for candidate in candidates]
            for pivot, candidates in zip(pivots, nbest_lists, strict=True)
        ]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Return the joint log-probability of each target and the best pivot, a lower bound on the target's."""
        sources = checked_texts(sources)
        pivots = self.first.translate(sources)
        pivot_scores = self.first.score(sources, pivots)
        target_scores = self.second.score(pivots, targets)
        return [first + second for first, second in zip(pivot_scores, target_scores, strict=True)]

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        return self.second.count_off_target(translations)


def _compose(first: Translation, second: Translation) -> Translation:
    """Return the translation that goes through both, with their scores added and their alignments composed."""
    targets_of_pivot = defaultdict(list)
    for pivot, target in second.alignment:
        targets_of_pivot[pivot].append(target)
    links = tuple(sorted({(source, target) for source, pivot in first.alignment for target in targets_of_pivot[pivot]}))
    total = first.log_probability + second.log_probability
    # The errors of the two add up.
    confidence = None if first.confidence is None or second.confidence is None else first.confidence * second.confidence
    return Translation(
        second.text,
        first.score + second.score,
        total,
        alignment=links,
        exact=first.exact,
        confidence=confidence and round(confidence / 100, 1),
        warnings=list(dict.fromkeys([*first.warnings, *second.warnings])),
    )
