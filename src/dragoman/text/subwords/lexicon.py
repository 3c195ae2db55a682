"""The tokens of a neural language model: whole words or subwords, the most frequent first."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Self

from dragoman.core.vocabulary import Vocabulary
from dragoman.text.subwords.bpe import END, Codes, WholeWords, join_pieces
from dragoman.text.subwords.vocabulary import Subwords, frequent_words
from dragoman.text.tokenizer import detokenize, tokenize
from dragoman.text.words import locate_tokens, spaced_places

_WORDS_CACHED = 2**17


class Lexicon:
    """The vocabulary of a neural language model, and the way that words are split into it."""

    def __init__(self, codes: Codes, tokens: Sequence[str], unknown_words: int = 1, *, regroups: bool = False) -> None:
        """UNK stood for `unknown_words` different ones in training.

        One that `regroups` cuts a sentence into words as a translator does, which differs for `l'homme`.
        """
        self.codes = codes
        self.vocabulary = Vocabulary(tokens)
        self.unknown_words = unknown_words
        self.regroups = regroups
        token_set = set(tokens)
        self._split = lru_cache(_WORDS_CACHED)(lambda word: codes.restrict(codes.split(word), token_set))

    @classmethod
    def of_words(cls, counts: Mapping[str, int], max_words: int) -> Self:
        """Make a vocabulary of the most frequent whole words."""
        return cls._by_frequency(WholeWords(), [word + END for word in frequent_words(counts, max_words)], counts)

    @classmethod
    def of_subwords(cls, counts: Mapping[str, int], merges: int, threshold: int) -> Self:
        """Learn BPE from the counts of words, and make a vocabulary of its pieces."""
        subwords = Subwords.learn(counts, {}, merges, threshold)
        return cls._by_frequency(subwords.codes, subwords.source_pieces, counts)

    @classmethod
    def of_translator(cls, subwords: Subwords, counts: Mapping[str, int], *, pretokenized: bool) -> Self:
        """Take over a translator's target subwords, so that the two models can be fused."""
        return cls._by_frequency(subwords.codes, subwords.target_pieces, counts, regroups=not pretokenized)

    @classmethod
    def _by_frequency(
        cls, codes: Codes, tokens: Sequence[str], word_counts: Mapping[str, int], *, regroups: bool = False
    ) -> Self:
        split = cls(codes, tokens)._split
        counts = Counter[str]()
        for word, count in word_counts.items():
            for piece in split(word):
                counts[piece] += count
        unknown_words = max(len(counts.keys() - set(tokens)), 1)
        return cls(codes, sorted(tokens, key=lambda token: -counts[token]), unknown_words, regroups=regroups)

    def encode(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the ids of the tokens that spell `words`, and for each the word that it begins in."""
        units = words
        if self.regroups:
            units = [token for chunk in detokenize(words).split(" ") for token in tokenize(chunk)]
        pieces_by_unit = list(map(self._split, units))
        pieces = [piece for unit in pieces_by_unit for piece in unit]
        if units == words:
            places = [place for place, unit in enumerate(pieces_by_unit) for _ in unit]
        else:
            text = " ".join(words)
            places = spaced_places(text, locate_tokens(text, (piece.removesuffix(END) for piece in pieces)))
        return self.vocabulary.encode(pieces), places

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Return the words that `ids` spell."""
        return join_pieces(self.vocabulary.decode(ids))
