"""Every form of corpus gives the clean file's pairs, or a message that names the cause."""

import csv
import gettext
import gzip
import io
import struct

import pytest

from dragoman import DragomanError
from dragoman.formats import lines
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction
from dragoman.formats.xml import stream_records

PAIRS = [("The door, please.", "Die Tür, bitte."), ('Say "no"; now', 'Sag "nein"; jetzt'), ("Yes", "Ja")]


def read(path, source="en", target="de", encoding=None):
    corpora = read_corpora([path], Direction(source, target), encoding)
    return [pair for corpus in corpora for pair in corpus.pairs]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def table(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def tmx(source="en", target="de", encoding="UTF-8", prologue="", text="The door"):
    return f"""<?xml version="1.0" encoding="{encoding}"?>{prologue}<tmx version="1.4"><body><tu>
    <tuv xml:lang="{source}"><seg>{text}</seg></tuv>
    <tuv xml:lang="{target}"><seg>Die <bpt i="1">&lt;b></bpt>Tür<ept i="1">&lt;/b></ept></seg></tuv>
    </tu></body></tmx>""".encode(encoding)


def xliff_1(source, target):
    return f"""<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
    <file source-language="{source}" target-language="{target}"><body>
    <trans-unit id="1"><source>The <g id="1">door</g></source><target>Die Tür</target></trans-unit>
    <trans-unit id="2"><source>Later</source><target state="new">Later</target></trans-unit>
    </body></file></xliff>"""


def xliff_2(source, target):
    return f"""<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0"
    srcLang="{source}" trgLang="{target}"><file id="f"><unit id="1">
    <segment><source>The <pc id="1">door</pc></source><target>Die Tür</target></segment>
    <segment><source>Later</source></segment></unit></file></xliff>"""


PO = r"""
msgid ""
msgstr "Content-Type: text/plain; charset=%s\nLanguage: de\nPlural-Forms: nplurals=2; plural=n != 1;\n"

msgctxt "menu"
msgid "Open"
msgstr "Öffnen"

#, fuzzy
msgid "Close"
msgstr "Nah"

msgid "Later"
msgstr ""

msgid "One box"
msgid_plural "Many boxes"
msgstr[0] "Eine Kiste"
msgstr[1] "Viele Kisten"

#~ msgid "Old"
#~ msgstr "Alt"
"""
PO_PAIRS = [("Open", "Öffnen"), ("One box", "Eine Kiste"), ("Many boxes", "Viele Kisten")]
XML_FORMS = [("a.tmx", tmx), ("a.xlf", xliff_1), ("a.xliff", xliff_2)]


def test_sides_of_different_lengths_are_refused_with_both_counts(write):
    with pytest.raises(DragomanError, match=r"a\.en has 3 lines, but .*a\.de has 2"):
        read((write("a.en", "a\nb\nc\n"), write("a.de", "a\nb\n")))


def test_only_a_line_feed_ends_a_line(write):
    sides = write("a.en", "one\u2028two\nthree\u0085four\n"), write("a.de", "a red\rcar\nthe end\r\n")
    assert read(sides) == [("one\u2028two", "a red\rcar"), ("three\u0085four", "the end")]


@pytest.mark.parametrize("ending", ["", "\r"])
def test_bare_carriage_returns_are_named(write, ending):
    with pytest.raises(DragomanError, match="bare carriage return"):
        read(write("a.tsv", "one\teins\rtwo\tzwei" + ending))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_needs_the_flag(write, encoding):
    path = write("a.tsv", "The door\tDie Tür\n".encode(encoding))
    with pytest.raises(DragomanError, match=r"a\.tsv.*`encoding`"):
        read(path)
    assert read(path, encoding=encoding) == [("The door", "Die Tür")]


def test_xml_and_po_declare_their_own_encoding(write):
    assert read(write("a.tmx", tmx(encoding="UTF-16"))) == [("The door", "Die Tür")]
    assert read(write("b.tmx", tmx(encoding="ISO-8859-1"))) == [("The door", "Die Tür")]
    assert read(write("a.po", (PO % "ISO-8859-1").encode("latin-1"))) == PO_PAIRS


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "rows",
    [
        PAIRS,
        [("en", "de"), *PAIRS],
        [("English", "German"), *PAIRS],
        [("SOURCE", "Target"), *PAIRS],
        [("Deutsch", "en-US"), *(pair[::-1] for pair in PAIRS)],
        [("My phrases",), (), ("en", "de"), PAIRS[0], ("", ""), (), *PAIRS[1:]],
        [("My phrases", ""), *PAIRS],
        [("id", "en", "note", "de"), *((7, source, "checked", target) for source, target in PAIRS)],
        [(number, *pair) for number, pair in enumerate(PAIRS)],
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(write, rows, separator):
    assert read(write("a.tsv" if separator == "\t" else "a.csv", table(rows, separator))) == PAIRS


def test_a_quotation_mark_in_a_tsv_cell_is_text(write):
    pairs = [('"Stop', '"Halt'), ('a 5" nail', "ein Nagel"), ('"Go"', '"Los"')]
    assert read(write("a.tsv", "".join(f"{source}\t{target}\n" for source, target in pairs))) == pairs


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("one,eins,un\ntwo,zwei,deux\n", "no header says which"),
        ("en,fr\none,un\n", "Languages found: en, fr"),
        ("en,de\nyes, please,ja\n", "line 2: more cells"),
        ("one\ntwo\n", "two columns"),
        ("Yes, please.\nThe door.\nGood night.\n", "two columns"),
        ('en,de\n"one,eins\n', "line 2"),
    ],
)
def test_an_ambiguous_table_is_explained(write, content, cause):
    with pytest.raises(DragomanError, match=cause):
        read(write("a.csv", content))


