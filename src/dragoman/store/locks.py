"""Writing into a model folder: one process at a time, and never into a folder that holds something else."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dragoman.core.errors import DragomanError
from dragoman.core.files import PARTIAL_SUFFIX, atomic_folder, explain_write_errors
from dragoman.memory.learnt import copy_learnt
from dragoman.store.layout import DROPPED, LEARNT, LOCK, MANIFEST, MEMORY, SYNTHETIC, SYNTHETIC_STAGES
from dragoman.store.manifest import read_header


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold `folder` for writing. It must be new, empty or a model's, and in no other process's hands."""
    with explain_write_errors(folder):
        is_new = not folder.exists()
        is_usable = is_new or read_header(folder) or (folder.is_dir() and all(map(_is_leftover, folder.iterdir())))
        if not is_usable:
            raise DragomanError(f"{folder} holds something other than a dragoman model. Give -o a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        had_lock = (folder / LOCK).exists()
        lock = FileLock(folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise DragomanError(f"Another process is training in {folder}. Wait, or give -o a new folder.") from None
    try:
        for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        yield
    except DragomanError:
        if not had_lock:  # a refused command leaves no trace
            with suppress(OSError):
                (folder / LOCK).unlink()
        raise
    finally:
        lock.release()
        if is_new and not (folder / MANIFEST).exists() and not (folder / SYNTHETIC).exists():
            with suppress(OSError):
                for name in (LOCK, DROPPED, MEMORY, LEARNT):
                    (folder / name).unlink(missing_ok=True)
                folder.rmdir()


@contextmanager
def updating(folder: Path, copy: Path | None) -> Iterator[Path]:
    """Give the folder to change: the model's own, or else a copy that appears at `copy` once it is complete."""
    if copy is None:
        with claim(folder):
            yield folder
        return
    with atomic_folder(copy) as unfinished:
        shutil.copytree(folder, unfinished, ignore=shutil.ignore_patterns(LOCK, f"{LEARNT}*"), dirs_exist_ok=True)
        if (folder / LEARNT).exists():
            copy_learnt(folder / LEARNT, unfinished / LEARNT)
        yield unfinished


def _is_leftover(path: Path) -> bool:
    """Tell whether a run that stopped before it wrote its manifest may have left `path`."""
    is_partial = path.name.startswith(".") and path.suffix == PARTIAL_SUFFIX
    is_synthetic = path.name == SYNTHETIC and (path / SYNTHETIC_STAGES).exists()
    return is_partial or is_synthetic or path.name in (LOCK, DROPPED, MEMORY, LEARNT)
