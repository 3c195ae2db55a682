"""gettext's PO and POT files as documents."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from dragoman.core.errors import DragomanError
from dragoman.documents.catalogues.icu import has_selector
from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.catalogues.msgmerge import merge
from dragoman.documents.catalogues.placeholders import ICU, PLAIN, Syntax, can_stand_for, syntax_for_flags
from dragoman.documents.catalogues.plurals import INTEGER_SAMPLES, gettext_plural_forms
from dragoman.documents.outcomes import combine, write_note
from dragoman.documents.passages import Outcome, ParsedDocument, Passage, SourceFile
from dragoman.formats.languages import (
    Direction,
    base_language,
    covers_language,
    is_language_code,
    language_distance,
    names_of,
)
from dragoman.formats.po import Entry, PoFile, header_fields, parse_plural_forms

MAX_ENTRIES = 250_000

_UNFILLED_LANGUAGES = {"", "language", "ll", "ll_cc", "none", "und"}
_ENGLISH_PLURAL_FORMS = "nplurals=2; plural=(n != 1);"

Translation = tuple[Callable[[], str], Sequence[Passage]]
"""A function that gives a plural form's text once the passages beside it are translated."""


@dataclass
class Catalogue:
    """The entries of a PO file, which keep their spelling."""

    name: str
    """What error messages call the file."""
    content: bytes
    header: Entry | None
    entries: list[Entry]
    closing_comments: str

    @classmethod
    def parse(cls, content: bytes, name: str) -> "Catalogue":
        file = PoFile(content, name)
        entries = list(islice(file, MAX_ENTRIES + 2))
        header = next((entry for entry in entries if entry.is_header), None)
        entries = [entry for entry in entries if entry is not header]
        if len(entries) > MAX_ENTRIES:
            raise DragomanError(f"{name} has more than the limit of {MAX_ENTRIES:,} entries. Split it.")
        return cls(name, content, header, entries, file.closing_comments)

    def field(self, name: str) -> str:
        return header_fields(self.header).get(name.lower(), "")

    @property
    def language(self) -> str:
        language = self.field("Language")
        return "" if language.lower() in _UNFILLED_LANGUAGES else language

    def spell(self) -> bytes:
        entries = [self.header, *self.entries] if self.header else self.entries
        blocks = [*(entry.spell().encode() for entry in entries), self.closing_comments.encode()]
        return b"\n\n".join(filter(None, blocks)) + b"\n"

    def spell_in_utf8(self) -> bytes:
        """Returns the file with its own line endings, and with a header that declares its new charset."""
        if not self.field("Content-Type").lower().endswith("charset=utf-8"):
            _set_fields(self, {"Content-Type": "text/plain; charset=UTF-8"})
        return self.spell().replace(b"\n", b"\r\n" if b"\r\n" in self.content[:1000] else b"\n")


def read_po(source: SourceFile) -> ParsedDocument:
    """Reads a catalogue or a template, merged onto any catalogue that is already at the output's place."""
    template = Catalogue.parse(source.content, str(source.path))
    existing = None
    if to_merge := source.to_merge:
        existing = Catalogue.parse(to_merge, f"The existing output for {source.path}")
        _check_language(existing, source.direction)
    unchanged_spelling = (existing or template).spell()
    _clear_source_language(template, source.direction)
    _check_language(template, source.direction)
    catalogue = existing or template
    catalogue.header = catalogue.header or template.header
    plural_forms = _choose_plural_forms(catalogue, source, is_input=existing is None)
    counts_by_form = _counts_by_form(plural_forms, catalogue.name)
    if existing:
        singular_form = next((form for form, counts in enumerate(counts_by_form) if 1 in counts), 0)
        _drop_misshapen_plurals(template, len(counts_by_form))
        catalogue.entries = merge(template.entries, existing.entries, singular_form)

    reader = MessageReader(source)
    # Lingui and others keep ICU messages in catalogues, without a flag that says so.
    default_syntax = ICU if any(has_selector(entry.msgid) for entry in catalogue.entries) else PLAIN
    pending = [
        (entry, translations)
        for entry in catalogue.entries
        if entry.msgid and not entry.is_obsolete
        if (translations := _read_entry(entry, reader, counts_by_form, default_syntax))
    ]

    def write() -> bytes:
        for entry, translations in pending:
            _fill(entry, translations)
        if (existing or not _is_pot(source)) and catalogue.spell() == unchanged_spelling:
            return catalogue.content
        _complete_header(catalogue, source.direction.target, plural_forms)
        return catalogue.spell_in_utf8()

    return ParsedDocument(reader.passages, write, reader.omissions)


