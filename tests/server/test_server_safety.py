"""What the server refuses, what it tells a client about an upload, and how it shares its time and memory."""

import io
import json
import re
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from serving import serving, wait_until
from toy import Mirror, Rewriting, make_pairs

from dragoman.documents import files
from dragoman.documents.passages import Omission, ParsedDocument, Passage
from dragoman.formats.languages import Direction
from dragoman.memory.store import TranslationMemory
from dragoman.server import scheduler
from dragoman.translators.memory import WithMemory

ENGLISH_TO_GERMAN = {"source": "en", "target": "de"}
REQUEST = {"q": "red car", **ENGLISH_TO_GERMAN}
STORED_PARAGRAPH = "The shop is closed. Come back at nine. " * 40


@pytest.fixture(scope="module")
def mirror():
    return Mirror()


@pytest.fixture(scope="module")
def client(mirror):
    memory = TranslationMemory.of([(STORED_PARAGRAPH, "Geschlossen.")], Direction("en", "de"))
    with serving(WithMemory(mirror, memory)) as client:
        yield client


def upload(client, name, content, **fields):
    return client.post("/translate_file", data=ENGLISH_TO_GERMAN | fields, files={"file": (name, content)})


def translate(client, text, **fields):
    return client.post("/translate", json=REQUEST | {"q": text} | fields)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://rebound.example:5000", "Host": "rebound.example:5000"},
        {"Origin": "http://printer", "Host": "printer"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
    ],
)
def test_another_web_page_is_refused_before_anything_is_translated(client, mirror, headers):
    download = upload(client, "a.txt", "yes").json()["translatedFileUrl"]
    mirror.asked.clear()
    responses = [
        client.post("/translate", json=REQUEST, headers=headers),
        client.post("/translate", data=REQUEST, headers=headers),
        client.post("/translate_file", data=REQUEST, files={"file": ("a.txt", "yes")}, headers=headers),
        *(client.get(address, headers=headers) for address in ("/metrics", "/languages", download)),
        client.options("/translate", headers=headers | {"Access-Control-Request-Method": "POST"}),
    ]
    assert {response.status_code for response in responses} == {403}
    assert not any("Access-Control-Allow-Origin" in response.headers for response in responses)
    assert not mirror.asked


def test_programs_and_the_servers_own_page_are_served_and_it_cannot_be_framed(client):
    for host in ("127.0.0.1:5000", "localhost:8000", "[::1]:5000", "192.0.2.7"):
        assert client.post("/translate", json=REQUEST, headers={"Host": host, "Origin": f"http://{host}"}).is_success
    assert client.post("/translate", json=REQUEST, headers={"Host": "container:5000"}).is_success
    linked_page = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"})
    assert linked_page.is_success
    assert "frame-ancestors 'none'" in linked_page.headers["Content-Security-Policy"]


@pytest.mark.parametrize("source", ["en", "auto"])
def test_a_lone_surrogate_in_an_upload_is_no_fault_of_the_servers(client, source):
    response = upload(client, "app.json", r'{"a": "x \ud83d"}', source=source)
    assert response.status_code == 400
    assert "app.json" in response.json()["error"]
    assert upload(client, "a.txt", b"x +2D0- y", source=source, encoding="utf-7").status_code == 400


@pytest.mark.parametrize("name", ["q", "source", "target", "format", "alternatives", "alignment", "api_key"])
def test_a_lone_surrogate_in_any_parameter_is_refused(client, name):
    body = json.dumps(REQUEST | {name: "x \ud83d"})
    assert client.post("/translate", content=body, headers={"Content-Type": "application/json"}).status_code == 400


def test_an_upload_may_name_its_encoding_and_is_told_when_it_must(client):
    subtitles = "1\n00:00:01,000 --> 00:00:02,000\ncafé noir\n".encode("cp1252")
    refusal = upload(client, "Mein Film.srt", subtitles).json()
    assert refusal["code"] == "encoding"
    assert refusal["error"].startswith("Mein Film.srt")
    assert "--" not in refusal["error"]
    answer = upload(client, "Mein Film.srt", subtitles, encoding="windows-1252").json()
    assert "NOIR CAFÉ" in client.get(answer["translatedFileUrl"]).text
    for encoding in ("nonsense", "zlib", "punycode", "unicode_escape", "utf-8\0"):
        assert upload(client, "a.txt", "yes", encoding=encoding).json()["code"] == "encoding"


