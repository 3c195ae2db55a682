"""The `.ts` files of Qt Linguist as documents. Our translations are marked unfinished, with a note."""

from collections.abc import Callable, Sequence

from translate.lang.data import qt_plural_tags
from translate.misc.multistring import multistring
from translate.storage.ts2 import tsfile, tsunit

from dragoman.core.errors import DragomanError
from dragoman.documents.catalogues.dialects import syntax_of
from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.catalogues.plurals import Number, numbers_by_category
from dragoman.documents.outcomes import combine, write_note
from dragoman.documents.passages import ParsedDocument, Passage, SourceFile
from dragoman.documents.xml import xml_characters
from dragoman.formats.languages import as_locale, base_language, is_language_code, language_distance
from dragoman.formats.resources.bilingual import parse_qt, qt_forms, qt_key


def read_qt(source: SourceFile) -> ParsedDocument:
    """Read a Qt file. A translation that is at the output's place gains the messages that it lacks."""
    target = source.direction.target
    store = parse_qt(source.content, source.path)
    _check_languages(store, source, str(source.path))
    unchanged = source.content
    is_changed = False
    if to_merge := source.to_merge:
        name = f"The existing output for {source.path}"
        template, store = store, parse_qt(to_merge, name)
        _check_languages(store, source, name)
        unchanged = to_merge
        is_changed = _add_messages(template, store)
    reader = MessageReader(source)
    samples = _plural_samples(target)
    pending = [_read_unit(unit, reader, samples) for unit in store.units if _needs_translation(unit)]

    def write() -> bytes:
        if not pending and not is_changed:
            return unchanged
        for fill in pending:
            fill()
        if not _is_in(store, target):
            store.settargetlanguage(as_locale(target).replace("-", "_"))
        return bytes(store).replace(b"\n", b"\r\n" if b"\r\n" in unchanged[:1000] else b"\n")

    return ParsedDocument(reader.passages, write, reader.omissions)


def _is_in(store: tsfile, language: str) -> bool:
    declared = store.header.get("language")
    return bool(declared) and language_distance(declared, language) is not None


def _check_languages(store: tsfile, source: SourceFile, name: str) -> None:
    """Refuse a file in other languages. One for the source's own language becomes a template."""
    direction = source.direction
    declared = store.header.get("sourcelanguage") or direction.source
    if is_language_code(direction.source) and language_distance(base_language(declared), direction.source) is None:
        raise DragomanError(f"{name} has sources in {declared[:40]}, and the model reads {direction.source}.")
    language = store.header.get("language")
    if not language or _is_in(store, direction.target) or not is_language_code(direction.target):
        return
    is_template = not is_language_code(direction.source) or _is_in(store, direction.source)
    if name != str(source.path) or (not is_template and any(any(qt_forms(unit)) for unit in store.units)):
        raise DragomanError(
            f"{name} holds translations into {language[:40]}, and the model writes {direction.target}. "
            f"Have lupdate make a file for {direction.target}."
        )
    for unit in store.units:
        unit.target = multistring([""]) if unit.hasplural() else ""


def _add_messages(template: tsfile, store: tsfile) -> bool:
    """Give the store the messages that only the template has, and tell whether there were any."""
    known = {(unit.getcontext(), str(unit.source)) for unit in store.units if not unit.isobsolete()}
    missing = [
        (unit, unit.getcontextname())
        for unit in template.units
        if (unit.getcontext(), str(unit.source)) not in known and not unit.isobsolete()
    ]
    for unit, context in missing:
        store.addunit(unit, contextname=context)
    return bool(missing)


def _needs_translation(unit: tsunit) -> bool:
    """A translation with variants of several lengths has its text in those."""
    has_variants = unit.xmlelement.find(".//lengthvariant") is not None
    return bool(unit.source) and not unit.isobsolete() and not has_variants and not all(qt_forms(unit))


def _plural_samples(language: str) -> list[Number | None]:
    """Return a count for each of the forms that Qt has for a language. It has none for fractions or millions."""
    numbers = numbers_by_category(language, ordinal=False)
    whole = [
        category for category, counts in numbers.items() if counts and isinstance(counts[0], int) and counts[0] < 1000
    ]
    categories = qt_plural_tags.get(base_language(language), whole or ["one", "other"])
    return [next(iter(numbers.get(category, ())), None) for category in categories]


def _read_unit(unit: tsunit, reader: MessageReader, samples: Sequence[Number | None]) -> Callable[[], None]:
    """Return a function that fills the empty forms of a message, once the passages are translated."""
    text = str(unit.source)
    line = unit.xmlelement.sourceline
    samples = samples if unit.hasplural() else [None]
    forms = qt_forms(unit) + [""] * len(samples)
    spellers = {}
    passages: list[Passage] = []
    for form, sample in enumerate(samples):
        key = qt_key(unit, form if unit.hasplural() else None)
        with reader.message(key, line) as added:
            if not forms[form]:
                spellers[form] = reader.read(text, line, syntax_of("qt", text), sample, key)
        passages += added

    def fill() -> None:
        for form, spell in spellers.items():
            forms[form] = xml_characters(spell()) if spell else ""
        unit.target = multistring(forms[: len(samples)]) if unit.hasplural() else forms[0]
        outcome = combine([outcome for passage in passages for outcome in passage.outcomes])
        unit.markfuzzy(not (outcome and outcome.is_final))
        if outcome:
            unit.addnote(xml_characters(write_note(outcome)), origin="translator")

    return fill
