"""Vocabularies, which map tokens to ids and back."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from dragoman.core.ragged import Ragged

# These have ids but no spelling, so no text, not even "<unk>", can be mistaken for one.
PAD, UNK, BOS, EOS = range(4)
SPECIALS = 4


class Vocabulary:
    """A vocabulary numbers a fixed list of tokens, after the ids of the special symbols."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._ids = {token: index for index, token in enumerate(tokens, SPECIALS)}

    def __len__(self) -> int:
        return SPECIALS + len(self.tokens)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Return the id of each token, which is UNK for one that is out of vocabulary (OOV)."""
        return [self._ids.get(token, UNK) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Return the token of each id, leaving out the special symbols."""
        return [self.tokens[index - SPECIALS] for index in ids if index >= SPECIALS]


class GrowingVocabulary(dict[str, int]):
    """A growing vocabulary gives a new token the next id. Its keys are the tokens of a `Vocabulary`."""

    def __missing__(self, token: str) -> int:
        token_id = SPECIALS + len(self)
        self[token] = token_id
        return token_id

    def encode(self, sentences: Iterable[Sequence[str]]) -> Ragged:
        """Return the ids of each sentence, adding the tokens that are new."""
        ids = array("i")
        lengths = []
        for words in sentences:
            ids.extend(map(self.__getitem__, words))
            lengths.append(len(words))
        return Ragged.from_lengths(np.array(ids, np.int32), lengths)
