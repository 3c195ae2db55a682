"""A translator that gives a segment's stored human translation, where it has one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from dragoman.core.corpus import Pair
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.systems.assembly import listed
from dragoman.text.characters import normalize


class WithMemory(Translator):
    """A segment matches if it is the same but for spacing and the composition of accents."""

    def __init__(self, translator: Translator, pairs: Iterable[Pair]) -> None:
        self._translator = translator
        self.source, self.target, self.pretokenized = translator.source, translator.target, translator.pretokenized
        stored: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for source, target in pairs:
            if (key := _key(source)) and _key(target):
                counts = stored[key]
                counts[_key(target)] = counts.pop(_key(target), 0) + 1  # which puts it last
        # The commonest; and of equals the latest, since a memory grows at its end.
        self._stored = {key: max(reversed(counts), key=counts.__getitem__) for key, counts in stored.items()}

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        stored = list(map(self._look_up, texts := listed(texts)))
        unknown = [text for text, own in zip(texts, stored, strict=True) if own is None]
        found = iter(self._translator.nbest(unknown, n, beam=beam, progress=progress, details=details))
        return [next(found) if own is None else [own] for own in stored]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        return self._translator.score(sources, targets)

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        return self._translator.count_off_target(translations)

    def _look_up(self, text: str) -> Translation | None:
        if (target := self._stored.get(_key(text))) is None:
            return None
        opening, closing = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
        return Translation(opening + target + closing, 0.0, 0.0)


def _key(text: str) -> str:
    return normalize(text).strip()
