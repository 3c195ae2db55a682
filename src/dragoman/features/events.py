"""The input of a recurrent feature: a phrase as a sequence of events, one for each step of the network.

An event is a target word, a minimum translation unit, or the bag of such a unit's words (Hu et al. 2014). The same code
encodes the training corpus, whose pairs are single long phrases.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape, require_indices
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import PAD, SPECIALS, UNK
from dragoman.features.translation_units import TranslationUnits
from dragoman.phrase.features import Phrases

EventKind = Literal["words", "units", "bags"]

_BAG_SIZE = 4  # words; a larger unit is several events
_MAX_TOKENS = 20_000
_SUFFIX_LENGTH = 2  # letters
_MIN_SUFFIX_COUNT = 10  # occurrences of rare words, for their suffix to get a token


class EventSequences(NamedTuple):
    """A batch of phrases, encoded for the network."""

    tokens: Ragged
    """For each phrase [events, tokens of an event], filled up with PAD."""
    log_shares: Array
    """For each event, the log of its share of its tokens' probability, since rare words share a token."""


@dataclass(frozen=True, eq=False)
class TokenMap:
    """A map from ids to a network's smaller vocabulary, which is in order of frequency. Rare ids share a token."""

    tokens: Array
    """The token of each id."""
    log_shares: Array
    """log p(id | token) for each id."""

    @classmethod
    def learn(cls, ids: Array, spellings: Sequence[str]) -> Self:
        """Build the map from the `ids` of a corpus, and the spelling of every possible id.

        Rare words share a token by their suffix, which often shows their grammar. The rest of them become UNK.
        """
        counts = np.bincount(ids, minlength=len(spellings))
        min_count = np.sort(counts)[-_MAX_TOKENS:][0]
        if len(counts) > _MAX_TOKENS:
            min_count += 1
        is_rare = counts < max(2, min_count)
        is_rare[:SPECIALS] = False
        _, suffixes = np.unique([spelling[-_SUFFIX_LENGTH:] for spelling in spellings], return_inverse=True)
        has_common_suffix = np.bincount(suffixes, is_rare * counts)[suffixes] >= _MIN_SUFFIX_COUNT
        has_common_suffix &= np.array([bool(spelling) for spelling in spellings])
        rare_groups = np.where(has_common_suffix, len(counts) + suffixes, UNK)
        _, groups = np.unique(np.where(is_rare, rare_groups, np.arange(len(counts))), return_inverse=True)
        group_counts = np.bincount(groups, counts)
        by_frequency = SPECIALS + np.argsort(-group_counts[SPECIALS:], kind="stable")
        group_tokens = np.argsort(np.append(np.arange(SPECIALS), by_frequency))
        log_shares = np.log(np.maximum(counts, 1) / np.maximum(group_counts[groups], 1))
        return cls(group_tokens[groups].astype(np.int32), log_shares.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str = "") -> Self:
        """Return the map that is stored in the arrays whose names begin with `prefix`, after checking them."""
        token_map = cls(arrays[f"{prefix}tokens"], arrays[f"{prefix}log_shares"])
        require_dtype_and_shape(token_map.tokens, np.int32, None)
        require_dtype_and_shape(token_map.log_shares, np.float32, len(token_map.tokens))
        require_indices(token_map.tokens, len(token_map.tokens))
        return token_map

    @property
    def size(self) -> int:
        """The number of distinct tokens."""
        return int(self.tokens.max()) + 1

    def replace_oov(self, ids: Array) -> Array:
        """Return `ids`, with UNK for those that are out of the vocabulary."""
        return np.where(ids < len(self.tokens), ids, UNK)

    def encode(self, texts: Ragged) -> Ragged:
        """Return `texts` with each id replaced by its token."""
        return Ragged(self.tokens[self.replace_oov(texts.values)], texts.offsets)


