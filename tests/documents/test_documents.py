"""Documents: their text is translated, and nothing else changes."""

import html.parser
import io
import json
import random
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import docx
import pytest
from lxml import etree
from markdown_it import MarkdownIt
from toy import Mirror, Rewriting
from translate.storage import pypo

from dragoman import DragomanError, Translation
from dragoman.documents.inline import translate_passages
from dragoman.documents.passages import Mark, MarkKind, Passage
from dragoman.formats.office import archive as office_archive

RUSSIAN = "nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2);"


def xliff(source, target="", version="1.2"):
    if version == "2.0":
        unit = f'<file id="f"><unit id="1"><segment><source>{source}</source>{target}</segment></unit></file>'
        return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">{unit}</xliff>'
    unit = f'<trans-unit id="1"><source>{source}</source>{target}</trans-unit>'
    unit = f'<file source-language="en"><body>{unit}</body></file>'
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">{unit}</xliff>'


def target_of(text):
    return re.search("<target[^>]*>(.*)</target>", text, re.DOTALL)[1]


def catalogue(body, plural_forms=RUSSIAN, charset="UTF-8"):
    header = f"Content-Type: text/plain; charset={charset}", f"Plural-Forms: {plural_forms}"
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{line}\\n"\n' for line in header) + f"\n{body}"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.html", "<p>The old\n\t\tbridge is closed.</p>", "<p>CLOSED IS BRIDGE OLD THE.</p>"),
        ("a.HTM", "Press the <b>red</b> button.", "BUTTON <b>RED</b> THE PRESS."),
        (
            "a.html",
            "<P CLASS=x> <i>One <b>two</b></i> three. <P>Next\r\n",
            "<P CLASS=x> THREE <i><b>TWO</b> ONE</i>. <P>NEXT\r\n",
        ),
        ("a.html", "Run <code>ls <b>-l</b></code> now<!-- c -->.", "NOW <code>ls <b>-l</b></code> RUN<!-- c -->."),
        ("a.html", 'Ask <span translate="no">Old Bridge</span>', '<span translate="no">Old Bridge</span> ASK'),
        (
            "a.html",
            "<li translate=no>a b<li>c d<div class='notranslate'>e <i translate>f</i></div>",
            "<li translate=no>a b<li>D C<div class='notranslate'>e <i translate>F</i></div>",
        ),
        (
            "a.html",
            "<script>a<b && c</script><style>p {}</style><pre>a b</pre>&copy; 2<a",
            "<script>a<b && c</script><style>p {}</style><pre>a b</pre>2&lt;A ©",
        ),
        (
            "a.html",
            '<html lang=en><img alt=\'a "b"\' src="title=c"><hr>&nbsp;&#49;',
            '<html lang="de"><img alt="&quot;B&quot; A" src="title=c"><hr>&nbsp;&#49;',
        ),
        ("a.html", "one two<br>\nthree<br>Four five", "THREE TWO<br>ONE<br>FIVE FOUR"),
        ("a.md", "---\ntitle: a b\n---\n# Big *red* car #\n", "---\ntitle: B A\n---\n# CAR *RED* BIG #\n"),
        ("a.md", "> - See [the `x` page](a_b.md 'T')\r\n>   now.\r\n", "> - NOW [PAGE `x` THE](a_b.md 'T') SEE.\r\n"),
        (
            "a.md",
            "Read [this] <http://a.b/c_d>\n\n[this]: /x\n\n```\na b\n```\n\n    c d\n",
            "<http://a.b/c_d> [THIS][this] READ\n\n[this]: /x\n\n```\na b\n```\n\n    c d\n",
        ),
        ("a.md", "| a b | a b |\n|-|-|\n| c \\| d | `e` |\n", "| B A | B A |\n|-|-|\n| D \\| C | `e` |\n"),
        (
            "a.md",
            "- [x] go https://a.b/_c_ ![i](j.png)\n\n<div>a b</div>\n",
            "- [x] ![I](j.png) https://a.b/_c_ GO\n\n<div>B A</div>\n",
        ),
        ("a.md", "> a b  \n> c <kbd>Alt key</kbd>\n", "> B A  \n> <kbd>Alt key</kbd> C\n"),
        (
            "a.srt",
            "7\r\n00:00:01,000 --> 00:00:02,500 X1:2\r\nThe old bridge\r\nis <i>closed</i>.\r\n\r\n",
            "7\r\n00:00:01,000 --> 00:00:02,500 X1:2\r\n<i>CLOSED</i> IS BRIDGE\r\nOLD THE.\r\n\r\n",
        ),
        (
            "a.srt",
            "1\n0:0:1,0 --> 0:0:2,0\n{\\an8}- Go home\n- Not yet\n2\n0:0:3,0 --> 0:0:4,0\n\n",
            "1\n0:0:1,0 --> 0:0:2,0\n{\\an8}- HOME GO\n- YET NOT\n2\n0:0:3,0 --> 0:0:4,0\n\n",
        ),
        (
            "a.srt",
            "1\n0:0:1,0 --> 0:0:2,0\nOne two\n\n2\n0:0:3,0 --> 0:0:4,0\nthree four.\n",
            "1\n0:0:1,0 --> 0:0:2,0\nFOUR THREE\n\n2\n0:0:3,0 --> 0:0:4,0\nTWO ONE.\n",
        ),
        ("a.srt", "1\r0:0:1,0 --> 0:0:2,0\rGo home.\r\r", "1\r0:0:1,0 --> 0:0:2,0\rHOME GO.\r\r"),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE a b\n\nid c\n00:01.000 --> 00:02.000 line:0\n<v Ann>a &lt; b\n",
            "WEBVTT\n\nNOTE a b\n\nid c\n00:01.000 --> 00:02.000 line:0\n<v Ann>B &lt; A\n",
        ),
        (
            "a.json",
            '\ufeff{"a b":  ["c \\"d\\"", 1], "@a": {"x": "y z"}, "k": "<b>e</b> f\\n"}',
            '\ufeff{"a b":  ["\\"D\\" C", 1], "@a": {"x": "y z"}, "k": "F <b>E</b>\\n"}',
        ),
        (
            "a.json",
            '{"a": {"message": "b c", "description": "d e"}}',
            '{"a": {"message": "C B", "description": "d e"}}',
        ),
        (
            "a.arb",
            '{"a": "{n, plural, one {# box} other {{n} big boxes}}"}',
            '{"a": "{n, plural, one {BOX #} other {BOXES BIG {n}}}"}',
        ),
    ],
)
def test_whole_sentences_are_translated_and_the_rest_stays(through, name, text, expected):
    assert through(name, text) == expected
    assert through(name, text, Rewriting(str)) == text.replace("lang=en", 'lang="de"')


