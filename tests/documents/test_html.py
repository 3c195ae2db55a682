"""HTML: sentences stay whole, and the page's own declarations are obeyed and updated."""

import codecs
import random
import re
from pathlib import Path

import html5lib
import pytest
from toy import Mirror, Rewriting

from dragoman import DragomanError
from dragoman.documents.files import translate_content
from dragoman.documents.passages import SourceFile
from dragoman.formats.languages import Direction


def translate_page(page, translator=None, source="en", target="de"):
    translator = translator or Mirror()
    document = SourceFile(Path("a.html"), page.encode(), Direction(source, target), None)
    return translate_content(document, lambda texts, _: [best for (best,) in translator.nbest(texts, 1)])


def segments_of(page):
    translator = Mirror()
    translate_page(page, translator)
    return sorted(translator.asked)


@pytest.mark.parametrize(
    ("page", "segments"),
    [
        ("Press <button>the green key</button> to start.", ["Press the green key to start."]),
        ("Tick <label>this box <input type=checkbox></label> first.", ["Tick this box {x1} first."]),
        ("<label>Show <select><option>ten<option>all</select> rows</label>", ["Show {x1} rows", "all", "ten"]),
        ("It took <output>5</output> days, <meter>half</meter> of it.", ["It took 5 days, {x1} of it.", "half"]),
        ("We have <script>count()</script> boats.", ["We have boats."]),
        ("The <ruby>gate<rp>(<rt>gayt<rp>)</ruby> is shut.", ["The gate is shut."]),
        ("A <acronym>NATO</acronym> boat <video>No video</video> sank.", ["A NATO boat {x1} sank.", "No video"]),
        ("We sail<br><b>at dawn</b>.", ["We sail at dawn."]),
        ("<button>Save all</button> <button>Cancel</button>", ["Cancel", "Save all"]),
        ("<label>name <input></label> <label>town <input></label>", ["name", "town"]),
        ("Name: <input> Town <input> <button>Send</button>", ["Name:", "Send", "Town"]),
        ("<input type=radio> yes <input type=radio> No", ["No", "yes"]),
        ("<a href=a>Home</a> | <a href=b>About us</a>", ["About us", "Home"]),
        ("<a href=a>Ann</a> met <a href=b>Bob</a>", ["Ann met Bob"]),
        ("<title>A <b> tag</title>", ["A <b> tag"]),
        ("<![if x]>Old<![odd]> news<![endif]>", ["Old news"]),
    ],
)
def test_a_control_inside_a_sentence_keeps_it_whole_and_others_stand_apart(page, segments):
    assert segments_of(page) == segments
    assert translate_page(page, Rewriting(str)).content.decode() == page


def test_a_control_moves_with_its_words_and_its_options(through):
    page = "Show <select title='how many'><option value=a>all rows</select> or press <button>more rows</button> now."
    expected = (
        'NOW <button>ROWS MORE</button> PRESS OR <select title="MANY HOW"><option value=a>ROWS ALL</select> SHOW.'
    )
    assert through("a.html", page) == expected


def test_an_untranslated_element_without_an_end_tag_swallows_no_words(through):
    assert through("a.html", "<p>Now run <code>ls<p>Go on") == "<p>RUN NOW <code>ls<p>ON GO"


def test_attributes_that_people_read_are_translated():
    page = """<optgroup label="Big ships"><option label="Tug" value="tug"></optgroup><th abbr="Hull">
        <textarea placeholder="Type here">kept</textarea><pre title="A listing">kept</pre>
        <img alt="kept" translate="no"><a href=' title="kept"'></a>"""
    assert segments_of(page) == ["A listing", "Big ships", "Hull", "Tug", "Type here"]