@pytest.mark.parametrize(("name", "make"), XML_FORMS)
@pytest.mark.parametrize("english", ["EN-us", "en_US", "en"])
def test_language_tags_match_loosely_and_both_ways(write, name, make, english):
    path = write(name, make(english, "de-DE"))
    assert read(path) == [("The door", "Die Tür")]
    assert read(path, "de", "en") == [("Die Tür", "The door")]


@pytest.mark.parametrize(("name", "make"), XML_FORMS)
def test_other_languages_are_listed(write, name, make):
    with pytest.raises(DragomanError, match="Languages found: en-GB, fr-CA"):
        read(write(name, make("en-GB", "fr-CA")))


@pytest.mark.parametrize("first", ["\n", "\r\n"])
def test_a_po_file_may_mix_its_line_endings(write, first):
    head, mark, tail = (PO % "UTF-8").partition("#, fuzzy")
    other = "\r\n" if first == "\n" else "\n"
    assert read(write("a.po", head.replace("\n", first) + mark + tail.replace("\n", other))) == PO_PAIRS


def test_po_entries_are_used_or_skipped_by_kind(write):
    (corpus,) = read_corpora([write("a.po", PO % "UTF-8")], Direction("en", "de"))
    assert list(corpus.pairs) == PO_PAIRS
    assert set(corpus.skipped) == {"fuzzy", "untranslated", "obsolete"}


def test_an_mo_file_reads_as_gettext_reads_it(write):
    entries = {"": "Content-Type: text/plain; charset=UTF-8\n", "Door": "Tür", "menu\x04Open": "Öffnen"}
    texts = [text.encode() for text in (*entries, *entries.values())]
    content = struct.pack("<7I", 0x950412DE, 0, 3, 28, 52, 0, 0)
    offset = 76
    for text in texts:
        content += struct.pack("<2I", len(text), offset)
        offset += len(text) + 1
    content += b"\0".join(texts) + b"\0"
    oracle = gettext.GNUTranslations(io.BytesIO(content))
    expected = [("Door", oracle.gettext("Door")), ("Open", oracle.pgettext("menu", "Open"))]
    assert read(write("a.mo", content)) == expected == [("Door", "Tür"), ("Open", "Öffnen")]


def test_a_folder_gives_all_its_corpora_in_the_languages(write, tmp_path):
    write("a.tmx", tmx())
    write("b.tmx", tmx(target="fr"))
    write("deeper/c.en.gz", gzip.compress(b"Yes\n"))
    write("deeper/c.de", "Ja\n")
    write("README.md", "About these files")
    assert read(tmp_path) == [("The door", "Die Tür"), ("Yes", "Ja")]


def test_external_entities_and_bombs_are_refused(write):
    secret = write("secret.txt", "hidden")
    external = f'<!DOCTYPE tmx [<!ENTITY e9 SYSTEM "{secret.as_uri()}">]>'
    levels = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    for prologue in (external, f'<!DOCTYPE tmx [<!ENTITY e0 "boom">{levels}]>'):
        with pytest.raises(DragomanError, match="not XML that can be read"):
            read(write("a.tmx", tmx(prologue=prologue, text="&e9;")))


