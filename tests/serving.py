"""A server on loopback, in a thread of the tests' own process."""

import threading
import time
from contextlib import contextmanager

import httpx

from dragoman.server.app import make_app
from dragoman.server.limits import Limits
from dragoman.server.running import listen, make_server


@contextmanager
def serving(*translators, keys=(), policy=None, learns=False, shows_matches=False, glossary_store=None, **limits):
    """Serve the translators, and give a client whose attribute `service` is the server's."""
    with listen("127.0.0.1", 0) as listener:
        app = make_app(
            translators,
            Limits(**limits),
            keys,
            policy,
            learns=learns,
            shows_matches=shows_matches,
            glossary_store=glossary_store,
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server = make_server(app)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                client.service = app.state.service
                yield client
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition):
    """Poll `condition` until it holds, and fail after a minute."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