def _is_pot(source: SourceFile) -> bool:
    return source.path.suffix.lower() == ".pot"


def _is_target(language: str, direction: Direction) -> bool:
    """Tells whether a header's language is the target, in the same script. Some headers give its name."""
    if not is_language_code(direction.target):
        return True  # A model's own label for its target cannot be compared with anything.
    if None not in (language_distance(language, direction.target), language_distance(direction.target, language)):
        return True
    return language.casefold() in names_of(direction.target, direction)


def _clear_source_language(catalogue: Catalogue, direction: Direction) -> None:
    """Makes a template of a catalogue such as en.po, whose translations are all empty or copies of their messages."""
    language = catalogue.language
    if not language or _is_target(language, direction):
        return
    # A server reads the messages once with the source `auto`, to tell their language.
    if direction.source.lower() != "auto" and language_distance(language, direction.source) is None:
        return
    for entry in catalogue.entries:
        if not entry.is_obsolete and not entry.is_question and set(entry.translations) - {"", *entry.messages}:
            raise DragomanError(
                f"{catalogue.name}, line {entry.line}: the catalogue holds translations into {language}, and the model "
                f"writes {direction.target}. Translate its template instead."
            )
    catalogue.entries = [entry for entry in catalogue.entries if not entry.is_obsolete]
    for entry in catalogue.entries:
        entry.set_translations([""] * len(entry.translations))
    _set_fields(catalogue, {"Language": ""})


def _check_language(catalogue: Catalogue, direction: Direction) -> None:
    if catalogue.language and not _is_target(catalogue.language, direction):
        raise DragomanError(
            f"{catalogue.name} has `Language: {catalogue.language[:40]}`, and the model writes {direction.target}. "
            f"Use a template or a catalogue for {direction.target}, or correct the header."
        )
    source_language = catalogue.field("X-Source-Language")
    if is_language_code(source_language) and not covers_language(base_language(direction.source), source_language):
        raise DragomanError(
            f"{catalogue.name} has `X-Source-Language: {source_language}`, and the model reads {direction.source}. "
            "Use a model for that language, or correct the header."
        )


def _choose_plural_forms(catalogue: Catalogue, source: SourceFile, *, is_input: bool) -> str:
    """Returns the catalogue's own rule, unless that is unfilled or is only the rule of a template's messages."""
    declared = catalogue.field("Plural-Forms")
    counts_by_form = _counts_by_form(declared, catalogue.name)
    is_template = not catalogue.language or (is_input and _is_pot(source))
    if is_template and not any(entry.plural is not None and any(entry.translations) for entry in catalogue.entries):
        source_rules = _ENGLISH_PLURAL_FORMS, gettext_plural_forms(source.direction.source) or _ENGLISH_PLURAL_FORMS
        if any(counts_by_form == _counts_by_form(rule, catalogue.name) for rule in source_rules):
            return gettext_plural_forms(source.direction.target) or declared
    return declared if counts_by_form else gettext_plural_forms(source.direction.target) or _ENGLISH_PLURAL_FORMS


def _counts_by_form(plural_forms: str, name: str) -> list[list[int]]:
    """Returns sample counts for each plural form, or nothing for a rule that is unfilled."""
    try:
        rule = parse_plural_forms(plural_forms)
        if rule is None:
            return []
        return [[count for count in INTEGER_SAMPLES if rule.form_of(count) == form] for form in range(rule.form_count)]
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise DragomanError(f"{name}: its Plural-Forms cannot be read ({error}). Mend the header.") from error


def _drop_misshapen_plurals(template: Catalogue, form_count: int) -> None:
    """Keeps the input's plural translations out of a merge if they follow another rule than the output."""
    for entry in template.entries:
        if entry.plural is not None and not entry.is_obsolete and len(entry.translations) != form_count:
            entry.set_translations([""] * form_count)


