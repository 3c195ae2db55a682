"""The syntax of gettext's PO and MO files.

Entries are read one at a time and keep their spelling, so a large catalogue takes little memory and an entry that is
not changed is written back as it was.
"""

import codecs
import gettext
import io
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dragoman.core.errors import DragomanError
from dragoman.core.version import NOTE_PREFIX

MAX_ENTRY_SIZE = 2**22
MAX_PLURAL_FORMS = 20

_GAP = rb"(?:\s|#~(?!\|))*+"  # The lines of an obsolete entry begin with #~.
_STRING = rb'"(?:[^"\\\n]++|\\[\s\S])*+"'
_STRINGS = rb"(?:%b%b)++" % (_GAP, _STRING)
_MSGSTR = rb"%bmsgstr(?:\s*+\[\s*+\d++\s*+\])?" % _GAP
_COMMENTS = re.compile(rb'(?:\s*+(?:#(?!~[ \t]*+(?:msg|"))|domain\b)[^\n]*+)*+\s*+')
_KEYWORDS = re.compile(
    rb"(?P<source>%b(?:msgctxt(?P<context>%b)%b)?msgid(?P<msgid>%b)(?:%bmsgid_plural(?P<plural>%b))?)"
    rb"(?P<translations>(?:%b%b)++)" % (_GAP, _STRINGS, _GAP, _STRINGS, _GAP, _STRINGS, _MSGSTR, _STRINGS)
)
_TRANSLATION = re.compile(rb"%b(%b)" % (_MSGSTR, _STRINGS))
_ONE_STRING = re.compile(_STRING)
_ESCAPE = re.compile(rb'\\(?:([0-7]{1,3})|x([0-9A-Fa-f]{1,2})|([abfnrtv"\\\n]))')
_ESCAPED = {"\a": "a", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v", '"': '"', "\\": "\\"}
_UNESCAPED = {b"\n": b""} | {letter.encode(): character.encode() for character, letter in _ESCAPED.items()}
_ESCAPES = {ord(character): f"\\{letter}" for character, letter in _ESCAPED.items()}
_OBSOLETE_PREFIX = re.compile(r"^[ \t]*#~ ?", re.MULTILINE)
_FLAGS_LINE = re.compile(r"^#,(.*)", re.MULTILINE)
_CHARSET = re.compile(rb"Content-Type:[^\n]{0,80}?charset= ?(?!CHARSET)([\w.:-]+)", re.IGNORECASE)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_KDE_CONTEXT = re.compile(r"\A_: [^\n]*\n")
_MO_BYTE_ORDERS = {b"\xde\x12\x04\x95": "<", b"\x95\x04\x12\xde": ">"}
_LINE_WIDTH = 79
_WRAPPED_LINE = re.compile(r".{1,77}$|.{1,76} |[^ ]+ ?| ")
_BLOCK_SIZE = 2**20

# These ask the translator for a name or a setting, in GNOME, KDE and Qt.
_QUESTION = re.compile(
    r"translators?[-_]credits|(?:CREDIT_FOR|ROLES_OF)_TRANSLATORS|(?:_: )?(?:NAME|EMAIL) OF TRANSLATORS(?:\n.*)?"
    r"|Your (?:names|emails)|QT_LAYOUT_DIRECTION|default:(?:LTR|mm|inch)|calendar:(?:MY|YM|week_start:\d)"
)

Key = tuple[str | None, str]


@dataclass(slots=True)
class Entry:
    """One message of a catalogue, with its translations."""

    context: str | None
    msgid: str
    plural: str | None
    translations: list[str] = field(default_factory=list)
    comments: str = ""
    """The lines above the message, those of flags included."""
    is_obsolete: bool = False
    line: int | None = None
    source_spelling: str = ""
    translations_spelling: str = ""

    @property
    def key(self) -> Key:
        return self.context, self.msgid

    @property
    def is_header(self) -> bool:
        return self.key == (None, "") and not self.is_obsolete

    @property
    def messages(self) -> list[str]:
        """The text of the message and that of any plural, without the context that old KDE put into a msgid."""
        singular = _KDE_CONTEXT.sub("", self.msgid)
        return [singular] if self.plural is None else [singular, self.plural]

    @property
    def flags(self) -> list[str]:
        lines = _FLAGS_LINE.findall(self.comments)
        return [flag.strip() for line in lines for flag in line.split(",") if flag.strip()]

    @property
    def is_fuzzy(self) -> bool:
        return "fuzzy" in self.comments and "fuzzy" in self.flags

    @property
    def is_question(self) -> bool:
        """Whether the entry asks its translator something, as `translator-credits` does, instead of holding a text."""
        return any(_QUESTION.fullmatch(text) for text in (self.msgid, self.context or ""))

    def memory_key(self, form: int) -> str:
        """Returns the key of one of the translations in a translation memory, since plural forms share a source."""
        return (self.context or "") + ("" if self.plural is None else f"[{form}]")

    def set_translations(self, translations: list[str]) -> None:
        """Replaces the translations, which are then spelt anew."""
        if translations != self.translations:
            self.translations = translations
            self.translations_spelling = ""

    def set_flags(self, flags: list[str]) -> None:
        """Replaces the flags. Their line goes before any `#|` lines, where gettext has it."""
        flags = list(dict.fromkeys(flags))
        if flags == self.flags:
            return
        lines = [line for line in self.comments.split("\n") if line and not line.startswith("#,")]
        previous = [line for line in lines if line.startswith("#|")]
        others = [line for line in lines if not line.startswith("#|")]
        flags_line = ["#, " + ", ".join(flags)] if flags else []
        self.comments = "\n".join([*others, *flags_line, *previous])

    @property
    def note(self) -> str:
        """Our note on where the translation came from, if there is one."""
        return next((line[3:] for line in self.comments.split("\n") if line.startswith(f"#. {NOTE_PREFIX}")), "")

    def set_note(self, note: str) -> None:
        """Replaces our note, which is the last of the extracted comments, or removes it if `note` is empty."""
        if note == self.note:
            return
        lines = [line for line in self.comments.split("\n") if line and not line.startswith(f"#. {NOTE_PREFIX}")]
        place = next((index for index, line in enumerate(lines) if line.startswith(("#:", "#,", "#|"))), len(lines))
        lines[place:place] = [f"#. {note}"] if note else []
        self.comments = "\n".join(lines)

    def spell_source(self) -> str:
        """Returns the lines of the context, the msgid and the plural."""
        fields = {"msgctxt": self.context, "msgid": self.msgid, "msgid_plural": self.plural}
        return self.source_spelling or "\n".join(
            _spell(name, text) for name, text in fields.items() if text is not None
        )

    def spell(self) -> str:
        """Returns the lines of the entry, without a last line break."""
        translations = self.translations_spelling or "\n".join(
            _spell("msgstr" if self.plural is None else f"msgstr[{form}]", text)
            for form, text in enumerate(self.translations)
        )
        keywords = f"{self.spell_source()}\n{translations}"
        comments = self.comments
        if self.is_obsolete:
            keywords = "#~ " + keywords.replace("\n", "\n#~ ")
            comments = re.sub(r"(?m)^#\|", "#~|", comments)
        return f"{comments}\n{keywords}" if comments else keywords


class PluralRule(NamedTuple):
    """The `Plural-Forms` of a catalogue."""

    form_count: int
    form_of: Callable[[int], int]


def parse_plural_forms(plural_forms: str) -> PluralRule | None:
    """Returns the rule in a header's field, or None if a template leaves it unfilled. A broken one is a ValueError."""
    match = _PLURAL_FORMS.search(plural_forms)
    if match is None or "EXPRESSION" in match[2]:
        return None
    return PluralRule(int(match[1]), gettext.c2py(match[2].strip()))


def header_fields(header: Entry | None) -> dict[str, str]:
    """Returns the fields of a catalogue's header by their names in lower case."""
    lines = header.translations[0].split("\n") if header else []
    fields = (line.partition(":") for line in lines)
    return {name.strip().lower(): value.strip() for name, _, value in fields}


class PoFile:
    """The entries of a PO file, which are parsed as they are iterated over. `name` is for error messages."""

    def __init__(self, content: bytes, name: object) -> None:
        self.closing_comments = ""
        """The comments after the last entry, once that has been read."""
        self._name = name
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        self._content = content if b"\n" in content else content.replace(b"\r", b"\n")
        # The charset is read from the header alone, since a message may quote a Content-Type too.
        header = re.search(rb'(?m)^msgid ""\s*+msgstr(%b)' % _STRINGS, self._content)
        self._charset = _declared_charset(_join_strings(header[1][:MAX_ENTRY_SIZE]) if header else b"")
        self._content = self._as_utf8()

    def __iter__(self) -> Iterator[Entry]:
        content = self._content
        position = 0
        line = 1
        while comments := _COMMENTS.match(content, position):
            line += content.count(b"\n", position, comments.end())
            keywords = _KEYWORDS.match(content, comments.end())
            if (keywords or comments).end() - position > MAX_ENTRY_SIZE:
                raise DragomanError(
                    f"{self._name}, line {line}: an entry is over the limit of {MAX_ENTRY_SIZE >> 20} MiB. Split it."
                )
            if keywords is None and comments.end() < len(content):
                raise self._unreadable(line, "no whole entry begins there")
            try:
                if keywords is None:
                    self.closing_comments = _decode_comments(comments[0])
                    return
                entry = _parse_entry(comments[0], keywords, line)
            except UnicodeError:
                raise self._unreadable(line, f"the entry is not {self._charset} text") from None
            if len(entry.translations) > (1 if entry.plural is None else MAX_PLURAL_FORMS):
                raise self._unreadable(line, "the entry has too many msgstr lines")
            yield entry
            position = keywords.end()
            line += content.count(b"\n", comments.end(), position)

    def _as_utf8(self) -> bytes:
        content = self._content
        try:
            if codecs.lookup(self._charset).name in ("utf-8", "ascii"):
                return content
            b"msgid ".decode(self._charset)  # Refuses codecs that are not of text.
            blocks = (content[start : start + _BLOCK_SIZE] for start in range(0, len(content), _BLOCK_SIZE))
            converted = io.BytesIO()
            converted.writelines(text.encode() for text in codecs.iterdecode(blocks, self._charset))
            return converted.getvalue()
        except (LookupError, UnicodeError):
            raise self._unreadable(None, f"it cannot be decoded as {self._charset}") from None

    def _unreadable(self, line: int | None, reason: str) -> DragomanError:
        return _unreadable(f"{self._name}, line {line}" if line else self._name, reason)


def read_mo(content: bytes, name: object, max_size: int) -> Iterator[Entry]:
    """Yields the entries of an MO file. Its strings may overlap, so `max_size` bounds their total size."""
    try:
        order = _MO_BYTE_ORDERS[content[:4]]
        count, *tables = struct.unpack_from(f"{order}3I", content, 8)
        charset = "UTF-8"
        for index in range(count):
            places = [struct.unpack_from(f"{order}2I", content, table + 8 * index) for table in tables]
            max_size -= sum(size for size, _ in places)
            if max_size < 0 or any(size > MAX_ENTRY_SIZE or start + size > len(content) for size, start in places):
                raise _unreadable(name, f"entry {index + 1} is cut off or too long")
            source, translations = (content[start : start + size] for size, start in places)
            if not source:
                charset = _declared_charset(translations)
            context, has_context, messages = source.decode(charset).rpartition("\x04")
            msgid, has_plural, plural = messages.partition("\0")
            forms = translations.decode(charset).split("\0")[:MAX_PLURAL_FORMS]
            yield Entry(context if has_context else None, msgid, plural if has_plural else None, forms)
    except (LookupError, UnicodeError, struct.error):
        raise _unreadable(name, "it is no whole MO file in a known charset") from None


def _unreadable(place: object, reason: str) -> DragomanError:
    return DragomanError(
        f"{place} is not a catalogue that can be read: {reason}. "
        "Check it with `msgfmt --check`, and that it is in the charset that its header declares."
    )


def _declared_charset(header: bytes) -> str:
    match = _CHARSET.search(header)
    return match[1].decode() if match else "UTF-8"


def _parse_entry(comments: bytes, keywords: re.Match[bytes], line: int) -> Entry:
    context, plural = keywords.group("context", "plural")
    source_spelling = keywords["source"].decode()
    translations_spelling = keywords["translations"].decode()
    is_obsolete = source_spelling.startswith("#~")
    if is_obsolete:
        source_spelling = _OBSOLETE_PREFIX.sub("", source_spelling)
        translations_spelling = _OBSOLETE_PREFIX.sub("", translations_spelling)
    return Entry(
        context=None if context is None else _join_strings(context).decode(),
        msgid=_join_strings(keywords["msgid"]).decode(),
        plural=None if plural is None else _join_strings(plural).decode(),
        translations=[_join_strings(strings).decode() for strings in _TRANSLATION.findall(keywords["translations"])],
        comments=_decode_comments(comments),
        is_obsolete=is_obsolete,
        line=line,
        source_spelling=source_spelling.strip(),
        translations_spelling=translations_spelling.strip(),
    )


def _decode_comments(comments: bytes) -> str:
    lines = [line.lstrip(" \t") for line in comments.decode().split("\n")]
    lines = [f"#{line[2:]}" if line.startswith(("#~|", "#~,")) else line for line in lines if line]
    # gettext accepts the previous message only directly above the entry.
    return "\n".join(sorted(lines, key=lambda line: line.startswith("#|")))


def _join_strings(strings: bytes) -> bytes:
    return b"".join(_ESCAPE.sub(_unescape, string[1:-1]) for string in _ONE_STRING.findall(strings))


def _unescape(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, letter = escape.groups()
    if letter:
        return _UNESCAPED[letter]
    return bytes([int(octal, 8) % 256 if octal else int(hexadecimal, 16)])


def _spell(keyword: str, text: str) -> str:
    """Spells a keyword and its text as gettext does, broken after each line feed and at spaces."""
    lines = [line.translate(_ESCAPES) for line in re.findall(r"[^\n]*\n|[^\n]+", text)]
    if len(lines) <= 1 and len(spelling := f'{keyword} "{"".join(lines)}"') <= _LINE_WIDTH:
        return spelling
    pieces = (piece for line in lines for piece in _WRAPPED_LINE.findall(line))
    return "\n".join([f'{keyword} ""', *(f'"{piece}"' for piece in pieces)])