def test_limits_on_lines_and_files(write, monkeypatch):
    with pytest.raises(DragomanError, match="line 2: longer than the limit"):
        read(write("a.tsv", "a\tb\n" + "x" * (lines.MAX_LINE_LENGTH + 1)))
    monkeypatch.setattr(lines, "MAX_FILE_SIZE", 2**20)
    with pytest.raises(DragomanError, match="limit of 1 MiB"):
        read(write("a.tmx.gz", gzip.compress(b"<tu/>" * 2**19)))
    monkeypatch.setattr(lines, "MAX_CORPUS_LINES", 1000)
    with pytest.raises(DragomanError, match="limit of 1,000 lines"):
        read(write("a.tsv.gz", gzip.compress(b"a\tb\n" * 2**19)))


@pytest.mark.parametrize("name", ["a.tmx", "a.xlf", "a.mo", "a.po", "a.tsv.gz", "a.docx"])
def test_a_file_that_is_not_what_it_claims(write, name):
    with pytest.raises(DragomanError, match=name):
        read(write(name, b"\x89PNG\r\n\x1a\n" + bytes(range(256))))


@pytest.mark.parametrize(
    ("name", "language", "pair"),
    [
        ("po/django-de.po", "de", ("German", "Deutsch")),
        ("po/django-ru.po", "ru", ("Russian", "Русский")),
        ("xliff12/symfony-validators.de.xlf", "de", ("This value should be false.", "Dieser Wert sollte false sein.")),
    ],
)
def test_real_catalogues(shared, name, language, pair):
    pairs = read(shared(f"data/formats/{name}"), target=language)
    assert pair in pairs
    assert len(pairs) > 100


VENDORS = 'xmlns:mq="MQXliff" xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" '
VENDORS += 'xmlns:m="http://www.memsource.com/mxlf/2.0"'


def trans_unit(unit="", state="", source="Shut", target="Zu", rest=""):
    body = f'<trans-unit id="1" {unit}><source>{source}</source><target {state}>{target}</target>{rest}</trans-unit>'
    return f'<xliff {VENDORS}><file source-language="en" target-language="de"><body>{body}</body></file></xliff>'


def segment(state="", source="Shut", target="Zu", data=""):
    body = f"<unit>{data}<segment {state}><source>{source}</source><target>{target}</target></segment></unit>"
    return f'<xliff version="2.0" srcLang="en" trgLang="de"><file>{body}</file></xliff>'


def trados(marks):
    return trans_unit(rest=f'<sdl:seg-defs><sdl:seg id="1" {marks}/></sdl:seg-defs>')


def tu(unit="", properties="", source="Shut", target="Zu"):
    variants = f'<tuv xml:lang="en"><seg>{source}</seg></tuv><tuv xml:lang="de"><seg>{target}</seg></tuv>'
    return f"<tmx><body><tu {unit}>{properties}{variants}</tu></body></tmx>"


def read_xml(write, content):
    return read(write("a.tmx" if content.startswith("<tmx") else "a.xlf", content))


def test_only_finished_translations_by_people_become_pairs(write):
    finished = [
        trans_unit(),
        trans_unit('approved="no"', 'state="translated"'),
        trans_unit(state='state="final" state-qualifier="leveraged-mt"'),
        trans_unit('mq:status="ManuallyConfirmed"', 'state="needs-review-translation"'),
        trans_unit('m:confirmed="2"'),
        trados('conf="Translated" origin="interactive"'),
        trados('conf="ApprovedSignOff" origin="nmt"'),
        segment(),
        segment('state="reviewed" subState="dragoman:needs-review"'),
        tu('creationid="MT!" changeid="ann"'),
    ]
    others = [
        trans_unit(target="Shut"),
        trans_unit('approved="no"'),
        trans_unit(state='state="needs-review-translation"'),
        trans_unit(state='state="translated" state-qualifier="mt-suggestion"'),
        trans_unit(state='state-qualifier="fuzzy-match"'),
        trans_unit('mq:status="MachineTranslated"'),
        trans_unit('mq:status="PreTranslated"'),
        trans_unit('m:confirmed="0"'),
        trados('conf="Draft" origin="tm"'),
        trados('conf="Translated" origin="mt"'),
        trados('conf="RejectedTranslation"'),
        segment(target="Shut"),
        segment('state="initial"'),
        segment('state="translated" subState="dragoman:needs-review"'),
        tu('creationid="MT!"'),
        tu(properties='<prop type="x-Origin">MT</prop>'),
        tu(properties='<prop type="x-ConfirmationLevel">Draft</prop>'),
    ]
    assert [content for content in finished if read_xml(write, content) != [("Shut", "Zu")]] == []
    assert [content for content in others if read_xml(write, content)] == []


