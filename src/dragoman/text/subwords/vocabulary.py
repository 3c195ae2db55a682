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
from dragoman.text.characters import JOINER, PLACEHOLDERS, TAG
from dragoman.text.subwords.bpe import END, Codes, WholeWords, join_pieces
from dragoman.text.subwords.bpe_learning import MAX_MERGES, learn_codes
from dragoman.text.subwords.transliteration import Scheme

PLACEHOLDER_IDS = range(SPECIALS, SPECIALS + len(PLACEHOLDERS))
SYNTHETIC_TAG = f"{TAG}synthetic{END}"

Counts = Mapping[str, int]


class TextSettings(SettingsGroup):
    """These settings choose the units of text that a network is trained on."""

    units: Literal["subwords", "words"] = "subwords"
    """What the network reads and writes."""
    merges: int = Field(default=4000, ge=0, le=MAX_MERGES)
    """BPE merges. A translator's are learnt jointly on both languages."""
    subword_threshold: int = Field(default=10, ge=1)
    """A subword that a language has fewer times than this is split again."""
    words: int = Field(default=30_000, ge=1)
    """With whole words as units, the most of each language. A word that occurs once is always left out."""
    vocabulary: str | None = None
    """A neural translator's folder, whose units to use, so that the two models can be joined by `--with`."""


@dataclass(frozen=True)
class Subwords:
    """The subwords of all languages share one vocabulary: placeholders, target pieces, source pieces, then tags."""

    codes: Codes
    source_pieces: Sequence[str]
    target_pieces: Sequence[str]
    by_language: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The target pieces of each target language, if there are several."""
    tags: Sequence[str] = ()

    @classmethod
    def learn(
        cls, source: Counts, targets: Mapping[str, Counts], merges: int, threshold: int, across: Scheme | None = None
    ) -> Self:
        """Learn joint BPE from the word counts of the sources and of each target language.

        Each language uses only the pieces that it has `threshold` times. With a transliteration scheme, words are
        split `across` scripts as their transliterations would be.
        """
        joint_counts: Counts = sum(map(Counter, targets.values()), Counter(source))
        if across:
            joint_counts = across.spell_counted(joint_counts)
        codes = learn_codes(joint_counts, merges, min_count=max(threshold, 2))
        if across:
            codes = _in_both_scripts(codes, across)
        source_pieces = _frequent_pieces(codes, source, threshold) | _letters(source)
        target_pieces = {language: _frequent_pieces(codes, counts, threshold) for language, counts in targets.items()}
        return cls._from_pieces(codes, source_pieces, target_pieces)

    @classmethod
    def of_whole_words(cls, source: Counts, targets: Mapping[str, Counts], max_words: int) -> Self:
        """Make a vocabulary of whole words, with at most `max_words` of each language."""

        def word_pieces(counts: Counts) -> set[str]:
            return {word + END for word in frequent_words(counts, max_words)}

        target_pieces = {language: word_pieces(counts) for language, counts in targets.items()}
        return cls._from_pieces(WholeWords(), word_pieces(source) | _letters(source), target_pieces)

    @classmethod
    def _from_pieces(cls, codes: Codes, source_pieces: set[str], target_pieces: Mapping[str, set[str]]) -> Self:
        by_language = {language: sorted(pieces) for language, pieces in target_pieces.items()}
        all_target_pieces = sorted(set().union(*target_pieces.values()))
        return cls(codes, sorted(source_pieces), all_target_pieces, by_language if len(by_language) > 1 else {})

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The joint vocabulary, in which a piece that both sides use stands once."""
        placeholders = [placeholder + END for placeholder in PLACEHOLDERS]
        return Vocabulary(list(dict.fromkeys([*placeholders, *self.target_pieces, *self.source_pieces, *self.tags])))

    @cached_property
    def target_tokens(self) -> int:
        """The size of the output vocabulary. A translation can hold only the ids below it."""
        return max(PLACEHOLDER_IDS.stop - 1, *self.vocabulary.encode(self.target_pieces)) + 1

    @cached_property
    def inner_ids(self) -> list[int]:
        """The ids of the pieces that do not end a word."""
        return self.vocabulary.encode(piece for piece in self.vocabulary.tokens if not piece.endswith(END))

    def encoder(self, pieces: Iterable[str]) -> Callable[[str], list[int]]:
        """Return a function from a word to its ids. It uses only `pieces` and the placeholders, or else UNK."""
        known = {*pieces, *(placeholder + END for placeholder in PLACEHOLDERS)}

        def encode(word: str) -> list[int]:
            split = self.codes.restrict(self.codes.split(word), known)
            return self.vocabulary.encode(piece if piece in known else "" for piece in split)

        return encode

    def source_respellings(self) -> Ragged:
        """Return for each id the smaller source pieces that spell the same, or the id itself if there are none."""
        known = set(self.source_pieces)
        rows = [[token] for token in range(len(self.vocabulary))]
        for piece, token in zip(self.source_pieces, self.vocabulary.encode(self.source_pieces), strict=True):
            parts = self.codes.restrict(self.codes.halves.get(piece, [piece]), known)
            if known.issuperset(parts):
                rows[token] = self.vocabulary.encode(parts)
        return Ragged.from_rows(rows)

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Return the words that `ids` spell."""
        return join_pieces(self.vocabulary.decode(ids))


def language_tag(language: str) -> str:
    """Return the token that asks a multilingual model to write `language`."""
    return f"{TAG}to-{'-'.join(language.split())}{END}"


def _in_both_scripts(codes: Codes, scheme: Scheme) -> Codes:
    """Follow each merge with the same one in the original script (Sennrich, Haddow and Birch 2016)."""

    def in_original_script(symbol: str) -> str:
        ending = END if symbol.endswith(END) else ""
        return scheme.read(symbol.removesuffix(END)) + ending

    merges = []
    for left, right in codes.merges:
        merges += [(left, right), (in_original_script(left), in_original_script(right))]
    return Codes(dict.fromkeys(merges))


def frequent_words(counts: Mapping[str, int], max_words: int) -> list[str]:
    """Return the most frequent words. Those seen once are left out, to teach a network what an unknown word is."""
    return [word for word, count in Counter(counts).most_common(max_words) if count > 1]


def _letters(words: Iterable[str]) -> set[str]:
    """A new word may end in any known letter, so a source needs both forms of each."""
    return {letter + end for letter in {JOINER, *"".join(words)} for end in ("", END)}


def _frequent_pieces(codes: Codes, words: Mapping[str, int], threshold: int) -> set[str]:
    """Return the pieces of `words`, with each that occurs under `threshold` times split into its halves."""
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
