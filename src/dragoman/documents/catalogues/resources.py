"""Translating the resource files that hold one language each, and merging the result into an existing translation.

None of these formats has a review state. So a comment before each of our translations holds digests of it and of its
source, which show later whether a person has edited it, and whether the source has changed.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from dragoman.core.errors import require
from dragoman.documents.catalogues.dialects import syntax_of
from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.catalogues.placeholders import COUNT
from dragoman.documents.catalogues.plurals import Number, plan_forms
from dragoman.documents.edits import Edit, apply_edits
from dragoman.documents.outcomes import combine, write_note
from dragoman.documents.passages import Omission, ParsedDocument, Passage, SourceFile
from dragoman.formats.languages import as_locale
from dragoman.formats.resources.files import ResourceFile, digest_entry, find_note, message_key
from dragoman.formats.resources.outline import Entry, KeyPath, Plural, Value, walk

Pending = Callable[[], Edit]
"""Gives an edit, once the passages are translated."""

_STALE_EDIT = "a person's translation of a source that has changed since"


def read_resources(source: SourceFile) -> ParsedDocument:
    """Read a resource file. If its translation exists, that gains the missing entries, and nothing is taken from it."""
    direction = source.direction
    file = ResourceFile(source.path, source.content, source.encoding, direction.source)
    existing = None
    if to_merge := source.to_merge:
        # What we write is in UTF-8, or for Java in ASCII.
        encoding = source.encoding if file.format.name == "java" else None
        name = f"The existing output for {source.path}"
        existing = ResourceFile(source.path, to_merge, encoding, direction.target, name)
    translation = _Translation(file, MessageReader(source))
    if existing and existing.outline.entries:
        base = existing
        pending = translation.merge(file.outline.entries, existing, existing.outline.entries, ())
    else:
        base = file
        pending = [edit for entry in file.outline.entries for edit in translation.read(entry, (entry.key,))]
        if root := file.outline.language:
            pending.append(partial(Edit, root.start, root.end, root.spell(as_locale(direction.target))))

    def write() -> bytes:
        text = apply_edits(base.text, (edit() for edit in pending))
        if text == base.text:
            return source.existing if base is existing and source.existing else source.content
        return base.encode(translation.add_notes(text, base))

    return ParsedDocument(translation.reader.passages, write, translation.reader.omissions)


class _Translation:
    """The entries of a source file that are being translated."""

    def __init__(self, file: ResourceFile, reader: MessageReader) -> None:
        self.reader = reader
        self._file = file
        self._drafts: dict[KeyPath, tuple[Entry, Sequence[Passage]]] = {}

    def read(self, entry: Entry, path: KeyPath) -> list[Pending]:
        """Return the edits that will turn an entry of the source into its translation."""
        first_passage = len(self.reader.passages)
        pending = [edit for child in entry.children for edit in self.read(child, (*path, child.key))]
        pending += (self._read_value(value, message_key(path, value.name)) for value in entry.values)
        pending += (edit for plural in entry.plurals for edit in self._read_plural(plural, path))
        if not entry.children:
            self._drafts[path] = entry, self.reader.passages[first_passage:]
        return pending

    def merge(
        self, entries: Sequence[Entry], existing: ResourceFile, siblings: Sequence[Entry], parent: KeyPath
    ) -> list[Pending]:
        """Return the edits that add a group's `entries` to the `siblings` in the existing file, or renew them there."""
        by_key = {sibling.key: sibling for sibling in siblings}
        first = siblings[0]
        # New entries go after the one that they follow in the source, or else below any comment that heads the file.
        header_end = existing.text.rfind("\n\n", first.gap_start, first.start)
        position = max(header_end, first.gap_start)
        indent = _indent_of(existing.text, first)
        insertions: dict[int, list[Callable[[], str]]] = {}
        pending: list[Pending] = []
        for entry in entries:
            path = (*parent, entry.key)
            old = by_key.get(entry.key)
            if old is None:
                if entry.is_needed:
                    insertions.setdefault(position, []).append(self._copy(entry, path, indent, entry is not entries[0]))
                continue
            position = old.end
            if entry.children and old.children:
                pending += self.merge(entry.children, existing, old.children, path)
            elif entry.is_needed and self._is_outdated(entry, existing, old):
                spell = self._copy(entry, path, indent, with_comments=False)
                pending.append(lambda old=old, spell=spell: Edit(old.start, old.end, spell().lstrip()))  # type: ignore[misc]
        return pending + [partial(_insert, existing.text, *insertion) for insertion in insertions.items()]

    def add_notes(self, text: str, base: ResourceFile) -> str:
        """Return the translated text with a comment on each draft. Reading it again also shows that nothing is lost."""
        written = dict(walk(base.outline_of(text, self.reader.direction.target).entries))
        kept = (
            path
            for path, entry in walk(base.outline.entries)
            if not any(path[:size] in self._drafts for size in range(1, len(path)))
        )
        needed = (path for path, (entry, _) in self._drafts.items() if entry.is_needed)
        require(
            written.keys() >= {*kept, *needed},
            f"{base.name} has a layout that its translations cannot be written into. Put each entry on its own lines.",
        )
        is_copy = base is self._file and not any(
            passage.is_changed or not passage.parts for passage in self.reader.passages
        )
        edits = []
        for path, (source, passages) in self._drafts.items():
            outcome = combine([outcome for passage in passages for outcome in passage.outcomes])
            if outcome and not is_copy:
                entry = written[path]
                note = f"{write_note(outcome._replace(warnings=()))} [{digest_entry(source)} {digest_entry(entry)}]"
                if old_note := find_note(text, entry):
                    edits.append(Edit(*old_note.span(), ""))
                comment = f"{base.format.comment.format(note)}\n{_indent_of(text, entry)}"
                edits.append(Edit(entry.start, entry.start, comment))
        return apply_edits(text, edits)

    def _is_outdated(self, entry: Entry, existing: ResourceFile, old: Entry) -> bool:
        """Tell whether an existing translation is to be replaced: it is blank, or ours and of another source."""
        if old.is_blank:
            return not entry.is_blank
        note = find_note(existing.text, old)
        if not note or note[1] == digest_entry(entry):
            return False
        if not existing.drafted_from(old):
            self.reader.omissions.append(Omission(self._file.line_of(entry.start), _STALE_EDIT))
            return False
        return True

    def _copy(self, entry: Entry, path: KeyPath, indent: str, with_comments: bool) -> Callable[[], str]:
        """Return a function that spells the translation of an entry on new lines, with another indent."""
        text = self._file.text
        own_indent = _indent_of(text, entry)
        gap = text[entry.gap_start : entry.start] if with_comments else ""
        gap = gap[gap.find("\n") :] if re.match(r"[ \t]*\n", gap) else f"\n{own_indent}"
        pending = self.read(entry, path)
        unneeded = [Edit(child.gap_start, child.end, "") for child in _unneeded(entry)]

        def spell() -> str:
            edits = [edit() for edit in pending]
            edits = [edit for edit in edits if not any(cut.start <= edit.start < cut.end for cut in unneeded)]
            spelling = _edit_span(text, entry.start, entry.end, [*edits, *unneeded])
            if self._file.format.name == "yaml":  # elsewhere, blanks at the start of a line may be text
                return re.sub(rf"\n{own_indent}(?!\n)", f"\n{indent}", gap + spelling)
            return re.sub(rf"\n{own_indent}(?!\n)", f"\n{indent}", gap) + spelling

        return spell

    def _read_value(self, value: Value, key: str, sample: Number | None = None) -> Pending:
        line = self._file.line_of(value.start)
        with self.reader.message(key, line):
            translate = self.reader.read(value.text, line, syntax_of(self._file.format.name, value.text), sample, key)

        def edit() -> Edit:
            translation = translate() if translate else value.text
            is_same = translation == value.text
            spelling = self._file.text[value.start : value.end] if is_same else value.spell(translation)
            return Edit(value.start, value.end, spelling)

        return edit

    def _read_plural(self, plural: Plural, path: KeyPath) -> list[Pending]:
        """Return the edits that give a plural the categories of the target's language."""
        forms = plural.forms
        direction = self.reader.direction
        shows_count = {category: COUNT.search(form.value.text) is not None for category, form in forms.items()}
        plan = plan_forms(direction.source, direction.target, shows_count, ordinal=False, exact=plural.exact)
        pending = [
            self._read_value(forms[origin].value, message_key(path, f"{plural.name}[{category}]"), sample)
            for category, origin, sample in plan
        ]
        if {form.category: form.origin for form in plan} == {category: category for category in forms}:
            return pending

        def spell() -> str:
            spellings = []
            for (category, origin, _), edit in zip(plan, pending, strict=True):
                form = forms[origin]
                label = Edit(*form.label, plural.spell_label(category))
                spellings.append(_edit_span(self._file.text, form.start, form.end, [label, edit()]))
            return plural.separator.join(spellings)

        first, *later = forms.values()
        removals = [partial(Edit, self._separator_start(plural, form.start), form.end, "") for form in later]
        return [lambda: Edit(first.start, first.end, spell()), *removals]

    def _separator_start(self, plural: Plural, form_start: int) -> int:
        return self._file.text.rfind(plural.separator[:1], 0, form_start) if plural.separator else form_start


def _unneeded(group: Entry) -> Iterable[Entry]:
    """Yield the outermost entries in a group that a translated file does without."""
    for child in group.children:
        yield from _unneeded(child) if child.is_needed else [child]


def _insert(text: str, position: int, spellers: Sequence[Callable[[], str]]) -> Edit:
    lines = "".join(spell() for spell in spellers)
    return Edit(position, position, lines.lstrip("\n") + "\n" if text[position - 1 : position] in ("", "\n") else lines)


def _edit_span(text: str, start: int, end: int, edits: Iterable[Edit]) -> str:
    return apply_edits(
        text[start:end], (Edit(edit.start - start, edit.end - start, edit.replacement) for edit in edits)
    )


def _indent_of(text: str, entry: Entry) -> str:
    """Return the blanks that begin the line of an entry, if nothing else stands before it."""
    before = text[entry.gap_start : entry.start].rpartition("\n")[2]
    return "" if before.strip() else before
