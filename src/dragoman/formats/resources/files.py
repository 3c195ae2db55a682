"""The resource files that hold one language each: reading one, knowing our drafts in it, and pairing two by key."""

import hashlib
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dragoman.core.corpus import Context, Corpus, Unit
from dragoman.core.errors import DragomanError, require
from dragoman.core.version import NOTE_PREFIX
from dragoman.formats.languages import Direction, is_language_code, language_distance
from dragoman.formats.lines import open_bytes, read_bytes
from dragoman.formats.resources.android import outline_android
from dragoman.formats.resources.apple import outline_strings, outline_stringsdict
from dragoman.formats.resources.dotnet import outline_resx
from dragoman.formats.resources.fluent import outline_fluent
from dragoman.formats.resources.java import outline_properties, to_ascii
from dragoman.formats.resources.outline import Entry, KeyPath, Outline, ResourceSyntaxError, walk
from dragoman.formats.resources.yaml import LOCALE, outline_yaml
from dragoman.formats.xml import parse_tree

MAX_RESOURCE_SIZE = 2**24

_XML_COMMENT = "<!-- {} -->"
_NOTE = re.compile(rf"(?:<!--|/\*|#) {NOTE_PREFIX}[^\n]*\[(\w{{8}}) (\w{{8}})\](?: -->| \*/)?\s*")
_UTF16_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_BYTE_ORDER_MARK = "\ufeff"
_BUNDLE_NAME = re.compile(r"(?i)messages|bundle|strings|labels|resources(?!/)|translations|i18n|l10n|locale|\blang")
_OPENING_BYTES = 2**14


class ResourceFormat(NamedTuple):
    """How one kind of resource file is read."""

    name: str
    outline: Callable[[str, str], Outline]
    """Takes the file's text, and the language that it is expected to be in."""
    comment: str


FORMATS = {
    ".xml": ResourceFormat("android", outline_android, _XML_COMMENT),
    ".strings": ResourceFormat("apple", outline_strings, "/* {} */"),
    ".stringsdict": ResourceFormat("apple", outline_stringsdict, _XML_COMMENT),
    ".properties": ResourceFormat("java", outline_properties, "# {}"),
    ".ftl": ResourceFormat("fluent", outline_fluent, "# {}"),
    **dict.fromkeys([".resx", ".resw"], ResourceFormat("dotnet", outline_resx, _XML_COMMENT)),
    **dict.fromkeys([".yml", ".yaml"], ResourceFormat("yaml", outline_yaml, "# {}")),
}


class ResourceFile:
    """A resource file's text, with line feeds for its line endings, and its outline."""

    def __init__(self, path: Path, content: bytes, encoding: str | None, language: str, name: str = "") -> None:
        """The suffix of `path` tells the format. Messages call the file by its `name`, if it has one."""
        self.format = FORMATS[path.suffix.lower()]
        self.name = name or str(path)
        limit = f"{MAX_RESOURCE_SIZE >> 20} MiB"
        require(len(content) <= MAX_RESOURCE_SIZE, f"{self.name} is over the limit of {limit} for resources. Split it.")
        declared = _UTF16_MARKS.get(content[:2])
        if self.format.comment == _XML_COMMENT:
            docinfo = parse_tree(content, self.name).getroottree().docinfo
            declared = declared or docinfo.encoding
        self._encoding = declared or "utf-8"
        self._needs_ascii = self.format.name == "java" and not declared and (content.isascii() or bool(encoding))
        text = self._decode(content, declared or encoding or "utf-8")
        self._opening = _BYTE_ORDER_MARK * text.startswith(_BYTE_ORDER_MARK)
        line_end = re.search(r"\r\n?|\n", text)
        self._line_end = line_end[0] if line_end else "\n"
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix(_BYTE_ORDER_MARK))
        self.outline = self.outline_of(self.text, language)

    def outline_of(self, text: str, language: str) -> Outline:
        """Return the outline of a text in this file's format."""
        try:
            outline = self.format.outline(text, language)
        except ResourceSyntaxError as error:
            line = text.count("\n", 0, error.offset) + 1
            raise DragomanError(f"{self.name}, line {line}: {error}. Mend it, or add --plain for mere text.") from None
        root = outline.language
        is_other = root and is_language_code(language) and language_distance(root.text, language) is None
        if root and is_other and language_distance(language, root.text) is None:
            raise DragomanError(f"{self.name} has the root key `{root.text}`, not {language}. Check the languages.")
        return outline

    def encode(self, text: str) -> bytes:
        """Return a new text for the file, with the file's encoding and line endings."""
        text = self._opening + (to_ascii(text) if self._needs_ascii else text)
        return text.replace("\n", self._line_end).encode(self._encoding, "xmlcharrefreplace")

    def line_of(self, offset: int) -> int:
        """Return the number of the line that has an offset of the text."""
        return bisect_left(self._line_feeds, offset) + 1

    def drafted_from(self, entry: Entry) -> str | None:
        """Return the digest of the source that we translated an entry from, unless a person has edited it since."""
        note = find_note(self.text, entry)
        return note[1] if note and note[2] == digest_entry(entry) else None

    @cached_property
    def _line_feeds(self) -> list[int]:
        return [line_feed.start() for line_feed in re.finditer("\n", self.text)]

    def _decode(self, content: bytes, encoding: str) -> str:
        try:
            text = content.decode(encoding)
        except LookupError:
            raise DragomanError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252.") from None
        except UnicodeError:
            text = "\0"
        require("\0" not in text, f"{self.name} is not {encoding} text. Name its encoding with --encoding.")
        return text


