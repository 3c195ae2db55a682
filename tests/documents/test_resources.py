"""The resource files of apps, as documents and as corpora, read back by parsers that are not ours."""

import json
import plistlib
import re
from contextlib import suppress

import pytest
import yaml
from fluent.syntax import FluentParser, ast
from lxml import etree
from toy import Mirror, run_cli
from translate.storage import properties

import dragoman
from dragoman import DragomanError
from dragoman.data.documents import read_corpora_or_documents
from dragoman.formats.languages import Direction

STRINGSDICT = {
    "files": {
        "NSStringLocalizedFormatKey": "%#@n@",
        "n": {
            "NSStringFormatSpecTypeKey": "NSStringPluralRuleType",
            "NSStringFormatValueTypeKey": "d",
            "one": "%d file",
            "other": "%d files",
        },
    }
}
XCSTRINGS = {
    "sourceLanguage": "en",
    "strings": {
        "red car": {},
        "Brand": {"shouldTranslate": False},
        "files": {
            "localizations": {
                "en": {
                    "variations": {
                        "plural": {
                            "one": {"stringUnit": {"state": "translated", "value": "%lld file"}},
                            "other": {"stringUnit": {"state": "translated", "value": "%lld files"}},
                        }
                    }
                }
            }
        },
    },
    "version": "1.0",
}
FILES = {
    "strings.xml": """<?xml version="1.0" encoding="utf-8"?>
<resources>
    <!-- a note -->
    <string name="car">red car</string>
    <string name="door">it\\'s <b>open</b> &amp; %1$s</string>
    <string name="brand" translatable="false">Big Brand</string>
    <string name="alias">@string/car</string>
    <string-array name="days">
        <item>good day</item>
        <item>good night</item>
    </string-array>
    <plurals name="files">
        <item quantity="one">%d file</item>
        <item quantity="other">%d files</item>
    </plurals>
</resources>
""",
    "app.strings": '/* a note */\n"car" = "red car";\n"door" = "say \\"open\\" %@";\n',
    "app.stringsdict": plistlib.dumps(STRINGSDICT, sort_keys=False).decode(),
    "app.properties": "# a note\ncar = red car\ndoor: it''s open \\\n    at {0}\n",
    "app.resx": """<?xml version="1.0" encoding="utf-8"?>
<root>
  <!-- a note -->
  <data name="car" xml:space="preserve">
    <value>red car</value>
  </data>
  <data name="size" type="System.Drawing.Size, System.Drawing">
    <value>big, small</value>
  </data>
</root>
""",
    "en.yml": """en:
  # a note
  car: red car
  limit: 5
  shop:
    door: "open: %{name}"
    files:
      one: one file
      other: "%{count} files"
""",
    "app.ftl": """# a note
car = red car
door = open { $name }
    .title = good day
files =
    { $count ->
        [one] one file
       *[other] { $count } files
    }
""",
    "app.ts": """<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1" sourcelanguage="en">
<context>
    <name>Shop</name>
    <message>
        <source>red car</source>
        <translation type="unfinished"></translation>
    </message>
    <message numerus="yes">
        <source>%n files</source>
        <translation type="unfinished">
            <numerusform></numerusform>
        </translation>
    </message>
</context>
</TS>
""",
    "app.xcstrings": json.dumps(XCSTRINGS, indent=2),
}
MONOLINGUAL = ["strings.xml", "app.strings", "app.properties", "app.resx", "en.yml", "app.ftl"]
POLISH = ["one", "few", "many", "other"]


def translate(folder, name, content=None, target="pl"):
    """Translate one of the files into the file beside it, and return that and the texts that were asked for."""
    content = FILES[name] if content is None else content
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    mirror = Mirror()
    mirror.target = target
    dragoman.translate_file(mirror, folder / name, folder / f"out-{name}")
    return folder / f"out-{name}", mirror.asked


