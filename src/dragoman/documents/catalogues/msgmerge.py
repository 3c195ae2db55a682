"""Merging a template onto a catalogue, as gettext's msgmerge does, but so that no translation is ever dropped."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dragoman.documents.catalogues.placeholders import can_stand_for, syntax_for_flags
from dragoman.formats.po import Entry, Key


def merge(template: Sequence[Entry], existing: Sequence[Entry], singular_form: int) -> list[Entry]:
    """Returns the template's entries with the existing translations, and then the others as obsolete entries.

    Neither list has a header. `singular_form` is the plural form for a count of 1.
    """
    existing_by_key = _by_key(existing)
    active = _by_key(entry for entry in template if not entry.is_obsolete)
    departed = [entry for key, entry in existing_by_key.items() if key not in active]
    departed_by_msgid = {entry.msgid: entry for entry in sorted(departed, key=_rank) if any(entry.translations)}
    merged = []
    for entry in active.values():
        counterpart = existing_by_key.get(entry.key)
        if counterpart is None and not any(entry.translations):
            counterpart = departed_by_msgid.pop(entry.msgid, None)  # Only its context has changed.
        merged.append(_merge_entry(entry, counterpart, singular_form) if counterpart else entry)
    merged += [replace(entry, is_obsolete=True) for entry in departed]
    known_keys = active.keys() | existing_by_key.keys()
    return merged + [entry for entry in template if entry.key not in known_keys]


def _rank(entry: Entry) -> tuple[bool, bool, bool]:
    """Orders entries by how much their translation is to be trusted."""
    return any(entry.translations), not entry.is_obsolete, not entry.is_fuzzy


def _by_key(entries: Iterable[Entry]) -> dict[Key, Entry]:
    """Indexes entries. gettext refuses two with one key, so the lesser is kept as a comment on the better."""
    rivals: dict[Key, list[Entry]] = {}
    for entry in entries:
        rivals.setdefault(entry.key, []).append(entry)
    return {key: _best_of(entries) if len(entries) > 1 else entries[0] for key, entries in rivals.items()}


def _best_of(entries: Sequence[Entry]) -> Entry:
    best = max(entries, key=_rank)
    notes = [line for entry in entries if entry is not best for line in _comment_lines(entry, "")]
    notes += _former_translations([text for entry in entries for text in entry.translations], best.translations)
    return replace(best, comments="\n".join(filter(None, [*notes, best.comments])))


def _merge_entry(new: Entry, old: Entry, singular_form: int) -> Entry:
    """Returns the template's entry `new` with the translations, translators' comments and flags of `old`."""
    merged = replace(new, translations=old.translations, translations_spelling=old.translations_spelling)
    is_same_message = (old.context, old.plural) == (new.context, new.plural)
    is_fuzzy = old.is_fuzzy
    previous = _comment_lines(old, "|")
    if is_same_message:
        merged.source_spelling = old.source_spelling
    if any(new.translations) and (not any(old.translations) or (old.is_fuzzy and not new.is_fuzzy)):
        # The input is itself a catalogue, and has a better translation.
        merged = replace(new)
        is_fuzzy = new.is_fuzzy
        previous = _comment_lines(new, "|")
    elif not any(old.translations) and not is_same_message:
        merged = replace(new)
    elif not is_same_message:
        merged.translations = _reshaped(old, new, singular_form)
        merged.translations_spelling = ""
        is_fuzzy = True
        previous = [f"#| {line}" for line in old.spell_source().split("\n")]
    elif not _suits_new_format(old, new):
        is_fuzzy = True
    old_notes = _comment_lines(old, "")
    known_notes = set(old_notes)
    lines = [*old_notes, *(line for line in _comment_lines(new, "") if line not in known_notes)]
    lines += _former_translations(old.translations, merged.translations)
    for kind in ".:":
        lines += _comment_lines(new, kind) or _comment_lines(old, kind)
    lines += [*_comment_lines(old, ","), *previous]
    merged.comments = "\n".join(lines)
    merged.set_note(old.note if merged.translations == old.translations else new.note)
    if sorted(merged.comments.split("\n")) == sorted(old.comments.split("\n")):
        merged.comments = old.comments
    merged.set_flags(_merged_flags(new, old, is_fuzzy=is_fuzzy))
    return merged


def _reshaped(old: Entry, new: Entry, singular_form: int) -> list[str]:
    """Returns the old translations in the shape of the new entry, which may have gained or lost its plural."""
    if (old.plural is None) == (new.plural is None):
        return old.translations
    if new.plural is not None:
        return [""] * singular_form + old.translations
    return old.translations[singular_form : singular_form + 1] or [""]


def _suits_new_format(old: Entry, new: Entry) -> bool:
    """Tells whether a translation has the placeholders that a newly added format flag demands."""
    syntax = syntax_for_flags(sorted(set(new.flags) - set(old.flags)))
    return syntax.placeholder is None or all(
        any(can_stand_for(translation, message, syntax) for message in new.messages)
        for translation in old.translations
        if translation
    )


def _merged_flags(new: Entry, old: Entry, *, is_fuzzy: bool) -> list[str]:
    """Returns the flags of both entries. Of two such as `c-format` and `no-c-format`, the new one holds."""
    template_flags = [flag for flag in new.flags if flag != "fuzzy"]
    overruled = {flag.removeprefix("no-") if flag.startswith("no-") else f"no-{flag}" for flag in template_flags}
    if not is_fuzzy:
        overruled.add("fuzzy")
    flags = [flag for flag in old.flags if flag not in overruled] + template_flags
    return ["fuzzy", *flags] if is_fuzzy and "fuzzy" not in flags else flags


def _comment_lines(entry: Entry, kind: str) -> list[str]:
    """Returns the comments that begin with `#` and `kind`. An empty `kind` gives those of translators."""
    lines = filter(None, entry.comments.split("\n"))
    return [line for line in lines if (line[1:2] if line[1:2] in ".:,|" else "") == kind]


def _former_translations(translations: Iterable[str], kept: Sequence[str]) -> list[str]:
    """Returns comments that preserve the translations for which an entry has no place."""
    displaced = dict.fromkeys(text for text in translations if text and text not in kept)
    return [f"# Former translation: {line}" for text in displaced for line in text.splitlines()]
