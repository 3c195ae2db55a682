"""Tokens and their ids."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from dragoman.core.ragged import Ragged

# These have ids but no spelling, so no text, not even "<unk>", can be mistaken for one.
PAD, UNK, BOS, EOS = range(4)
SPECIALS = 4


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._ids = {token: index for index, token in enumerate(tokens, SPECIALS)}

    def __len__(self) -> int:
        return SPECIALS + len(self.tokens)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNK) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index - SPECIALS] for index in ids if index >= SPECIALS]


class GrowingVocabulary(dict[str, int]):
    """Gives a token the next id when it is first looked up. Its keys are the tokens of a `Vocabulary`."""

    def __missing__(self, token: str) -> int:
        self[token] = token_id = SPECIALS + len(self)
        return token_id

    def encode(self, sentences: Iterable[Sequence[str]]) -> Ragged:
        ids, lengths = array("i"), []
        for words in sentences:
            ids.extend(map(self.__getitem__, words))
            lengths.append(len(words))
        return Ragged.from_lengths(np.array(ids, np.int32), lengths)