def pairs_of(*paths):
    (corpus,) = read_corpora_or_documents([paths if len(paths) > 1 else paths[0]], Direction("en", "pl"), None)
    return [unit[:2] for unit in corpus.units() if all(unit[:2])]


def test_android_keeps_markup_and_arrays_and_gets_the_targets_plurals(tmp_path):
    output, asked = translate(tmp_path, "strings.xml")
    root = etree.parse(output).getroot()
    assert root.findtext("string[@name='car']") == "CAR RED"
    assert root.findtext("string[@name='door']/b") == "OPEN"
    assert "IT\\'S" in output.read_text()
    assert [item.text for item in root.find("string-array")] == ["DAY GOOD", "NIGHT GOOD"]
    assert [item.get("quantity") for item in root.find("plurals")] == POLISH
    assert not any("Brand" in text or "@string" in text for text in asked)


def test_yaml_gets_the_targets_root_key_and_plurals(tmp_path):
    messages = yaml.safe_load(translate(tmp_path, "en.yml")[0].read_text())["pl"]
    assert (messages["car"], messages["limit"], messages["shop"]["door"]) == ("CAR RED", 5, "%{name} OPEN:")
    assert list(messages["shop"]["files"]) == POLISH


def test_apples_files_keep_escapes_and_get_the_targets_plurals(tmp_path):
    strings = properties.stringsutf8file.parsefile(str(translate(tmp_path, "app.strings")[0]))
    assert {unit.name: unit.source for unit in strings.units if unit.name} == {
        "car": "CAR RED",
        "door": '%@ "OPEN" SAY',
    }
    rule = plistlib.loads(translate(tmp_path, "app.stringsdict")[0].read_bytes())["files"]["n"]
    assert (list(rule)[2:], rule["one"], rule["many"]) == (POLISH, "FILE %d", "FILES %d")
    catalogue = json.loads(translate(tmp_path, "app.xcstrings")[0].read_text())["strings"]
    assert catalogue["red car"]["localizations"]["pl"]["stringUnit"] == {"state": "needs_review", "value": "CAR RED"}
    assert set(catalogue["files"]["localizations"]["pl"]["variations"]["plural"]) == set(POLISH)
    assert catalogue["Brand"] == {"shouldTranslate": False}


def test_java_and_dotnet_translate_only_text(tmp_path):
    java = properties.javautf8file.parsefile(str(translate(tmp_path, "app.properties")[0]))
    assert {unit.name: unit.source for unit in java.units if unit.name} == {
        "car": "CAR RED",
        "door": "{0} AT OPEN IT''S",
    }
    output, asked = translate(tmp_path, "app.resx")
    assert (etree.parse(output).findtext("data[@name='car']/value"), asked) == ("CAR RED", ["red car"])


def test_fluent_keeps_placeables_and_gets_the_targets_plurals(tmp_path):
    body = FluentParser().parse(translate(tmp_path, "app.ftl")[0].read_text()).body
    assert not any(isinstance(entry, ast.Junk) for entry in body)
    messages = {entry.id.name: entry for entry in body if isinstance(entry, ast.Message)}
    assert messages["door"].value.elements[0].expression.id.name == "name"
    assert messages["door"].attributes[0].value.elements[0].value == "DAY GOOD"
    variants = messages["files"].value.elements[0].expression.variants
    assert [(variant.key.name, variant.default) for variant in variants] == [(name, name == "other") for name in POLISH]


@pytest.mark.parametrize("form", ["<numerusform></numerusform>", ""])
def test_qt_gets_unfinished_drafts(tmp_path, form):
    content = FILES["app.ts"].replace("<numerusform></numerusform>", form)
    root = etree.parse(translate(tmp_path, "app.ts", content)[0]).getroot()
    single, plural = root.iter("translation")
    assert (root.get("language"), single.text, single.get("type")) == ("pl", "CAR RED", "unfinished")
    assert [form.text for form in plural] == ["FILES %n"] * 3


