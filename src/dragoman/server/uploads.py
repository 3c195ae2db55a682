"""Translated files, kept in a private folder until they expire."""

import re
import secrets
import tempfile
import time
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from dragoman.server.errors import Refusal, too_busy
from dragoman.server.settings import Limits

_BYTES_AN_ENTRY = 2**16  # what a file counts for at least, which bounds their number


class _Stored(NamedTuple):
    path: Path
    size: int
    expiry: float


class Downloads:
    """Only the event loop's thread uses one. A name is only ever a key, and never a path."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._folder = limits, tempfile.TemporaryDirectory(prefix="dragoman-")
        self._files: dict[str, _Stored] = {}
        self._size = 0

    def add(self, content: bytes, upload: str, target: str) -> str:
        """Returns the name to fetch it by."""
        self.sweep()
        if self._size + (size := max(len(content), _BYTES_AN_ENTRY)) > self._limits.stored_bytes:
            raise too_busy()
        token, uploaded = secrets.token_hex(16), PureWindowsPath(upload)
        try:
            (path := Path(self._folder.name, token)).write_bytes(content)
        except OSError:
            path.unlink(missing_ok=True)
            raise too_busy() from None
        suffix = ".po" if uploaded.suffix.lower() == ".pot" else uploaded.suffix
        name = re.sub(r"[^\w.-]", "_", f"{token}.{uploaded.stem[:100]}_{target}{suffix}")
        self._files[name], self._size = (
            _Stored(path, size, time.monotonic() + self._limits.stored_seconds),
            self._size + size,
        )
        return name

    def read(self, name: str) -> bytes:
        self.sweep()
        if name not in self._files:
            raise Refusal(404, "There is no such file, or it has expired. Translate it again.")
        return self._files[name].path.read_bytes()

    def sweep(self) -> None:
        """They expire in the order in which they came."""
        while self._files and self._files[name := next(iter(self._files))].expiry <= time.monotonic():
            (stored := self._files.pop(name)).path.unlink(missing_ok=True)
            self._size -= stored.size

    def close(self) -> None:
        self._folder.cleanup()
