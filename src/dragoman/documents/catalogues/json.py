"""JSON files of messages. They are edited as text, so keys, order and layout stay."""

import json
import re
from collections.abc import Callable

from dragoman.core.errors import DragomanError
from dragoman.documents.catalogues.icu import has_icu_syntax
from dragoman.documents.catalogues.json_tree import (
    JsonObject,
    JsonString,
    JsonValue,
    Member,
    children_of,
    keys_of,
    parse_json,
    strings_in,
)
from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.catalogues.placeholders import COUNT, Syntax
from dragoman.documents.catalogues.plurals import Number, numbers_by_category, plan_forms
from dragoman.documents.decoding import decode
from dragoman.documents.edits import Edit, apply_edits
from dragoman.documents.passages import ParsedDocument, SourceFile
from dragoman.formats.languages import as_locale, base_language, covers_language, is_language_code, language_distance
from dragoman.formats.resources.outline import CATEGORIES

_SURROGATE = re.compile("[\ud800-\udfff]")
_PLURAL_KEY = re.compile(rf"(.+_|)({'|'.join(CATEGORIES)})")
_MAX_KEY_LENGTH = 200
_MESSAGE_KEYS = {"message", "defaultMessage"}
_NOTE_KEYS = {"description", "placeholders", "id"}
_LOCALE_KEYS = {"@@locale", "locale", "language", "lang"}
# These are i18next's nested messages, Vue's linked ones, and arguments with blanks inside their braces.
_PLACEHOLDER = re.compile(r"\$t\((?:[^()]|\([^()]*+\))*+\)|@(?:\.\w++)?:\w(?:[\w.-]*\w)?|(?<!\{)\{ ++\w++ *+\}")
_APOSTROPHE_BEFORE_ARGUMENT = re.compile(r"'(?=\{ ?\w+ ?\})")


def read_json(source: SourceFile) -> ParsedDocument:
    """Reads a bundle of messages, as of i18next, FormatJS, Flutter's ARB or a browser extension."""
    byte_order_mark, text = decode(source)
    bundle = _Bundle(source, text)

    def write() -> bytes:
        edits = [Edit(start, end, spell()) for (start, end), spell in sorted(bundle.spellers.items())]
        return (byte_order_mark + apply_edits(text, edits)).encode(errors="backslashreplace")

    return ParsedDocument(bundle.reader.passages, write, bundle.reader.omissions)


