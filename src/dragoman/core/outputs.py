"""The files that a user names as outputs. None replaces an input, or anything that a person may have edited."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_state_path

from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_writer, explain_write_errors, write_atomically


@dataclass(frozen=True)
class Receipts:
    """Receipts record, in a folder, a digest and a label for each file that was written."""

    folder: Path

    @classmethod
    def of_user(cls) -> "Receipts":
        """Return the receipts of all that the user's commands have written. Losing them only costs a `--force`."""
        return cls(user_state_path("dragoman") / "outputs")

    def add(self, path: Path, digest: str, label: str = "") -> None:
        """Record that `path` was written with the content that has this `digest`."""
        with explain_write_errors(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._receipt_of(path), f"{digest} {label}")

    def label_of(self, path: Path) -> str | None:
        """Return the label that `path` was written with, or None if it is not as it was written."""
        try:
            digest, _, label = self._receipt_of(path).read_text("utf-8").partition(" ")
            return label if digest == digest_file(path) else None
        except OSError:
            return None

    def _receipt_of(self, path: Path) -> Path:
        key = path.resolve()
        root = self.folder.resolve().parent
        if key.is_relative_to(root):  # so that both can be moved together
            key = key.relative_to(root)
        return self.folder / hashlib.sha256(os.fsencode(key)).hexdigest()


@dataclass(frozen=True)
class OutputFile:
    """A file to write. Without `force`, it replaces only an empty file or an unedited output of ours."""

    path: Path
    force: bool = False

    def check(self, inputs: Iterable[Path | None] = ()) -> None:
        """Refuse now what could not be written later, so that no work is wasted."""
        with explain_write_errors(self.path):
            if self.path.is_dir():
                raise DragomanError(f"{self.path} is a folder. Name a file for the output.")
            if not self.path.is_file():
                return
            if any(path and path.is_file() and path.samefile(self.path) for path in inputs):
                raise DragomanError(
                    f"{self.path} is the input as well, and would be overwritten. Give the output another name."
                )
            if not self.force and self.path.stat().st_size and Receipts.of_user().label_of(self.path) is None:
                raise DragomanError(
                    f"{self.path} exists, and may hold somebody's work. Give the output another name, or add --force."
                )

    @contextmanager
    def replacing(self, label: str = "") -> Iterator[Path]:
        """Give the path, for the caller to write atomically, and record the result as ours."""
        self.check()
        yield self.path
        if self.path.is_file():
            with suppress(DragomanError, OSError):
                Receipts.of_user().add(self.path, digest_file(self.path), label)

    @contextmanager
    def open(self, label: str = "") -> Iterator[BinaryIO]:
        """Give a stream whose bytes become the file once they are complete."""
        with self.replacing(label), atomic_writer(self.path) as stream:
            yield stream
            self.check()  # somebody may have saved it in the meantime

    def write(self, content: bytes, label: str = "") -> None:
        """Check the file, replace it by `content` atomically, and record it as ours."""
        with self.open(label) as stream:
            stream.write(content)


def digest_file(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
