"""The HTTP server, on loopback."""

import json
import logging
import random
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from serving import serving, wait_until
from starlette.datastructures import Headers
from toy import Mirror, make_pairs, start

from dragoman.engines.base import LoadOptions, Offer
from dragoman.engines.neural.engine import NeuralEngine
from dragoman.loading import model_pool
from dragoman.runtime.hardware import Hardware
from dragoman.server import scheduler
from dragoman.server.origins import OriginPolicy
from dragoman.server.pieces import Pieces

ASK = {"q": "The red car.", "source": "en", "target": "de"}
FRIEND = "https://friend.example"


def mirror(source, target):
    translator = Mirror()
    translator.source = source
    translator.target = target
    return translator


class Gated(Mirror):
    """A translator whose every batch waits until the test releases its gate."""

    def __init__(self):
        super().__init__()
        self.batches = []
        self.gate = threading.Semaphore(0)

    def nbest(self, texts, n, **options):
        self.batches.append(texts)
        assert self.gate.acquire(timeout=60)
        if "poison" in texts:
            raise ValueError(texts)
        return super().nbest(texts, n)


@pytest.fixture(scope="module")
def client(phrase_translator):
    translators = phrase_translator, mirror("de", "pt-BR"), mirror("fr", "de")
    policy = OriginPolicy(allowed_origins=[FRIEND])
    with serving(*translators, policy=policy, characters=30_000, texts=5, body_bytes=100_000) as client:
        yield client


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def post(client, **changes):
    return client.post("/translate", json=ASK | changes)


def send_raw(client, content):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
    connection.sendall(content)
    return connection


def raw_request(**changes):
    body = json.dumps(ASK | changes).encode()
    return (
        b"POST /translate HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        % len(body)
        + body
    )


def test_every_way_of_asking_gives_the_same_answer(client):
    ways = [
        {"json": ASK},
        {"data": ASK},
        {"params": ASK},
        {"files": {name: (None, value) for name, value in ASK.items()}},
    ]
    ways += [{"json": ASK | {"source": "EN", "format": "", "alternatives": -1, "api_key": "any", "apiKey": ""}}]
    answers = [client.post("/translate", **way).json() for way in ways]
    assert answers == answers[:1] * 5 and answers[0]["translatedText"] == "Das rot Auto."
    assert client.post("/translate", data=ASK | {"q": ["Yes", "Stop"]}).json()["translatedText"] == ["Ja", "Halt"]
    assert post(client, q="Hi <b>red</b> &lt;car", format="html", alternatives=2).json()["alternatives"] == []
    html = post(client, q=["<p>The <b>red</b> car</p>"], format="html").json()
    assert html["translatedText"] == ["<p>Das <b>rot</b> Auto</p>"]
    assert post(client, q="🎂").json()["translatedText"] == "🎂"


def test_alternatives_links_and_detection(client):
    answer = post(
        client, q=["The door is open, good morning.", "Yes"], source="auto", alternatives=2, alignment=True
    ).json()
    assert [detection["language"] for detection in answer["detectedLanguage"]] == ["en", "en"] and answer["alignment"][
        1
    ] == [[0, 0]]
    assert len({answer["translatedText"][0], *answer["alternatives"][0]}) == 3
    best, *others = client.post("/detect", data={"q": "Je voudrais un café, s'il vous plaît."}).json()
    assert best["language"] == "fr" and 100 >= best["confidence"] > others[0]["confidence"]
    assert client.post("/detect", json={"q": "123"}).json() == [{"confidence": 0, "language": "en"}]
    german = "Dieser Satz ist schon auf Deutsch geschrieben und muss nicht übersetzt werden."
    assert post(client, q=german, source="auto").json()["translatedText"] == german


def test_languages_are_routed_through_a_pivot(client):
    listed = {language["code"]: (language["name"], language["targets"]) for language in client.get("/languages").json()}
    assert listed["en"] == ("English", ["de", "pt-BR"]) and listed["pt-BR"] == ("Portuguese", [])
    assert [post(client, target=code).json()["translatedText"] for code in ("pb", "pt")] == ["AUTO ROT DAS."] * 2


