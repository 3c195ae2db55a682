"""Reversible splitting of punctuation from words, for any script."""

from collections.abc import Iterable

import regex

from dragoman.text.characters import JOINER, PLACEHOLDERS, WORD

# In a script without spaces a "word" is a whole clause, which BPE takes from there.
_TOKEN = regex.compile(
    rf"(?P<placeholder>[{PLACEHOLDERS}])|(?P<word>[{WORD}]{{1,100}}(?:['’]\p{{L}}{{1,50}})?)|(?P<symbol>(.)\4{{0,99}})",
    regex.S,
)
# A joiner goes on the neighbour with the greater claim, so that a word looks the same wherever it stands.
_CLAIM = {"placeholder": 0, "word": 1, "symbol": 2}
_JOINT = regex.compile(f" ?{JOINER} ?")
_SET_APART = {ord(placeholder): f" {placeholder} " for placeholder in PLACEHOLDERS}


def tokenize(chunk: str) -> list[str]:
    """Split text that holds no space: `(red),` gives `(+`, `red`, `+)` and `+,`, with + for JOINER."""
    tokens: list[str] = []
    previous_claim = 0
    for match in _TOKEN.finditer(chunk):
        token = match[0]
        claim = _CLAIM[match.lastgroup or "symbol"]
        if not tokens:
            tokens.append(token)
        elif previous_claim > claim:
            tokens[-1:] = [tokens[-1] + JOINER, token]
        else:
            tokens += [JOINER + token] if claim else [JOINER, token]
        previous_claim = claim
    return tokens


def split_chunk(chunk: str, *, pretokenized: bool) -> list[str]:
    """Split text that holds no space. In tokenised text, only the placeholders are set apart."""
    return list(filter(None, chunk.translate(_SET_APART).split(" "))) if pretokenized else tokenize(chunk)


def detokenize(tokens: Iterable[str]) -> str:
    """Return the text that `tokenize` made these tokens from."""
    return _JOINT.sub("", " ".join(tokens))
