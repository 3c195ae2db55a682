"""Documents that are translated with a memory: context, tags, and the marks that tell a reviewer what is what."""

import gzip
import html
import re

import pytest
from lxml import etree
from toy import Mirror, remembering

import dragoman
from dragoman.core.corpus import Context, Unit
from dragoman.data.documents import read_corpora_or_documents
from dragoman.formats.languages import Direction
from dragoman.formats.po import PoFile

HEADER = 'msgid ""\nmsgstr "Language: {}\\nContent-Type: text/plain; charset=UTF-8\\n"\n\n'
XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en" target-language="de" original="a" datatype="plaintext"><body>{}</body></file></xliff>"""
XLIFF_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de">
<file id="f">{}</file></xliff>"""


def memory_of(path, target="de"):
    (corpus,) = read_corpora_or_documents([path], Direction("en", target), None)
    return remembering(*corpus.units(), target=target)


def write_tmx(path, pairs):
    """Write pairs of XML fragments, with `bpt` and `ept` for their tags."""

    def segment(fragment):
        open_ids = []

        def code(tag):
            if tag[1]:
                return f'<ept i="{open_ids.pop()}">{html.escape(tag[0])}</ept>'
            open_ids.append(tag.start() + 1)
            return f'<bpt i="{open_ids[-1]}">{html.escape(tag[0])}</bpt>'

        return re.sub(r"<(/?)[^>]*>", code, fragment)

    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
    units = (unit.format(*map(segment, pair)) for pair in pairs)
    path.write_text(f'<tmx version="1.4"><header srclang="en"/><body>{"".join(units)}</body></tmx>', "utf-8")
    return path


def as_page(fragments):
    return "".join(f"<p>{fragment}</p>\n" for fragment in fragments)


def test_stored_tags_come_back_where_the_translator_set_them(through, tmp_path):
    pairs = [
        ("<b>One</b> and <i>two <b>more</b></i>", "<i><b>Weitere</b> zwei</i> und <b>eins</b>"),
        ("Press <kbd>Ctrl</kbd> &amp; wait", "<kbd>Strg</kbd> drücken &lt;und&gt; warten"),
        ("<code>=SUM(<b>A</b>)</code>", "<code>=SUMME(<b>A</b>)</code>"),
        ("<a>Home</a>, <a>About</a>", "<a>Über</a> oder <a>Start</a>"),
        ("Go <b>on</b>", "Geh <b>weiter</b>"),
        ("<b>Go</b> on", "<b>Los</b> jetzt"),
    ]
    translator = memory_of(write_tmx(tmp_path / "memory.tmx", pairs))
    sources, targets = map(as_page, zip(*pairs, strict=True))
    assert through("a.html", sources, translator) == targets
    assert through("a.html", '<a href="new">Go</a> on', translator) == '<a href="new">Los</a> jetzt'
    assert through("a.md", "Go **on**\n", translator) == "Geh **weiter**\n"
    untouched = '<p><code translate="no">=SUM(<b>A</b>)</code></p>'
    assert through("a.html", untouched, translator) == untouched and translator.inner.asked == []


def test_every_reference_of_a_real_manual_comes_back_with_its_tags(through, tmp_path, shared):
    sides = [
        gzip.decompress(shared(f"data/libreoffice-en-de/tagged/test.{side}.gz").read_bytes()) for side in ("en", "de")
    ]
    sources, targets = (side.decode().split("\n")[:-1] for side in sides)
    translator = memory_of(write_tmx(tmp_path / "memory.tmx", zip(sources, targets, strict=True)))
    assert through("a.html", as_page(sources), translator).split("\n") == as_page(targets).split("\n")


def test_a_catalogue_gets_whole_messages_by_their_context_and_says_where_each_came_from(through, tmp_path):
    stored = {
        'msgctxt "verb"\nmsgid "Open"': "Öffnen",
        'msgctxt "state"\nmsgid "Open"': "Offen",
        'msgid "<header>"': "<Kopfzeile>",
        'msgid "It is taken.\\nPick another."': "Vergeben! Wählen Sie\\neinen anderen.",
        '#, c-format\nmsgid "%s in %s"': "In %2$s ist %1$s",
        'msgid "Page 3"': "Seite 3",
        'msgid "The secret plan is ready"': "Der Geheimplan steht",
        'msgid "Save %s"': "Speichern",
    }
    (tmp_path / "old.po").write_text(
        HEADER.format("de") + "".join(f'{source}\nmsgstr "{target}"\n\n' for source, target in stored.items()), "utf-8"
    )
    new = [
        *list(stored)[:5],
        'msgctxt "door"\nmsgid "Open"',
        'msgid "Page 7"',
        'msgid "The old plan is ready"',
        '#, c-format\nmsgid "Save %s"',
    ]
    output = through("new.pot", "".join(f'{source}\nmsgstr ""\n\n' for source in new), memory_of(tmp_path / "old.po"))
    _, *entries = PoFile(output.encode(), "output")
    assert [entry.translations[0] for entry in entries[:5]] == [
        text.replace("\\n", "\n") for text in list(stored.values())[:5]
    ]
    assert [entry.is_fuzzy for entry in entries] == [False] * 5 + [True] * 4
    assert {entry.note for entry in entries[:5]} == {"dragoman: memory 100%, confidence 100"}
    assert "another context" in entries[5].note and "%s" in entries[8].translations[0]
    assert entries[6].translations == ["Seite 7"] and entries[6].note.startswith("dragoman: near match 50%")
    assert entries[7].note.startswith("dragoman: machine translation, near match 80%, confidence")
    assert "secret" not in output and "Geheim" not in output


def test_plural_forms_that_share_a_source_each_get_their_own(through, tmp_path):
    message = '#, c-format\nmsgid "%d file"\nmsgid_plural "%d files"\n'
    forms = ["%d файл", "%d файла", "%d файлов"]
    rule = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;"
    old = (
        HEADER.format(f"ru\\nPlural-Forms: {rule}")
        + message
        + "".join(f'msgstr[{form}] "{text}"\n' for form, text in enumerate(forms))
    )
    (tmp_path / "old.po").write_text(old, "utf-8")
    output = through("new.pot", f'{message}msgstr[0] ""\nmsgstr[1] ""\n', memory_of(tmp_path / "old.po", "ru"))
    _, entry = PoFile(output.encode(), "output")
    assert entry.translations == forms and not entry.is_fuzzy


@pytest.mark.parametrize(
    ("file", "unit", "attribute", "expected"),
    [
        (
            XLIFF_1,
            '<trans-unit id="{0}" resname="{0}"><source>{1}</source></trans-unit>',
            "state-qualifier",
            "exact-match fuzzy-match leveraged-mt",
        ),
        (
            XLIFF_2,
            '<unit id="{0}" name="{0}"><segment><source>{1}</source></segment></unit>',
            "subState",
            "dragoman:exact-match dragoman:fuzzy-match-needs-review dragoman:needs-review",
        ),
    ],
)
def test_xliff_says_what_is_what_and_only_the_exact_match_is_a_corpus(
    through, tmp_path, file, unit, attribute, expected
):
    translator = remembering(
        Unit("Open", "Offen", Context("a")), Unit("Open", "Öffnen", Context("z")), ("Page 3", "Seite 3")
    )
    units = "".join(map(unit.format, "abc", ["Open", "Page 4", "Something else"]))
    output = through("a.xlf", file.format(units), translator)
    root = etree.fromstring(output.encode())
    assert root.xpath(f"//@{attribute}") == expected.split()
    assert [note.text.split(",")[0] for note in root.iter("{*}note")] == [
        "dragoman: memory 100%",
        "dragoman: near match 50%",
        "dragoman: machine translation",
    ]
    (tmp_path / "b.xlf").write_text(output, "utf-8")
    assert list(read_corpora_or_documents([tmp_path / "b.xlf"], Direction("en", "de"), None)[0].pairs) == [
        ("Open", "Offen")
    ]


def test_our_xliff_becomes_a_corpus_once_an_editor_has_changed_its_state(through, tmp_path):
    output = through("a.xlf", XLIFF_1.format('<trans-unit id="a"><source>Red car</source></trans-unit>'), Mirror())
    (tmp_path / "b.xlf").write_text(
        output.replace("needs-review-translation", "translated").replace("CAR RED", "Rotes Auto")
    )
    assert list(read_corpora_or_documents([tmp_path / "b.xlf"], Direction("en", "de"), None)[0].pairs) == [
        ("Red car", "Rotes Auto")
    ]


def test_a_document_whose_source_changed_a_little_keeps_the_rest(through, tmp_path):
    pairs = [
        ("The menu in 2020", "Das Menü im Jahr 2020"),
        ("Open", "Öffnen"),
        (
            "Click it to load file 7. It takes 10 seconds. Then read page 12.",
            "Klicken Sie für Datei 7 darauf. Das dauert 10 Sekunden. Lesen Sie dann Seite 12.",
        ),
        ("Open", "Offen"),
        ("The state of door 5.", "Der Zustand von Tür 5."),
    ]
    old, translated = map(as_page, zip(*pairs, strict=True))
    (tmp_path / "en.html").write_text(old)
    (tmp_path / "de.html").write_text(translated, "utf-8")
    dragoman.pairs(tmp_path / "en.html", tmp_path / "de.html", source="en", target="de", output=tmp_path / "old.tmx")
    output = through("new.html", old.replace("It takes 10 seconds", "Be calm"), memory_of(tmp_path / "old.tmx"))
    assert output == translated.replace("Das dauert 10 Sekunden", "CALM BE")


def test_the_key_of_a_json_message_chooses_its_translation(through, tmp_path):
    source = '{"menu": {"open": "Open"}, "door": ["Open"]}'
    (tmp_path / "en.json").write_text(source)
    (tmp_path / "de.json").write_text('{"door": ["Offen"], "menu": {"open": "Öffnen"}}', "utf-8")
    translator = memory_of((tmp_path / "en.json", tmp_path / "de.json"))
    assert through("new.json", source, translator) == '{"menu": {"open": "Öffnen"}, "door": ["Offen"]}'
