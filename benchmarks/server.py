"""A server on loopback: its throughput for one client and for many, and its memory under a mixture of requests."""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path

from measuring import DRAGOMAN, describe_processor

CLIENTS = 16


def request(body, path="/translate", kind="application/json", length=None):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Type: {kind}\r\nContent-Length: {length or len(body)}\r\n\r\n"
    return head.encode() + body


async def exchange(connection, content):
    """A client of a few lines, since it shares the cores with the server."""
    reader, writer = connection
    writer.write(content)
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head, re.IGNORECASE)
    return int(head[9:12]), await reader.readexactly(int(length[1]) if length else 0)


class Load:
    def __init__(self, port, lines, languages):
        self.port, self.lines, self.languages = port, lines, languages

    def ask(self, text, **more):
        return request(json.dumps({"q": text, **self.languages, **more}).encode())

    async def throughput(self, clients):
        rows, latencies, found = iter(range(len(self.lines))), [], self.lines.copy()

        async def client():
            connection = await asyncio.open_connection("127.0.0.1", self.port)
            for row in rows:
                sent = time.perf_counter()
                found[row] = json.loads((await exchange(connection, self.ask(self.lines[row])))[1])["translatedText"]
                latencies.append(1000 * (time.perf_counter() - sent))
            connection[1].close()

        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        return len(found) / (time.perf_counter() - started), latencies, found

    def draw(self, rng):
        """A request, and whether its client leaves without the answer."""
        line, lines = rng.choice(self.lines), rng.sample(self.lines, 40)
        form = "".join(
            f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{own}\r\n'
            for name, own in self.languages.items()
        )
        suffix = rng.choice(["md", "html", "txt", "srt", "po", "xlf", "json", "docx"])
        form += f'--b\r\nContent-Disposition: form-data; name="file"; filename="a.{suffix}"\r\n\r\n{line}\r\n--b--\r\n'
        garbled = bytearray(json.dumps({"q": line, **self.languages}).encode())
        garbled[rng.randrange(len(garbled))] = rng.randrange(256)
        kinds = [
            (40, self.ask(line), False),
            (3, self.ask(lines[:4], alternatives=2, alignment=True, source="auto"), False),
            (4, self.ask(f"<p><b>{line[:9]}</b>{line[9:]}", format="html"), False),
            (3, self.ask("".join(chr(rng.randrange(0x3000)) for _ in range(30))), False),
            (5, request(form.encode(), "/translate_file", "multipart/form-data; boundary=b"), False),
            (5, request(json.dumps({"q": line}).encode(), "/detect"), False),
            (12, request(bytes(garbled)), False),
            (
                5,
                request(
                    rng.randbytes(80),
                    kind=rng.choice(["multipart/form-data; boundary=b", "application/x-www-form-urlencoded"]),
                ),
                False,
            ),
            (3, rng.randbytes(40) + b"\r\n\r\n", False),
            (4, request(b"{", length=10**9), False),
            (4, self.ask(["a"] * 1001), False),
            (2, self.ask("a " * 100_001), False),
            (5, request(b'{"q": "', length=999), True),
            (5, self.ask(lines, format=rng.choice(["text", "html"])), True),
        ]
        return rng.choices([kind[1:] for kind in kinds], [kind[0] for kind in kinds])[0]

    async def mixture(self, count, rng):
        statuses, numbers = Counter(), iter(range(count))

        async def client():
            for _ in numbers:
                content, leaves = self.draw(rng)
                connection = await asyncio.open_connection("127.0.0.1", self.port)
                if leaves:
                    connection[1].write(content)
                    await asyncio.sleep(0.003)
                statuses["left" if leaves else (await exchange(connection, content))[0]] += 1
                connection[1].close()

        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        return statuses


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="sentences in the source language")
    parser.add_argument("--direction", default="en:de")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--mixed", type=int, default=20_000)
    parser.add_argument("--schemathesis", metavar="PROGRAM")
    arguments = parser.parse_args()
    languages = dict(zip(("source", "target"), arguments.direction.split(":"), strict=True))
    command = *DRAGOMAN, "serve", arguments.model, "--port=0", "--directions", arguments.direction, "--keep-minutes=0.1"
    print(describe_processor())
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://[\d.]+:(\d+)", server.stderr.readline())
            load, rng = (
                Load(int(address[1]), arguments.text.read_text("utf-8").splitlines(), languages),
                random.Random(0),
            )
            if arguments.rounds:
                compare_clients(load, arguments)
            for done in range(1, 11) if arguments.mixed else ():
                statuses = asyncio.run(load.mixture(arguments.mixed // 10, rng))
                print(
                    f"{done * arguments.mixed // 10:,}: {resident_megabytes(server):.1f} MB, {dict(statuses)}",
                    flush=True,
                )
            if arguments.schemathesis:
                checks = "--checks=not_a_server_error,response_schema_conformance,content_type_conformance"
                subprocess.run([arguments.schemathesis, "run", f"{address[0]}/openapi.json", checks], check=False)
        finally:
            server.terminate()
        print(f"The server ended with status {server.wait()}, and logged {server.stderr.read()!r}.")


def compare_clients(load, arguments):
    flags = "--from", load.languages["source"], "--to", load.languages["target"]
    expected = subprocess.run(
        [*DRAGOMAN, "translate", arguments.model, arguments.text, *flags], capture_output=True, text=True, check=True
    )
    rounds = [[asyncio.run(load.throughput(clients)) for clients in (1, CLIENTS)] for _ in range(arguments.rounds)]
    for clients, runs in zip((1, CLIENTS), zip(*rounds, strict=True), strict=True):
        centiles = statistics.quantiles([own for _, latencies, _ in runs for own in latencies], n=100)
        is_same = all(found == expected.stdout.splitlines() for *_, found in runs)
        print(
            f"{clients} clients: {statistics.median(run[0] for run in runs):.0f} sentences/s; "
            f"median {centiles[49]:.1f} ms, 99th percentile {centiles[98]:.1f} ms; the command's text: {is_same}"
        )
    ratios = [many[0] / one[0] for one, many in rounds]
    print(f"Ratio: {statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})", flush=True)


if __name__ == "__main__":
    main()