@pytest.mark.parametrize(
    ("version", "source", "expected"),
    [
        ("1.2", 'Press the <g id="1">red</g> button.', 'BUTTON <g id="1">RED</g> THE PRESS.'),
        (
            "1.2",
            '<bpt id="1">&lt;b&gt;</bpt>A b<ept id="1">&lt;/b&gt;</ept> <x id="2"/>',
            '<x id="2"/> <bpt id="1">&lt;b&gt;</bpt>B A<ept id="1">&lt;/b&gt;</ept>',
        ),
        ("1.2", 'See <mrk mtype="protected">Old Town</mrk>', '<mrk mtype="protected">Old Town</mrk> SEE'),
        (
            "2.0",
            '<pc id="1">a</pc> <sc id="2"/>b<ec startRef="2"/> <ph id="3"/>',
            '<ph id="3"/> <sc id="2"/>B<ec startRef="2"/> <pc id="1">A</pc>',
        ),
    ],
)
def test_xliff_gets_targets_that_are_marked_for_review(through, version, source, expected):
    written = through("a.xlf", xliff(source, version=version))
    assert target_of(written) == expected and f"<source>{source}</source>" in written
    assert "needs-review" in written and re.search('(target-language|trgLang)="de"', written)
    assert through("b.xlf", written) == written


def test_xliff_keeps_translations_and_segments(through):
    for kept in (xliff("a b", "<target>mine</target>"), xliff("a b").replace('id="1"', 'id="1" translate="no"')):
        assert through("a.xlf", kept) == kept
    assert target_of(through("a.xlf", xliff("a b", '<target state="new">a b</target>'))) == "B A"
    segments = '<mrk mtype="seg" mid="1">a b</mrk> <mrk mtype="seg" mid="2">c d</mrk>'
    written = through("a.xlf", xliff("a b c d", f"<seg-source>{segments}</seg-source>"))
    assert target_of(written) == segments.replace("a b", "B A").replace("c d", "D C")


