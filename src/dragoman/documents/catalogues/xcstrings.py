"""Xcode's string catalogs as documents. A catalog holds every language, and gains ours in the state `needs_review`."""

import json
import re
from collections.abc import Callable

from dragoman.core.errors import require
from dragoman.documents.catalogues.dialects import syntax_of
from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.catalogues.placeholders import COUNT
from dragoman.documents.catalogues.plurals import Number, plan_forms
from dragoman.documents.passages import ParsedDocument, SourceFile
from dragoman.formats.languages import as_locale, closest_language, is_language_code
from dragoman.formats.resources.bilingual import Json, languages_of, localization_in, parse_string_catalog, string_units

_EMPTY_OBJECT = re.compile(r'(?m)^( *)(".*" : )\{\}(,?)$')


def read_xcstrings(source: SourceFile) -> ParsedDocument:
    """Read a catalog. One that is at the output's place gains its keys and source texts, and keeps all translations."""
    direction = source.direction
    catalog = parse_string_catalog(source.content, source.path)
    own_language = catalog["sourceLanguage"]
    language = closest_language(direction.source, languages_of(catalog))
    require(
        language or not is_language_code(direction.source),
        f"{source.path} has its sources in {own_language[:40]}, and the model reads {direction.source}.",
    )
    unchanged = source.content
    if source.existing and source.existing.strip():
        unchanged = source.existing
        catalog = _merge(catalog, parse_string_catalog(source.existing, f"The existing output for {source.path}"))
    target = as_locale(direction.target)
    target = next((code for code in languages_of(catalog) if code.casefold() == target.casefold()), target)
    reader = MessageReader(source)
    fillers: list[Callable[[], None]] = []
    for key, entry in catalog["strings"].items():
        old = entry.get("localizations", {}).get(target, {})
        is_wanted = key and entry.get("shouldTranslate", True) and entry.get("extractionState") != "stale"
        original = localization_in(catalog, key, language or own_language)
        if (
            is_wanted
            and original
            and "stringSet" not in original
            and not any(unit["value"] for _, unit in string_units(old))
        ):
            localizations = entry.get("localizations", {}) | {target: _read_node(original, key, None, reader, fillers)}
            catalog["strings"][key] = dict(
                sorted((entry | {"localizations": dict(sorted(localizations.items()))}).items())
            )

    def write() -> bytes:
        for fill in fillers:
            fill()
        if catalog == json.loads(unchanged):
            return unchanged
        text = json.dumps(catalog, ensure_ascii=False, indent=2, separators=(",", " : "))
        return (_EMPTY_OBJECT.sub("\\1\\2{\n\n\\1}\\3", text) + "\n" * unchanged.endswith(b"\n")).encode()

    return ParsedDocument(reader.passages, write, reader.omissions)


def _merge(catalog: Json, existing: Json) -> Json:
    """Return the existing catalog with the other's keys. A changed source takes the drafts of the old one away."""
    language = catalog["sourceLanguage"]
    for key, entry in catalog["strings"].items():
        old = existing["strings"].get(key, {}).get("localizations", {})
        has_changed = old and localization_in(existing, key, language) != localization_in(catalog, key, language)
        kept = {
            code: localization
            for code, localization in old.items()
            if code != language and not (has_changed and _is_draft(localization))
        }
        localizations = dict(sorted((entry.get("localizations", {}) | kept).items()))
        existing["strings"][key] = entry | ({"localizations": localizations} if localizations else {})
    return existing


def _is_draft(localization: Json) -> bool:
    return all(unit.get("state") == "needs_review" for _, unit in string_units(localization))


def _read_node(
    node: Json, key: str, sample: Number | None, reader: MessageReader, fillers: list[Callable[[], None]]
) -> Json:
    """Return the translation of a localisation or a part of one. The `fillers` will give it its texts."""
    translation = dict(node)
    if "stringUnit" in node:
        text = node["stringUnit"]["value"]
        unit = translation["stringUnit"] = {"state": "needs_review", "value": text}
        with reader.message(key, None):
            if spell := reader.read(text, None, syntax_of("apple", text), sample, key):
                fillers.append(lambda: unit.update(value=spell()))
    if "substitutions" in node:
        translation["substitutions"] = {
            name: _read_node(part, f"{key}.{name}", None, reader, fillers)
            for name, part in node["substitutions"].items()
        }
    if "variations" in node:
        translation["variations"] = {
            kind: {
                name: _read_node(variations[origin], f"{key}[{name}]", count, reader, fillers)
                for name, origin, count in _plan_variations(kind, variations, reader)
            }
            for kind, variations in node["variations"].items()
        }
    return translation


def _plan_variations(kind: str, variations: Json, reader: MessageReader) -> list[tuple[str, str, Number | None]]:
    """Return the name of each variation of the target, the one that it is translated from, and a sample count."""
    if kind != "plural" or "other" not in variations:
        return [(name, name, None) for name in variations]
    shows_count = {
        category: any(COUNT.search(unit["value"]) for _, unit in string_units(variation))
        for category, variation in variations.items()
    }
    return sorted(plan_forms(reader.direction.source, reader.direction.target, shows_count, ordinal=False))
