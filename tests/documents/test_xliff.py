"""XLIFF as a document: what is filled, what stays, and merging onto an earlier translation."""

import codecs
import random
import re

import pytest
from lxml import etree
from toy import Mirror, Rewriting

import dragoman
from dragoman import DragomanError

MEMOQ = 'xmlns:mq="MQXliff"'
TRADOS = 'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0"'
VERSIONS = ["1.2", "2.0"]


def document(version, *units, source="en", target=None, namespace=""):
    root = f'<xliff xmlns="urn:oasis:names:tc:xliff:document:{version}" {namespace} version="{version}"'
    body = "\n  ".join(["", *units])
    if version == "2.0":
        declared = f' trgLang="{target}"' if target else ""
        return f'{root} srcLang="{source}"{declared}><file id="f">{body}\n</file></xliff>\n'
    declared = f' target-language="{target}"' if target else ""
    return f'{root}><file original="f" source-language="{source}"{declared}><body>{body}\n</body></file></xliff>\n'


def unit(version, name, source, target=None, state=None, note=None, attributes=""):
    state = f' state="{state}"' if state else ""
    note = f"<note>{note}</note>" if note else ""
    if version == "2.0":
        target = "" if target is None else f"<target>{target}</target>"
        segment = f"<segment{state}><source>{source}</source>{target}</segment>"
        return f'<unit id="{name}" {attributes}>{note and f"<notes>{note}</notes>"}{segment}</unit>'
    target = "" if target is None else f"<target{state}>{target}</target>"
    return f'<trans-unit id="{name}" {attributes}><source>{source}</source>{target}{note}</trans-unit>'


def marked(*texts):
    return " ".join(f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in enumerate(texts, 1))


def segmented(sources, target, rest=""):
    source = f"<source>{' '.join(sources)}</source><seg-source>{marked(*sources)}</seg-source>"
    return f'<trans-unit id="1">{source}{target}{rest}</trans-unit>'


def targets(content):
    return [match[1] or "" for match in re.finditer(r"<target\b[^>]*?(?:/>|>(.*?)</target>)", content, re.DOTALL)]


def units_of(content):
    """The id, source, target, state and notes of each unit, and whether it is obsolete."""
    for element in etree.fromstring(content.encode()).iter("{*}unit", "{*}trans-unit"):
        source, target = (element.find(f".//{{*}}{side}") for side in ("source", "target"))
        yield {
            "id": element.get("id"),
            "source": source.text,
            "target": target.text,
            "state": target.get("state") or target.getparent().get("state"),
            "notes": [note.text for note in element.iter("{*}note")],
            "is_obsolete": element.getparent().get("translate") == "no",
        }


@pytest.fixture
def merge(tmp_path):
    def translate(new, existing, translator=None):
        (tmp_path / "new.xlf").write_text(new, "utf-8")
        output = tmp_path / "de.xlf"
        output.write_text(existing, "utf-8")
        try:
            dragoman.translate_file(translator or Mirror(), tmp_path / "new.xlf", output)
        except DragomanError:
            assert output.read_text("utf-8") == existing
            raise
        return output.read_text("utf-8")

    return translate


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("1.2", {"attributes": 'approved="yes"'}),
        ("1.2", {"target": "", "state": "final"}),
        ("1.2", {"target": "", "state": "signed-off"}),
        ("1.2", {"attributes": 'mq:locked="locked"'}),
        ("1.2", {"attributes": 'mq:status="Proofread"', "target": ""}),
        ("2.0", {"target": "", "state": "final"}),
        ("2.0", {"target": "", "state": "reviewed"}),
    ],
)
def test_locked_approved_and_final_units_are_not_filled(through, version, options):
    content = document(version, unit(version, 1, "a blank row", **options), namespace=MEMOQ)
    assert through("a.xlf", content) == content


