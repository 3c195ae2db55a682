"""A zip archive of XML parts, as office documents and e-books are, within limits on what it unpacks to."""

import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats import xml

MAX_UNPACKED_SIZE = 2**29
MAX_TEXT_SIZE = 2**26
MAX_MEMBERS = 10_000

_DIRECTORY_ENTRY = b"PK\x01\x02"


class Archive:
    """An archive that has been checked. zipfile reads no more of a member than its stated size, so the limits hold."""

    def __init__(self, path: Path, content: bytes, parsed: re.Pattern[str]) -> None:
        """The members whose names match `parsed` are read at once. The others are only ever copied."""
        self.path = path
        try:
            self._zip = self._open(content, parsed)
            self.parts = {name: self._read(name) for name in self.names if parsed.fullmatch(name)}
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
            kind = path.suffix[1:].upper()
            raise DragomanError(
                f"{path} is not a{'n' * (kind[:1] in 'EOX')} {kind} file that can be read ({error}). "
                "Save it again, with no password."
            ) from error
        # Before any parsing, since the parts together may have no more than one tree may.
        node_count = sum(part.count(b"<") - part.count(b"</") + part.count(b"=") for part in self.parts.values())
        if node_count > xml.MAX_NODES:
            raise DragomanError(f"{path} is over the limit of {xml.MAX_NODES:,} XML elements and attributes. Split it.")

    @property
    def names(self) -> list[str]:
        """The names of all the members, in order."""
        return self._zip.namelist()

    def parse(self, name: str) -> xml.Element:
        """Return the tree of one of the `parts`."""
        if name not in self.parts:
            raise DragomanError(f"{self.path} lacks its {name}. Save it again, as {self.path.suffix.lower()}.")
        return xml.parse_tree(self.parts[name], self.path / name)

    def repack(self, replacements: Mapping[str, bytes]) -> bytes:
        """Return the archive with new content for some members. Their order and their compression stay."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as output:
            for member in self._zip.infolist():
                entry = zipfile.ZipInfo(member.filename, member.date_time)
                entry.compress_type = member.compress_type
                if member.filename in replacements:
                    output.writestr(entry, replacements[member.filename])
                    continue
                with self._zip.open(member) as original, output.open(entry, "w") as duplicate:
                    shutil.copyfileobj(original, duplicate)
        return packed.getvalue()

    def _open(self, content: bytes, parsed: re.Pattern[str]) -> zipfile.ZipFile:
        too_large = DragomanError(
            f"{self.path} unpacks to more than the limit of {MAX_MEMBERS:,} files, "
            f"{MAX_UNPACKED_SIZE >> 20} MiB in all, or {MAX_TEXT_SIZE >> 20} MiB of text. Split it."
        )
        # zipfile builds an object for every entry before they can be counted. Embedded archives add a few signatures.
        if content.count(_DIRECTORY_ENTRY) > 10 * MAX_MEMBERS:
            raise too_large
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = archive.infolist()
        unpacked_size = sum(member.file_size for member in members)
        text_size = sum(member.file_size for member in members if parsed.fullmatch(member.filename))
        if len(members) > MAX_MEMBERS or unpacked_size > MAX_UNPACKED_SIZE or text_size > MAX_TEXT_SIZE:
            raise too_large
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError("a kind of compression that such files do not use")
        if len(set(archive.namelist())) < len(members):
            raise ValueError("two of its files have one name")
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} is damaged")
        return archive

    def _read(self, name: str) -> bytes:
        # Asked for no size, zipfile would inflate all that the member really holds before it cut that short.
        with self._zip.open(name) as stream:
            return stream.read(self._zip.getinfo(name).file_size + 1)
