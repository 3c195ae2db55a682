"""A mock of Hugging Face on the loopback interface."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class HubHandler(BaseHTTPRequestHandler):
    """It serves the same files under every name that is not `missing`."""

    def do_HEAD(self):
        hub = self.server
        path = hub.folder / Path(self.path).name
        hub.requests.append(self.path)
        if path.name in hub.hangs_on:
            hub.is_closing.wait()
        content = path.read_bytes() if path.exists() else b""
        status = 200 if content else 404
        if any(name in self.path for name in hub.missing):
            status = 401
        if (self.command, path.name) in hub.limited:
            hub.limited.remove((self.command, path.name))
            status = 429
            content = b""
        self.send_response(status)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_hub(folder, cache, monkeypatch):
    """Serve the files of `folder`, and point the hub's client at them and at an empty `cache`."""
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.folder = folder
    server.requests = []
    server.limited = []
    server.missing = []
    server.hangs_on = []
    server.is_closing = threading.Event()
    server.handle_error = lambda *_: None  # a client that gave up has closed its connection
    endpoint = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    try:
        yield server
    finally:
        server.is_closing.set()
        server.shutdown()
        server.server_close()
