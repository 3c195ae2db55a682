"""Which translator serves the pair of languages that a client names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from langcodes import Language

from dragoman.core.translator import Translator
from dragoman.formats.languages import (
    base_language,
    closest_language,
    covers_language,
    english_name,
    is_language_code,
    is_one_language,
    language_distance,
    script_of,
    short_code,
)
from dragoman.loading.loader import chain_translators
from dragoman.server.detection import Detector
from dragoman.server.errors import Refusal
from dragoman.server.schemas import Detected

AUTO = "auto"

_ANY_LANGUAGE = "mul"
# A model that declares `mul` does not say what it reads. It is offered for these, and takes any other when asked.
_COMMON_LANGUAGES = """ar az bg bn ca cs da de el en eo es et eu fa fi fr ga gl he hi hu id it ja ko ky lt lv ms nb nl
pl pt ro ru sk sl sq sv th tl tr uk ur vi zh-Hans zh-Hant"""
_PLAUSIBLE_CODE = re.compile(
    r"(?P<language>[a-z]{2,3})(?:-(?:han[st]|ch[st]|latn|cyrl|arab|deva))?(?:-(?:[a-z]{2}|\d{3}))?", re.ASCII
)
_SURE_CONFIDENCE = 90
# These are greater than any distance between two codes for one language.
_MACROLANGUAGE_DISTANCE = 20
_ANY_LANGUAGE_DISTANCE = 30
_GROUP_DISTANCE = 40


class Route(NamedTuple):
    """A route is the way that one request takes, with its languages under the server's codes."""

    source: str
    target: str
    translator: Translator | None
    """None if the text is in the target language already."""
    confidence: float | None = None
    """The confidence in `source`, if that language was detected."""


class Router:
    """The router offers translators under LibreTranslate's codes, whatever codes they declare.

    Of two translators for one direction, the first serves. A pair with none goes through one other language.
    """

    def __init__(self, translators: Sequence[Translator]) -> None:
        self._translators = _direct_routes(translators)
        direct = list(self._translators.items())
        for ((source, via), first), ((second_source, target), second) in product(direct, repeat=2):
            is_needed = source != target and (source, target) not in self._translators
            if is_needed and language_distance(via, second_source) is not None:
                self._translators[source, target] = chain_translators(first, [second])
        self.pairs = list(self._translators)
        self.languages = list(dict.fromkeys(language for pair in self._translators for language in pair))
        self.detector = Detector(self.languages)
        self._names = _display_names(self.languages)
        self._base_languages = set(map(base_language, self.languages))
        declared = [code for translator in translators for code in (translator.source, translator.target)]
        self._spellings = {code.casefold(): code for code in [*declared, *self.languages]}

    def targets(self, source: str) -> list[str]:
        """Return the languages that one of `languages` can be translated into."""
        return [target for served_source, target in self._translators if served_source == source]

    def describe(self, language: str) -> dict[str, str]:
        """Return the code and the English name of one of `languages`."""
        return {"code": language, "name": self._names[language]}

    def route(self, source_code: str, target_code: str, texts: Sequence[str]) -> Route:
        """Return the route for a client's codes. If the source is `auto`, it is detected in `texts`."""
        target = self.parse_target(target_code)
        if source_code.lower() != AUTO:
            return self._find_route(self._parse_code(source_code), target)
        detection = self._detect_source(texts, target)
        route = self._find_route(detection.language, target)
        return route._replace(source=detection.language, confidence=detection.confidence)

    def parse_target(self, code: str) -> str:
        """Return a client's code in its usual spelling, or refuse it if none of `languages` matches it."""
        target = self._parse_code(code)
        if closest_language(target, self.languages) is None:
            raise self._unsupported(code)
        return target

    def _parse_code(self, code: str) -> str:
        """Only a plausible code is parsed whole, since langcodes keeps every code that it has parsed for ever."""
        if spelling := self._spellings.get(code.casefold()):
            return spelling
        match = _PLAUSIBLE_CODE.fullmatch(code.lower().replace("_", "-"))
        if not match or not is_language_code(match["language"]):
            raise self._unsupported(code)
        language = base_language(match["language"])
        return match[0] if language in self._base_languages else language

    def _unsupported(self, code: str) -> Refusal:
        return Refusal(400, f"{code[:40]} is not supported. The languages are: {', '.join(self.languages)}.")

    def _find_route(self, source: str, target: str) -> Route:
        for pair in [(source, target), (short_code(source), short_code(target))]:
            if pair in self._translators:
                return Route(*pair, self._translators[pair])
        if language_distance(source, target) is not None and script_of(source) == script_of(target):
            language = closest_language(target, self.languages) or target
            return Route(language, language, None)
        if nearest := self._nearest_pair(source, target):
            translator = self._translators[nearest]
            return Route(
                nearest[0] if language_distance(source, nearest[0]) is not None else source, nearest[1], translator
            )
        raise Refusal(400, f"No model translates {source} to {target}. See /languages.")

    def _nearest_pair(self, source: str, target: str) -> tuple[str, str] | None:
        ranks = {}
        for (served_source, served_target), translator in self._translators.items():
            target_distance = language_distance(target, served_target)
            source_distance = _source_distance(source, served_source, translator.source)
            if target_distance is not None and source_distance is not None:
                ranks[served_source, served_target] = source_distance + target_distance
        nearest = min(ranks, key=ranks.__getitem__, default=None)
        if nearest is None or ranks[nearest] < _GROUP_DISTANCE:
            return nearest
        # Nothing tells which of two groups holds the language, and the wrong model would write nonsense.
        groups = {self._translators[pair].source for pair in ranks}
        return nearest if len(groups) == 1 else None

    def _detect_source(self, texts: Sequence[str], target: str) -> Detected:
        """Short texts are hard to identify, so one is taken to be translatable unless it plainly is not."""
        ranked = self.detector.rank(texts)
        sources = [source for source, served in self._translators if language_distance(target, served) is not None]
        has_undetectable = not all(map(self.detector.knows, sources))
        is_sure = ranked[0].confidence >= _SURE_CONFIDENCE
        if is_sure and not (has_undetectable and language_distance(ranked[0].language, target) is not None):
            return ranked[0]
        for detection in ranked:
            if closest_language(detection.language, sources):
                return detection
        return Detected(language=sources[0], confidence=0.0) if sources else ranked[0]


