"""The one rule that decides whether two language codes name the same language.

Codes are BCP 47 tags, read with the IANA registry and the CLDR data that langcodes ships.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from langcodes import Language
from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES
from langcodes.registry_parser import parse_registry

from dragoman.core.errors import DragomanError

# Codes in wide use that no registry holds: OPUS's, LibreTranslate's, Microsoft's and NLLB's.
_UNREGISTERED_CODES = {
    "pob": "pt-BR",
    "pb": "pt-BR",
    "zt": "zh-Hant",
    "zh-chs": "zh-Hans",
    "zh-cht": "zh-Hant",
    "kor-hang": "ko-Kore",
}
# ISO 639 gives these to languages, but corpora use them to label their sides.
_SIDE_LABELS = {"src", "tgt", "trg"}
_SCRIPT_OF_MODIFIER = {"latin": "Latn", "latn": "Latn", "cyrillic": "Cyrl", "cyrl": "Cyrl", "devanagari": "Deva"}
_POSIX_LOCALE = re.compile(r"(?P<tag>[^@]*?)(?:\.(?:utf|iso|euc|koi)[\w-]*)?(?:@(?P<modifier>.*))?", re.DOTALL)
_ANDROID_REGION = re.compile(r"-r(?=[a-z]{2}$)")
_UNUSUAL_SCRIPT_DISTANCE = 4


@dataclass(frozen=True)
class Direction:
    """A direction is a source and a target: language codes such as `en` or `pt-BR`, or a corpus's own labels."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"

    @classmethod
    def parse(cls, text: str) -> "Direction":
        """Read a direction that is written as `en:de`."""
        source, _, target = (part.strip() for part in text.partition(":"))
        if not source or not target or ":" in target or source.casefold() == target.casefold():
            raise DragomanError(f"{text!r} is not a direction. Write two different languages, as in en:de,de:en.")
        return cls(source, target)

    @property
    def code(self) -> str:
        """The direction as `parse` reads it."""
        return f"{self.source}:{self.target}"

    def reversed(self) -> "Direction":
        """Return the direction from the target to the source."""
        return Direction(self.target, self.source)

    def matches(self, other: "Direction") -> bool:
        """Tell whether `other` serves someone who asks for this direction."""
        return None not in (language_distance(self.source, other.source), language_distance(self.target, other.target))

    def pick(self, tags: Iterable[str]) -> tuple[str, str] | None:
        """Return the two of `tags` that best match the source and the target, if there are two."""
        tags = list(dict.fromkeys(tags))
        options = [
            (source_distance + target_distance, source, target)
            for source in tags
            if (source_distance := language_distance(self.source, source)) is not None
            for target in tags
            if target != source and (target_distance := language_distance(self.target, target)) is not None
        ]
        return min(options, key=lambda option: option[0])[1:] if options else None

    def in_one_script(self, picked: Iterable[tuple[str, str]]) -> "Direction":
        """Return the direction with its usual script stated on each side where the `picked` tags mix it with another.

        In a memory whose units are in `zh-CN`, in `zh-TW` or in both, `zh` should not take whichever a unit has.
        """
        codes = [self.source, self.target]
        for side, tags in enumerate(zip(*picked, strict=True)):
            scripts = set(map(script_of, tags))
            usual_script = script_of(codes[side])
            language = _parse_tag(codes[side])
            if language and usual_script and usual_script in scripts and len(scripts) > 1:
                codes[side] = language.update_dict({"script": usual_script}).to_tag()
        return Direction(*codes)


class MissingDirectionError(DragomanError):
    """A corpus is sound, but does not hold the pair that was asked for."""


class OtherLanguagesError(MissingDirectionError):
    """A corpus lacks the pair that was asked for, and the message lists the languages that it does hold."""

    def __init__(self, name: object, direction: Direction, languages: Iterable[str]) -> None:
        self.languages = sorted(set(languages))
        super().__init__(
            f"{name} holds no translations from {direction}. "
            f"Languages found: {', '.join(self.languages) or 'none'}. Choose from those with --from and --to."
        )


@dataclass(frozen=True)
class _Subtags:
    """The parts of a language code, spelt in one way."""

    language: str
    stated_script: str | None
    region: str | None
    variants: tuple[str, ...]

    @property
    def script(self) -> str | None:
        """The script that the code states, else the one that is usual for its language in its region."""
        return self.stated_script or _usual_script(self.language, self.region)


