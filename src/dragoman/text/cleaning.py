"""Dropping the pairs that would teach a model the wrong thing, or nothing new."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dragoman.core.corpus import MAX_EXAMPLES, Corpus, Pair, Skipped
from dragoman.core.ragged import Ints
from dragoman.core.settings import SettingsGroup
from dragoman.core.spool import Spool, select
from dragoman.text.characters import normalize

_CHARACTERS_A_WORD = 10  # for the limit on length, where there are no spaces to count
_INVISIBLE = " \u00a0\u200b\u200c\u200d\u200e\u200f\u2060\u00ad"
_SLACK = 10  # characters added to both sides before comparing them, since short texts vary most


class CleaningSettings(SettingsGroup):
    max_words: int = Field(default=200, ge=1, le=1000)
    """A training pair with more words on a side, or ten times as many characters, is dropped."""
    max_length_ratio: float = Field(default=3.0, ge=1)
    """A pair is dropped if its sides' lengths differ by this factor more than is usual in the corpus."""
    keep_duplicates: bool = False
    """Train on every copy of a pair."""


@dataclass(frozen=True, eq=False)
class Cleaned:
    """Pairs, with numbers that tell them apart without their being read."""

    spool: Spool[Pair]
    rows: Ints
    source_keys: Ints
    pair_keys: Ints

    @property
    def pairs(self) -> Sequence[Pair]:
        return select(self.spool, self.rows)

    def where(self, kept: NDArray[Any]) -> "Cleaned":
        return Cleaned(self.spool, self.rows[kept], self.source_keys[kept], self.pair_keys[kept])

    def have_sources(self, sources: Sequence[str]) -> NDArray[np.bool]:
        return np.isin(self.source_keys, np.array(list(map(hash, sources)), np.int64))

    def distinct(self) -> tuple[Ints, Ints, Ints]:
        """For each different pair: its first place, how often it occurs, and a number for its source, from 0."""
        _, firsts, counts = np.unique(self.pair_keys, return_index=True, return_counts=True)
        return firsts, counts, np.unique(self.source_keys[firsts], return_inverse=True)[1]


def clean(corpora: Sequence[Corpus], settings: CleaningSettings) -> Cleaned:
    """The usable pairs, normalised. The others are noted in their corpus's `skipped`."""
    spool, keys, facts, starts = Spool[Pair](), array("q"), array("i"), []
    most_words, most_characters = settings.max_words, settings.max_words * _CHARACTERS_A_WORD
    for corpus in corpora:
        starts.append(len(spool))
        for line, (source, target) in zip(corpus.lines, corpus.pairs, strict=True):
            source, target = pair = normalize(source).strip(), normalize(target).strip()
            if not (source.strip(_INVISIBLE) and target.strip(_INVISIBLE)):
                corpus.skip("an empty side", line, pair)
            elif (
                max(len(source), len(target)) > most_characters
                or max(source.count(" "), target.count(" ")) >= most_words
            ):
                corpus.skip("too long", line, (source[:most_characters], target[:most_characters]))
            else:
                spool.append(pair)
                keys.extend((hash(source), hash(pair)))
                facts.extend((line, len(source), len(target)))
    lines, *lengths = np.frombuffer(facts, np.intc).reshape(-1, 3).T
    cleaned = Cleaned(spool, np.arange(len(spool)), *np.frombuffer(keys, np.int64).reshape(-1, 2).T)

    def drop(cleaned: Cleaned, kept: NDArray[np.bool], reason: str) -> Cleaned:
        dropped = cleaned.rows[~kept]
        for corpus, rows in zip(corpora, np.split(dropped, np.searchsorted(dropped, starts[1:])), strict=True):
            if len(rows):
                corpus.skipped[reason] = Skipped(
                    len(rows), [(int(lines[row]), spool[row]) for row in rows[:MAX_EXAMPLES]]
                )
        return cleaned.where(kept)

    if not spool:
        return cleaned
    cleaned = drop(
        cleaned, _are_in_proportion(lengths[0], lengths[1], settings.max_length_ratio), "very different lengths"
    )
    return cleaned if settings.keep_duplicates else drop(cleaned, _are_worth_keeping(cleaned), "a duplicate")


def _are_in_proportion(sources: Ints, targets: Ints, most: float) -> NDArray[np.bool]:
    # Chinese takes a third of the characters that English does, so lengths are judged by the usual ratio.
    usual = min(max(float(np.median(targets / sources)), 1 / 5), 5)
    ratios = (sources * max(usual, 1) + _SLACK) / (targets * max(1 / usual, 1) + _SLACK)
    return (1 / most <= ratios) & (ratios <= most)


def _are_worth_keeping(cleaned: Cleaned) -> NDArray[np.bool]:
    """The first copy of each pair. A translation that outnumbers another of its source keeps its lead by a second."""
    firsts, counts, sources = cleaned.distinct()
    most, fewest = np.zeros(len(firsts), np.int64), np.full(len(firsts), len(cleaned.rows))
    np.maximum.at(most, sources, counts)
    np.minimum.at(fewest, sources, counts)
    leaders = firsts[(counts == most[sources]) & (counts > fewest[sources])]
    kept = np.zeros(len(cleaned.rows), bool)
    kept[firsts] = True
    copies = np.flatnonzero(~kept & np.isin(cleaned.pair_keys, cleaned.pair_keys[leaders]))
    kept[copies[np.unique(cleaned.pair_keys[copies], return_index=True)[1]]] = True
    return kept
