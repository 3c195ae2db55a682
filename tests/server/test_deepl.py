"""DeepL's API, through its official client and through the requests that Weblate's connector makes."""

import io
import shutil
import threading

import deepl
import docx
import pytest
from deepl.api_data import MultilingualGlossaryDictionaryEntries as Dictionary
from serving import serving, wait_until
from toy import Mirror

import dragoman
from dragoman.core.corpus import Context, Unit
from dragoman.server.deepl.glossary_routes import glossary_routes
from dragoman.server.deepl.routes import routes

KEYS = ["first", "second"]
TERMS = {"red car": "Flitzer"}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(deepl.http_client, "max_network_retries", 0)


@pytest.fixture(scope="module")
def server(phrase_translator, tmp_path_factory):
    store = tmp_path_factory.mktemp("deepl") / "glossaries.sqlite"
    with serving(phrase_translator, keys=KEYS, glossary_store=store, texts=5) as server:
        server.headers["Authorization"] = "DeepL-Auth-Key first"
        yield server


def official(server, key="first"):
    return deepl.DeepLClient(key, server_url=str(server.base_url), send_platform_info=False)


def translate(server, text, **options):
    return official(server).translate_text(text, source_lang="EN", target_lang="DE", **options).text


def test_texts_are_translated_detected_and_counted(server):
    client = official(server, "second")
    results = client.translate_text(["The door is open.", ""], target_lang="DE", formality="prefer_more")
    assert [(result.text, result.detected_source_lang) for result in results] == [
        ("Das Tür ist offen.", "EN"),
        ("", "EN"),
    ]
    assert client.get_usage().character.count == len("The door is open.")
    assert [language.code for language in client.get_source_languages()] == ["EN"]
    assert [language.code for language in client.get_target_languages()] == ["DE"]
    assert [(pair.source_lang, pair.target_lang) for pair in client.get_glossary_languages()] == [("en", "de")]


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        ('The <b a="1">red</b> car &amp; door.', {}, 'Das <b a="1">rot</b> Auto &amp; Tür.'),
        ("The <k>red car</k> is open.", {"ignore_tags": ["k"]}, "Das <k>red car</k> ist offen."),
        ('Pay <x id="4"></x> euros.', {"ignore_tags": ["x"]}, 'Zahl <x id="4"></x> Euro.'),
        ("<r><t>Good morning</t>\n<t>Good night</t></r>", {}, "<r><t>Gut Morgen</t>\n<t>Gut Nacht</t></r>"),
    ],
)
def test_xml_keeps_its_tags(server, source, options, expected):
    assert translate(server, source, tag_handling="xml", **options) == expected


@pytest.mark.parametrize(
    ("options", "sentences"),
    [
        ({}, ["one two", "three"]),
        ({"outline_detection": False}, ["one two three"]),
        ({"non_splitting_tags": "a,b"}, ["one two three"]),
        ({"outline_detection": False, "splitting_tags": ["a"]}, ["one two", "three"]),
    ],
)
def test_a_request_says_which_tags_part_sentences(options, sentences):
    mirror = Mirror()
    with serving(mirror) as server:
        translate(server, "<a>one two</a> <b>three</b>", tag_handling="xml", **options)
    assert sorted(mirror.asked) == sentences


def test_html_and_the_forms_of_older_clients_work(server):
    assert translate(server, "<p>The <i>red</i> car</p>", tag_handling="html") == "<p>Das <i>rot</i> Auto</p>"
    form = {"auth_key": "second", "text": ["Good night", "Yes"], "source_lang": "en", "target_lang": "de"}
    answer = server.post("/v2/translate", data=form, headers={"Authorization": ""}).json()
    assert [translation["text"] for translation in answer["translations"]] == ["Gut Nacht", "Ja"]


def test_the_context_chooses_among_corrections(phrase_model, tmp_path):
    translator = dragoman.load(shutil.copytree(phrase_model, tmp_path / "model"))
    translator.learn([Unit("Open", "Öffnen", Context("menu")), Unit("Open", "Geöffnet", Context("status"))])
    with serving(translator) as server:
        for options in ({}, {"tag_handling": "xml"}):
            assert [translate(server, "Open", context=key, **options) for key in ("menu", "status")] == [
                "Öffnen",
                "Geöffnet",
            ]


