"""Graceful interruption: Ctrl-C is taken as a request to stop at the end of the step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interruption() -> Iterator[threading.Event]:
    """Yield an event that SIGINT or SIGTERM sets. A second signal takes its usual course at once."""
    requested = threading.Event()
    # Only the main thread can handle signals; elsewhere the event just stays clear.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {signal_number: signal.getsignal(signal_number) for signal_number in signals}

    def restore() -> None:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

    def request(*_: object) -> None:
        requested.set()
        restore()

    for signal_number in signals:
        signal.signal(signal_number, request)
    try:
        yield requested
    finally:
        restore()
