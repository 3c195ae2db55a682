"""A disk that fails at a chosen point of a chosen write, and that knows which contents were written in full."""

import builtins
import errno
import io
import os
from pathlib import Path

STAGES = ("open", "write", "rename")


def snapshot(folder):
    """Return the content of every file under `folder`, by its path."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class FailingDisk:
    """Counts the files that are opened for writing under `folder`, and fails number `victim` at `stage`.

    A file that is written in place has no rename, so the next rename of any file fails.
    """

    def __init__(self, folder, victim=None, stage=None):
        self.folder = folder
        self.victim = victim
        self.stage = stage
        self.writes = 0
        self.complete_contents = set()
        self.at_fault = None
        """What a kill at the moment of the fault would have left."""

    def install(self, patch):
        """Put the disk in the place of `open` and `os.replace`, for as long as `patch` holds."""
        real_open = io.open
        real_replace = os.replace

        def open_file(file, mode="r", *arguments, **options):
            is_on_disk = not isinstance(file, int) and Path(os.fsdecode(file)).absolute().is_relative_to(self.folder)
            if not is_on_disk or not set(mode) & set("wax+"):
                return real_open(file, mode, *arguments, **options)
            self.writes += 1
            self.fail_if("open")
            return _FailingFile(self, real_open(file, mode, *arguments, **options), self.writes)

        def replace(source, target, **options):
            if Path(target).absolute().is_relative_to(self.folder):
                self.fail_if("rename")
            real_replace(source, target, **options)

        patch.setattr(io, "open", open_file)
        patch.setattr(builtins, "open", open_file)
        patch.setattr(os, "replace", replace)

    def is_due(self, stage, number):
        return self.at_fault is None and stage == self.stage and number >= self.victim

    def fail_if(self, stage, number=None):
        if self.is_due(stage, number or self.writes):
            self.at_fault = snapshot(self.folder)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class _FailingFile:
    """An open file that writes half of its content before the fault."""

    def __init__(self, disk, file, number):
        self._disk = disk
        self._file = file
        self._number = number

    def write(self, content):
        if self._disk.is_due("write", self._number):
            self._file.write(content[: len(content) // 2])
            self._file.flush()
            self._disk.fail_if("write", self._number)
        return self._file.write(content)

    def writelines(self, lines):
        for line in lines:
            self.write(line)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self._file.close()
        if error_type is None:
            self._disk.complete_contents.add(Path(self._file.name).read_bytes())

    def __getattr__(self, name):
        return getattr(self._file, name)