def test_a_glossary_is_made_used_and_deleted(server):
    client = official(server)
    glossary = client.create_glossary("cars", "EN", "DE", TERMS)
    assert (glossary.entry_count, client.get_glossary_entries(glossary)) == (1, TERMS)
    assert translate(server, "The red car is open.", glossary=glossary) == "Das Flitzer ist offen."
    assert translate(server, "The <b>red car</b>.", glossary=glossary, tag_handling="xml") == "Das <b>Flitzer</b>."
    assert translate(server, "The red car is open.") == "Das rot Auto ist offen."
    stranger = official(server, "second")
    assert stranger.list_glossaries() == []
    for attempt in (stranger.get_glossary, stranger.get_glossary_entries, stranger.delete_glossary):
        with pytest.raises(deepl.GlossaryNotFoundException):
            attempt(glossary.glossary_id)
    with pytest.raises(deepl.DeepLException, match="no such glossary"):
        stranger.translate_text("Yes", source_lang="EN", target_lang="DE", glossary=glossary)
    client.delete_glossary(glossary)
    with pytest.raises(deepl.DeepLException, match="no such glossary"):
        translate(server, "The red car.", glossary=glossary)


def test_an_edit_to_a_glossary_holds_at_once(server):
    client = official(server)
    glossary = client.create_multilingual_glossary_from_csv("cars", "EN", "DE", '"red car",Flitzer\r\n\r\n')
    assert translate(server, "The red car door.", glossary=glossary) == "Das Flitzer Tür."
    client.update_multilingual_glossary_dictionary(glossary, Dictionary("EN", "DE", {"door": "Klappe"}))
    assert translate(server, "The red car door.", glossary=glossary) == "Das Flitzer Klappe."
    client.replace_multilingual_glossary_dictionary(glossary, Dictionary("EN", "DE", {"car": "Wagen"}))
    assert translate(server, "The red car door.", glossary=glossary) == "Das rot Wagen Tür."
    assert client.update_multilingual_glossary_name(glossary, "doors").name == "doors"
    assert client.get_multilingual_glossary_entries(glossary, "EN", "DE").dictionaries[0].entries == "car\tWagen"
    client.delete_multilingual_glossary_dictionary(glossary, source_lang="EN", target_lang="DE")
    assert client.get_multilingual_glossary(glossary.glossary_id).dictionaries == []
    client.delete_multilingual_glossary(glossary)
    assert client.list_multilingual_glossaries() == []


def test_glossaries_survive_a_restart_and_are_bounded(phrase_translator, tmp_path):
    store = tmp_path / "new" / "store"
    limits = {"glossaries": 2, "glossary_bytes": 100, "stored_glossary_bytes": 3 * 4096}
    with serving(phrase_translator, glossary_store=store, **limits) as server:
        assert official(server).list_glossaries() == []
        assert not store.exists()
        glossary, other = (official(server).create_glossary(name, "EN", "DE", TERMS) for name in "ab")
        with pytest.raises(deepl.QuotaExceededException, match="2 glossaries"):
            official(server).create_glossary("c", "EN", "DE", TERMS)
        with pytest.raises(deepl.DeepLException, match="100 bytes"):
            official(server).replace_multilingual_glossary_dictionary(
                glossary.glossary_id, Dictionary("EN", "DE", {"car": "x" * 99})
            )
        official(server, "third").create_glossary("c", "EN", "DE", TERMS)
        with pytest.raises(deepl.QuotaExceededException, match="as many terms"):
            official(server, "fourth").create_glossary("d", "EN", "DE", TERMS)
    assert b"first" not in store.read_bytes()
    assert store.stat().st_mode & 0o077 == 0
    with serving(phrase_translator, glossary_store=store) as server:
        assert [found.glossary_id for found in official(server).list_glossaries()] == [
            glossary.glossary_id,
            other.glossary_id,
        ]
        assert translate(server, "The red car.", glossary=glossary) == "Das Flitzer."