@pytest.mark.parametrize(
    ("version", "source", "attributes", "expected"),
    [
        ("2.0", 'Ask <sm id="m" translate="no"/>Ann Lee<em startRef="m"/> now', "", "NOW <sm/>Ann Lee<em/> ASK"),
        ("2.0", 'a b <mrk id="m" translate="yes">c d</mrk>', 'translate="no"', "a b <mrk>D C</mrk>"),
        (
            "2.0",
            '<mrk id="m" translate="no">a <mrk id="n" translate="yes">b c</mrk> d</mrk>',
            "",
            "<mrk>a <mrk>C B</mrk> d</mrk>",
        ),
        ("1.2", 'See <ph id="1">[<sub>old map</sub>]</ph>', "", "<ph>[<sub>MAP OLD</sub>]</ph> SEE"),
        ("1.2", "<![CDATA[Pull <i>this one</i>]]>", "", "&lt;i&gt;ONE THIS&lt;/i&gt; PULL"),
        ("1.2", "One row.\nTwo rows.", "", "ROW ONE.\nROWS TWO."),
        ("1.2", "the old\n    Town Hall", "", "HALL TOWN OLD THE"),
        (
            "1.2",
            '{n, plural, =0 {no cat} other {<x id="N"/> big cats}}',
            "",
            "{n, plural, =0 {CAT NO} one {CATS BIG <x/>} other {CATS BIG <x/>}}",
        ),
        ("2.0", "{g, select, f {her hat} other {the hat}}", "", "{g, select, f {HAT HER} other {HAT THE}}"),
    ],
)
def test_only_the_translatable_text_is_translated(through, version, source, attributes, expected):
    written = through("a.xlf", document(version, unit(version, 1, source, attributes=attributes)))
    assert [re.sub(r' \w+="\w+"', "", target) for target in targets(written)] == [expected]


def test_an_annotation_reaches_across_segments(through):
    sources = 'a b <sm id="m" translate="no"/>c d', "e f", 'g h<em startRef="m"/> i j'
    segments = "".join(f"<segment><source>{source}</source></segment>" for source in sources)
    written = through("a.xlf", document("2.0", f'<unit id="1">{segments}</unit>'))
    assert targets(written) == ['B A <sm id="m" translate="no"/>c d', "e f", 'g h<em startRef="m"/> J I']


@pytest.mark.parametrize(
    ("version", "source"),
    [
        ("1.2", 'a <x id="START_LINK"/>b<x id="CLOSE_LINK"/> c'),
        ("1.2", 'a <ph id="1">&lt;b></ph> b <ph id="2">&lt;/b></ph> c'),
        ("2.0", 'a <ph id="1" canReorder="firstNo"/> b <ph id="2" canReorder="no"/> c'),
    ],
)
def test_codes_whose_order_matters_keep_it(through, version, source):
    reverse = Rewriting(lambda text: " ".join(text.upper().replace("{X", "{x").split()[::-1]))
    for translator in (Mirror(), reverse):
        (target,) = targets(through("a.xlf", document(version, unit(version, 1, source)), translator))
        assert re.findall('id="(.*?)"', target) == re.findall('id="(.*?)"', source)


def test_a_code_that_further_plural_forms_repeat_gets_new_ids(through):
    translator = Mirror()
    translator.target = "ru"
    source = '{n, plural, one {<ph id="1"/> cat} other {<ph id="2"/> cats}}'
    (target,) = targets(through("a.xlf", document("2.0", unit("2.0", 1, source)), translator))
    assert re.findall(r"(\w+) \{", target) == ["one", "few", "many", "other"]
    assert len(set(re.findall(' id="(.*?)"', target))) == 4


def test_a_copy_without_a_state_is_initial_in_xliff_2(through):
    assert targets(through("a.xlf", document("2.0", unit("2.0", 1, "a b", "a b")))) == ["B A"]
    assert targets(through("a.xlf", document("2.0", unit("2.0", 1, "a b", "a b", "translated")))) == ["a b"]
    reordered = document("2.0", unit("2.0", 1, '<ph id="1"/>a b<ph id="2"/>', '<ph id="2"/>a b<ph id="1"/>'))
    assert through("a.xlf", reordered) == reordered


