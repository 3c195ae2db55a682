"""Bounding the memory of the documents that are parsed at once. Each takes up to some hundred times its size."""

import gc
import io
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

_SMALL_BYTES = 2**17  # A document of this size never waits.


class ParseBudget:
    """The budget admits documents while their sizes fit in it together, and a larger one when it is alone."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._used_bytes = 0
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Wait until there is room for a document of `size`, and hold that room."""
        if size <= _SMALL_BYTES:
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._used_bytes or self._used_bytes + size <= self._max_bytes)
            self._used_bytes += size
        try:
            yield
        finally:
            gc.collect()  # Parse trees hold cycles, and the next document needs their memory.
            with self._changed:
                self._used_bytes -= size
                self._changed.notify_all()


def unpacked_size(content: bytes) -> int:
    """Return the bytes that a reader has to parse, which for a zip archive such as a DOCX are those of its members."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return len(content)
    return max(len(content), sum(member.file_size for member in members))
