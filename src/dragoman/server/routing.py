"""Which translator serves a pair of languages, and which language a text is in."""

import re
from collections.abc import Sequence
from itertools import product

from py3langid import langid

from dragoman.core.translator import Translator
from dragoman.formats.languages import base_language, closest, english_name
from dragoman.server.errors import Refusal
from dragoman.systems.chain import Chain

AUTO = "auto"
_ALIASES = {"pb": "pt-BR", "zt": "zh-Hant"}  # LibreTranslate's own
_CODE = re.compile(r"([a-z]{2,3})(?:[-_](?:han[st]|latn|cyrl))?(?:[-_](?:[a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
_CHARACTERS_DETECTED = 2000
_SURE = 90


class Router:
    """Of two translators of one direction, the first serves. A pair with none goes through one other language."""

    def __init__(self, translators: Sequence[Translator]) -> None:
        spellings = dict[str, str]()
        self._routes: dict[tuple[str, str], Translator] = {}
        for one in translators:
            source, target = (spellings.setdefault(own.casefold(), own) for own in (one.source, one.target))
            self._routes.setdefault((source, target), one)
        for ((source, via), first), ((other, target), second) in product([*self._routes.items()], repeat=2):
            if closest(via, [other]) and source != target and (source, target) not in self._routes:
                self._routes[source, target] = Chain(first, second)
        self.languages = list(spellings.values())
        self._identifier = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
        self._detectable = {
            base_language(own): own for own in self.languages[::-1] if base_language(own) in self._identifier.labels
        }
        if self._detectable:
            self._identifier.set_languages(list(self._detectable))

    def targets(self, source: str) -> list[str]:
        return [target for own, target in self._routes if own == source]

    def describe(self, language: str) -> dict[str, str]:
        return {"code": language, "name": english_name(language)}

    def language(self, code: str) -> str:
        """As the models spell it. Only a likely code is parsed, since the parser remembers each for ever."""
        code = _ALIASES.get(code.lower(), code)
        is_likely = (parts := _CODE.fullmatch(code)) and parts[1].lower() in map(base_language, self.languages)
        exact = next((own for own in self.languages if own.casefold() == code.casefold()), None)
        if found := exact or (is_likely and closest(code.lower(), self.languages)):
            return found
        raise Refusal(400, f"{code[:40]} is not supported. The languages are: {', '.join(self.languages)}.")

    def route(self, source: str, target: str) -> Translator | None:
        """None if there is nothing to do."""
        if source != target and (source, target) not in self._routes:
            raise Refusal(400, f"No model translates {source} to {target}. See /languages.")
        return self._routes.get((source, target))

    def detect(self, texts: Sequence[str]) -> list[tuple[str, float]]:
        """Languages with their confidence from 0 to 100, the best first. There is at least one."""
        text = " ".join(text[:_CHARACTERS_DETECTED] for text in texts)[:_CHARACTERS_DETECTED]
        ranked = self._identifier.rank(text) if self._detectable and any(map(str.isalpha, text)) else []
        return [(self._detectable[name], round(100 * share, 1)) for name, share in ranked] or [(self.languages[0], 0.0)]

    def choose_source(self, code: str, target: str, texts: Sequence[str]) -> tuple[str, float | None]:
        """Return the source language that `code` names, with the confidence if it is `auto` and so detected."""
        if code.lower() == AUTO:
            return self.detect_source(texts, target)
        return self.language(code), None

    def detect_source(self, texts: Sequence[str], target: str) -> tuple[str, float]:
        """Short texts are hard to tell, so one is taken to be translatable unless it is plainly not."""
        ranked, sources = self.detect(texts), [source for source, own in self._routes if own == target]
        unknown = [(own, 0.0) for own in sources if own not in self._detectable.values()]
        if ranked[0][1] >= _SURE and not (unknown and ranked[0][0] == target):
            return ranked[0]
        usable = [*(own for own in ranked if own[0] in sources), *((own, 0.0) for own in sources)]
        return (usable or ranked)[0]