def test_the_published_clients_work_unchanged(client, tmp_path):
    from deep_translator import LibreTranslator
    from libretranslatepy import LibreTranslateAPI

    api = LibreTranslateAPI(str(client.base_url), "key")
    assert api.translate("The red car.", "en", "de") == "Das rot Auto."
    assert api.detect("The door of the shop is open.")[0]["language"] == api.languages()[0]["code"] == "en"
    deep = LibreTranslator(source="en", target="de", api_key="key", custom_url=str(client.base_url))
    assert deep.translate_batch(["Yes.", "Good night!"]) == ["Ja.", "Gut Nacht!"]
    (tmp_path / "long.txt").write_text("Red car. Yes!\n" * 300)
    assert deep.translate_file(str(tmp_path / "long.txt")) == ("Rot Auto. Ja!\n" * 300).strip()


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        *(
            (400, {"json": ASK | changes})
            for changes in ({"q": ""}, {"q": []}, {"q": [1]}, {"q": None}, {"format": "pdf"})
        ),
        *(
            (400, {"json": ASK | changes})
            for changes in ({"source": "xx"}, {"target": "fr"}, {"alternatives": "x"}, {"target": "a" * 999})
        ),
        *(
            (400, {"content": body, "headers": {"Content-Type": "application/json"}})
            for body in ("[]", "{", "[" * 9999, b"\xff", json.dumps(ASK | {"q": "\ud800"}))
        ),
        *(
            (400, {"content": "--a\r\nb", "headers": {"Content-Type": f"multipart/form-data{options}"}})
            for options in ("", "; boundary=a")
        ),
        (400, {}),
        *(
            (413, {"json": ASK | changes})
            for changes in ({"q": "a" * 30_001}, {"q": ["a"] * 6}, {"alternatives": 11}, {"x": "a" * 100_000})
        ),
    ],
)
def test_a_bad_request_gets_its_status_and_a_message(client, status, request_):
    response = client.post("/translate", **request_ | {"headers": {"Origin": FRIEND, **request_.get("headers", {})}})
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert response.headers["Access-Control-Allow-Origin"] == FRIEND


def test_a_body_of_unstated_length_is_refused_at_the_limit(client):
    head = b"POST /translate HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    with send_raw(client, head + b"%x\r\n%s\r\n" % (100_001, bytes(100_001))) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_head_just_over_the_limit_is_refused(client):
    for padding, status in ((2**20 - 100, b"200"), (2**20, b"400")):
        with send_raw(client, b"GET /health HTTP/1.1\r\nHost: x\r\nA: %s\r\n\r\n" % (b"a" * padding)) as connection:
            assert connection.recv(12) == b"HTTP/1.1 " + status


def test_the_other_routes(client):
    assert client.get("/health").json() == {"status": "ok"} and client.post("/suggest").status_code == 403
    assert client.get("/nothing").json() == {"error": "Not Found"} and client.get("/translate").status_code == 405
    assert client.get("/frontend/settings").json()["charLimit"] == 30_000
    assert (
        "q"
        in client.get("/spec").json()["paths"]["/translate"]["post"]["requestBody"]["content"]["application/json"][
            "schema"
        ]["required"]
    )
    post(client)
    assert re.search(r'dragoman_requests_total\{route="/translate",status="200"} [1-9]', client.get("/metrics").text)


def test_keys_are_checked_where_there_are_any():
    with serving(Mirror(), keys=["one", "zwö"]) as client:
        assert [post(client, api_key=key).status_code for key in (None, "on", "one", "zwö")] == [400, 403, 200, 200]
        assert [post(client, api_key=key).json()["code"] for key in (None, "on")] == ["api_key"] * 2
        assert client.post("/detect", data={"q": "a", "api_key": "x"}).status_code == 403
        assert (
            client.post("/translate_file", data=ASK | {"api_key": "x"}, files={"file": ("a.md", "a")}).status_code
            == 403
        )
        assert client.get("/frontend/settings").json()["keyRequired"]


