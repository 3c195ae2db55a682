"""Words to token ids and back, through joint BPE."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from pydantic import Field

from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.vocabulary import SPECIALS, Vocabulary
from dragoman.text.bpe import END, Codes, WholeWords, join_pieces
from dragoman.text.bpe_learning import MAX_MERGES, learn_codes
from dragoman.text.characters import JOINER, SLOTS, TAG
from dragoman.text.transliteration import Scheme

SLOT_IDS = range(SPECIALS, SPECIALS + len(SLOTS))
SYNTHETIC_TAG = f"{TAG}synthetic{END}"

Counts = Mapping[str, int]


class TextSettings(SettingsGroup):
    units: Literal["subwords", "words"] = "subwords"
    """What the network reads and writes."""
    merges: int = Field(4000, ge=0, le=MAX_MERGES)
    """BPE merges. A translator's are learnt jointly on both languages."""
    subword_threshold: int = Field(10, ge=1)
    """A subword that a language has fewer times than this is split again."""
    words: int = Field(30_000, ge=1)
    """With whole words as units, the most of each language. A word that occurs once is always left out."""
    vocabulary: str | None = None
    """A neural translator's folder, whose units to use, so that the two models can be joined by `--with`."""


@dataclass(frozen=True)
class Subwords:
    """One vocabulary for all languages: the slots, the targets' other pieces, the sources' own, then any tags."""

    codes: Codes
    source_pieces: Sequence[str]
    target_pieces: Sequence[str]
    by_language: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of those, the ones of each target language, if there are several."""
    tags: Sequence[str] = ()

    @classmethod
    def learn(
        cls, source: Counts, targets: Mapping[str, Counts], merges: int, threshold: int, across: Scheme | None = None
    ) -> Self:
        """Learn from the word counts of the sources and of each target language. Each uses only the pieces that it
        has `threshold` times. With a scheme, words are split `across` scripts as their transliterations would be."""
        counts = sum(map(Counter, targets.values()), Counter(source))
        codes = learn_codes(across.spell_counted(counts) if across else counts, merges, min_count=max(threshold, 2))
        if across:
            codes = _in_both_scripts(codes, across)
        written = {name: _pieces_used(codes, own, threshold) for name, own in targets.items()}
        return cls._of(codes, _pieces_used(codes, source, threshold) | _letters(source), written)

    @classmethod
    def of_whole_words(cls, source: Counts, targets: Mapping[str, Counts], most: int) -> Self:
        read, *written = ({word + END for word in frequent_words(own, most)} for own in (source, *targets.values()))
        return cls._of(WholeWords(), read | _letters(source), dict(zip(targets, written, strict=True)))

    @classmethod
    def _of(cls, codes: Codes, read: set[str], written: Mapping[str, set[str]]) -> Self:
        by_language = {name: sorted(own) for name, own in written.items() if len(written) > 1}
        return cls(codes, sorted(read), sorted(set().union(*written.values())), by_language)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        slots = [slot + END for slot in SLOTS]
        return Vocabulary(list(dict.fromkeys([*slots, *self.target_pieces, *self.source_pieces, *self.tags])))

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


def language_tag(language: str) -> str:
    return f"{TAG}to-{'-'.join(language.split())}{END}"


def _in_both_scripts(codes: Codes, scheme: Scheme) -> Codes:
    """Each merge, and after it the same in the original script (Sennrich, Haddow and Birch 2016)."""

    def read(symbol: str) -> str:
        return scheme.read(symbol.removesuffix(END)) + END * symbol.endswith(END)

    return Codes(
        dict.fromkeys(own for left, right in codes.merges for own in ((left, right), (read(left), read(right))))
    )


def frequent_words(counts: Mapping[str, int], most: int) -> list[str]:
    """Those seen once are left out, to teach a network what an unknown word is."""
    return [word for word, count in Counter(counts).most_common(most) if count > 1]


def _letters(words: Iterable[str]) -> set[str]:
    """A new word may end in any known letter, so a source needs both forms of each."""
    return {letter + end for letter in {JOINER, *"".join(words)} for end in ("", END)}


def _pieces_used(codes: Codes, words: Mapping[str, int], threshold: int) -> set[str]:
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for piece in codes.split(word):
            counts[piece] += count
    # Longest first, so that a rare piece has passed its count to its halves before those are judged.
    for length in range(max(map(len, counts), default=0), 1, -1):
        for piece in [piece for piece in counts if len(piece) == length and counts[piece] < threshold]:
            if halves := codes.halves.get(piece):
                count = counts.pop(piece)
                for half in halves:
                    counts[half] += count
    return set(counts)
