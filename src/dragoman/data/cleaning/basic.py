"""The cleaning that needs no knowledge of the languages: empty sides, lengths and duplicates."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.ragged import Ints
from dragoman.core.spool import Spool, select
from dragoman.data.settings import CleaningSettings
from dragoman.text.characters import normalize

_CHARACTERS_PER_WORD = 10  # for the limit on length, where there are no spaces to count
_INVISIBLE = " \u00a0\u200b\u200c\u200d\u200e\u200f\u2060\u00ad"
_SLACK = 10  # characters that are added to both sides before comparing them, since short texts vary most


@dataclass(frozen=True, eq=False)
class Cleaned:
    """The pairs that are kept, with hashes that tell them apart without their being read."""

    spool: Spool[Pair]
    rows: Ints
    source_keys: Ints
    pair_keys: Ints
    corpus_starts: Sequence[int]
    """The row at which each corpus begins."""

    @property
    def pairs(self) -> Sequence[Pair]:
        """The pairs themselves, which are read as they are needed."""
        return select(self.spool, self.rows)

    def where(self, kept: NDArray[Any]) -> Self:
        """Return only the pairs that are `kept`."""
        return replace(self, rows=self.rows[kept], source_keys=self.source_keys[kept], pair_keys=self.pair_keys[kept])

    def rows_by_corpus(self) -> list[Ints]:
        """Return the rows of `spool` that each corpus gave."""
        return np.split(self.rows, np.searchsorted(self.rows, self.corpus_starts[1:]))

    def have_sources(self, sources: Sequence[str]) -> NDArray[np.bool]:
        """Tell for each pair whether its source is among `sources`."""
        return np.isin(self.source_keys, np.array(list(map(hash, sources)), np.int64))

    def distinct(self) -> tuple[Ints, Ints, Ints]:
        """Return for each different pair its first place, how often it occurs, and a number for its source, from 0."""
        _, firsts, counts = np.unique(self.pair_keys, return_index=True, return_counts=True)
        return firsts, counts, np.unique(self.source_keys[firsts], return_inverse=True)[1]


def clean(corpora: Sequence[Corpus], settings: CleaningSettings, development: Cleaned | None = None) -> Cleaned:
    """Return the usable pairs, normalised, less those of `development`. The others are noted in their corpus."""
    spool = Spool[Pair]()
    keys = array("q")
    lines = array("i")
    lengths = array("i")
    corpus_starts = []
    for corpus in corpora:
        corpus_starts.append(len(spool))
        for line, raw_pair in zip(corpus.lines, corpus.pairs, strict=True):
            source, target = pair = normalize(raw_pair[0]).strip(), normalize(raw_pair[1]).strip()
            if not (source.strip(_INVISIBLE) and target.strip(_INVISIBLE)):
                corpus.skip("an empty side", line, pair)
            elif is_too_long(pair, settings.max_words):
                max_characters = settings.max_words * _CHARACTERS_PER_WORD
                corpus.skip("too long", line, (source[:max_characters], target[:max_characters]))
            else:
                spool.append(pair)
                keys.extend((hash(source), hash(pair)))
                lines.append(line)
                lengths.extend((len(source), len(target)))
    source_keys, pair_keys = np.frombuffer(keys, np.int64).reshape(-1, 2).T
    cleaned = Cleaned(spool, np.arange(len(spool)), source_keys, pair_keys, corpus_starts)

    def keep(cleaned: Cleaned, kept: NDArray[np.bool], reason: str) -> Cleaned:
        for corpus, rows in zip(corpora, cleaned.where(~kept).rows_by_corpus(), strict=True):
            for row in rows.tolist():
                corpus.skip(reason, lines[row], spool[row])
        return cleaned.where(kept)

    if not spool:
        return cleaned
    source_lengths, target_lengths = np.frombuffer(lengths, np.intc).reshape(-1, 2).T
    in_proportion = _are_in_proportion(source_lengths, target_lengths, settings.max_length_ratio)
    cleaned = keep(cleaned, in_proportion, "very different lengths")
    if development:
        is_unseen = ~np.isin(cleaned.pair_keys, development.pair_keys)
        if is_unseen.mean() >= 0.5:  # else the development set is no set apart, and is not used
            cleaned = keep(cleaned, is_unseen, "also in the development data")
    return cleaned if settings.keep_duplicates else keep(cleaned, _are_worth_keeping(cleaned), "a duplicate")


def is_too_long(pair: Pair, max_words: int) -> bool:
    """Tell whether a side has over `max_words` words, or as many characters as those would have at most."""
    source, target = pair
    return (
        max(len(source), len(target)) > max_words * _CHARACTERS_PER_WORD
        or max(source.count(" "), target.count(" ")) >= max_words
    )


def _are_in_proportion(source_lengths: Ints, target_lengths: Ints, max_ratio: float) -> NDArray[np.bool]:
    # Chinese takes a third of the characters that English does, so lengths are judged by the usual ratio.
    usual = min(max(float(np.median(target_lengths / source_lengths)), 1 / 5), 5)
    ratios = (source_lengths * max(usual, 1) + _SLACK) / (target_lengths * max(1 / usual, 1) + _SLACK)
    return (1 / max_ratio <= ratios) & (ratios <= max_ratio)


def _are_worth_keeping(cleaned: Cleaned) -> NDArray[np.bool]:
    """Keep the first copy of each pair. A translation that outnumbers another of its source keeps a second copy."""
    firsts, counts, sources = cleaned.distinct()
    highest_counts = np.zeros(len(firsts), np.int64)
    lowest_counts = np.full(len(firsts), len(cleaned.rows))
    np.maximum.at(highest_counts, sources, counts)
    np.minimum.at(lowest_counts, sources, counts)
    leaders = firsts[(counts == highest_counts[sources]) & (counts > lowest_counts[sources])]
    kept = np.zeros(len(cleaned.rows), bool)
    kept[firsts] = True
    copies = np.flatnonzero(~kept & np.isin(cleaned.pair_keys, cleaned.pair_keys[leaders]))
    kept[copies[np.unique(cleaned.pair_keys[copies], return_index=True)[1]]] = True
    return kept
