"""Compiling kernels with Numba, with a disk cache that follows their sources and is never needed."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.ccallback import CFunc
from numba.core.runtime.nrt import rtsys

logger = logging.getLogger(__name__)
listeners: list[Callable[[str], None]] = []
"""Each is told the name of a kernel that is about to be compiled."""

_IMPORT = re.compile(rb"^(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def jit(**options: Any) -> Callable[[Any], Any]:
    """Return a decorator like `numba.njit(cache=True, **options)`, which uses a `KernelCache`."""

    def decorate(function: Any) -> Any:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = KernelCache(function)
        return dispatcher

    return decorate


def compile_callback(kernel_cache: "KernelCache", signature: Any, **options: Any) -> Any:
    """Compile the cache's function so that native code can call it, as `numba.cfunc` does."""
    callback: Any = CFunc(kernel_cache.function, (signature.args, signature.return_type), locals={}, options=options)
    callback._cache = kernel_cache
    callback.compile()
    return callback


class KernelCache(NullCache):
    """A cache of the compiled forms of one function, kept on disk where that is possible.

    Numba's own cache looks only at the function's file, although the functions and the constants of other files are
    compiled into it. It also fails where no folder can be written.
    """

    def __init__(self, function: Any) -> None:
        self.function = function
        self._source_digest = digest_with_imports(function.__module__)

    @cached_property
    def _disk_cache(self) -> Any:
        try:
            disk_cache = FunctionCache(self.function)
        except RuntimeError:  # none of the folders that Numba tries can be written
            _warn_of_no_cache()
            return None
        name = disk_cache._impl.filename_base
        disk_cache._cache_file = IndexDataCacheFile(disk_cache.cache_path, name, self._source_digest)
        # Numba compares versions before it unpickles an index, and a stale one may name classes that are gone.
        disk_cache._cache_file._version = numba.__version__, self._source_digest
        return disk_cache

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own method would first import its whole compiler, which a stored kernel does not need."""
        rtsys.initialize(target_context)
        with suppress(OSError):
            if self._disk_cache and (stored := self._disk_cache._load_overload(sig, target_context)):
                return stored
        for listener in listeners:
            listener(self.function.__name__.strip("_").replace("_", " "))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        try:
            if self._disk_cache:
                self._disk_cache.save_overload(sig, cres)
        except OSError:
            _warn_of_no_cache()


@cache
def _warn_of_no_cache() -> None:
    logger.warning(
        "Compiled kernels cannot be stored here, so every start compiles them again. "
        "To keep them, set NUMBA_CACHE_DIR to a folder that you can write."
    )


@cache
def digest_with_imports(module: str) -> str:
    """Digest the source of `module`, and of all that it imports from its own package, directly or not."""
    package = module.partition(".")[0]
    root = Path(sys.modules[package].__file__ or "").parent.parent
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name in sources or name.partition(".")[0] != package:
            continue
        sources[name], imported = _read_module(root, name)
        pending += imported
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _read_module(root: Path, name: str) -> tuple[bytes, list[str]]:
    """Return a module's source and the dotted names that it imports. A name that is no module's has neither."""
    path = root.joinpath(*name.split(".")).with_suffix(".py")
    if not path.is_file():
        return b"", []
    source = path.read_bytes()
    imported = []
    for parent, members in _IMPORT.findall(source):
        imported.append(parent.decode())
        imported += [f"{parent.decode()}.{member}" for member in re.findall(r"\w+", members.decode())]
    return source, imported