def _direct_routes(translators: Sequence[Translator]) -> dict[tuple[str, str], Translator]:
    """Return the translator for each pair of codes. One that declares a source goes before one that reads any."""
    spellings: dict[str, str] = {}  # Labels that are not language codes may differ in case.
    routes: dict[tuple[str, str], Translator] = {}
    for translator in sorted(translators, key=lambda translator: translator.source == _ANY_LANGUAGE):
        codes = [short_code(translator.source), short_code(translator.target)]
        if codes[0] == codes[1]:  # as for `en` to `en-US`
            codes = [translator.source, translator.target]
        source, target = (spellings.setdefault(code.casefold(), code) for code in codes)
        if source != _ANY_LANGUAGE:
            routes.setdefault((source, target), translator)
            continue
        specialists = [other for pair, other in routes.items() if pair[1] == target and is_one_language(other.source)]
        for language in _COMMON_LANGUAGES.split():
            if base_language(language) != base_language(target):
                readers = (specialist for specialist in specialists if covers_language(specialist.source, language))
                routes.setdefault((language, target), next(readers, translator))
    return routes


def _source_distance(requested: str, served: str, declared: str) -> int | None:
    """Return how well a translator reads `requested`, given the code that it is served under and its declared one."""
    if (gap := language_distance(requested, served)) is not None:
        return gap
    if declared == _ANY_LANGUAGE:
        return _ANY_LANGUAGE_DISTANCE
    if is_one_language(declared):
        return _MACROLANGUAGE_DISTANCE if covers_language(declared, requested) else None
    is_group = is_language_code(declared) or declared.isupper()  # as in `gem` and `ROMANCE`, but not a label like `src`
    return _GROUP_DISTANCE if is_group else None


def _display_names(languages: Sequence[str]) -> dict[str, str]:
    """Return each language's English name, with its script or region where two would have the same name."""
    counts = Counter(map(english_name, languages))
    return {
        code: Language.get(short_code(code)).display_name("en")
        if counts[english_name(code)] > 1
        else english_name(code)
        for code in languages
    }
