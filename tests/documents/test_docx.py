"""DOCX: sentences stay whole across fields and controls, and the document takes on the target language."""

import io
import zipfile
from functools import cache
from pathlib import Path

import docx
import pytest
from docx.oxml.ns import nsdecls, qn
from toy import Mirror, Rewriting

from dragoman import DragomanError
from dragoman.documents.files import translate_content
from dragoman.documents.passages import SourceFile
from dragoman.formats.languages import Direction


@cache
def blank_parts():
    """Return the parts of python-docx's template, with few styles, since the many take long to parse."""
    document = docx.Document()
    del document.styles.element[4:]
    content = io.BytesIO()
    document.save(content)
    archive = zipfile.ZipFile(content)
    return {name: archive.read(name) for name in archive.namelist()}


def package(body, extra_parts=()):
    document = f"<w:document {nsdecls('w', 'wp')}><w:body>{body}<w:sectPr><w:docGrid/></w:sectPr></w:body></w:document>"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in {**blank_parts(), "word/document.xml": document, **dict(extra_parts)}.items():
            archive.writestr(name, part)
    return content.getvalue()


def translate_package(content, translator=None, source="en", target="de"):
    translator = translator or Mirror()
    document = SourceFile(Path("a.docx"), content, Direction(source, target), None)
    return translate_content(document, lambda texts, _: [best for (best,) in translator.nbest(texts, 1)])


