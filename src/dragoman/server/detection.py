"""Language identification, among the languages of a server."""

import copy
from collections.abc import Sequence
from functools import cache

from py3langid import langid

from dragoman.formats.languages import base_language, closest_language
from dragoman.server.schemas import Detected

_MAX_SAMPLE_LENGTH = 2000


class Detector:
    """The detector ranks those of the given languages that py3langid knows."""

    def __init__(self, languages: Sequence[str]) -> None:
        self._languages = languages
        self._identifier = copy.copy(_load_identifier())  # Narrowing the copy's labels leaves the shared one whole.
        served = set(map(base_language, languages))
        self._labels = [label for label in dict.fromkeys(self._identifier.labels) if base_language(label) in served]
        if self._labels:
            self._identifier.set_languages(self._labels)

    def knows(self, language: str) -> bool:
        """Tell whether a text in `language` can be recognised."""
        return base_language(language) in map(base_language, self._labels)

    def rank(self, texts: Sequence[str]) -> list[Detected]:
        """Return the languages that the texts may be in, the likeliest first. There is at least one."""
        sample = " ".join(text[:_MAX_SAMPLE_LENGTH] for text in texts)[:_MAX_SAMPLE_LENGTH]
        if not self._labels or not any(map(str.isalpha, sample)):
            return [Detected(language=self._languages[0], confidence=0.0)]
        probabilities: dict[str, float] = {}
        for label, probability in self._identifier.rank(sample):
            language = self._language_of(label, sample)
            probabilities[language] = probabilities.get(language, 0.0) + probability
        ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
        return [Detected(language=language, confidence=round(100 * probabilities[language], 1)) for language in ranked]

    def _language_of(self, label: str, sample: str) -> str:
        """Return the server's code for one of py3langid's labels, which do not tell the scripts of Chinese apart."""
        code = base_language(label)
        if code == "zh":
            # GB 2312 holds the simplified characters and Big5 the traditional ones, each in two bytes.
            simplified_bytes = len(sample.encode("gb2312", "ignore"))
            traditional_bytes = len(sample.encode("big5", "ignore"))
            if simplified_bytes != traditional_bytes:
                code = "zh-Hans" if simplified_bytes > traditional_bytes else "zh-Hant"
        return closest_language(code, self._languages) or code


@cache
def _load_identifier() -> langid.LanguageIdentifier:
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
