"""Tokens and their ids."""

from collections.abc import Iterable, Sequence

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
