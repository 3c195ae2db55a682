"""Measure a server on loopback: throughput, latency beside a long request, and memory under a mixed load."""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from measuring import DRAGOMAN, describe_processor

CLIENTS = 16
MIXED_STAGES = 10
MULTIPART = "multipart/form-data; boundary=b"


class Round(NamedTuple):
    """The result of sending every line once."""

    sentences_per_second: float
    latencies_ms: list[float]
    translations: list[str]


def raw_request(body, path="/translate", media_type="application/json", length=None):
    """Return the bytes of a POST, whose stated length may be false."""
    headers = f"Host: localhost\r\nContent-Type: {media_type}\r\nContent-Length: {length or len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body


async def exchange(connection, request):
    """Return the status and the body of an answer. The client is minimal, since it shares the server's cores."""
    reader, writer = connection
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head, re.IGNORECASE)
    return int(head[9:12]), await reader.readexactly(int(length[1]) if length else 0)


class Load:
    """The clients of one server, which send it the lines of a text."""

    def __init__(self, port, lines, languages):
        self.port = port
        self.lines = lines
        self.languages = languages

    async def connect(self):
        """Open a connection to the server."""
        return await asyncio.open_connection("127.0.0.1", self.port)

    def text_request(self, text, **parameters):
        """Return the bytes of a request to translate a text or a list."""
        return raw_request(json.dumps({"q": text, **self.languages, **parameters}).encode())

    def upload_request(self, name, content):
        """Return the bytes of a request to translate a file."""
        fields = [(f'name="{field}"', code) for field, code in self.languages.items()]
        fields.append((f'name="file"; filename="{name}"', content))
        form = "".join(f"--b\r\nContent-Disposition: form-data; {names}\r\n\r\n{value}\r\n" for names, value in fields)
        return raw_request(f"{form}--b--\r\n".encode(), "/translate_file", MULTIPART)

    async def send_all_lines(self, clients):
        """Have each client send a line, wait for the answer, and send the next."""
        rows = iter(range(len(self.lines)))
        latencies = []
        translations = self.lines.copy()

        async def client():
            connection = await self.connect()
            for row in rows:
                sent = time.perf_counter()
                _, body = await exchange(connection, self.text_request(self.lines[row]))
                latencies.append(1000 * (time.perf_counter() - sent))
                translations[row] = json.loads(body)["translatedText"]
            connection[1].close()

        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        return Round(len(translations) / (time.perf_counter() - started), latencies, translations)

    async def latencies_beside(self, long_text):
        """Return the seconds that each of a series of short requests takes while a long one is translated."""
        long_connection = await self.connect()
        short_connection = await self.connect()
        long_answer = asyncio.create_task(exchange(long_connection, self.text_request(long_text)))
        latencies = []
        for line in cycle(self.lines):
            await asyncio.sleep(0.5)
            sent = time.perf_counter()
            await exchange(short_connection, self.text_request(line))
            latencies.append(time.perf_counter() - sent)
            if long_answer.done():
                break
        long_connection[1].close()
        short_connection[1].close()
        return latencies

    def draw_request(self, rng):
        """Return a random request, sound or not, and whether its client leaves without the answer."""
        line = rng.choice(self.lines)
        lines = rng.sample(self.lines, 40)
        suffix = rng.choice(["md", "html", "txt", "srt", "po", "xlf", "json", "docx"])
        garbled = bytearray(json.dumps({"q": line, **self.languages}).encode())
        garbled[rng.randrange(len(garbled))] = rng.randrange(256)
        awaited = [
            (40, self.text_request(line)),
            (3, self.text_request(lines[:4], alternatives=2, alignment=True, source="auto")),
            (4, self.text_request(f"<p><b>{line[:9]}</b>{line[9:]}", format="html")),
            (3, self.text_request("".join(chr(rng.randrange(0x3000)) for _ in range(30)))),
            (5, self.upload_request(f"a.{suffix}", line)),
            (5, raw_request(json.dumps({"q": line}).encode(), "/detect")),
            (12, raw_request(bytes(garbled))),
            (
                5,
                raw_request(rng.randbytes(80), media_type=rng.choice([MULTIPART, "application/x-www-form-urlencoded"])),
            ),
            (3, rng.randbytes(40) + b"\r\n\r\n"),
            (4, raw_request(b"{", length=10**9)),
            (4, self.text_request(["a"] * 1001)),
            (2, self.text_request("a " * 100_001)),
        ]
        abandoned = [
            (5, raw_request(b'{"q": "', length=999)),
            (5, self.text_request(lines, format=rng.choice(["text", "html"]))),
        ]
        weights, requests = zip(*awaited, *abandoned, strict=True)
        (index,) = rng.choices(range(len(requests)), weights)
        return requests[index], index >= len(awaited)

    async def send_mixture(self, count, rng):
        """Send `count` random requests from many clients, and count the statuses of the answers."""
        statuses = Counter[int | str]()
        turns = iter(range(count))

        async def client():
            for _ in turns:
                request, leaves = self.draw_request(rng)
                connection = await self.connect()
                if leaves:
                    connection[1].write(request)
                    await asyncio.sleep(0.003)
                    status = "left"
                else:
                    status, _ = await exchange(connection, request)
                statuses[status] += 1
                connection[1].close()

        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        return statuses


