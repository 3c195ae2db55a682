"""Writing one script in the letters of another, letter for letter."""

import unicodedata
from collections import Counter
from collections.abc import Mapping

import regex

_OPEN = "⟨"
_CLOSE = "⟩"


class Scheme:
    """A transliteration scheme, which gives each letter of one script a spelling of its own in another."""

    def __init__(self, letters: Mapping[str, str]) -> None:
        self._table = str.maketrans(dict(letters))
        self._originals = {new: old for old, new in letters.items()}
        self._letters = frozenset(letters)
        spellings = "|".join(map(regex.escape, sorted(self._originals, key=len, reverse=True)))
        self._spelling = regex.compile(spellings)
        self._quoted_or_spelling = regex.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}|{spellings}")
        self._clashing = frozenset("".join(self._originals) + _OPEN)
        # The letters that spell nothing, such as w, go with their word.
        self._clash = regex.compile(rf"[[\p{{L}}{''.join(self._clashing)}]--[{''.join(letters)}]]+", regex.V1)

    def spell(self, text: str) -> str:
        """Transliterate a text."""
        return text.translate(self._table)

    def spell_counted(self, words: Mapping[str, int]) -> Counter[str]:
        """Transliterate counted words, adding up the counts of those that become one."""
        counts = Counter[str]()
        for word, count in words.items():
            counts[self.spell(word)] += count
        return counts

    def read(self, text: str) -> str:
        """Reverse `spell`, for text that held none of the other script."""
        return self._spelling.sub(lambda match: self._originals[match[0]], text)

    def apply(self, text: str) -> str:
        """Transliterate a text, with what was in the other script already between ⟨ and ⟩, so that `undo` is exact."""
        return self.spell(self._clash.sub(self._quote, text))

    def undo(self, text: str) -> str:
        """Return the text that `apply` was given."""
        return self._quoted_or_spelling.sub(lambda match: self._originals.get(match[0], match[1]), text)

    def is_script_of(self, words: Mapping[str, int]) -> bool:
        """Tell whether most of the counted `words` that have letters are in the script that this rewrites."""
        lettered = [(word, count) for word, count in words.items() if any(map(str.isalpha, word))]
        return sum(-count if self._letters.isdisjoint(word) else count for word, count in lettered) > 0

    def _quote(self, match: regex.Match[str]) -> str:
        return match[0] if self._clashing.isdisjoint(match[0]) else _OPEN + match[0] + _CLOSE


def _iso9() -> dict[str, str]:
    """Return ISO 9:1995 for Russian, and for those other Slavic letters that it spells with one character."""
    small = dict(
        zip("абвгдеёжзийклмнопрстуфхцчшщыэюяєіїўђѓѕћќ", "abvgdeëžzijklmnoprstufhcčšŝyèûâêìïŭđǵẑćḱ", strict=True)
    )
    # The standard's primes have no capitals, so a macron below marks those.
    signs = {"ъ": "ʺ", "ь": "ʹ", "Ъ": "ʺ\u0331", "Ь": "ʹ\u0331"}
    return small | {old.upper(): new.upper() for old, new in small.items()} | signs


def _devanagari_as_gujarati() -> dict[str, str]:
    """Unicode lays the two blocks out alike. What Gujarati lacks, such as the danda, stays as it is."""
    pairs = ((chr(code), chr(code + 0x180)) for code in range(0x0901, 0x0971))
    return {old: new for old, new in pairs if unicodedata.name(new, "")}


ISO9 = Scheme(_iso9())
GUJARATI = Scheme(_devanagari_as_gujarati())
SCHEMES = {"iso9": ISO9, "gujarati": GUJARATI}
