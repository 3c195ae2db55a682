"""Spaces in Chinese and Japanese text, which a translator carries over from a source that has them."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import regex
from pydantic import BaseModel

_MIN_EVIDENCE = 20
_USUAL_SHARE = 0.85

_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_FULL_WIDTH_MARK = r"[、。「」『』（）！？：；，]"
_ANY_IDEOGRAPH = regex.compile(f"{_IDEOGRAPH}|{_FULL_WIDTH_MARK}")
_BOUNDARIES = {
    name: regex.compile(f"(?<={left}) ?(?={right})|(?<={right}) ?(?={left})")
    for name, (left, right) in {
        "ideographs": (_IDEOGRAPH, _IDEOGRAPH),
        "marks": (_FULL_WIDTH_MARK, f"(?:{_IDEOGRAPH}|{_FULL_WIDTH_MARK})"),
        "letters": (_IDEOGRAPH, "[A-Za-z]"),
        "digits": (_IDEOGRAPH, "[0-9]"),
    }.items()
}


class SpacingStyle(BaseModel):
    """Whether a corpus's targets put a space between an ideograph and each kind of neighbour."""

    spaces: dict[str, str] = {"ideographs": "", "marks": ""}
    """A space or nothing, by the kind of boundary. Where the corpus is in two minds, the translator decides."""

    @classmethod
    def learn(cls, targets: Iterable[str]) -> Self:
        """Count the spaces at each kind of boundary."""
        counts = {name: Counter[str]() for name in _BOUNDARIES}
        for target in filter(_ANY_IDEOGRAPH.search, targets):
            for name, boundary in _BOUNDARIES.items():
                counts[name].update(boundary.findall(target))
        spaces = cls().spaces
        for name, fillers in counts.items():
            if fillers.total() >= _MIN_EVIDENCE:
                spaces.pop(name, None)
                filler, count = fillers.most_common(1)[0]
                if count >= _USUAL_SHARE * fillers.total():
                    spaces[name] = filler
        return cls(spaces=spaces)

    def respace(self, translation: str) -> str:
        """Return the translation with the usual spacing at each boundary that has one."""
        if _ANY_IDEOGRAPH.search(translation):
            for name, filler in self.spaces.items():
                translation = _BOUNDARIES[name].sub(filler, translation)
        return translation