@pytest.mark.parametrize("name", FILES)
def test_a_second_run_changes_nothing_and_our_drafts_are_no_corpus(tmp_path, name):
    output, _ = translate(tmp_path, name)
    first = output.read_bytes()
    assert b"a note" in first or "a note" not in FILES[name]
    assert translate(tmp_path, name)[0].read_bytes() == first
    with suppress(DragomanError):  # which says that there are no pairs
        assert pairs_of(*([output] if name in ("app.ts", "app.xcstrings") else [tmp_path / name, output])) == []


@pytest.mark.parametrize("name", MONOLINGUAL)
def test_a_changed_source_is_translated_again_and_a_persons_edit_is_kept_and_learnt(tmp_path, name):
    output, _ = translate(tmp_path, name)
    _, asked = translate(tmp_path, name, FILES[name].replace("red car", "blue car"))
    assert (asked, "CAR BLUE" in output.read_text()) == (["blue car"], True)
    output.write_text(output.read_text().replace("CAR BLUE", "niebieskie auto"))
    assert pairs_of(tmp_path / name, output) == [("blue car", "niebieskie auto")]
    translate(tmp_path, name, FILES[name].replace("red car", "blue car"))
    assert "niebieskie auto" in output.read_text()


@pytest.mark.parametrize("name", ["strings.xml", "app.stringsdict", "en.yml", "app.ts", "app.xcstrings"])
def test_check_reads_drafts_and_lets_a_singular_spell_its_count_out(tmp_path, name):
    output, _ = translate(tmp_path, name)

    def lost_placeholders():
        files = {"files": output} if name in ("app.ts", "app.xcstrings") else {"pair": (tmp_path / name, output)}
        return [finding.file for finding in dragoman.check(**files) if finding.kind == "placeholder"]

    output.write_text(re.sub(r"FILE %\w+", "JEDEN PLIK", output.read_text()))
    assert lost_placeholders() == []
    output.write_text(re.sub(r"FILES %[\w{}]+", "PLIKI", output.read_text()))
    assert set(lost_placeholders()) == {output}


def test_two_resource_files_are_a_memory(phrase_model, tmp_path, capfd):
    files = {"en.yml": "en:\n  a: red car\n", "de.yml": "de:\n  a: Flitzer\n", "new.properties": "b = red car\n"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    source, target, new = (tmp_path / name for name in files)
    run_cli("translate", phrase_model, new, "--memory-pair", source, target)
    assert "b = Flitzer" in capfd.readouterr().out


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_gives_the_same_texts(tmp_path_factory, name, encoding):
    _, expected = translate(tmp_path_factory.mktemp("clean"), name)
    text = FILES[name].replace("\n", "\r\n")
    text = re.sub("(?i)utf-8", "utf-16", text) if encoding == "utf-16" else text
    try:
        assert translate(tmp_path_factory.mktemp("windows"), name, text.encode(encoding))[1] == expected
    except DragomanError as error:
        assert (encoding, "--encoding" in error.message) == ("utf-16", True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("strings.xml", "<resources><string name='a'>b</resources>"),
        ("strings.xml", "<project><a>b</a></project>"),
        ("en.yml", "en:\n  a: [b\n"),
        ("en.yml", "a: " + "[" * 5000),
        ("en.yml", "? a key alone"),
        ("app.ts", "<TS><context><message><source>a</source></message></context></TS>"),
        ("app.strings", '"a" = "b'),
        ("app.ftl", "a = { $b\n"),
        ("app.ts", "const a = 1;"),
        ("app.xcstrings", "[]"),
        ("app.xcstrings", '{"sourceLanguage": "en", "strings": {"a": {"localizations": 3}}}'),
    ],
)
def test_a_broken_file_is_refused_by_name(tmp_path, name, content):
    with pytest.raises(DragomanError, match=name):
        translate(tmp_path, name, content)
    assert not (tmp_path / f"out-{name}").exists()