@pytest.mark.parametrize("suffix", [".po", ".xlf", ".srt", ".json", ".docx", ".pdf"])
def test_a_broken_upload_is_named_as_its_owner_named_it_with_no_flag(client, suffix):
    response = upload(client, f"C:\\work\\Bericht{suffix}", 'msgid "a\n<{')
    message = response.json()["error"]
    assert response.status_code == 400
    assert message.startswith(f"Bericht{suffix}")
    assert not re.search(r"upload\.|--[a-z]", message)


def test_an_uploads_answer_counts_segments_and_lists_omissions(client, monkeypatch):
    assert upload(client, "a.txt", "yes\nno\n").json()["translatedSegments"] == 2
    assert upload(client, "a.txt", "1 2 3\n").json()["translatedSegments"] == 0
    omissions = [Omission(line, "a damaged cue") for line in range(1, 151)]
    monkeypatch.setitem(files.READERS, ".txt", lambda _: ParsedDocument([], lambda: b"", omissions))
    listed = upload(client, "a.txt", "yes").json()["omissions"]
    assert (listed[0], listed[-1], len(listed)) == ("line 1: a damaged cue", "and 50 more", 101)


@pytest.mark.parametrize("stem", ["हिन्दी", "می\u200cخواهم", "Q1 report (50%) #2; v1.3", "ก่อน 🎂"])
def test_a_download_keeps_its_name_in_any_script(client, stem):
    download = client.get(upload(client, f"{stem}.txt", "yes").json()["translatedFileUrl"])
    assert unquote(download.headers["Content-Disposition"].partition("filename*=UTF-8''")[2]) == f"{stem}_de.txt"


def test_a_long_text_keeps_its_stored_translation_and_its_addresses(client, mirror):
    assert translate(client, STORED_PARAGRAPH).json()["translatedText"] == "Geschlossen. "
    address = "https://example.org/" + "red/car/" * 200
    translate(client, f"{'yes ' * 200}{address} {'stop ' * 200}")
    assert any(address in piece for piece in mirror.asked)


class SlowTranslator(Mirror):
    """Takes 900 characters a second of a clock of its own, like a slow hybrid, and no time for a text of links."""

    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.batch_seconds = []

    def nbest(self, texts, n, **options):
        seconds = sum(len(text) / (1e6 if "://" in text else 900) for text in texts)
        self.now += seconds
        self.batch_seconds.append(seconds)
        return super().nbest(texts, n)


def test_no_batch_of_a_long_request_takes_a_slow_translator_a_quarter_of_a_second(monkeypatch):
    slow = SlowTranslator()
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: slow.now))
    sentences = [source.rstrip(".!") + "." for source, _ in make_pairs(300)]
    prose = " ".join(sentences)
    paragraphs = [" ".join(sentences[start : start + 25]) for start in range(0, 300, 25)]
    links_then_prose = [f"https://example.org/{number}" for number in range(600)] + sentences
    with serving(slow) as client:
        for texts in (prose, paragraphs, "red car " * 1000, "门开着" * 2000, links_then_prose):
            assert translate(client, texts).is_success
        assert upload(client, "a.txt", "\n".join(paragraphs)).is_success
    # A short request waits for the batch under way, and then for its own.
    assert 0 < max(slow.batch_seconds) < 0.25


def test_batches_grow_to_a_tenth_of_a_second_for_a_fast_translator(monkeypatch):
    sizes = []

    class FastTranslator(Mirror):
        def nbest(self, texts, n, **options):
            sizes.append(sum(map(len, texts)))
            return super().nbest(texts, n)

    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: sum(sizes) / 20_000))
    with serving(FastTranslator()) as client:
        assert translate(client, [f"{number} {'yes ' * 24}" for number in range(600)]).is_success
    assert 1500 < max(sizes) <= 2100


def test_a_long_text_is_joined_as_the_translator_would_join_it():
    chinese = Rewriting(lambda text: " ".join("门开着。" for _ in re.findall(r"\w[^.]*\.", text)).replace("。 ", "。"))
    text = "The door is open. " * 100
    with serving(chinese) as client:
        assert translate(client, text.strip()).json()["translatedText"] == "门开着。" * 100


