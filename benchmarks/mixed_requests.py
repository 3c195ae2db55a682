"""Send a server good and bad requests of both its APIs, and report the statuses and its memory along the way."""

import argparse
import html
import json
import mmap
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from dragoman.formats.lines import read_lines

_PARTS = 5
_ODD_VALUES = [None, "", 7, [], [[]], {"a": 1}, "\ud83d", "\0", "xx", "auto", "<a>", "</a><", "a\tb\tc"]


def send_some(client: httpx.Client, sentences: list[str], seed: int) -> list[int]:
    """Do what some client might do in one go, and return the statuses. A tenth of the bodies have an odd value."""
    rng = random.Random(seed)
    text = rng.choice(sentences)
    statuses = []

    def post(path: str, **body: object) -> dict[str, str]:
        if rng.random() < 0.1:
            body[rng.choice(list(body))] = rng.choice(_ODD_VALUES)
        answer = client.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
        statuses.append(answer.status_code)
        return answer.json() if "json" in answer.headers["content-type"] else {}

    deepl = {"source_lang": "EN", "target_lang": "DE"}
    kind = rng.random()
    if kind < 0.4:
        post("/translate", q=text, source=rng.choice(["en", "auto"]), target="de", format=rng.choice(["text", "html"]))
    elif kind < 0.8:
        tagged = f'<b>{html.escape(text)}</b> <x id="1"></x>'
        post("/v2/translate", text=[tagged], tag_handling=rng.choice(["", "xml", "html"]), ignore_tags=["x"], **deepl)
    elif kind < 0.9:
        entries = f"{rng.choice(text.split())}\tWort"
        if glossary := post("/v2/glossaries", name="a", entries=entries, **deepl).get("glossary_id"):
            post("/v2/translate", text=[text], glossary_id=glossary, **deepl)
            statuses.append(client.delete(f"/v3/glossaries/{glossary}").status_code)
    else:
        answer = client.post("/v2/document", data=deepl, files={"file": (rng.choice(["a.txt", "a.md", "a.yml"]), text)})
        statuses.append(answer.status_code)
        if handle := answer.is_success and answer.json():
            path = f"/v2/document/{handle['document_id']}"
            while (status := post(path, document_key=handle["document_key"]).get("status")) == "translating":
                time.sleep(0.1)
            if status == "done":
                post(f"{path}/result", document_key=handle["document_key"])
    return statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="for English to German")
    parser.add_argument("text", type=Path, help="English sentences")
    parser.add_argument("--requests", type=int, default=20_000)
    arguments = parser.parse_args()
    sentences = [line for line in read_lines(arguments.text) if 0 < len(line.split()) < 15]
    with tempfile.TemporaryDirectory() as folder:
        command = ["dragoman", "serve", arguments.model, "--port=0", f"--glossary-store={folder}/glossaries"]
        with subprocess.Popen([sys.executable, "-m", *command], stderr=subprocess.PIPE, text=True) as server:
            address = next(found[0] for line in server.stderr or () if (found := re.search(r"http://\S+", line)))
            threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
            client = httpx.Client(base_url=address, trust_env=False, timeout=60)
            statuses = Counter[int]()
            try:
                with ThreadPoolExecutor(4) as pool:
                    for part in range(1, _PARTS + 1):
                        while (sent := statuses.total()) < arguments.requests * part // _PARTS:
                            for some in pool.map(partial(send_some, client, sentences), range(sent, sent + 100)):
                                statuses.update(some)
                        pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])
                        print(f"{sent:,} requests: {pages * mmap.PAGESIZE >> 20} MB, {dict(statuses)}", flush=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
