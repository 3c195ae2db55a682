"""The resource files that hold sources and translations together, with review states: Qt's and Xcode's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree
from translate.storage.ts2 import tsfile, tsunit

from dragoman.core.corpus import Context, Corpus, Unit
from dragoman.core.errors import DragomanError, require
from dragoman.formats.languages import Direction, OtherLanguagesError
from dragoman.formats.lines import read_bytes
from dragoman.formats.resources.files import MAX_RESOURCE_SIZE
from dragoman.formats.resources.outline import CATEGORIES, MAX_DEPTH
from dragoman.formats.xml import parse_tree

Json = dict[str, Any]


def parse_qt(content: bytes, name: object) -> tsfile:
    """Parse a file of Qt Linguist. Our own parser goes first, for its limits."""
    _require_size(content, name)
    is_xml = content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n").startswith(b"<")
    root = parse_tree(content, str(name)) if is_xml else None
    require(root is not None and root.tag == "TS", f"{name} is not a file of Qt Linguist. For mere text, add --plain.")
    assert root is not None
    for message in root.iter("message"):
        is_whole = message.xpath("source and ../name[1]")
        require(is_whole, f"{name}, line {message.sourceline}: a message lacks its source or its context's name.")
        if message.find("translation") is None:
            etree.SubElement(message, "translation", type="unfinished")
        for translation in message.xpath("self::*[@numerus='yes']/translation[not(numerusform)]"):
            etree.SubElement(translation, "numerusform")  # The toolkit cannot read a plural without forms.
    if not root.get("version", "2.").startswith("2."):
        root.set("version", "2.1")  # what the older versions have is a part of it
    return tsfile.parsestring(etree.tostring(root.getroottree(), encoding="utf-8"))


def qt_key(unit: tsunit, form: int | None = None) -> str:
    """Return the key by which a memory knows a message, or one of its plural forms."""
    return unit.getcontext().replace("\n", "|") + ("" if form is None else f"[{form}]")


def qt_forms(unit: tsunit) -> list[str]:
    """Return the translation of a message, or that of each of its plural forms."""
    return list(map(str, unit.target.strings)) if unit.hasplural() else [unit.target]


def read_qt(path: Path, direction: Direction) -> Corpus:
    """Read the finished translations of a Qt file, in whichever direction is asked for."""
    return qt_pairs(parse_qt(read_bytes(path), path), path, direction, with_drafts=False)


def qt_pairs(store: tsfile, path: Path, direction: Direction, *, with_drafts: bool) -> Corpus:
    """Return the pairs of a Qt file that was read from `path`."""
    languages = [store.header.get("sourcelanguage") or "en", store.header.get("language") or direction.target]
    picked = direction.pick(languages)
    if not picked:
        raise OtherLanguagesError(path, direction, languages)
    corpus = Corpus(str(path), names_languages=bool(store.header.get("language")))
    for unit in store.units:
        line = unit.xmlelement.sourceline or 0
        if unit.isobsolete() or (unit.isreview() and not with_drafts) or not unit.source:
            corpus.skip("obsolete" if unit.isobsolete() else "unfinished", line)
            continue
        for form, text in enumerate(qt_forms(unit)):
            pair = (str(unit.source), text) if picked[0] == languages[0] else (text, str(unit.source))
            corpus.add_unit(Unit(*pair, Context(qt_key(unit, form if unit.hasplural() else None))), line)
    return corpus


def parse_string_catalog(content: bytes, name: object) -> Json:
    """Parse an `.xcstrings` file, and check the shape of all that is read of it."""
    _require_size(content, name)
    try:
        catalog = json.loads(content)
        json.dumps(catalog, ensure_ascii=False).encode()  # it fails on half a character
        is_valid = isinstance(catalog["sourceLanguage"], str) and all(
            isinstance(text, str)
            for entry in catalog["strings"].values()
            for localization in entry.get("localizations", {}).values()
            for text in (unit["value"] for _, unit in string_units(localization))
        )
    except json.JSONDecodeError as error:
        raise DragomanError(f"{name}, line {error.lineno}: not JSON that can be read ({error.msg}). Mend it.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        is_valid = False
    require(is_valid, f"{name} is not a string catalog that can be read. Save it again in Xcode.")
    return catalog


def string_units(node: Json, name: str = "", depth: int = 0) -> Iterator[tuple[str, Json]]:
    """Yield each text of a localisation with its state, after a name that tells which variation it is."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if "stringUnit" in node:
        yield name, node["stringUnit"]
    for variable, substitution in node.get("substitutions", {}).items():
        yield from string_units(substitution, f"{name}.{variable}", depth + 1)
    for variations in node.get("variations", {}).values():
        for key, variation in variations.items():
            yield from string_units(variation, f"{name}[{key}]", depth + 1)


def localization_in(catalog: Json, key: str, language: str) -> Json | None:
    """Return what a catalog has for a key in one of its own languages. In the source's, the key may be the text."""
    found = catalog["strings"][key].get("localizations", {}).get(language)
    if not found and language == catalog["sourceLanguage"]:
        return {"stringUnit": {"state": "translated", "value": key}}
    return found


def languages_of(catalog: Json) -> list[str]:
    """Return the codes of a catalog's languages, the source's first."""
    localized = (language for entry in catalog["strings"].values() for language in entry.get("localizations", {}))
    return list(dict.fromkeys([catalog["sourceLanguage"], *localized]))


def read_string_catalog(path: Path, direction: Direction) -> Corpus:
    """Read the reviewed translations that a string catalog has between two of its languages."""
    return string_catalog_pairs(parse_string_catalog(read_bytes(path), path), path, direction, with_drafts=False)


def string_catalog_pairs(catalog: Json, path: Path, direction: Direction, *, with_drafts: bool) -> Corpus:
    """Return the pairs of a string catalog that was read from `path`."""
    picked = direction.pick(languages_of(catalog))
    if not picked:
        raise OtherLanguagesError(path, direction, languages_of(catalog))
    corpus = Corpus(str(path), unit="entry")
    for number, key in enumerate(catalog["strings"], 1):
        sources, targets = (dict(string_units(localization_in(catalog, key, language) or {})) for language in picked)
        for name, target in targets.items():
            stem, _, category = name.rstrip("]").rpartition("[")
            fallbacks = [f"{stem}[other]", stem] if category in CATEGORIES else []
            source = next(filter(None, map(sources.get, [name, *fallbacks])), None)
            is_own_text = [language == catalog["sourceLanguage"] for language in picked]
            if source and all(
                own or with_drafts or unit.get("state") == "translated"
                for own, unit in zip(is_own_text, (source, target), strict=True)
            ):
                corpus.add_unit(Unit(source["value"], target["value"], Context(key + name)), number)
            else:
                corpus.skip("not reviewed", number)
    return corpus


def _require_size(content: bytes, name: object) -> None:
    limit = f"{4 * MAX_RESOURCE_SIZE >> 20} MiB"
    require(len(content) <= 4 * MAX_RESOURCE_SIZE, f"{name} is over the limit of {limit}. Split it.")