@lru_cache(4096)
def language_distance(requested: str, available: str) -> int | None:
    """Return how far `available` is from the `requested` language, from 0 to 9, or None if it will not do.

    Two codes match if they agree in language and script, and in any region or variant that both state. A bare
    `requested`, such as `zh`, also accepts an unusual script as a last resort. So the order of the arguments matters:
    `zh` finds `zh-TW`, but `zh-TW` does not find `zh`, which stands for Simplified Chinese.
    """
    if requested.casefold() == available.casefold():
        return 0
    asked = _parse(requested)
    offered = _parse(available)
    if asked is None or offered is None or asked.language != offered.language:
        return None
    details = [(asked.region, offered.region), (asked.variants, offered.variants)]
    if any(first and second and first != second for first, second in details):
        return None
    details.append((asked.stated_script, offered.stated_script))
    differences = sum(first != second for first, second in details)
    if asked.script == offered.script or None in (asked.script, offered.script):
        return differences
    # `zh-CN` is Simplified, so it does not find `zh-Hant`. But `sr-RS` finds `sr-Latn-RS`, which names its region.
    leaves_script_open = asked.stated_script is None and asked.region in (None, offered.region)
    return differences + _UNUSUAL_SCRIPT_DISTANCE if leaves_script_open else None


def closest_language(requested: str, tags: Iterable[str]) -> str | None:
    """Return the one of `tags` that best serves `requested`, if any does. The same spelling wins, then the first."""
    ranks = {
        tag: (gap, tag.casefold() != requested.casefold())
        for tag in tags
        if (gap := language_distance(requested, tag)) is not None
    }
    return min(ranks, key=ranks.__getitem__, default=None)


def covers_language(declared: str, requested: str) -> bool:
    """Tell whether a model that declares that it reads `declared` can be given text in `requested`.

    A macrolanguage covers its members, in any script. A group, such as `mul`, `gem` or `ROMANCE`, is taken to cover
    every language, since no registry lists its members. So is any other label that is not a language code.
    """
    if not is_one_language(declared) or language_distance(declared, requested) is not None:
        return True
    macrolanguage = MACROLANGUAGES.get(base_language(requested))
    return macrolanguage is not None and base_language(macrolanguage) == base_language(declared)


def one_per_language(tags: Iterable[str]) -> list[str]:
    """Return `tags` without synonyms. Of `zho`, `cmn` and `cmn_Hans` the last stays, since it is the most exact."""
    synonyms: dict[str, list[str]] = {}
    for tag in tags:
        synonyms.setdefault(short_code(tag), []).append(tag)
    return [max(group, key=_exactness) for group in synonyms.values()]


def base_language(tag: str) -> str:
    """Return the bare language of a code: `pt` for `pt_BR` or `pob`, `de` for `deu`, and `zh` for `cmn_Hans`."""
    subtags = _parse(tag)
    return subtags.language if subtags else tag.lower()


def script_of(tag: str) -> str | None:
    """Return the ISO 15924 script that a code states or implies, such as `Hant` for `zh-TW`, if it is known."""
    subtags = _parse(tag)
    return subtags.script if subtags else None


def locale_names(tag: str) -> list[str]:
    """Return the names under which CLDR and gettext may list a language, the most specific first."""
    base = base_language(tag)
    subtags = tag.partition("@")[0].replace("-", "_").split("_")[1:]
    regional = [f"{base}_{subtag.upper()}" for subtag in subtags if len(subtag) == 2]
    with_script = [f"{base}_{subtag.title()}" for subtag in subtags if len(subtag) == 4]
    return [*regional, *with_script, base, MACROLANGUAGES.get(base, base)]


def short_code(tag: str) -> str:
    """Return the usual short code of a language, as LibreTranslate spells it: `en`, `pt-BR`, `zh-Hans`, `sr-Latn`.

    A script or region that goes without saying is left out. A label that is not a language code is returned as it is.
    """
    subtags = _parse(tag)
    if subtags is None or not is_language_code(tag):
        return tag
    language = subtags.language
    needs_script = language == "zh" or subtags.script != _usual_script(language)
    likely = LIKELY_SUBTAGS.get(f"{language}-{subtags.script}") or LIKELY_SUBTAGS.get(language, "")
    usual_region = "PT" if language == "pt" else likely.rpartition("-")[2]  # for CLDR a bare `pt` is Brazilian
    parts = [
        "tl" if language == "fil" else language,
        subtags.script if needs_script else None,
        subtags.region if subtags.region != usual_region else None,
        *subtags.variants,
    ]
    return "-".join(filter(None, parts))


