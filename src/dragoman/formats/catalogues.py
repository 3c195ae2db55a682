"""gettext's PO and MO files as a corpus."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from dragoman.core.corpus import Context, Corpus, Unit
from dragoman.formats import lines
from dragoman.formats.languages import Direction, OtherLanguagesError, language_distance
from dragoman.formats.po import Entry, PoFile, header_fields, parse_plural_forms, read_mo


def read_catalogue(path: Path, direction: Direction) -> Corpus:
    """Reads the translations that people have finished, in whichever direction is asked for."""
    read_entries: Callable[[], Iterable[Entry]]
    if lines.format_of(path) == ".mo":
        read_entries = partial(read_mo, lines.read_bytes(path), path, lines.MAX_FILE_SIZE)
    else:
        read_entries = partial(iter, PoFile(lines.read_bytes(path), path))
    header = header_fields(next((entry for entry in read_entries() if entry.is_header), None))
    target_language = header.get("language") or _folder_language(path)
    source_language = header.get("x-source-language")
    is_forwards = _is_forwards(path, source_language, target_language, direction)
    singular_form = find_singular_form(header.get("plural-forms", ""))
    names_languages = direction.pick([target_language, source_language or "en"]) is not None
    corpus = Corpus(str(path), unit="entry", names_languages=names_languages)
    for number, entry in enumerate((entry for entry in read_entries() if entry.msgid), 1):
        if reason := _reason_to_skip(entry):
            corpus.skip(reason, number)
            continue
        for unit in units_of(entry, singular_form):
            corpus.add_unit(unit if is_forwards else Unit(unit.target, unit.source, unit.context), number)
    return corpus


def _reason_to_skip(entry: Entry) -> str | None:
    if entry.is_obsolete:
        return "obsolete"
    if entry.is_fuzzy:
        return "fuzzy"
    if not any(entry.translations):
        return "untranslated"
    return "translators' credits or settings" if entry.is_question else None


def units_of(entry: Entry, singular_form: int) -> list[Unit]:
    """Return a unit for each translated form of an entry."""
    messages = entry.messages
    if len(messages) == 1 or len(entry.translations) == 1:
        return [Unit(message, entry.translations[0], Context(entry.memory_key(0))) for message in messages]
    return [
        Unit(messages[form != singular_form], text, Context(entry.memory_key(form)))
        for form, text in enumerate(entry.translations)
        if text
    ]


def find_singular_form(plural_forms: str) -> int:
    """Returns which translation of a plural entry is for a count of 1. In Arabic it is not the first."""
    try:
        rule = parse_plural_forms(plural_forms)
        return rule.form_of(1) if rule else 0
    except (ValueError, ArithmeticError):
        return 0


def _folder_language(path: Path) -> str:
    """Returns the language in a path such as de/LC_MESSAGES/app.mo, or else an empty string."""
    folder = path.resolve().parent
    return folder.parent.name if folder.name == "LC_MESSAGES" else ""


def _is_forwards(path: Path, source_language: str | None, target_language: str, direction: Direction) -> bool:
    """Tells whether the msgids are the source side. Their language is rarely declared, and is then English."""
    if source_language and all(
        language_distance(side, source_language) is None for side in (direction.source, direction.target)
    ):
        raise OtherLanguagesError(path, direction, filter(None, [source_language, target_language]))
    if not target_language:
        return (
            language_distance("en", direction.target) is None or language_distance("en", direction.source) is not None
        )
    if language_distance(direction.target, target_language) is not None:
        return True
    if direction.pick([target_language, source_language or "en"]):
        return False
    raise OtherLanguagesError(path, direction, [source_language or "en", target_language])