def test_large_documents_take_turns_in_memory_and_hold_up_nothing_small(monkeypatch):
    parsing = []
    may_finish = threading.Semaphore(0)

    def read_slowly(source):
        parsing.append(source)
        assert may_finish.acquire(timeout=60)
        return ParsedDocument([Passage(["yes"])], lambda: b"done")

    monkeypatch.setitem(files.READERS, ".docx", read_slowly)
    monkeypatch.setattr("gc.collect", lambda: 0)  # It is slow in a process that has loaded torch.
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("word/document.xml", "<p/>" * 2**20)
    with serving(Mirror()) as client, ThreadPoolExecutor(3) as pool:
        try:
            uploads = [pool.submit(upload, client, "a.docx", archive.getvalue()) for _ in range(3)]
            wait_until(lambda: parsing and len(client.service._running_documents) == 3)
            assert translate(client, "<b>yes</b>", format="html").is_success
            assert len(parsing) == 1
        finally:
            may_finish.release(3)
        assert [pending.result().status_code for pending in uploads] == [200] * 3


def test_a_file_at_the_limit_of_characters_leaves_room_in_the_queue():
    lines = [f"yes {number:05}" for number in range(2000)]
    queued = []
    watching = Rewriting(lambda text: queued.append(client.service.scheduler.queued_characters) or text)
    with serving(watching, queued_characters=18_000) as client:
        assert upload(client, "a.txt", "\n".join(lines)).json()["translatedSegments"] == 2000
        refusal = upload(client, "long.txt", "\n".join([*lines, "a"]))
    assert max(queued) < 18_000 / 4
    assert refusal.status_code == 413
    assert refusal.json()["error"].startswith("long.txt")


def declaring(source, target):
    translator = Rewriting(lambda text: f"{text} {source}:{target}")
    translator.source = source
    translator.target = target
    return translator


def models_used(client, source, target, text="x"):
    response = translate(client, text, source=source, target=target)
    return response.json()["translatedText"].split()[1:] if response.is_success else response.status_code


def test_models_are_served_under_libretranslates_codes_whatever_they_declare():
    directions = ["mul:eng", "zho:eng", "fr:en", "eng:cmn_Hans", "en:pob", "fra:por", "ROMANCE:de"]
    with serving(*(declaring(*direction.split(":")) for direction in directions)) as client:
        languages = client.get("/languages").json()
        targets = {language["code"]: language["targets"] for language in languages}
        assert len({language["name"] for language in languages}) == len(languages)
        assert not {"eng", "zho", "fra", "mul", "cmn_Hans", "pob"} & set(targets)
        assert targets["en"] == ["zh-Hans", "pt-BR"]
        for source, reachable in targets.items():
            assert all(models_used(client, source, target) != 400 for target in reachable[:1])
        expected = {
            ("zh", "en"): ["zho:eng"],
            ("zt", "en"): ["zho:eng"],
            ("zho", "eng"): ["zho:eng"],
            ("fr-CA", "en"): ["fr:en"],
            ("fr", "zh"): ["fr:en", "eng:cmn_Hans"],
            ("ja", "en"): ["mul:eng"],
            ("yo", "en"): ["mul:eng"],
            ("en", "pb"): ["en:pob"],
            ("en", "pt"): ["en:pob"],
            ("it", "de"): ["ROMANCE:de"],
            ("xx", "en"): 400,
            ("en", "ja"): 400,
        }
        assert {pair: models_used(client, *pair) for pair in expected} == expected


def test_traditional_chinese_is_never_answered_with_simplified():
    with serving(declaring("en", "zh"), declaring("fr", "zh-TW")) as client:
        for code in ("zh-Hant", "zt", "zh-TW", "zh_HK"):
            assert models_used(client, "en", code) == 400
            assert models_used(client, "fr", code) == ["fr:zh-TW"]
        for code in ("zh", "zh-Hans", "zh-CN"):
            assert models_used(client, "en", code) == ["en:zh"]
        assert models_used(client, "zh", "zh-Hant") == 400
        assert models_used(client, "auto", "zh-Hant", "这个门开着，窗户也开着，我们现在应该关门。") == 400
        traditional = client.post("/detect", json={"q": "這個門開著，窗戶也開著，我們現在應該關門。"})
        assert traditional.json()[0]["language"] == "zh-Hant"
