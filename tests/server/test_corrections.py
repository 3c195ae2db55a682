"""The server's corrections, what it tells of a match, and its review of bilingual files."""

import base64
import json
import re
import shutil

import httpx
import pytest
from serving import serving
from toy import remembering, start

import dragoman

LANGUAGES = {"source": "en", "target": "de"}
STORED = "The secret door is open", "Die Geheimtür ist offen"
CORRECTION = {"q": "The red car", "s": "Der rote Flitzer", **LANGUAGES}
XLIFF = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en" target-language="de" original="a" datatype="plaintext"><body>
<trans-unit id="1"><source>Done</source><target state="final">Fertig</target></trans-unit>
<trans-unit id="2"><source>Press <g id="7">Save</g> for <x id="8"/></source></trans-unit>
</body></file></xliff>"""


def translate(client, text, **fields):
    return client.post("/translate", json={"q": text, **LANGUAGES, **fields})


@pytest.mark.parametrize("flag", [None, "shows_matches", "learns"])
def test_the_words_of_a_match_are_given_only_on_request(flag):
    with serving(remembering(STORED), **dict.fromkeys([flag] * bool(flag), True)) as client:
        text = "The back door is open. Go in"
        answers = [
            translate(client, text[:21]),
            translate(client, [text], sentences=True),
            translate(client, text, format="html"),
        ]
        assert answers[0].json()["match"]["similarity"] == 80 and answers[0].json()["origin"] == "machine"
        assert [sentence["source"] for sentence in answers[1].json()["sentences"][0]] == [
            "The back door is open.",
            "Go in",
        ]
        assert ["secret" in answer.text for answer in answers] == [bool(flag), bool(flag), False]
        assert client.post("/suggest", data=CORRECTION).status_code == (200 if flag == "learns" else 403)
        assert client.get("/frontend/settings").json()["suggestions"] == (flag == "learns")


def test_a_correction_needs_the_key_and_both_texts():
    with serving(remembering(), keys=["key"], learns=True, characters=100) as client:
        changes = [{}, {"api_key": "wrong"}]
        changes += [
            {"api_key": "key"} | change
            for change in ({"s": " "}, {"q": ["a"]}, {"s": "\ud83d"}, {"s": "a" * 101}, {"source": "de"})
        ]
        statuses = [
            client.post(
                "/suggest", content=json.dumps(CORRECTION | change), headers={"content-type": "application/json"}
            ).status_code
            for change in changes
        ]
        assert statuses == [400, 403, 400, 400, 400, 413, 400]
        assert translate(client, CORRECTION["q"], api_key="key").json()["origin"] == "machine"
        assert client.post("/suggest", data=CORRECTION | {"api_key": "key"}).json() == {"success": True}
        assert translate(client, CORRECTION["q"], api_key="key").json()["translatedText"] == CORRECTION["s"]


def test_an_acknowledged_correction_survives_a_kill(phrase_model, tmp_path):
    folder = shutil.copytree(phrase_model, tmp_path / "m")
    with start("serve", folder, "--learn", "--port=0", text=True) as server:
        try:
            address = next(filter(None, (re.search(r"http://127\S+", line) for line in server.stderr)))[0]
            assert httpx.post(f"{address}suggest", data=CORRECTION, trust_env=False).json() == {"success": True}
        finally:
            server.kill()
    assert dragoman.load(folder).translate([CORRECTION["q"]]) == [CORRECTION["s"]]


def test_a_file_is_reviewed_worst_first_and_keeps_its_codes(tmp_path):
    with serving(remembering()) as client:

        def review(content, **fields):
            return client.post("/review", data=LANGUAGES | fields, files={"file": ("a.xlf", content)})

        gap, done = review(XLIFF).json()["segments"]
        assert (gap["source"], gap["faults"], done["finished"]) == (
            "Press <1>Save</1> for {x1}",
            ["untranslated"],
            True,
        )
        for wrong in ("Ohne Codes", "</1>a<1> {x1}", "<1>a</1> {x1} {x1}", " "):
            assert review(XLIFF, index=gap["index"], s=wrong).status_code == 400
        assert review(XLIFF, index=2, s="a").status_code == 400
        answer = review(XLIFF, index=gap["index"], s="Für {x1} <1><Sichern></1> drücken").json()
    target = '<target state="translated">Für <x id="8"/> <g id="7">&lt;Sichern&gt;</g> drücken</target>'
    assert target in base64.b64decode(answer["file"]).decode() and answer["segments"][0]["finished"]
