"""`dragoman check`: faults that must be found, and the liberties of translators that must not count as faults."""

import json
from pathlib import Path

import pytest

import dragoman
from dragoman.checks.segments import find_lost_literals

PO = """msgid ""
msgstr "Language: de\\n"

msgid "Delete %s?"
msgstr "Löschen?"

#, fuzzy
msgid "Open the file."
msgstr "Öffnen Sie das Dokument."

msgid "Nothing here"
msgstr ""

msgid "Close the window"
msgstr "Close the window"

msgid "Save the changes before you leave the program."
msgstr "Speichern Sie die"

msgid "One file"
msgid_plural "%d files"
msgstr[0] "Eine Datei"
msgstr[1] "%d Dateien"

msgid "PDF"
msgstr "PDF"

#~ msgid "Gone %s"
#~ msgstr "Weg"
"""


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("%s of %d", "%s von", "placeholder missing: %d"),
        ("Hi {name}", "Hallo {name} {name}", "placeholder doubled: {name}"),
        ("Hi {name}", "Hallo {Name}", "placeholder altered: {name} became {Name}"),
        ("Use %PRODUCTNAME", "Nutze %PRODUKTNAME", "placeholder altered: %PRODUCTNAME became %PRODUKTNAME"),
        ("<b>a</b> b", "<b>a b", "tag missing: </b>"),
        ("<b>a</b> b", "</b>a<b> b", "tags out of order"),
        ('<a href="x">a</a>', '<a href="y">a</a>', 'tag altered: <a href="x"> became <a href="y">'),
        ("Take 15 mg", "Nimm 150 mg", "number changed: 15 became 150"),
        ("Take 2.5 mg", "Nimm 25 mg", "number changed: 2.5 became 25"),
        ("Since 1999", "Seit langem", "number missing: 1999"),
        ("{n, plural, one {# of {a}} other {# of {a}}}", "{n, plural, other {# von}}", "placeholder missing: {a}"),
        ("%s of %s", "%2$s hat %1$s", None),
        ("100% safe, 50%", "100%ige Sicherheit, 50 %", None),
        ("1,200.50 on 2020-03-04", "1.200,50 am 4.3.2020", None),
        ("10000 of 3", "10\u202f000 von drei", None),
        ("At 3 pm, 12 of them", "Um 15 Uhr, ١٢ davon", None),
        ('<file name> <img alt="a"/>', '<Dateiname> <img alt="b" />', None),
        ("{n, plural, one {file} other {files}}", "{n, plural, one {файл} few {файла} other {файлов}}", None),
    ],
)
def test_placeholders_tags_and_numbers(source, target, message):
    assert [fault.message for fault in find_lost_literals(source, target)] == [message] * bool(message)


def test_the_command_names_each_line_and_ends_with_status_1(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "de.po").write_text(PO, "utf-8")
    (tmp_path / "terms.csv").write_text("en,de\nfile,Datei\n")
    Path("unnamed.po").write_text('msgid "Yes"\nmsgstr "Ja"\n')
    assert "does not name its languages" in cli("check", "unnamed.po", "--glossary", "terms.csv").err
    Path("unnamed.po").unlink()
    outcome = cli("check", "de.po", "--glossary", "terms.csv")
    assert outcome.status == 1 and outcome.out.splitlines()[:2] == [
        "de.po:4: placeholder missing: %s",
        "de.po:8: term missing: file should be Datei",
    ]
    found = [(fault["line"], fault["kind"]) for fault in json.loads(cli("check", ".", "--json").out)]
    assert found == [(4, "placeholder"), (11, "untranslated"), (14, "untranslated"), (17, "omission")]
    (tmp_path / "good.tsv").write_text("en\tde\nRed car\tRotes Auto\n")
    assert (cli("check", "good.tsv").status, cli("check", "missing.po").status) == (0, 2)


def test_codes_and_consistency_are_checked_in_xliff_and_tmx(tmp_path):
    units = [
        ('<g id="1">Red</g> car <x id="2"/>', 'Rotes Auto <x id="2"/>'),
        ("Blue car", "Blaues Auto"),
        ("Blue car", "Blauer Wagen"),
    ]
    body = "".join(
        f'<trans-unit id="{n}"><source>{source}</source><target>{target}</target></trans-unit>\n'
        for n, (source, target) in enumerate(units)
    )
    (tmp_path / "a.xlf").write_text(
        f'<xliff version="1.2"><file source-language="en" target-language="de"><body>\n{body}</body></file></xliff>'
    )
    variants = {"en": 'Hi <ph x="1"/>, friend', "de": 'Hallo <ph x="1"/>, Freund', "fr": "Salut, mon ami"}
    unit = "".join(f'<tuv xml:lang="{language}"><seg>{text}</seg></tuv>' for language, text in variants.items())
    (tmp_path / "b.tmx").write_text(f'<tmx version="1.4"><header srclang="en"/><body><tu>{unit}</tu></body></tmx>')
    assert [(finding.line, finding.message) for finding in dragoman.check(tmp_path)] == [
        (2, "tag missing: <1> </1>"),
        (4, "inconsistent with line 3, which has the same source"),
        (1, "placeholder missing: {x1}"),
    ]
    assert dragoman.check(tmp_path / "b.tmx", target="de") == []


@pytest.mark.parametrize(
    ("source", "target", "kinds"),
    [
        ("Use this method with other methods.", "Nutzen Sie diese Methode mit anderen Methoden.", []),
        ("Use this method with other methods.", "Nutzen Sie diese Methode mit anderen Verfahren.", ["term"]),
        (
            "Call the method, and see what the method does.",
            "Rufen Sie die Methode auf, und sehen Sie, was sie tut.",
            [],
        ),
        ("Opens the dialog for the path.", "den Dialog für den Pfad.", ["omission"]),
        ("_Execute", "_Execute", ["untranslated"]),
        ("max_size", "max_size", []),
        ("Give a <file> to read", "Geben Sie eine <Datei> an", []),
        ("Give a <file> to read", "Geben Sie eine zum Lesen an", ["tag"]),
        ("One long\nline of text\n", "Eine lange\nZeile\nmit Text\n", []),
        ("One long\nline of text\n", "Eine lange\nZeile mit Text", ["newlines"]),
    ],
)
def test_terms_omissions_copies_and_line_breaks(tmp_path, source, target, kinds):
    (tmp_path / "terms.csv").write_text("en,de\nmethod,Methode\n")
    (tmp_path / "de.po").write_text(
        f"msgid {json.dumps(source)}\nmsgstr {json.dumps(target, ensure_ascii=False)}\n", "utf-8"
    )
    findings = dragoman.check(tmp_path / "de.po", glossary=tmp_path / "terms.csv", target="de")
    assert [finding.kind for finding in findings] == kinds