def translate_body(body, *arguments, **options):
    return docx.Document(io.BytesIO(translate_package(package(body), *arguments, **options).content))


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field_character(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def field(code, result=None, nested_code=""):
    instruction = f"<w:r><w:instrText>{code}</w:instrText></w:r>{nested_code}"
    shown = "" if result is None else field_character("separate") + run(result)
    return field_character("begin") + instruction + shown + field_character("end")


def control(properties, text):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{run(text)}</w:sdtContent></w:sdt>"


def bookmark(content):
    return f'<w:bookmarkStart w:id="1" w:name="b"/>{content}<w:bookmarkEnd w:id="1"/>'


def outline(element):
    """Spell a paragraph with a field as {code|result}, a container as [content] and a bookmark as (content)."""
    name = element.tag.rpartition("}")[2]
    if name in ("t", "instrText"):
        return element.text
    if name == "fldChar":
        return {"begin": "{", "separate": "|", "end": "}"}[element.get(qn("w:fldCharType"))]
    content = "".join(map(outline, element))
    if name in ("sdtContent", "fldSimple", "dir", "smartTag", "rubyBase"):
        return f"[{content}]"
    return {"br": "/", "bookmarkStart": "(", "bookmarkEnd": ")", "inline": "*"}.get(name, content)


@pytest.mark.parametrize(
    ("middle", "segment", "expected"),
    [
        (field("REF a", "Figure two"), "{x1}", "{REF a|TWO FIGURE}"),
        (field(r"REF a \r", "part ii"), "{x1}", r"{REF a \r|part ii}"),
        (field("PAGEREF a", "iv"), "{x1}", "{PAGEREF a|iv}"),
        (field("MERGEFIELD name", "«name»"), "{x1}", "{MERGEFIELD name|«name»}"),
        (field("PAGE"), "{x1}", "{PAGE}"),
        (field("IF ", "one boat", field("PAGE", "i")), "{x1}", "{IF {PAGE|i}|BOAT ONE}"),
        (field("HYPERLINK u", "our map"), "our map", "{HYPERLINK u|MAP OUR}"),
        (f'<w:fldSimple w:instr="HYPERLINK u">{run("our map")}</w:fldSimple>', "our map", "[MAP OUR]"),
        (f'<w:fldSimple w:instr="AUTHOR">{run("Ann Lee")}</w:fldSimple>', "{x1}", "[Ann Lee]"),
        (control("<w:tag/>", "our map"), "our map", "[MAP OUR]"),
        (control("<w:text/>", "our map"), "{x1}", "[MAP OUR]"),
        (control("<w:dropDownList/>", "our map"), "{x1}", "[our map]"),
        (f'<w:dir w:val="ltr">{run("our map")}</w:dir>', "our map", "[MAP OUR]"),
        (f"<w:r><w:ruby><w:rt/><w:rubyBase>{run('map')}</w:rubyBase></w:ruby></w:r>", "map", "[MAP]"),
        (bookmark(run("our map")), "our map", "(MAP OUR)"),
        (bookmark(run("map ") + field("SEQ a", "i")), "map {x1}", "({SEQ a|i} MAP)"),
        ("<w:r><w:drawing><wp:inline/></w:drawing></w:r>", "{x1}", "*"),
    ],
)
def test_a_field_or_control_keeps_its_sentence_whole_and_moves_with_its_words(middle, segment, expected):
    translator = Mirror()
    document = translate_body(f"<w:p>{run('See ')}{middle}{run(' for the way.')}</w:p>", translator)
    assert f"See {segment} for the way." in translator.asked
    assert outline(document.paragraphs[0]._p) == f"WAY THE FOR {expected} SEE."


def test_an_index_entry_and_a_line_break_do_not_cut_a_sentence_but_a_page_break_does():
    translator = Mirror()
    line = f"{run('The tide')}{field('XE tide')}{run(' comes')}<w:r><w:br/></w:r>{run('in late')}"
    translate_body(f'<w:p>{line}<w:r><w:br w:type="page"/></w:r>{run("next page")}</w:p>', translator)
    assert sorted(translator.asked) == ["The tide comes in late", "next page"]


def test_a_field_over_several_paragraphs_keeps_its_shape():
    opening = field("TOC", "First part").removesuffix(field_character("end"))
    document = translate_body(f"<w:p>{opening}</w:p><w:p>{run('Last part')}{field_character('end')}</w:p>")
    assert [outline(paragraph._p) for paragraph in document.paragraphs] == ["{TOC|PART FIRST", "PART LAST}"]


def test_a_pictures_alternative_text_is_translated():
    drawing = '<w:drawing><wp:inline><wp:docPr id="1" name="a b" descr="red boat"/></wp:inline></w:drawing>'
    (properties,) = translate_body(f"<w:p><w:r>{drawing}</w:r></w:p>").element.xpath("//wp:docPr")
    assert (properties.get("descr"), properties.get("name")) == ("BOAT RED", "a b")


@pytest.mark.parametrize(
    ("target", "attribute", "tag"), [("pt_BR", "val", "pt-BR"), ("jpn", "eastAsia", "ja"), ("hi", "bidi", "hi")]
)
def test_the_proofing_language_becomes_the_targets(target, attribute, tag):
    english = '<w:lang w:val="en-GB"/>'
    body = f"<w:p><w:pPr><w:rPr>{english}</w:rPr></w:pPr>{run('red boat', english)}</w:p>"
    document = translate_body(body, target=target)
    assert document.element.xpath(f"//w:lang/@w:{attribute}") == [tag, tag]
    assert document.styles.element.xpath(f"w:docDefaults//w:lang/@w:{attribute}") == [tag]


def test_a_translation_into_arabic_runs_from_right_to_left():
    properties = '<w:pPr><w:keepNext/><w:jc w:val="both"/></w:pPr>'
    table = '<w:tbl><w:tblPr><w:tblStyle w:val="a"/><w:tblW/></w:tblPr></w:tbl>'
    bold = run("Open it", '<w:b/><w:sz w:val="30"/><w:lang w:val="en-US"/>')
    translator = Rewriting(lambda _: "افتح Open Office الآن.")
    document = translate_body(f"<w:p>{properties}{bold}</w:p>{table}", translator, target="ar")

    def children(path):
        return [child.tag.rpartition("}")[2] for child in document.element.xpath(path)[0]]

    runs = document.paragraphs[0].runs
    assert [(run.text, run.font.rtl) for run in runs] == [("افتح ", True), ("Open Office", None), (" الآن.", True)]
    assert children("//w:rPr") == ["b", "bCs", "sz", "szCs", "rtl", "lang"]
    assert children("//w:pPr") == ["keepNext", "bidi", "jc"]
    assert children("//w:tblPr") == ["tblStyle", "bidiVisual", "tblW"]
    assert children("//w:sectPr") == ["bidi", "docGrid"]


def test_a_translation_from_hebrew_runs_from_left_to_right():
    runs = run("פתח את ", "<w:bCs/><w:rtl/>") + run("Word", "<w:bCs/>")
    body = f"<w:p><w:pPr><w:bidi/></w:pPr>{runs}</w:p>"
    document = translate_body(body, Rewriting(lambda _: "Open Word"), source="he", target="en")
    assert [(run.text, run.bold) for run in document.paragraphs[0].runs] == [("Open Word", True)]
    assert not document.element.xpath("//w:bidi | //w:rtl")


def test_text_that_is_not_read_is_reported():
    nested = run("deep")
    for _ in range(11):
        nested = f'<w:fldSimple w:instr="REF a">{nested}</w:fldSimple>'
    body = f"<w:p>{nested}<w:novelty>{run('hidden')}</w:novelty></w:p><w:altChunk/>"
    content = package(body, {"word/charts/chart1.xml": "<chart/>"})
    reasons = " ".join(omission.reason for omission in translate_package(content).omissions)
    assert all(word in reasons for word in ("nested over 10 deep", "unknown", "embedded document", "chart"))


def test_too_many_elements_in_all_parts_together_are_refused_before_parsing(monkeypatch):
    monkeypatch.setattr("dragoman.formats.xml.MAX_NODES", 5000)
    paragraphs = "<w:p/>" * 3000
    assert translate_package(package(f"{paragraphs}<w:p>{run('a')}</w:p>")).segments == 1
    with pytest.raises(DragomanError, match=r"a\.docx is over the limit of 5,000"):
        translate_package(package(paragraphs, {"word/header1.xml": f"not even XML {paragraphs}"}))


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 20), ("MAX_TEXT_SIZE", 20_000)])
def test_too_many_files_or_too_much_text_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(f"dragoman.formats.office.archive.{limit}", value)
    assert translate_package(package(f"<w:p>{run('a')}</w:p>")).segments == 1
    headers = {f"word/header{number}.xml": f"<a>{' ' * 2000}</a>" for number in range(10)}
    with pytest.raises(DragomanError, match=r"a\.docx unpacks to more than the limit"):
        translate_package(package("", headers))


def test_large_properties_are_not_copied_without_bound(monkeypatch):
    monkeypatch.setattr("dragoman.documents.docx.runs.MAX_WRITTEN_SIZE", 100_000)
    body = f"<w:p><w:r><w:rPr>{'<w:b/>' * 100}</w:rPr>{'<w:t>a</w:t><w:tab/>' * 100}</w:r></w:p>"
    with pytest.raises(DragomanError, match=r"a\.docx.*over the limit"):
        translate_package(package(body))
