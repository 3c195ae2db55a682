"""Dropping the pairs that would teach a model the wrong thing."""

import statistics
from collections.abc import Iterable

from pydantic import Field

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.settings import SettingsGroup
from dragoman.text.characters import normalize

_CHARACTERS_A_WORD = 10  # for the limit on length, where there are no spaces to count
_INVISIBLE = " \u00a0\u200b\u200c\u200d\u200e\u200f\u2060\u00ad"
_SLACK = 10  # characters added to both sides before comparing them, since short texts vary most


class CleaningSettings(SettingsGroup):
    max_words: int = Field(default=200, ge=1, le=1000)
    """A training pair with more words on a side, or ten times as many characters, is dropped."""
    max_length_ratio: float = Field(default=3.0, ge=1)
    """A pair is dropped if its sides' lengths differ by this factor more than is usual in the corpus."""


def clean(corpora: Iterable[Corpus], max_words: int, max_length_ratio: float) -> list[Pair]:
    """The usable pairs, normalised. The others are noted in their corpus's `skipped`."""
    candidates: list[tuple[Corpus, int, Pair]] = []
    for corpus in corpora:
        for line, (source, target) in zip(corpus.lines, corpus.pairs, strict=True):
            pair = (normalize(source).strip(), normalize(target).strip())
            if not (pair[0].strip(_INVISIBLE) and pair[1].strip(_INVISIBLE)):
                corpus.skip("an empty side", line)
            elif any(side.count(" ") >= max_words or len(side) > max_words * _CHARACTERS_A_WORD for side in pair):
                corpus.skip("too long", line)
            else:
                candidates.append((corpus, line, pair))
    if not candidates:
        return []

    # Chinese takes a third of the characters that English does, so lengths are judged by the usual ratio.
    usual = statistics.median(len(target) / len(source) for _, _, (source, target) in candidates)
    usual = min(max(usual, 1 / 5), 5)
    source_scale, target_scale = max(usual, 1), max(1 / usual, 1)
    kept = []
    for corpus, line, pair in candidates:
        ratio = (len(pair[0]) * source_scale + _SLACK) / (len(pair[1]) * target_scale + _SLACK)
        if 1 / max_length_ratio <= ratio <= max_length_ratio:
            kept.append(pair)
        else:
            corpus.skip("very different lengths", line)
    return kept