def test_a_catalogue_gets_every_plural_form_and_keeps_its_translations(any_translator, through, tmp_path):
    kept = '# mine\n#, fuzzy\nmsgid "Yes"\nmsgstr ""\n"Doch"\n\n#~ msgid "Old"\n#~ msgstr ""\n'
    body = '#, c-format\nmsgid "%d bags"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\nmsgstr[2] ""\n\n'
    body += 'msgctxt "door"\nmsgid "\\nOpen the door.\\nGood night.\\n"\nmsgstr ""\n\n'
    written = through("a.po", catalogue(body + kept), any_translator)
    _, plural, lines, *_ = pypo.pofile.parsestring(written.encode()).units
    assert [form.count("%d") for form in plural.target.strings] == [1, 1, 1] and plural.isfuzzy() and lines.isfuzzy()
    assert ["Taschen" in form for form in plural.target.strings] == [True, False, False]
    assert lines.target == "\nOffen das Tür.\nGut Nacht.\n" and written.endswith(kept)
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext's msgfmt for the last check")
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "a.mo", tmp_path / "out"], check=True)


def test_a_template_gets_the_plural_forms_of_the_target_language(through):
    translator = Mirror()
    translator.target = "ru"
    body = 'msgid "One box"\nmsgid_plural "%d boxes"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    template = catalogue(body, "nplurals=INTEGER; plural=EXPRESSION;", "CHARSET")
    store = pypo.pofile.parsestring(through("a.pot", template, translator).encode())
    assert store.units[1].target.strings == ["BOXES %d"] * 3
    assert (store.parseheader()["Language"], store.getheaderplural()[0]) == ("ru", "3")
    assert "UTF-8" in store.parseheader()["Content-Type"] and store.parseheader()["Content-Transfer-Encoding"] == "8bit"


def test_real_files_come_back_whole_from_an_identity_translator(shared, through):
    files = [path for path in shared("data/formats").rglob("*") if path.suffix in (".po", ".xlf", ".srt")]
    assert len(files) > 20
    for path in files:
        content = path.read_bytes()
        encoding = "utf-16" if "utf-16" in path.name else None
        identity = Rewriting(str)
        if path.suffix == ".po":
            identity.target = path.stem.rpartition("-")[2]
        elif declared := re.search(rb'(?:target-language|trgLang)="(.*?)"', content):
            identity.target = declared[1].decode()
        written = through(path.name, content, identity, encoding=encoding)
        if path.suffix == ".srt":
            assert written == (content.decode(encoding).encode() if encoding else content)
            cues = through(path.name, content, encoding=encoding).decode()
            assert re.findall(".*-->.*", cues) == re.findall(".*-->.*", written.decode()) and cues != written.decode()
        elif path.suffix == ".po":
            old_units = pypo.pofile.parsestring(content).units[1:]
            new_units = pypo.pofile.parsestring(written).units[1:]
            for old, new in zip(old_units, new_units, strict=True):
                is_filled = not old.istranslated() and new.isfuzzy() and new.source == old.source == new.target
                assert str(old) == str(new) or is_filled
        else:
            check_xliff(content, written)
            untranslated = etree.tostring(without_targets(content))
            check_xliff(untranslated, through(path.name, untranslated, identity))


def without_targets(content):
    root = etree.fromstring(content)
    for target in root.xpath("//*[local-name()='trans-unit' or local-name()='segment']/*[local-name()='target']"):
        target.getparent().remove(target)
    for note in root.xpath("//*[local-name()='note'][@from='dragoman' or @category='dragoman']"):
        notes = note.getparent()
        notes.remove(note)
        if len(notes) == 0:
            notes.getparent().remove(notes)
    return root


