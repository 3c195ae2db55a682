"""Deciding whether the language that a file names is the one that was asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from langcodes import Language

from dragoman.core.errors import DragomanError


@dataclass(frozen=True)
class Direction:
    """Language codes, such as `en` or `pt-BR`, or any other labels that a corpus uses for its sides."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"

    @classmethod
    def parse(cls, text: str) -> "Direction":
        source, _, target = (part.strip() for part in text.partition(":"))
        if not source or not target or ":" in target or source.casefold() == target.casefold():
            raise DragomanError(f"{text!r} is not a direction. Write two different languages, as in en:de,de:en.")
        return cls(source, target)

    @property
    def code(self) -> str:
        return f"{self.source}:{self.target}"

    def reversed(self) -> "Direction":
        return Direction(self.target, self.source)

    def matches(self, other: "Direction") -> bool:
        return None not in (distance(self.source, other.source), distance(self.target, other.target))

    def pick(self, tags: Iterable[str]) -> tuple[str, str] | None:
        """The two of `tags` that best match the source and the target, if there are two."""
        tags = list(dict.fromkeys(tags))
        options = [
            (first + second, source, target)
            for source in tags
            if (first := distance(self.source, source)) is not None
            for target in tags
            if target != source and (second := distance(self.target, target)) is not None
        ]
        return min(options, key=lambda option: option[0])[1:] if options else None


class MissingDirectionError(DragomanError):
    """A corpus is sound, but does not hold the pair that was asked for."""


class OtherLanguagesError(MissingDirectionError):
    """It says which languages it does hold."""

    def __init__(self, name: object, direction: Direction, found: Iterable[str]) -> None:
        self.found = sorted(set(found))
        super().__init__(
            f"{name} holds no translations from {direction}. "
            f"Languages found: {', '.join(self.found) or 'none'}. Choose from those with --from and --to."
        )


@lru_cache(4096)
def distance(wanted: str, found: str) -> int | None:
    """0 for the same language, more if one leaves out the other's region or script, None for another."""
    if wanted.casefold() == found.casefold():
        return 0
    one, other = _parse(wanted), _parse(found)
    if one is None or other is None or one.language != other.language:
        return None
    details = [(one.script, other.script), (one.territory, other.territory), (one.variants, other.variants)]
    if any(mine and theirs and mine != theirs for mine, theirs in details):
        return None
    return sum(mine != theirs for mine, theirs in details)


def closest(wanted: str, tags: Iterable[str]) -> str | None:
    """Of the `tags` that are the same language."""
    apart = {tag: own for tag in tags if (own := distance(wanted, tag)) is not None}
    return min(apart, key=apart.__getitem__, default=None)


def base_language(tag: str) -> str:
    """`pt` for `pt_BR`, and `de` for `deu`."""
    language = _parse(tag)
    return (language and language.language) or tag.lower()


def is_language_code(tag: str) -> bool:
    language = _parse(tag)
    return language is not None and language.is_valid()


def is_one_language(tag: str) -> bool:
    """Not a group, such as `gem` for the Germanic languages."""
    return is_language_code(tag) and not english_name(tag).endswith("languages")


def english_name(tag: str) -> str:
    return Language.get(base_language(tag)).language_name("en") if is_language_code(tag) else tag


def names_of(tag: str, direction: Direction) -> set[str]:
    """What a language is called, case-folded: in English, and in both languages of `direction`."""
    readers = [base_language(reader) for reader in ("en", direction.source, direction.target)]
    if not is_language_code(tag):
        return set()
    language = Language.get(base_language(tag))
    return {language.language_name(reader).casefold() for reader in readers if is_language_code(reader)}


def _parse(tag: str) -> Language | None:
    try:
        language = Language.get(tag.strip().replace("@latin", "-Latn").partition("@")[0])
    except ValueError:
        return None
    return language if language.language else None