def random_page(rng):
    """Return markup whose optional end tags are mostly left out, and in which every word is unique."""
    words = iter(f"w{number}" for number in range(1000))

    def element(name, content, may_stay_open=False):
        mode = rng.choice(["", "", "", " translate=no", " translate=NO", " translate=yes", " translate=odd"])
        end = "" if may_stay_open and rng.random() < 0.8 else f"</{name}>"
        return f"<{name}{mode}> {content}{end} "

    def several(make):
        return "".join(make() for _ in range(rng.randint(1, 3)))

    def phrasing():
        if rng.random() < 0.6:
            return f"{next(words)} "
        if rng.random() < 0.2:
            return element("select", several(lambda: element("option", next(words), True)))
        return element(rng.choice(["span", "b", "button", "label"]), next(words), rng.random() < 0.3)

    def flow(depth):
        def inner():
            return flow(depth - 1)

        def row():
            return element("tr", several(lambda: element(rng.choice(["td", "th"]), inner(), True)), True)

        choices = [phrasing, lambda: element("p", several(phrasing), True), lambda: "<hr>"]
        if depth:
            choices += [
                lambda: element(rng.choice(["div", "blockquote", "article", "h2", "figure"]), several(inner)),
                lambda: element("ul", several(lambda: element("li", several(inner), True))),
                lambda: element("dl", several(lambda: element(rng.choice(["dt", "dd"]), inner(), True))),
                lambda: element("table", several(lambda: element(rng.choice(["thead", "tbody"]), row(), True))),
            ]
        return rng.choice(choices)()

    return "<!doctype html>" + several(lambda: flow(2)) + several(lambda: flow(1))


def translatable_words(element, inherited=True):
    is_translated = {"yes": True, "no": False}.get(element.get("translate", "").lower(), inherited)
    for text in (element.text, *(child.tail for child in element)):
        if is_translated and text:
            yield from text.split()
    for child in element:
        yield from translatable_words(child, is_translated)


def test_translate_attributes_reach_as_far_as_a_standard_parser_says():
    rng = random.Random(0)
    for _ in range(300):
        page = random_page(rng)
        written = translate_page(page, Rewriting(lambda text: text.replace("w", "W"))).content.decode()
        translated = {word.lower() for word in re.findall(r"W\d+", written)}
        assert translated == set(translatable_words(html5lib.parse(page))), page


@pytest.mark.parametrize(
    ("page", "segments"),
    [
        ("<span translate=no />kept</span> text", ["{x1} text"]),
        ("<?xml version='1.0'?><p><span translate='no'/>text</p>", ["{x1}text"]),
        ("<head translate=no><title>kept</title><body>text", ["text"]),
        ("<h1 translate=no>kept</h2>text", ["text"]),
        ("<a translate=no>kept<div>kept</a>text</div>", ["text"]),
        ("<svg><path d=''/><p>text", ["text"]),
        ("<tr><td translate=no>kept<td>text", ["text"]),
    ],
)
def test_translate_no_ends_where_browsers_end_its_element(page, segments):
    assert segments_of(page) == segments


@pytest.mark.parametrize(
    ("direction", "page", "expected"),
    [
        ("en:ar", "<html lang=en dir=ltr>", '<html lang="ar" dir="rtl">'),
        ("en:heb", "<html xml:lang='en'><body dir=LTR>", '<html xml:lang="he" dir="rtl"><body dir="rtl">'),
        ("ar:pt_BR", "<html lang=ar dir=rtl><p dir=rtl>", '<html lang="pt-BR" dir="ltr"><p dir="ltr">'),
        ("en:fa", "<p dir=auto><span dir=ltr>+1 55</span>", "<p dir=auto><span dir=ltr>+1 55</span>"),
        ("en:ur", "<html><pre>x()</pre>", '<html dir="rtl"><pre dir="ltr">x()</pre>'),
        ("en:az-Arab", "<div lang=en-GB>", '<div lang="az-Arab" dir="rtl">'),
        ("en:de", "<p lang=en translate=no></p>", "<p lang=en translate=no></p>"),
        (
            "en:de",
            "<meta content=en http-equiv=Content-Language>",
            '<meta content="de" http-equiv=Content-Language>',
        ),
        ("en:de", "<p lang=fr>à la <i lang=en>go on</i></p>", '<p lang=fr>à la <i lang="de">ON GO</i></p>'),
        ("en:de", "<html lang=fr><p lang=fr>go on", '<html lang="de"><p lang="de">ON GO'),
    ],
)
def test_declarations_of_language_and_direction_are_obeyed_and_updated(direction, page, expected):
    source, target = direction.split(":")
    assert translate_page(page, source=source, target=target).content.decode() == expected