def check_xliff(before, after):
    """Check that an identity translation only added targets, each the same as its source."""

    def outline(element):
        marks = {"state", "subState", "trgLang", "target-language"}
        attributes = {name: value for name, value in element.attrib.items() if name not in marks}
        children = [(outline(child), (child.tail or "").strip()) for child in element]
        return element.tag, attributes, (element.text or "").strip(), children

    def target_contents(content):
        targets = etree.fromstring(content).iter("{*}target")
        return [outline(target)[2:] for target in targets if "".join(target.itertext()).strip()]

    assert outline(without_targets(before)) == outline(without_targets(after))
    contents_after = target_contents(after)
    assert all(content in contents_after for content in target_contents(before))
    machine_targets = etree.fromstring(after).xpath(
        "//*[@state-qualifier='leveraged-mt'] | //*[@subState='dragoman:needs-review']/*[local-name()='target']"
    )
    for target in machine_targets:
        assert outline(target)[2:] == outline(target.getprevious())[2:]


def test_any_markup_comes_back_once_and_well_nested_whatever_the_links():
    rng = random.Random(0)
    written = []

    def random_parts(depth):
        for _ in range(rng.randint(0, 4)):
            if depth and rng.random() < 0.4:
                key = object()
                yield Mark(MarkKind.OPEN, None, key)
                yield from random_parts(depth - 1)
                yield Mark(MarkKind.CLOSE, None, key)
            elif rng.random() < 0.3:
                yield Mark(rng.choice([MarkKind.WORD, MarkKind.POINT, MarkKind.WRAP, MarkKind.EDGE]), None)
            else:
                yield rng.choice(["red ", " car", "s", ", ", "\n", "東京", "{x1}"])

    def translate(texts, _):
        written.append(" ".join(rng.choices(["Wort", "Wort,", "(語)", "{x1}", "{xx1}"], k=rng.randint(1, 6))))
        translations = []
        for _ in texts:
            links = [(rng.randrange(6), rng.randrange(6)) for _ in range(rng.randrange(8))]
            translations.append(Translation(written[-1], 0, 0, alignment=links))
        return translations

    for _ in range(1500):
        written.clear()
        passage = Passage(random_parts(3))
        translate_passages([passage], translate)
        marks = [part for part in passage.parts if isinstance(part, Mark)]
        assert sorted(map(id, marks)) == sorted(id(part) for part in passage.original if isinstance(part, Mark))
        open_keys = []
        for mark in marks:
            if mark.kind is MarkKind.OPEN:
                open_keys.append(mark.key)
            elif mark.kind is MarkKind.CLOSE:
                assert open_keys.pop() is mark.key
        if len(written) == 1 and not any(mark.kind is MarkKind.EDGE for mark in marks):
            text = "".join(part for part in passage.parts if isinstance(part, str))
            assert text.count("Wort") == written[0].count("Wort")


def test_a_model_puts_tags_around_the_corresponding_words(any_translator, through):
    page = "<p>The <b>red car</b> is <a href='x'>open</a>. <i>Yes</i>, pay <code>a b</code> euros!</p>"
    expected = "<p>Das <b>rot Auto</b> ist <a href='x'>offen</a>. <i>Ja</i>, zahl <code>a b</code> Euro!</p>"
    assert through("a.html", page, any_translator) == expected


@pytest.mark.parametrize(
    "text", ['<script>x</script> & "q" ]]> -->', "# *a* [b](c) `d` _e_ \\ &amp;", "1. <!-- x", "- a | b", "> ~~a~~"]
)
def test_what_a_model_writes_stays_text(through, text):
    def read_html(page):
        events = []
        parser = html.parser.HTMLParser()
        parser.handle_data = events.append
        parser.handle_starttag = lambda name, attributes: events.append((name, attributes))
        parser.feed(page)
        return events

    translator = Rewriting(lambda _: text)
    assert read_html(through("a.html", "<p title=a>b</p>", translator)) == [("p", [("title", text)]), text]
    rendered = MarkdownIt().enable("strikethrough").render(through("a.md", "a", translator))
    assert read_html(rendered.strip()) == [("p", []), text]
    assert etree.fromstring(through("a.xlf", xliff("a"), translator)).find(".//{*}target").text == text
    assert json.loads(through("a.json", '["a"]', translator)) == [text]
    written_po = through("a.po", catalogue('msgid "a"\nmsgstr ""\n'), translator)
    assert pypo.pofile.parsestring(written_po.encode()).units[1].target == text
    assert through("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\na\n", translator).count("-->") == 1
    document = docx.Document()
    document.add_paragraph("a")
    assert docx.Document(io.BytesIO(through("a.docx", saved(document), translator))).paragraphs[0].text == text