class _Bundle:
    """Finds the messages of a JSON file, and the edits that will put their translations in."""

    def __init__(self, source: SourceFile, text: str) -> None:
        self.reader = MessageReader(source)
        self.spellers: dict[tuple[int, int], Callable[[], str]] = {}
        """For each span of the text that is replaced, a function that spells it once the messages are translated."""
        self._source = source
        self._text = text
        root = parse_json(text, source.path)
        self._has_notes = _has_notes(root)
        is_arb = source.path.suffix.lower() == ".arb" or "@@locale" in keys_of(root)
        is_formatjs = self._has_notes and any("defaultMessage" in keys_of(entry) for entry in children_of(root))
        self._syntax = Syntax(
            _PLACEHOLDER,
            is_icu=is_arb or is_formatjs or any(has_icu_syntax(string.text) for string in strings_in(root)),
            # Flutter reads ICU's quoting only on request, so a doubled apostrophe could show as two.
            apostrophe="’" if is_arb else "''",
        )
        if isinstance(root, JsonObject):
            root = JsonObject(member for member in root if not self._read_locale(member))
        self._read_value(root, "")

    def _read_locale(self, member: Member) -> bool:
        """Tells whether a member declares the file's language, which then becomes the target's."""
        declared = member.value
        if member.key.text not in _LOCALE_KEYS or not isinstance(declared, JsonString):
            return False
        direction = self._source.direction
        if member.key.text != "@@locale":
            if not declared.text[:2].islower() or language_distance(declared.text, direction.source) is None:
                return False
        elif is_language_code(declared.text) and not covers_language(base_language(direction.source), declared.text):
            raise DragomanError(
                f"{self._source.path}, line {declared.line}: its @@locale is {declared.text}, and the model reads "
                f"{direction.source}. Translate the file for {direction.source}, or correct the @@locale."
            )
        locale = as_locale(direction.target).replace("-", "_" if member.key.text == "@@locale" else "-")
        self.spellers[declared.start, declared.end] = lambda: json.dumps(locale)
        return True

    def _read_value(self, value: JsonValue, key: str) -> None:
        """Reads the messages in a value. Its `key` is its path, as in `menu.file.open`."""
        if isinstance(value, JsonString):
            self.spellers[value.start, value.end] = self._read_string(value, key)
        elif isinstance(value, JsonObject):
            members = [member for member in value if not self._is_note(member)]
            plural_keys = set()
            for prefix, group in _plural_groups(members, self._source.direction.source).items():
                self._read_plural(key, prefix, group)
                plural_keys |= {member.key for member in group.values()}
            for member in members:
                if member.key not in plural_keys:
                    self._read_value(member.value, join_key(key, member.key.text))
        else:
            for index, element in enumerate(value or ()):
                self._read_value(element, join_key(key, str(index)))

    def _is_note(self, member: Member) -> bool:
        """Tells whether a member is about messages, as ARB's `@key` or a `description` for translators is."""
        if member.key.text.startswith(("@", "$")):
            return True
        return self._has_notes and member.key.text in _NOTE_KEYS and not _is_message(member.value)

    def _read_string(self, string: JsonString, key: str, sample: Number | None = None) -> Callable[[], str]:
        """Returns a function that spells the string's translation as JSON."""
        if _SURROGATE.search(string.text):
            raise DragomanError(
                f"{self._source.path}, line {string.line}: a string has half of a surrogate pair, such as \\ud83d, "
                "which is no character. Complete the pair or delete it."
            )
        with self.reader.message(key, string.line):
            translate = self.reader.read(string.text, string.line, self._syntax, sample, key)

        def spell() -> str:
            translation = translate() if translate else string.text
            if translation == string.text:
                return self._text[string.start : string.end]
            if not self._syntax.is_icu and "'{" not in string.text:
                # Nothing shows whether `l'{item}` will be read as ICU, and `l’{item}` is right either way.
                translation = _APOSTROPHE_BEFORE_ARGUMENT.sub("’", translation)
            return json.dumps(translation, ensure_ascii=False)

        return spell

    def _read_plural(self, key: str, prefix: str, group: dict[str, Member]) -> None:
        """Replaces keys such as `file_one` and `file_other` with those of the target's categories."""
        strings = {category: member.value for category, member in group.items() if isinstance(member.value, JsonString)}
        shows_count = {category: COUNT.search(string.text) is not None for category, string in strings.items()}
        direction = self._source.direction
        forms = plan_forms(direction.source, direction.target, shows_count, ordinal=prefix.endswith("_ordinal_"))
        spellers = {
            form.category: self._read_string(strings[form.origin], join_key(key, prefix + form.category), form.sample)
            for form in forms
        }
        if spellers.keys() == strings.keys():
            for category, string in strings.items():
                self.spellers[string.start, string.end] = spellers[category]
            return
        first, *later = group
        last_member = group[later[-1] if later else first]
        separator = "," + self._text[last_member.separator_start + 1 : last_member.key.start]
        colon = self._text[group[first].key.end : strings[first].start]

        def spell() -> str:
            return separator.join(
                json.dumps(prefix + category, ensure_ascii=False) + colon + spell_value()
                for category, spell_value in spellers.items()
            )

        self.spellers[group[first].key.start, strings[first].end] = spell
        for category in later:
            self.spellers[group[category].separator_start, strings[category].end] = lambda: ""


def join_key(parent: str, name: str) -> str:
    """Returns the key of a value within another. Only its end is kept, so that deep nesting does not multiply it."""
    return (f"{parent}.{name}" if parent else name)[-_MAX_KEY_LENGTH:].encode(errors="replace").decode()


def _plural_groups(members: list[Member], language: str) -> dict[str, dict[str, Member]]:
    """Returns the members that are plural forms of one message, by the prefix of their keys and their category."""
    groups: dict[str, dict[str, Member]] = {}
    for member in members:
        if isinstance(member.value, JsonString) and (match := _PLURAL_KEY.fullmatch(member.key.text)):
            groups.setdefault(match[1], {})[match[2]] = member
    return {prefix: group for prefix, group in groups.items() if _is_plural(prefix, group, language)}


def _is_plural(prefix: str, group: dict[str, Member], language: str) -> bool:
    """Tells plural forms from keys that merely end alike, such as `gender_other`, or `step_one` and `step_two`."""
    if "other" not in group:
        return False
    other = next(strings_in(group["other"].value)).text
    if COUNT.search(other) and (len(group) > 1 or (prefix and "count" in other)):
        return True
    categories = numbers_by_category(language, ordinal=prefix.endswith("_ordinal_"))
    return bool(prefix) and len(group) > 1 and group.keys() - {"zero"} == categories.keys() - {"zero"}


def _has_notes(root: JsonValue) -> bool:
    """Tells whether each entry is a message with notes for its translator, as in browser extensions and FormatJS."""
    entries = [keys_of(entry) for entry in children_of(root)]
    return bool(entries) and all(keys & _MESSAGE_KEYS and keys <= _MESSAGE_KEYS | _NOTE_KEYS for keys in entries)


def _is_message(value: JsonValue) -> bool:
    members = value if isinstance(value, JsonObject) else []
    return any(member.key.text in _MESSAGE_KEYS and isinstance(member.value, JsonString) for member in members)