def is_language_code(tag: str) -> bool:
    """Tell whether `tag` is a registered code for a language or a group of them, rather than some other label."""
    language = _parse_tag(tag)
    return language is not None and language.is_valid()


def is_one_language(tag: str) -> bool:
    """Tell whether `tag` names a language, rather than a group such as `mul`, or `gem` for the Germanic languages."""
    return is_language_code(tag) and base_language(tag) not in _group_codes()


def english_name(tag: str) -> str:
    """Return the English name of the bare language, or `tag` itself if it is not a language code."""
    return Language.get(base_language(tag)).language_name("en") if is_language_code(tag) else tag


def names_of(tag: str, direction: Direction) -> set[str]:
    """Return what a language is called, case-folded: in English, and in both languages of `direction`."""
    language = _parse_tag(tag)
    if language is None or not language.is_valid():
        return set()
    readers = [base_language(reader) for reader in ("en", direction.source, direction.target)]
    return {
        Language.make(code).language_name(reader).casefold()
        for code in (language.language, base_language(tag))
        for reader in filter(is_language_code, readers)
    }


@lru_cache(4096)
def _parse(tag: str) -> _Subtags | None:
    parsed = _parse_tag(tag)
    if parsed is None:
        return None
    members = [member for member in parsed.extlangs or () if MACROLANGUAGES.get(member) == parsed.language]
    language = Language.make(members[0] if members else parsed.language).prefer_macrolanguage().language or ""
    if language == "no":  # CLDR keeps both codes for Bokmål, and so does not count one as the other's usual member
        language = "nb"
    return _Subtags(language, parsed.script, parsed.territory, tuple(parsed.variants or ()))


def _parse_tag(tag: str) -> Language | None:
    """Parse a BCP 47 tag, or a locale as gettext (`sr_RS.UTF-8@latin`) or Android (`zh-rTW`) writes it."""
    locale = _POSIX_LOCALE.fullmatch(tag.strip().lower().replace("_", "-"))
    if locale is None or locale["tag"] in _SIDE_LABELS:
        return None
    code = _ANDROID_REGION.sub("-", locale["tag"])
    try:
        language = Language.get(_UNREGISTERED_CODES.get(code, code))
    except ValueError:
        return None
    if script := _SCRIPT_OF_MODIFIER.get((locale["modifier"] or "").removeprefix("ijekavian")):
        language = language.update_dict({"script": script})
    return language if language.language else None


def _exactness(tag: str) -> tuple[bool, bool, int]:
    """A stated script counts most, then an individual language. A region that goes without saying is only longer."""
    language = _parse_tag(tag) or Language.make()
    return language.script is not None, language.language in MACROLANGUAGES, -len(tag)


def _usual_script(language: str, region: str | None = None) -> str | None:
    likely = LIKELY_SUBTAGS.get(f"{language}-{region}") or LIKELY_SUBTAGS.get(language)
    return Language.get(likely).script if likely else None


@cache
def _group_codes() -> frozenset[str]:
    return frozenset(entry["Subtag"] for entry in parse_registry() if entry.get("Scope") in ("collection", "special"))


def parse_directions(listed: str | Sequence[str]) -> list[Direction]:
    """Parse a list such as "en:de,de:en", without repeats. A language goes by its first spelling."""
    spellings: dict[str, str] = {}
    directions = []
    for text in re.split("[,;]", listed if isinstance(listed, str) else ",".join(listed)):
        if text.strip():
            direction = Direction.parse(text)
            source = spellings.setdefault(direction.source.casefold(), direction.source)
            target = spellings.setdefault(direction.target.casefold(), direction.target)
            directions.append(Direction(source, target))
    return list(dict.fromkeys(directions))


def as_locale(tag: str) -> str:
    """Return a model's language as files name it, such as `pt-BR` for `por_BR`. A label that is no code stays."""
    subtags = re.split("[-_]", tag)
    if is_language_code(tag) and "@" not in tag:
        subtags[0] = base_language(tag)
    return "-".join(subtags)