@dataclass(frozen=True, eq=False)
class EventEncoder:
    """Turns phrases into the events of one kind that a network reads."""

    kind: EventKind
    vocabulary_size: int
    token_map: TokenMap
    unit_digests: Array
    """The sorted digests of the known minimum translation units, if the events are whole units."""

    @classmethod
    def learn(cls, kind: EventKind, sources: Ragged, pairs: Phrases, spellings: Sequence[str]) -> Self:
        """Build the encoder from a corpus, and the spelling of every id of the vocabulary."""
        vocabulary_size = len(spellings)
        unit_digests = np.empty(0, np.int64)
        if kind == "units":
            unit_digests = np.unique(TranslationUnits.extract(sources, pairs, vocabulary_size).digests())
            spellings = [""] * (SPECIALS + len(unit_digests))
        elif kind == "bags":
            spellings = [*spellings, *spellings]  # as target words, then as source words
        ids = _event_ids(kind, vocabulary_size, unit_digests, sources, pairs).values
        return cls(kind, vocabulary_size, TokenMap.learn(ids[ids != PAD], spellings), unit_digests)

    @property
    def bag_size(self) -> int:
        """The maximum number of tokens in an event."""
        return _BAG_SIZE if self.kind == "bags" else 1

    def encode(self, sources: Ragged, phrases: Phrases) -> EventSequences:
        """Return the events of each phrase."""
        ids = _event_ids(self.kind, self.vocabulary_size, self.unit_digests, sources, phrases)
        log_shares = self.token_map.log_shares[self.token_map.replace_oov(ids.values)]
        return EventSequences(self.token_map.encode(ids), log_shares.sum(axis=1))


def affiliations(phrases: Phrases) -> Array:
    """Return the source position that each target word is affiliated with (Devlin et al. 2014).

    That is the middle of its links. An unaligned word takes that of the next aligned word, or else of the last one.
    """
    words = phrases.words
    links = phrases.links
    rows = words.rows
    linked_words = np.repeat(words.offsets[:-1], links.lengths) + links.values[:, 1]
    link_counts = np.bincount(linked_words, minlength=len(rows))
    middles = np.bincount(linked_words, links.values[:, 0], len(rows)).astype(np.int64) // np.maximum(link_counts, 1)

    is_aligned = link_counts > 0
    aligned_words = np.concatenate([[-1], np.flatnonzero(link_counts), [len(rows)]])  # with a sentinel at each end
    next_index = np.cumsum(is_aligned) - is_aligned + 1
    next_aligned = aligned_words[next_index]
    previous_aligned = aligned_words[next_index - 1]
    fallback = np.where(previous_aligned >= words.offsets[rows], previous_aligned, -1)
    nearest_aligned = np.where(next_aligned < words.offsets[rows + 1], next_aligned, fallback)
    return phrases.starts[rows] + np.append(middles, 0)[nearest_aligned]


def _event_ids(kind: EventKind, vocabulary_size: int, unit_digests: Array, sources: Ragged, phrases: Phrases) -> Ragged:
    """Return [events, ids of an event] for each phrase. In a bag, source words count from `vocabulary_size` up."""
    if kind == "words":
        return Ragged(phrases.words.values[:, None], phrases.words.offsets)
    units = TranslationUnits.extract(sources, phrases, vocabulary_size)
    if kind == "units":
        return Ragged(units.to_ids(unit_digests).values[:, None], units.spans.offsets)

    source_starts, source_ends, target_starts, target_ends = units.spans.values.T
    target_lengths = target_ends - target_starts
    unit_sizes = source_ends - source_starts + target_lengths
    bag_offsets = np.append(0, np.cumsum((unit_sizes + _BAG_SIZE - 1) // _BAG_SIZE))
    # Each word of each unit is a member, the target words first.
    members = Ragged(np.arange(unit_sizes.sum()), np.append(0, np.cumsum(unit_sizes)))
    unit = members.rows
    position = members.places
    source_position = position - target_lengths[unit]
    words = np.append(units.target_words, units.source_words + vocabulary_size)
    word_indices = np.where(
        source_position < 0,
        target_starts[unit] + position,
        len(units.target_words) + source_starts[unit] + source_position,
    )
    bags = np.full((bag_offsets[-1], _BAG_SIZE), PAD, np.int32)
    bags[bag_offsets[unit] + position // _BAG_SIZE, position % _BAG_SIZE] = words[word_indices]
    return Ragged(bags, bag_offsets[units.spans.offsets])
