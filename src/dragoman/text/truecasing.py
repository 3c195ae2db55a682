"""Text in capitals is translated as ordinary text, and put back into capitals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set

import regex

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_SENTENCES_SAMPLED = 50_000
_USUAL_SHARE = 0.7  # titles and menus capitalise anything, so a bare majority is not enough


def learn_casing(sentences: Iterable[str]) -> dict[str, str]:
    """The usual form of each word that is not usually in lower case, by its case-folded form."""
    seen: Counter[str] = Counter()
    for sentence, _ in zip(sentences, range(_SENTENCES_SAMPLED), strict=False):
        words = _WORD.findall(sentence)
        # A capital at the start of a sentence says nothing about the word.
        seen.update(words[1:] if words and words[0].istitle() else words)
    forms: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for word, count in seen.items():
        forms[word.casefold()].append((count, word))
    usual = {}
    for folded, counts in forms.items():
        count, word = max(counts)
        if word != folded and count >= _USUAL_SHARE * sum(count for count, _ in counts):
            usual[folded] = word
    return usual


def ordinary_case(stretches: list[str], casing: Mapping[str, str], alphabet: Set[str]) -> list[str]:
    """A sentence in capitals, given as the stretches between its spans, as it would usually be written."""
    text = "".join(stretches)
    if not text.isupper() or sum(map(str.isupper, text)) < 2:
        return stretches
    opening = True

    def recase(match: regex.Match[str]) -> str:
        nonlocal opening
        word = casing.get(match[0].casefold(), match[0].lower())
        if opening and match[0][0] in alphabet:
            word = match[0][0] + word[1:]
        opening = False
        return word if alphabet >= set(word) else match[0]  # a word that will be copied stays as it is

    return [_WORD.sub(recase, stretch) for stretch in stretches]
