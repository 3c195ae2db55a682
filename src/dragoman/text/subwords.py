"""Words to token ids and back, through joint BPE."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, Vocabulary
from dragoman.text.bpe import END, Codes, join_pieces
from dragoman.text.bpe_learning import learn_codes
from dragoman.text.characters import JOINER, SLOTS

SLOT_IDS = range(SPECIALS, SPECIALS + len(SLOTS))


@dataclass(frozen=True)
class Subwords:
    """One vocabulary for both languages: the slots, the target's other pieces, then the source's own."""

    codes: Codes
    source_pieces: Sequence[str]
    target_pieces: Sequence[str]

    @classmethod
    def learn(cls, source: Mapping[str, int], target: Mapping[str, int], merges: int, threshold: int) -> Self:
        """Learn from each side's word counts. A side uses only pieces that it has `threshold` times."""
        codes = learn_codes(Counter(source) + Counter(target), merges, min_count=max(threshold, 2))
        # A new word may end in any known letter, so the source needs both forms of each.
        letters = {letter + end for letter in {JOINER, *"".join(source)} for end in ("", END)}
        source_pieces = sorted({*_pieces_used(codes, source, threshold), *letters})
        return cls(codes, source_pieces, sorted(_pieces_used(codes, target, threshold)))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        slots = [slot + END for slot in SLOTS]
        return Vocabulary(list(dict.fromkeys([*slots, *self.target_pieces, *self.source_pieces])))

    @cached_property
    def target_tokens(self) -> int:
        """The ids below this are all that a translation can hold."""
        return max(SLOT_IDS.stop - 1, *self.vocabulary.encode(self.target_pieces)) + 1

    @cached_property
    def inner_ids(self) -> list[int]:
        """Of the pieces that do not end a word."""
        return self.vocabulary.encode(piece for piece in self.vocabulary.tokens if not piece.endswith(END))

    def encoder(self, pieces: Iterable[str]) -> Callable[[str], list[int]]:
        """A function from a word to its ids, using only `pieces` and the slots; UNK where they fall short."""
        known = {*pieces, *(slot + END for slot in SLOTS)}

        def encode(word: str) -> list[int]:
            split = self.codes.restrict(self.codes.split(word), known)
            return self.vocabulary.encode(piece if piece in known else "" for piece in split)

        return encode

    def source_respellings(self) -> Ragged:
        """For each id, the smaller source pieces that spell the same; or the id itself, if there are none."""
        pieces, known = self.source_pieces, set(self.source_pieces)
        rows = [[token] for token in range(len(self.vocabulary))]
        for piece, token in zip(pieces, self.vocabulary.encode(pieces), strict=True):
            if known.issuperset(parts := self.codes.restrict(self.codes.halves.get(piece, [piece]), known)):
                rows[token] = self.vocabulary.encode(parts)
        return Ragged.from_rows(rows)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return join_pieces(self.vocabulary.decode(ids))


def _pieces_used(codes: Codes, words: Mapping[str, int], threshold: int) -> set[str]:
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for piece in codes.split(word):
            counts[piece] += count
    # Longest first, so that a rare piece has passed its count to its halves before those are judged.
    for length in range(max(map(len, counts)), 1, -1):
        for piece in [piece for piece in counts if len(piece) == length and counts[piece] < threshold]:
            if halves := codes.halves.get(piece):
                count = counts.pop(piece)
                for half in halves:
                    counts[half] += count
    return set(counts)