def report_throughput(load, arguments):
    """Compare one client with many, and their translations with those of `dragoman translate`."""
    flags = "--from", load.languages["source"], "--to", load.languages["target"]
    command = *DRAGOMAN, "translate", arguments.model, arguments.text, *flags
    expected = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rounds_by_clients: dict[int, list[Round]] = {1: [], CLIENTS: []}
    for _ in range(arguments.rounds):
        for clients, rounds in rounds_by_clients.items():
            rounds.append(asyncio.run(load.send_all_lines(clients)))
    for clients, rounds in rounds_by_clients.items():
        speed = statistics.median(result.sentences_per_second for result in rounds)
        centiles = statistics.quantiles([latency for result in rounds for latency in result.latencies_ms], n=100)
        is_same = all(result.translations == expected for result in rounds)
        print(
            f"{clients} clients: {speed:.0f} sentences/s; "
            f"median {centiles[49]:.1f} ms, 99th percentile {centiles[98]:.1f} ms; the command's text: {is_same}"
        )
    pairs = zip(rounds_by_clients[1], rounds_by_clients[CLIENTS], strict=True)
    ratios = [many.sentences_per_second / single.sentences_per_second for single, many in pairs]
    print(f"Ratio: {statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})", flush=True)


def report_fairness(load, characters):
    """Time short requests beside one of `characters`."""
    text = " ".join(load.lines) + " "
    long_text = (text * (1 + characters // len(text)))[:characters]
    asyncio.run(Load(load.port, load.lines[:1], load.languages).send_all_lines(1))  # This loads the kernels.
    started = time.perf_counter()
    latencies = asyncio.run(load.latencies_beside(long_text))
    print(
        f"{characters:,} characters took {time.perf_counter() - started:.1f} s. Beside them {len(latencies)} short "
        f"requests took a median of {statistics.median(latencies):.2f} s, and at most {max(latencies):.2f} s.",
        flush=True,
    )


def report_memory(load, server, requests):
    """Follow the server's resident memory through a mixture of requests."""
    rng = random.Random(0)
    for stage in range(1, MIXED_STAGES + 1):
        statuses = asyncio.run(load.send_mixture(requests // MIXED_STAGES, rng))
        kibibytes = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
        print(f"{stage * requests // MIXED_STAGES:,}: {kibibytes * 1024 / 1e6:.1f} MB, {dict(statuses)}", flush=True)


def parse_arguments():
    """Read the command line. A count of 0 leaves that measurement out."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="sentences in the source language")
    parser.add_argument("--direction", default="en:de")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--long", type=int, default=199_000, help="characters in the long request")
    parser.add_argument("--mixed", type=int, default=20_000)
    parser.add_argument("--schemathesis", metavar="PROGRAM")
    return parser.parse_args()


def main():
    """Start a server, and take each measurement that is asked for."""
    arguments = parse_arguments()
    languages = dict(zip(("source", "target"), arguments.direction.split(":"), strict=True))
    lines = arguments.text.read_text("utf-8").splitlines()
    command = *DRAGOMAN, "serve", arguments.model, "--port=0", "--directions", arguments.direction, "--keep-minutes=0.1"
    print(describe_processor())
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://[\d.]+:(\d+)", server.stderr.readline())
            load = Load(int(address[1]), lines, languages)
            if arguments.long:
                report_fairness(load, arguments.long)
            if arguments.rounds:
                report_throughput(load, arguments)
            if arguments.mixed:
                report_memory(load, server, arguments.mixed)
            if arguments.schemathesis:
                checks = "--checks=not_a_server_error,response_schema_conformance,content_type_conformance"
                subprocess.run([arguments.schemathesis, "run", f"{address[0]}/openapi.json", checks], check=False)
        finally:
            server.terminate()
        print(f"The server ended with status {server.wait()}, and logged {server.stderr.read()!r}.")


if __name__ == "__main__":
    main()