@pytest.mark.parametrize("make", [trans_unit, segment])
def test_our_own_output_is_no_corpus(write, through, make):
    written = through("in.xlf", make(target=""))
    assert "SHUT" in written and read_xml(write, written) == []


def test_a_segmented_unit_gives_its_finished_segments_without_deletions(write):
    def marked(*texts):
        return " ".join(f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in enumerate(texts))

    revised = '<mrk mtype="x-sdl-deleted">Weg</mrk><mrk mtype="x-sdl-added">Eins</mrk>.'
    target = marked(revised, "", 'Drei<mrk mtype="x-mq-tc" mq:tctype="del"> weg</mrk>.')
    content = trans_unit(target=target, rest=f"<seg-source>{marked('One.', 'Two.', 'Three.')}</seg-source>")
    assert read_xml(write, content) == [("One.", "Eins."), ("Three.", "Drei.")]


@pytest.mark.parametrize(
    ("make", "text", "expected"),
    [
        (tu, "Shut the<ph>&lt;br /></ph>gate", "Shut the gate"),
        (tu, "Shut <ph>%1$d</ph> of <ph>{total}</ph>.", "Shut %1$d of {total}."),
        (tu, 'Red<ept i="1">&lt;/li></ept><bpt i="2">&lt;li></bpt>Blue', "Red Blue"),
        (tu, 'H<bpt i="1">&lt;sub></bpt>2<ept i="1">&lt;/sub></ept>O<ph>&lt;img/></ph>.', "H2O."),
        (tu, "Salt <ph>&amp;amp;</ph> sand", "Salt & sand"),
        (trans_unit, 'Shut<x id="1"/>it', "Shut it"),
        (trans_unit, 'Hello <x id="7"/>, and <x id="N" equiv-text="{{ name }}"/>', "Hello {x1}, and {{ name }}"),
        (trans_unit, 'Hello <ph id="1">&lt;mq:rxt displaytext="s" val="%s" /></ph>', "Hello %s"),
        (segment, 'Shut<ph id="1" subType="xlf:lb"/>gate <ph id="2" dataRef="d"/>', "Shut gate %d"),
    ],
)
def test_words_stay_apart_around_codes_and_placeholders_stay(write, make, text, expected):
    options = {"data": '<originalData><data id="d">%d</data></originalData>'} if make is segment else {}
    content = make(source=text, target=f"Ja {text}", **options)
    assert read_xml(write, content) == [(expected, f"Ja {expected}")]


def test_unknown_codes_are_numbered_as_in_the_source(write):
    content = trans_unit(source='<x id="a"/> by <x id="b"/>', target='<x id="b"/> hat <x id="a"/>')
    assert read_xml(write, content) == [("{x1} by {x2}", "{x2} hat {x1}")]


def test_a_stream_of_records_keeps_little_of_the_tree(write):
    path = write("a.tmx", "<tmx><body>" + ("<a>text</a>" * 1000 + "<tu><b>whole</b></tu>") * 60 + "</body></tmx>")
    records = [(record[0].text, len(record.getparent())) for record in stream_records(path, "tu")]
    assert [text for text, _ in records] == ["whole"] * 60
    assert max(siblings for _, siblings in records) < 7000


@pytest.mark.parametrize(
    ("limit", "value", "name", "under", "over"),
    [
        ("lines.MAX_CORPUS_LINES", 3, "a.tsv", "a\tb\n" * 3, "a\tb\n" * 4),
        ("lines.MAX_CORPUS_CHARACTERS", 6, "a.tsv", "a\tb\n" * 2, "a\tb\nab\tc\n"),
        ("tables.MAX_COLUMNS", 3, "a.tsv", "en\tde\tid\na\tb\t1\n", "en\tde\tid\na\tb\t1\t\n"),
        ("tables.MAX_LINE_LENGTH", 9, "a.csv", 'en,de\n"a\nb",cde\n', 'en,de\n"a\nb",cdef\n'),
        ("xml.MAX_RECORD_SIZE", 2**17, "a.tmx", tu(source="a" * (2**17 - 200)), tu(source="a" * 2**18)),
    ],
    ids=lambda value: str(value)[:27],
)
def test_just_under_a_limit_is_read_and_over_it_is_refused(write, monkeypatch, limit, value, name, under, over):
    monkeypatch.setattr(f"dragoman.formats.{limit}", value)
    assert read(write(name, under))
    with pytest.raises(DragomanError, match=f"{name}.*limit"):
        read(write(name, over))