def find_note(text: str, entry: Entry) -> re.Match[str] | None:
    """Find our comment before an entry. Its groups are the digests of the source and of the translation."""
    return _NOTE.search(text, entry.gap_start, entry.start)


def digest_entry(entry: Entry) -> str:
    """Return a short digest of an entry's texts."""
    return hashlib.sha256("\0".join(text for _, text in entry.texts()).encode()).hexdigest()[:8]


def message_key(path: KeyPath, name: str) -> str:
    """Return the key by which a memory knows a value."""
    return (".".join(path) + name)[-200:]


def holds_messages(path: Path) -> bool:
    """Tell whether a file in a folder is one of messages. Several suffixes are those of settings and code as well."""
    suffix = path.suffix.lower()
    if suffix not in (".xml", ".ts", ".yml", ".yaml", ".properties"):
        return True
    with open_bytes(path) as stream:
        opening = stream.read(_OPENING_BYTES).replace(b"\0", b"").decode("latin-1")
    if suffix in (".xml", ".ts"):
        return bool(
            re.search(
                r"<!DOCTYPE TS>|<TS version=" if suffix == ".ts" else r"(?s)<resources\b.*<(?:string|plurals)", opening
            )
        )
    first_key = re.search(r"(?m)^(?:\xef\xbb\xbf)?[\"']?([\w-]+)[\"']?:[ \t]*\r?$|^[^\s#%-]", opening)
    names = [re.split(r"[._]", path.stem, maxsplit=1)[-1], *(filter(None, [first_key[1]]) if first_key else [])]
    is_localised = any(LOCALE.fullmatch(name) and is_language_code(name) for name in names)
    return is_localised or bool(_BUNDLE_NAME.search(f"{path.parent.name}/{path.stem}"))


def pair_resources(source: ResourceFile, target: ResourceFile, *, with_drafts: bool = False) -> Corpus:
    """Return the translations that people have written, paired with their sources by key."""
    corpus = Corpus(f"{source.name} and {target.name}", names_languages=False)
    translations = dict(walk(target.outline.entries))
    for path, entry in walk(source.outline.entries):
        translation = translations.get(path)
        if entry.children or not translation:
            continue
        line = target.line_of(translation.start)
        note = None if with_drafts else find_note(target.text, translation)
        if note and target.drafted_from(translation):
            corpus.skip("machine translation that nobody has reviewed", line)
        elif note and note[1] != digest_entry(entry):
            corpus.skip("a source that has changed since", line)
        else:
            for unit in _pair_values(path, entry, translation):
                corpus.add_unit(unit, line)
    return corpus


def _pair_values(path: KeyPath, entry: Entry, translation: Entry) -> Iterator[Unit]:
    """A plural form that the source lacks goes with its `other`. Lists of different lengths are not paired."""
    sources = dict(entry.texts())
    targets = dict(translation.texts())
    if (
        not entry.plurals
        and sources.keys() != targets.keys()
        and any(re.search(r"\[\d+\]|:\d", name) for name in sources)
    ):
        return
    for name, text in targets.items():
        source = sources.get(name) or sources.get(re.sub(r"\[[a-z]+\]$", "[other]", name))
        if source and text:
            yield Unit(source, text, Context(message_key(path, name)))


def read_resource_pair(
    source: Path, target: Path, direction: Direction, encoding: str | None, *, with_drafts: bool = False
) -> Corpus:
    """Read a resource file and its translation as a corpus."""
    sides = ((source, direction.source), (target, direction.target))
    files = (ResourceFile(path, read_bytes(path), encoding, language) for path, language in sides)
    corpus = pair_resources(*files, with_drafts=with_drafts)
    corpus.files = (source, target)
    return corpus