def test_a_file_is_translated_fetched_and_deleted(client):
    def upload(client, name, content):
        return client.post("/translate_file", data={"source": "auto", "target": "de"}, files={"file": (name, content)})

    address = upload(client, '..\\../my "<b>".MD', "The *door* is open.\n").json()["translatedFileUrl"]
    fetched = client.get(address)
    assert fetched.text == "Das *Tür* ist offen.\n"
    assert re.fullmatch(
        r"""attachment; filename="my \w+_de\.MD"; filename\*=UTF-8''my%20[\w%]+_de\.MD""",
        fetched.headers["Content-Disposition"],
    )
    assert [
        upload(client, *file).status_code
        for file in (("a.pdf", "a"), ("a.docx", "a"), ("a.xlf", "<a"), ("a.txt", b"\xff"))
    ] == [400] * 4
    assert client.get("/download_file/..%2F..%2Fa").status_code == client.get(f"{address}x").status_code == 404

    with serving(Mirror(), stored_seconds=0.05) as brief:
        address = upload(brief, "a.txt", "a b").json()["translatedFileUrl"]
        folder = Path(brief.service.downloads._folder.name)
        wait_until(lambda: not any(folder.iterdir()))
        assert brief.get(address).status_code == 404
    assert not folder.exists()


def test_a_long_text_gets_the_translation_that_it_would_get_whole(any_translator):
    rng = random.Random(0)
    text = "".join(
        f"{source}.{rng.choice([' ', '  ', chr(10), chr(9), ' ' + chr(10)])}" for source, _ in make_pairs(90)
    )
    pieces = Pieces([text, "Yes"], any_translator)
    (joined,), (short,) = pieces.join(any_translator.nbest(pieces.texts, 1, details=True))
    ((whole,),) = any_translator.nbest([text], 1, details=True)
    assert len(pieces.texts) > 2 and (joined.text, short.text) == (whole.text, "Ja")
    assert len(set(joined.alignment) ^ set(whole.alignment)) < len(whole.alignment) / 20


def test_requests_share_batches_and_a_long_one_holds_up_no_short_one():
    gated = Gated()
    with serving(gated) as client, ThreadPoolExecutor(9) as pool:
        long = pool.submit(post, client, q=[f"long {number} {'x' * 400}" for number in range(450)])
        wait_until(lambda: gated.batches)
        short = [pool.submit(post, client, q=f"short {number}") for number in range(8)]
        wait_until(lambda: len(client.service.scheduler._jobs) == 9)
        gated.gate.release(2)
        assert [pending.result().json()["translatedText"] for pending in short] == [
            f"{number} SHORT" for number in range(8)
        ]
        assert sum(text.startswith("short") for text in gated.batches[1]) == 8 and not long.done()
        gated.gate.release(999)
        assert [text.split()[1] for text in long.result().json()["translatedText"]] == list(map(str, range(450)))


def test_a_client_that_asks_again_at_once_joins_the_next_batch(monkeypatch):
    for name in ("_SECONDS_TO_RETURN", "_SECONDS_A_BATCH"):
        monkeypatch.setattr(scheduler, name, 60)
    gated = Gated()
    with serving(gated) as client, ThreadPoolExecutor(2) as pool:
        twice = pool.submit(lambda: [post(client, q=text) for text in ("first", "again")])
        wait_until(lambda: gated.batches)
        pool.submit(post, client, q="other")
        wait_until(lambda: len(client.service.scheduler._jobs) == 2)
        gated.gate.release(9)
        twice.result()
    assert gated.batches == [["first"], ["other", "again"]]


@pytest.mark.parametrize("form", ["text", "html"])
def test_a_full_queue_refuses_and_an_abandoned_request_leaves_it(form):
    gated = Gated()
    with serving(gated, queued_requests=2) as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(post, client)
        wait_until(lambda: gated.batches)
        with send_raw(client, raw_request(q="abandoned", format=form)):
            wait_until(lambda: len(client.service.scheduler._jobs) == 2)
            refused = post(client)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        wait_until(lambda: len(client.service.scheduler._jobs) == 1)
        gated.gate.release(9)
        assert first.result().status_code == post(client).status_code == 200
        assert "abandoned" not in gated.asked and client.service.scheduler.queued_characters == 0


def test_a_fault_fails_only_its_own_request_and_no_text_is_logged(caplog):
    gated = Gated()
    with caplog.at_level(logging.DEBUG), serving(gated) as client, ThreadPoolExecutor(3) as pool:
        asked = [pool.submit(post, client, q="first")]
        wait_until(lambda: gated.batches)
        asked += [pool.submit(post, client, q=text) for text in ("poison", "secret")]
        wait_until(lambda: len(client.service.scheduler._jobs) == 3)
        gated.gate.release(99)
        assert [pending.result().status_code for pending in asked] == [200, 500, 200]
        client.post("/translate", params=ASK | {"q": "secret"})
        upload = ("secret.po", 'msgid ""\nmsgstr "Language: secret\\n"\n')
        client.post("/translate_file", data=ASK, files={"file": upload})
    logged = " ".join(record.getMessage() for record in caplog.records if not record.name.startswith("http"))
    assert "ValueError" in logged and "secret" not in logged and "'poison'" not in logged