@pytest.mark.parametrize("target", [marked("Meins.", ""), marked("Meins.")])
def test_a_half_done_unit_gets_its_other_segments(through, target):
    written = through("a.xlf", document("1.2", segmented(["a b.", "c d."], f"<target>{target}</target>")))
    assert targets(written) == [marked("Meins.", "D C.")]
    assert "needs-review" in written


def test_trados_locks_and_levels_are_obeyed_and_set(through):
    marks = ['locked="true"', 'conf="Translated"', 'conf="Draft" origin="interactive"', 'origin="source" percent="0"']
    definitions = "".join(f'<sdl:seg id="{mid}" {mark}/>' for mid, mark in enumerate(marks, 1))
    target = f"<target>{marked('', 'c d', 'Meins', 'g h')}</target>"
    body = segmented(["a b", "c d", "e f", "g h"], target, f"<sdl:seg-defs>{definitions}</sdl:seg-defs>")
    written = through("a.sdlxliff", codecs.BOM_UTF8 + document("1.2", body, namespace=TRADOS).encode())
    root = etree.fromstring(written)
    assert [marker.text for marker in root.find(".//{*}target")] == [None, "c d", "Meins", "H G"]
    assert [seg.get("origin") for seg in root.iter("{*}seg")] == [None, None, "interactive", "mt"]
    assert [seg.get("conf") for seg in root.iter("{*}seg")] == [None, "Translated", "Draft", "Draft"]
    assert written.startswith(codecs.BOM_UTF8)


def test_memoq_rows_are_marked_as_machine_translated(through):
    rows = [
        unit("1.2", 1, "a b", "", attributes='mq:status="NotStarted"'),
        unit("1.2", 2, "c d", '<mrk mtype="x-mq-tc" mq:tctype="del">Weg</mrk>', attributes='mq:status="Rejected"'),
    ]
    written = through("a.mqxliff", document("1.2", *rows, namespace=MEMOQ))
    assert re.findall('mq:status="(.*?)"', written) == ["MachineTranslated", "Rejected"]
    assert targets(written)[0] == "B A" and "Weg" in written