def test_a_docx_is_translated_with_a_glossary(server, tmp_path):
    document = docx.Document()
    document.add_paragraph("The red car is ").add_run("open").bold = True
    document.save(tmp_path / "in.docx")
    client = official(server)
    glossary = client.create_glossary("cars", "EN", "DE", TERMS)
    paths = tmp_path / "in.docx", tmp_path / "out.docx"
    client.translate_document_from_filepath(*paths, source_lang="EN", target_lang="DE", glossary=glossary)
    client.delete_glossary(glossary)
    runs = docx.Document(tmp_path / "out.docx").paragraphs[0].runs
    assert [(run.text, run.bold) for run in runs] == [("Das Flitzer ist ", None), ("offen", True)]


def test_a_document_is_given_once_and_only_to_its_owner_when_it_is_ready():
    gate = threading.Event()

    class Slow(Mirror):
        def nbest(self, texts, n, **options):
            assert gate.wait(60)
            return super().nbest(texts, n)

    with serving(Slow()) as server:
        client = official(server)
        handle = client.translate_document_upload(b"red car", filename="a.txt", source_lang="EN", target_lang="DE")
        assert not client.translate_document_get_status(handle).done
        with pytest.raises(deepl.DocumentNotReadyException):
            client.translate_document_download(handle, io.BytesIO())
        gate.set()
        wait_until(lambda: client.translate_document_get_status(handle).done)
        for asker, asked in [
            (official(server, "other"), handle),
            (client, deepl.DocumentHandle(handle.document_id, "x")),
        ]:
            with pytest.raises(deepl.DeepLException, match="Not found"):
                asker.translate_document_get_status(asked)
        assert client.translate_document_download(handle).content == b"CAR RED"
        with pytest.raises(deepl.DeepLException, match="Not found"):
            client.translate_document_get_status(handle)


ASK = {"text": ["Yes"], "source_lang": "EN", "target_lang": "DE"}
GLOSSARY = {"name": "a", "source_lang": "en", "target_lang": "de", "entries_format": "tsv"}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("translate", {"text": ["Yes"]}, 400, "target_lang"),
        ("translate", ASK | {"target_lang": "FI"}, 400, "not supported"),
        ("translate", ASK | {"text": ["a"] * 6}, 413, "5 texts"),
        ("translate", ASK | {"text": ["<a>Yes"], "tag_handling": "xml"}, 400, "no end tag"),
        ("translate", ASK | {"text": ["<a>" * 999 + "</a>" * 999], "tag_handling": "xml"}, 400, "nested"),
        ("translate", ASK | {"source_lang": None, "glossary_id": "a"}, 400, "source_lang"),
        ("glossaries", GLOSSARY | {"entries": "a\tb\nc"}, 400, "Entry 2"),
        ("glossaries", GLOSSARY | {"entries": "a\tb\na\tc"}, 400, "second translation"),
        ("glossaries", GLOSSARY | {"entries": "\n"}, 400, "no entries"),
        ("glossaries", GLOSSARY | {"entries": "a\tb", "target_lang": "en"}, 400, "direction"),
        ("document", {"target_lang": "DE"}, 400, "file"),
        ("nothing", {}, 404, "Not Found"),
    ],
)
def test_a_refusal_has_deepls_status_and_a_message(server, path, body, status, cause):
    answer = server.post(f"/v2/{path}", json=body)
    assert (answer.status_code, cause in answer.json()["message"]) == (status, True)


def test_every_route_needs_a_key(server):
    for route in [*routes.routes, *glossary_routes.routes]:
        for method in route.methods:
            answer = server.request(method, route.path, headers={"Authorization": "DeepL-Auth-Key wrong"})
            assert answer.status_code == 403, route.path


def test_weblate_is_told_the_languages_of_each_service(server):
    def languages(resource):
        listed = server.get("/v3/languages", params={"resource": resource}).json()
        return [(row["lang"], row["usable_as_source"], row["usable_as_target"]) for row in listed]

    assert languages("translate_text") == languages("glossary") == [("en", True, False), ("de", False, True)]
    assert languages("write") == []