def _read_entry(
    entry: Entry, reader: MessageReader, counts_by_form: list[list[int]], default_syntax: Syntax
) -> dict[int, Translation]:
    """Gives an entry the right number of forms, and returns the translations to come for the empty ones."""
    form_count = 1 if entry.plural is None else len(counts_by_form)
    forms = entry.translations + [""] * (form_count - len(entry.translations))
    entry.set_translations(forms if any(forms[form_count:]) else forms[:form_count])
    if all(forms[:form_count]) or entry.is_question:
        return {}
    syntax = syntax_for_flags(entry.flags)
    if syntax is PLAIN:
        syntax = default_syntax
    origins = [(entry.messages[0], None)] if entry.plural is None else _plural_origins(entry, counts_by_form, syntax)
    translations: dict[int, Translation] = {}
    for form, (message, sample) in enumerate(origins):
        key = entry.memory_key(form)
        with reader.message(key, entry.line) as passages:
            if not forms[form] and (spell := reader.read(message, entry.line, syntax, sample, key)):
                translations[form] = spell, passages
    return translations


def _plural_origins(entry: Entry, counts_by_form: list[list[int]], syntax: Syntax) -> list[tuple[str, int | None]]:
    """Returns the message that each form is translated from, with a sample count where several share the plural."""
    singular, plural = entry.messages
    # "One file" cannot serve a form that is also for 21, as in Russian.
    takes_singular = [
        1 in counts and len(counts_by_form) > 1 and can_stand_for(singular, plural, syntax, may_omit=counts == [1])
        for counts in counts_by_form
    ]
    needs_samples = takes_singular.count(False) > 1
    samples = [next((count for count in counts if count != 1), None) for counts in counts_by_form]
    return [
        (singular, None) if is_singular else (plural, sample if needs_samples else None)
        for is_singular, sample in zip(takes_singular, samples, strict=True)
    ]


def _fill(entry: Entry, translations: dict[int, Translation]) -> None:
    forms = list(entry.translations)
    outcomes: list[Outcome] = []
    is_final = True
    for form, (spell, passages) in translations.items():
        forms[form] = _with_same_newlines(spell(), entry.messages[0])
        outcomes += (outcome for passage in passages for outcome in passage.outcomes)
        # Only a message that was stored as a whole has a passage without parts.
        is_final &= all(not passage.parts and passage.outcomes and passage.outcomes[0].is_final for passage in passages)
    entry.set_translations(forms)
    if outcome := combine(outcomes):
        entry.set_note(write_note(outcome))
    if not (entry.is_fuzzy or (is_final and outcomes)):
        entry.set_flags(["fuzzy", *entry.flags])


def _with_same_newlines(translation: str, message: str) -> str:
    """Makes a translation begin and end with a line feed if and only if its message does, as msgfmt demands."""
    translation = translation if message.startswith("\n") else translation.lstrip("\n")
    translation = translation if message.endswith("\n") else translation.rstrip("\n")
    opening = "\n" if message.startswith("\n") and not translation.startswith("\n") else ""
    closing = "\n" if message.endswith("\n") and not translation.endswith("\n") else ""
    return opening + translation + closing


def _complete_header(catalogue: Catalogue, language: str, plural_forms: str) -> None:
    fields = {}
    if not catalogue.language:
        fields["Language"] = locale_name(language)
    if catalogue.field("Content-Transfer-Encoding") in ("", "ENCODING"):
        fields["Content-Transfer-Encoding"] = "8bit"
    has_plurals = catalogue.field("Plural-Forms") or any(entry.plural is not None for entry in catalogue.entries)
    if has_plurals and catalogue.field("Plural-Forms") != plural_forms:
        fields["Plural-Forms"] = plural_forms
    _set_fields(catalogue, fields)


def locale_name(language: str) -> str:
    """Spells a language code as gettext does: `ru` for `rus`, `pt_BR` for `pt-BR`, `sr@latin` for `sr-Latn`."""
    if not is_language_code(language):
        return language
    code, separator, modifier = language.partition("@")
    subtags = [base_language(language), *re.split("[-_]", code)[1:]]
    if subtags[0] == "sr" and "Latn" in subtags:
        return "_".join(subtag for subtag in subtags if subtag != "Latn") + "@latin"
    return "_".join(subtags) + separator + modifier


def _set_fields(catalogue: Catalogue, fields: dict[str, str]) -> None:
    """Changes or adds fields of the header, and leaves its other lines as they are."""
    header = replace(catalogue.header or Entry(None, "", None, [""]))
    lines = [line for line in header.translations[0].split("\n") if line]
    for name, value in fields.items():
        places = [index for index, line in enumerate(lines) if line.partition(":")[0].strip().lower() == name.lower()]
        for index in places:
            lines[index] = f"{name}: {value}"
        if not places:
            lines.append(f"{name}: {value}")
    if fields:
        header.set_translations(["".join(f"{line}\n" for line in lines)])
    catalogue.header = header