@pytest.mark.parametrize("version", VERSIONS)
def test_a_file_in_other_languages_is_refused_naming_both(through, version):
    body = unit(version, 1, "a b")
    with pytest.raises(DragomanError, match=r"a\.xlf declares the target language fr-CA.* en to de"):
        through("a.xlf", document(version, body, target="fr-CA"))
    with pytest.raises(DragomanError, match=r"source language it.* en to de"):
        through("a.xlf", document(version, body, source="it"))
    with pytest.raises(DragomanError, match="line 2, declares the target language fr"):
        through("a.xlf", document(version, body.replace("</source>", '</source><target xml:lang="fr"/>')))
    assert targets(through("a.xlf", document(version, body, source="en_GB", target="de-AT"))) == ["B A"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("seed", range(8))
def test_merging_loses_no_translation_and_is_idempotent(merge, version, seed):
    """Units are added, dropped, reworded and shuffled over several releases, under stable or counted ids."""
    rng = random.Random(seed)
    sources = {f"key{number}": f"text {number}" for number in range(8)}

    def release(with_translations):
        units = []
        for position, (key, source) in enumerate(sources.items()):
            work = (f"Text zu {source}", "final", f"on {source}") if with_translations else (None, None, "by developer")
            units.append(unit(version, position if seed % 2 else key, source, *work))
        return document(version, *units, target="de" if with_translations else None)

    existing = release(with_translations=True)
    reviewed = set(sources.values())
    for number in range(3):
        keys = rng.sample([f"key{index}" for index in range(11)], 7)
        sources = {key: f"text {key[3:]}" + (f" v{number}" if rng.random() < 0.3 else "") for key in keys}
        existing = merge(release(with_translations=False), existing)
        assert merge(release(with_translations=False), existing) == existing
        units = list(units_of(existing))
        assert len({entry["id"] for entry in units}) == len(units)
        assert [entry["source"] for entry in units if not entry["is_obsolete"]] == list(sources.values())
        assert reviewed <= {entry["source"] for entry in units}
        for entry in units:
            if entry["source"] in reviewed:
                assert (entry["target"], entry["state"]) == (f"Text zu {entry['source']}", "final")
                assert f"on {entry['source']}" in entry["notes"]
            else:
                assert entry["target"] == Mirror().translate([entry["source"]])[0] and entry["state"] != "final"
            assert entry["is_obsolete"] or "by developer" in entry["notes"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_second_run_changes_no_byte_and_asks_for_nothing(merge, through, version):
    new = document(version, unit(version, 1, "a b", note="short"), unit(version, 2, "c d", "Meins"))
    first = through("a.xlf", new).replace('"', "'")
    translator = Mirror()
    assert merge(new, first, translator) == first and not translator.asked


def test_merging_keeps_codes_segments_and_notes_outside_units(merge):
    source = 'a <pc id="1">b</pc>. c d.'
    segments = (
        '<segment state="reviewed"><source>a <pc id="1">b</pc>.</source><target><pc id="1">Bee</pc>.</target></segment>'
        "<ignorable><source> </source></ignorable><segment><source>c d.</source></segment>"
    )
    old = "<notes><note>Use Sie.</note></notes>", f'<unit id="1">{segments}</unit>', unit("2.0", 2, "Status", "Status")
    new = document("2.0", unit("2.0", 1, source), unit("2.0", 2, "Status"))
    written = merge(new, document("2.0", *old, target="de-CH"))
    assert targets(written) == ['<pc id="1">Bee</pc>.', "D C.", "Status"]
    assert "Use Sie." in written and 'trgLang="de-CH"' in written


@pytest.mark.parametrize("version", VERSIONS)
def test_a_changed_source_is_translated_anew_with_the_old_translation_in_a_note(merge, version):
    old = document(version, unit(version, "k", "a b", "Meins", "final"))
    current, obsolete = units_of(merge(document(version, unit(version, "k", "a c")), old))
    assert (current["id"], current["target"]) == ("k", "C A") and "Meins" in current["notes"][0]
    assert obsolete["is_obsolete"] and (obsolete["target"], obsolete["state"]) == ("Meins", "final")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_translation_in_the_input_replaces_only_machine_output(merge, through, version):
    new = document(version, unit(version, 1, "a b", "Neu", "translated"))
    assert targets(merge(new, through("a.xlf", document(version, unit(version, 1, "a b"))))) == ["Neu"]
    assert targets(merge(new, document(version, unit(version, 1, "a b", "Meins")))) == ["Meins"]


@pytest.mark.parametrize(
    ("existing", "cause"),
    [
        ("Notes of mine", "not XML"),
        ("<resources/>", "not XLIFF"),
        (document("2.0", unit("2.0", 1, "a b", "Meins")), r"XLIFF 2\.0.*XLIFF 1\.2"),
        (document("1.2", unit("1.2", 1, "a b", "Le mien"), target="fr"), "target language fr.*en to de"),
        (document("1.2", unit("1.2", 1, "a b", "Meins"), source="it"), "source language it.*en to de"),
    ],
    ids=["text", "xml", "version", "target", "source"],
)
def test_an_existing_file_that_cannot_be_merged_is_refused(merge, existing, cause):
    with pytest.raises(DragomanError, match=f"{cause}.*name another output"):
        merge(document("1.2", unit("1.2", 1, "a b")), existing)


def test_the_limits_on_nodes_and_sources(through, monkeypatch):
    content = document("1.2", unit("1.2", 1, 'a <x id="1"/>'), unit("1.2", 2, "b"))
    for limit, size in (("formats.xml.MAX_NODES", 15), ("documents.xliff.checks.MAX_SOURCES_AND_CODES", 3)):
        monkeypatch.setattr(f"dragoman.{limit}", size - 1)
        with pytest.raises(DragomanError, match=f"limit of {size - 1} "):
            through("a.xlf", content)
        monkeypatch.setattr(f"dragoman.{limit}", size)
        assert len(targets(through("a.xlf", content))) == 2
    with pytest.raises(DragomanError, match="entity &many; holds markup"):
        through("a.xlf", '<!DOCTYPE xliff [<!ENTITY many "<a/>">]>' + content)
