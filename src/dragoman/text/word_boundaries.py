"""Where the words of one language end, as its corpus shows: marks that are letters, and words without spaces."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import regex
from pydantic import BaseModel

from dragoman.text.characters import JOINER, SPACED_WORD, SPACELESS_CHARACTER
from dragoman.text.subwords.bpe import END
from dragoman.text.subwords.bpe_learning import learn_codes
from dragoman.text.words import locate_tokens, split_words

_STAND_IN = "\u02bc"  # any letter would do
_APOSTROPHES = "'’"
_LETTERS = rf"[[{SPACED_WORD}]--\p{{N}}]"
_WORD_WITH_MARKS = regex.compile(rf"{_LETTERS}+(?:[\p{{S}}{_APOSTROPHES}:·]{_LETTERS}+)*", regex.V1)
_INNER_MARK = regex.compile(rf"[^{_LETTERS}]", regex.V1)
_MIN_WORDS_WITH_LETTER = 30
_MIN_SHARE_WITH_LETTER = 0.02  # of the different words
_MAX_CLITICS = 10
_RUN_OF_ONE_SCRIPT = regex.compile(r"[\p{Katakana}ー]{2,50}|\p{Han}{2,50}|\p{Hiragana}{2,50}")
_MIN_MERGE_COUNT = 20
_MAX_MERGES = 30_000
_MAX_WORD_LENGTH = 12


class WordBoundaries(BaseModel):
    """How the text of one language is split into words, beyond what `split_words` does to any."""

    letters: str = ""
    """The marks that the language spells with, such as `+` in Wixarika and the apostrophe in Guarani."""
    spaceless_words: list[str] = []
    """The runs of Chinese or Japanese characters that count as one word."""

    @classmethod
    def learn(cls, lines: Sequence[str], *, joins_characters: bool) -> Self:
        """Learn from raw text. If it `joins_characters`, the frequent runs of one script become words, by BPE."""
        runs = Counter(run for line in lines for run in _RUN_OF_ONE_SCRIPT.findall(line)) if joins_characters else {}
        codes = learn_codes(runs, _MAX_MERGES, _MIN_MERGE_COUNT)
        pieces = {piece.removesuffix(END) for run in runs for piece in codes.split(run)}
        words = sorted(piece for piece in pieces if 1 < len(piece) <= _MAX_WORD_LENGTH)
        return cls(letters=_find_letters(lines), spaceless_words=words)

    def split(self, text: str) -> list[str]:
        """Split normalised raw text into words, which `detokenize` joins again."""
        words = split_words(text.translate(self._to_stand_in) if self.letters else text, pretokenized=False)
        if self.letters:
            originals = (character for character in text if ord(character) in self._to_stand_in)
            words = [_put_back(word, originals) if _STAND_IN in word else word for word in words]
        return (
            list(self._join_characters(words)) if self.spaceless_words and SPACELESS_CHARACTER.search(text) else words
        )

    def widen(self, text: str, parts: Iterable[regex.Match[str]]) -> list[str]:
        """Return for each of the plainer words of `text` the bare word of this language that it is a part of."""
        if not (self.letters or self.spaceless_words):
            return [part[0] for part in parts]
        words = [word.replace(JOINER, "") for word in self.split(text)]
        ends = [end for _, end in locate_tokens(text, words)]
        widened = ((part[0], words[min(bisect_right(ends, part.start()), len(words) - 1)]) for part in parts)
        return [word if part in word else part for part, word in widened]

    @cached_property
    def _to_stand_in(self) -> dict[int, str]:
        return dict.fromkeys(map(ord, self.letters + _STAND_IN), _STAND_IN)

    @cached_property
    def _is_word(self) -> dict[str, bool]:
        """For each beginning of a spaceless word, whether it is a word itself."""
        prefixes = {word[:length]: False for word in self.spaceless_words for length in range(1, len(word))}
        return prefixes | dict.fromkeys(self.spaceless_words, True)

    def _join_characters(self, tokens: Sequence[str]) -> Iterator[str]:
        """Yield the tokens, with the characters of the longest word at each place as one."""
        start = 0
        while start < len(tokens):
            word = spelling = tokens[start]
            end = start + 1
            for position in range(start + 1, len(tokens)):
                spelling += tokens[position].removeprefix(JOINER)
                is_word = self._is_word.get(spelling.removeprefix(JOINER))
                if is_word is None or not tokens[position].startswith(JOINER):
                    break
                if is_word:
                    word = spelling
                    end = position + 1
            yield word
            start = end


def _put_back(word: str, originals: Iterator[str]) -> str:
    return "".join(next(originals) if character == _STAND_IN else character for character in word)


def _find_letters(lines: Sequence[str]) -> str:
    """Return the marks that stand inside many words. That of a clitic, as in `l'homme`, has few parts on one side."""
    words = {word for line in lines for word in _WORD_WITH_MARKS.findall(line.lower())}
    min_words = max(_MIN_WORDS_WITH_LETTER, _MIN_SHARE_WITH_LETTER * len(words))
    letters = set()
    for mark, count in Counter(mark for word in words for mark in set(_INNER_MARK.findall(word))).items():
        if count < min_words:
            continue
        before, _, after = zip(*(word.partition(mark) for word in words if mark in word), strict=True)
        with_clitics = max(sum(sorted(Counter(parts).values())[-_MAX_CLITICS:]) for parts in (before, after))
        if with_clitics < 2 / 3 * count:
            letters |= set(_APOSTROPHES) if mark in _APOSTROPHES else {mark}
    return "".join(sorted(letters))