def saved(document):
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def test_a_word_document_keeps_its_looks_and_its_parts(through):
    document = docx.Document()
    paragraph = document.add_paragraph("Pre", style="Quote")
    paragraph.add_run("ss the ")
    paragraph.add_run("red").bold = True
    paragraph.add_run(" button.\tGo ")
    link = docx.oxml.OxmlElement("w:hyperlink")
    paragraph._p.append(link)
    link.append(paragraph.add_run("right here")._r)
    document.add_table(1, 1).cell(0, 0).text = "a cell"
    document.sections[0].header.paragraphs[0].text = "a header"
    original = saved(document)
    content = through("a.docx", original)
    written = docx.Document(io.BytesIO(content))
    paragraph = written.paragraphs[0]
    assert paragraph.text == "BUTTON RED THE PRESS.\tHERE RIGHT GO" and paragraph.style.name == "Quote"
    assert [run.text for run in paragraph.runs if run.bold] == ["RED"] and paragraph.hyperlinks[0].text == "HERE RIGHT"
    assert (written.tables[0].cell(0, 0).text, written.sections[0].header.paragraphs[0].text) == ("CELL A", "HEADER A")
    old = zipfile.ZipFile(io.BytesIO(original))
    new = zipfile.ZipFile(io.BytesIO(content))
    changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["word/document.xml", "word/styles.xml", "word/header1.xml"]


def test_entities_and_bombs_are_refused(through, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("hidden")
    laughs = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    for entities in (f'<!ENTITY e9 SYSTEM "{(tmp_path / "secret").as_uri()}">', f'<!ENTITY e0 "ha">{laughs}'):
        with pytest.raises(DragomanError, match="not XML that can be read"):
            through("a.xlf", f"<!DOCTYPE xliff [{entities}]>{xliff('&e9;')}")
    monkeypatch.setattr(office_archive, "MAX_UNPACKED_SIZE", 2**20)
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/media/a.png", bytes(2**21))
    with pytest.raises(DragomanError, match="unpacks to more than the limit"):
        through("a.docx", bomb.getvalue())
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("suffix", ["po", "xlf", "html", "md", "srt", "json", "docx", "pdf"])
def test_a_file_that_is_not_what_it_claims_is_named(through, suffix):
    with pytest.raises(DragomanError, match=f"a.{suffix}"):
        through(f"a.{suffix}", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


def test_a_page_keeps_its_encoding(through):
    page = "<meta charset=cp1252><p>é</p>"
    translator = Rewriting(lambda text: f"{text} ü я")
    assert through("a.html", page.encode("cp1252"), translator, encoding="cp1252").endswith(b"<p>\xe9 \xfc &#1103;</p>")
    assert through("a.html", page.replace("é", "e"), translator).endswith("<p>e &#252; &#1103;</p>")


def test_a_folder_is_mirrored_and_the_input_is_overwritten_only_when_asked(cli, phrase_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "a.md": "Red car\n",
        "deep/b.pot": 'msgid "Yes"\nmsgstr ""\n',
        "c.txt": "Yes\n\nStop\n",
        "d.png": "",
        "e.json": "{",
    }
    for name, text in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text(text)
    for _ in range(2):
        outcome = cli("translate", phrase_model, "in", "-o", "in/de")
        assert outcome.status == 2 and "e.json, line 1: not JSON" in outcome.err and "1 of the 4 files" in outcome.err
    assert Path("in/de/a.md").read_text() == "Rot Auto\n" and Path("in/de/c.txt").read_text() == "Ja\n\nHalt\n"
    assert 'msgstr "Ja"' in Path("in/de/deep/b.po").read_text()
    Path("link.md").symlink_to("in/a.md")
    for source, output in (("in", "in"), ("in/a.md", "in"), ("in/a.md", "link.md")):
        assert "is the input as well" in cli("translate", phrase_model, source, "-o", output).err
    assert Path("in/a.md").read_text() == files["a.md"]
    assert cli("translate", phrase_model, "in/a.md").out == "Rot Auto\n"
    assert cli("translate", phrase_model, "in/e.json", "--plain").out == "{\n"
    assert cli("translate", phrase_model, "in/a.md", "--in-place").status == 0
    assert Path("in/a.md").read_text() == "Rot Auto\n"