def test_the_command_serves_what_translate_gives_and_finishes_its_work_when_stopped(cli, phrase_model, tmp_path):
    terms = tmp_path / "terms.csv"
    terms.write_text("en,de\ncar,Wagen\n")
    lines = [source for source, _ in make_pairs(3000, seed=4)]
    text = tmp_path / "text"
    text.write_text("\n".join(lines), "utf-8")
    with (
        start("serve", phrase_model, "--port=0", "--glossary", terms, text=True) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline())
            assert "Cannot listen" in cli("serve", phrase_model, "--port", address[1]).err
            with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:
                answer = pool.submit(post, client, q="\n".join(lines))
                wait_until(lambda: answer.done() or "dragoman_queued_characters 0.0" not in client.get("/metrics").text)
                server.send_signal(signal.SIGTERM)
                served = answer.result().json()["translatedText"]
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()
    assert f"{served}\n" == cli("translate", phrase_model, text, "--glossary", terms).out and "Wagen" in served


def test_an_allowed_origin_may_call_the_server_also_through_a_proxy(client):
    preflight = client.options("/translate", headers={"Origin": FRIEND, "Access-Control-Request-Method": "POST"})
    assert preflight.headers["Access-Control-Allow-Origin"] == FRIEND
    assert client.post("/translate", json=ASK, headers={"Origin": FRIEND, "Host": "friend.example"}).is_success
    assert f"frame-ancestors {FRIEND}" in client.get("/").headers["Content-Security-Policy"]
    for stranger in (f"{FRIEND}.other.example", f"{FRIEND}:8443", "http://friend.example", "null"):
        assert client.post("/translate", json=ASK, headers={"Origin": stranger}).status_code == 403


def test_origins_are_read_as_browsers_write_them(cli):
    policy = OriginPolicy("MT.example", ["HTTPS://Bücher.example:443/", "http://[::1]:3000"])
    assert policy.origins == ["https://xn--bcher-kva.example", "http://[::1]:3000"]
    policy.check("POST", Headers({"Host": "mt.example:5000", "Origin": "http://mt.example:5000"}))
    OriginPolicy(allowed_origins=["*"]).check("POST", Headers({"Host": "any.example", "Origin": "null"}))
    for mistake in ("example.org", "https://example.org/page", "null", "https://*.example.org"):
        assert "is not an origin" in cli("serve", "model", "--allow-origin", mistake).err


def test_large_bodies_share_a_limit_and_a_slow_one_is_given_up():
    head = b"POST /detect HTTP/1.1\r\nHost: x\r\nContent-Length: 200000\r\n\r\n"
    with serving(Mirror(), body_bytes=200_000, held_bytes=200_000) as client:
        with send_raw(client, head + bytes(60_000)):
            wait_until(lambda: post(client, padding="a" * 150_000).status_code == 429)
            assert post(client).is_success
        wait_until(lambda: post(client, padding="a" * 150_000).is_success)
    with serving(Mirror(), body_seconds=0.01) as client, send_raw(client, head) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_the_pool_loads_a_direction_once_and_a_group_for_the_language_asked(monkeypatch):
    declared = {"opus-zh": ("zho", "eng"), "own-zh": ("zh", "en"), "opus-mul": ("mul", "eng")}
    monkeypatch.setattr(NeuralEngine, "offers", lambda _, model: [Offer(*declared[model.path.name])])
    monkeypatch.setattr(
        model_pool, "load_translator", lambda model, options, *_: f"{model} {options.source}:{options.target}"
    )
    options = LoadOptions(Hardware(1))
    models = list(map(Path, declared))
    aids = model_pool.Aids([], [], None)
    assert model_pool.load_all(models, [], aids, options) == ["opus-zh zho:eng", "opus-mul mul:eng"]
    assert model_pool.load_all(models, ["zh:en,sw:en"], aids, options) == ["opus-zh zho:eng", "opus-mul sw:eng"]
