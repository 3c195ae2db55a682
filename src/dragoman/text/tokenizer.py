"""Reversible splitting of punctuation from words, for any script."""

from collections.abc import Iterable

import regex

from dragoman.text.characters import JOINER, SLOTS, WORD

# In a script without spaces a "word" is a whole clause, which BPE takes from there.
_TOKEN = regex.compile(
    rf"(?P<slot>[{SLOTS}])|(?P<word>[{WORD}]{{1,100}}(?:['’]\p{{L}}{{1,50}})?)|(?P<symbol>(.)\4{{0,99}})", regex.S
)
# A joiner goes on the neighbour with the greater claim, so that a word looks the same wherever it stands.
_CLAIM = {"slot": 0, "word": 1, "symbol": 2}
_JOINT = regex.compile(f" ?{JOINER} ?")


def tokenize(chunk: str) -> list[str]:
    """The tokens of text that holds no space: `(red),` gives `(+`, `red`, `+)`, `+,` with + for JOINER."""
    tokens: list[str] = []
    previous_claim = 0
    for match in _TOKEN.finditer(chunk):
        token, claim = match[0], _CLAIM[match.lastgroup or "symbol"]
        if not tokens:
            tokens.append(token)
        elif previous_claim > claim:
            tokens[-1:] = [tokens[-1] + JOINER, token]
        else:
            tokens += [JOINER + token] if claim else [JOINER, token]
        previous_claim = claim
    return tokens


def detokenize(tokens: Iterable[str]) -> str:
    return _JOINT.sub("", " ".join(tokens))
