"""Ctrl-C as a request to stop at the end of the step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interruption() -> Iterator[threading.Event]:
    """An event that SIGINT or SIGTERM sets. A second signal takes its usual course at once."""
    requested = threading.Event()
    # Only the main thread can handle signals; elsewhere the event just stays clear.
    kinds = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {kind: signal.getsignal(kind) for kind in kinds}

    def restore() -> None:
        for kind, handler in usual.items():
            signal.signal(kind, handler)

    def request(*_: object) -> None:
        requested.set()
        restore()

    for kind in kinds:
        signal.signal(kind, request)
    try:
        yield requested
    finally:
        restore()
