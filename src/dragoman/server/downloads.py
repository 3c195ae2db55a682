"""Translated files, kept in a private folder until they expire."""

import re
import secrets
import tempfile
import time
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from starlette.responses import Response

from dragoman.server.errors import Refusal, too_busy
from dragoman.server.limits import Limits

_MIN_BYTES_PER_FILE = 2**16  # A smaller file counts as this much, which bounds the number of files.
_MAX_STEM_LENGTH = 200
# Control characters, what Windows forbids, marks that reorder a name on screen, and lone surrogates.
_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f\x7f-\x9f"*/:<>?\\|\u2028-\u202e\u2066-\u2069\ud800-\udfff]')
_UNSAFE_IN_ASCII_NAME = re.compile(r"[^\w .()-]", re.ASCII)


class _StoredFile(NamedTuple):
    path: Path
    size: int
    expiry: float


class Downloads:
    """The store of translated files. Only the event loop's thread uses it, and a name is a key, never a path."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._folder = tempfile.TemporaryDirectory(prefix="dragoman-")
        self._files: dict[str, _StoredFile] = {}
        self._total_size = 0

    def add(self, content: bytes, upload_name: str, target: str) -> str:
        """Store a file, and return the name to fetch it by: a secret token, a dot, and the name to save it under."""
        self.sweep()
        size = max(len(content), _MIN_BYTES_PER_FILE)
        if self._total_size + size > self._limits.stored_bytes:
            raise too_busy()
        token = secrets.token_hex(16)
        path = Path(self._folder.name, token)
        try:
            path.write_bytes(content)
        except OSError:
            path.unlink(missing_ok=True)
            raise too_busy() from None
        name = f"{token}.{_translated_name(upload_name, target)}"
        self._files[name] = _StoredFile(path, size, time.monotonic() + self._limits.stored_seconds)
        self._total_size += size
        return name

    def read(self, name: str) -> bytes:
        """Return the content of the file that `add` gave this name."""
        self.sweep()
        if name not in self._files:
            raise Refusal(404, "There is no such file, or it has expired. Translate it again.")
        return self._files[name].path.read_bytes()

    def sweep(self) -> None:
        """Delete the files that have expired, which are the first that were stored."""
        while self._files:
            name, oldest = next(iter(self._files.items()))
            if oldest.expiry > time.monotonic():
                return
            self.delete(name)

    def delete(self, name: str) -> None:
        """Delete the file that `add` gave this name."""
        file = self._files.pop(name)
        file.path.unlink(missing_ok=True)
        self._total_size -= file.size

    def close(self) -> None:
        """Delete every file."""
        self._folder.cleanup()


def as_attachment(stored_name: str, content: bytes) -> Response:
    """Return the answer that gives a stored file."""
    headers = {"Content-Disposition": _content_disposition(stored_name), "Cache-Control": "no-store"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _content_disposition(stored_name: str) -> str:
    """Return the header that offers a stored file under its name, with a fallback in ASCII as RFC 6266 advises."""
    name = stored_name.partition(".")[2]
    ascii_name = _UNSAFE_IN_ASCII_NAME.sub("_", name)
    return f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(name, safe='')}"


def _translated_name(upload_name: str, target: str) -> str:
    path = PurePosixPath(upload_name)
    suffix = ".po" if path.suffix.lower() == ".pot" else path.suffix
    return _UNSAFE_IN_NAME.sub("_", f"{path.stem[:_MAX_STEM_LENGTH]}_{target}{suffix}")