@pytest.mark.parametrize(
    ("head", "encoding", "text"),
    [
        ("<meta charset=ISO-8859-1>", "cp1252", "café “noir”"),
        (
            "<!-- <meta charset=utf-8> --><meta content='text/html; charset=koi8-r' http-equiv=content-type>",
            "koi8-r",
            "чай",
        ),
        ("<meta charset=Shift_JIS>", "cp932", "表①"),
        ("<meta charset=iso-2022-jp>", "iso2022_jp", "東京"),
        ("<?xml version='1.0' encoding='iso-8859-2'?>", "iso8859-2", "Łódź"),
        ("\ufeff<meta charset=cp1252>", "utf-16-le", "café"),
        ("\ufeff", "utf-16-be", "café"),
        ("\ufeff<meta charset=cp1252>", "utf-8", "café"),
        ("<meta charset=cp1252>", "utf-8", "café"),
        ("<meta charset=nonsense>", "utf-8", "café"),
    ],
)
def test_a_page_is_read_and_written_in_its_own_encoding(through, head, encoding, text):
    translator = Rewriting(lambda source: f"{source} ไทย")
    written = through("a.html", f"{head}<p>{text}".encode(encoding), translator)
    assert translator.asked == [text]
    assert written == f"{head}<p>{text} ไทย".encode(encoding, "xmlcharrefreplace")


def test_a_byte_order_mark_outranks_the_encoding_option(through):
    assert through("a.html", codecs.BOM_UTF8 + "é".encode(), encoding="cp1252") == codecs.BOM_UTF8 + "É".encode()


@pytest.mark.parametrize("rest", ["<!-- no end <p>lost", "<a href='x>lost</a>", "<script>x<p>lost", "<div><pre>lost"])
def test_markup_that_never_ends_is_reported_with_its_line(rest):
    translated = translate_page(f"<p>go on</p>\n{rest}")
    assert translated.content.decode() == f"<p>ON GO</p>\n{rest}"
    assert [omission.line for omission in translated.omissions] == [2]


def test_too_many_tags_are_refused(through, monkeypatch):
    monkeypatch.setattr("dragoman.documents.html.reader.MAX_TAGS", 10)
    assert through("a.html", "<p>a" * 10) == "<p>A" * 10
    for page in ("<p>a" * 11, "<p>a" * 9 + "<p title=a>"):
        with pytest.raises(DragomanError, match=r"a\.html.*limit of 10 tags"):
            through("a.html", page)


def test_an_endless_tag_is_refused_but_a_long_value_is_not(through):
    image = f"<img src='data:{'a b' * 100_000}'>"
    assert through("a.html", f"{image}<p>a") == f"{image}<p>A"
    with pytest.raises(DragomanError, match=r"a\.html.*line 2.*limit"):
        through("a.html", f"\n<img {'a ' * 50_001}>")


def test_a_character_reference_of_thousands_of_digits_is_named(through):
    with pytest.raises(DragomanError, match=r"a\.html.*line 1"):
        through("a.html", f"<p>&#{'9' * 5000};</p>")


def test_elements_may_nest_deeper_than_the_interpreter_recurses(through):
    assert through("a.html", "<object>a " * 2000 + "</object>" * 2000).count("A") == 2000
