"""Workbooks, slides, OpenDocument texts and books, made and read back by libraries that are not ours."""

import zipfile

import openpyxl
import pptx
import pytest
from lxml import etree
from odf import opendocument, teletype, text
from openpyxl.styles import Font
from toy import Mirror

import dragoman
from dragoman import DragomanError
from dragoman.formats.corpora import read_corpora
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction

CHAPTER = """<?xml version="1.0" encoding="utf-8"?>
<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body><p>the <i>red</i> car<br/></p></body></html>"""
PACKAGE = """<?xml version="1.0"?>
<package xmlns:dc="http://purl.org/dc/elements/1.1/"><metadata><dc:title>good night</dc:title>
<dc:creator>Some Body</dc:creator><dc:language>en</dc:language></metadata></package>"""


def translate(path):
    output = path.with_stem("out")
    dragoman.translate_file(Mirror(), path, output)
    return output


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.active["A1"].font = Font(bold=True)
    workbook.save(path)
    return path


def test_a_workbook_keeps_formulas_numbers_and_styles_and_a_translation_is_text(tmp_path):
    path = write_workbook(tmp_path / "in.xlsx", [["red car", 3.5, "=SUM(B1:B1)"], ["open =door", None, "red car"]])
    sheet = openpyxl.load_workbook(translate(path)).active
    assert list(sheet.values) == [("CAR RED", 3.5, "=SUM(B1:B1)"), ("=DOOR OPEN", None, "CAR RED")]
    assert (sheet["A1"].font.bold, sheet["A2"].data_type) == (True, "s")


@pytest.mark.parametrize("above", [[], [["Our terms"], []]])
def test_a_workbook_is_a_corpus_and_a_glossary(tmp_path, above):
    path = write_workbook(tmp_path / "in.xlsx", [*above, ["German", "EN"], ["Auto", "car"], [], ["Tür", "door"]])
    direction = Direction("en", "de")
    expected = [("car", "Auto"), ("door", "Tür")]
    assert [unit[:2] for unit in read_corpora([path], direction, None)[0].units() if all(unit[:2])] == expected
    assert [tuple(pair[:2]) for pair in read_glossary(path, direction, None).pairs if all(pair[:2])] == expected


def test_slides_and_their_notes_keep_their_formatting(tmp_path):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[0])
    paragraph = slide.shapes.title.text_frame.paragraphs[0]
    paragraph.add_run().text = "the red "
    bold = paragraph.add_run()
    bold.text = "car"
    bold.font.bold = True
    slide.notes_slide.notes_text_frame.text = "good night"
    deck.save(tmp_path / "in.pptx")
    (slide,) = pptx.Presentation(translate(tmp_path / "in.pptx")).slides
    runs = slide.shapes.title.text_frame.paragraphs[0].runs
    assert [(run.text, run.font.bold) for run in runs] == [("CAR", True), (" RED THE", None)]
    assert slide.notes_slide.notes_text_frame.text == "NIGHT GOOD"


def test_an_opendocument_text_keeps_its_spans(tmp_path):
    document = opendocument.OpenDocumentText()
    paragraph = text.P(text="the red ")
    paragraph.addElement(text.Span(text="car"))
    document.text.addElement(paragraph)
    document.save(str(tmp_path / "in.odt"))
    output = translate(tmp_path / "in.odt")
    translated = opendocument.load(str(output))
    assert [teletype.extractText(translated.getElementsByType(kind)[0]) for kind in (text.P, text.Span)] == [
        "CAR RED THE",
        "CAR",
    ]
    first = zipfile.ZipFile(output).infolist()[0]
    assert (first.filename, first.compress_type) == ("mimetype", zipfile.ZIP_STORED)


def test_a_book_stays_xhtml_and_gets_the_targets_language(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.epub", "w") as book:
        for name, content in {"mimetype": "application/epub+zip", "a.opf": PACKAGE, "a.xhtml": CHAPTER}.items():
            book.writestr(name, content)
    with zipfile.ZipFile(translate(tmp_path / "in.epub")) as book:
        paragraph = etree.fromstring(book.read("a.xhtml")).find(".//{*}p")
        metadata = [element.text for element in etree.fromstring(book.read("a.opf"))[0]]
    assert ("".join(paragraph.itertext()), paragraph[0].text) == ("CAR RED THE", "RED")
    assert metadata == ["NIGHT GOOD", "Some Body", "de"]


@pytest.mark.parametrize("suffix", ["xlsx", "pptx", "odt", "epub"])
def test_what_is_no_such_archive_is_refused(tmp_path, suffix):
    path = tmp_path / f"in.{suffix}"
    path.write_text("red car")
    with pytest.raises(DragomanError, match=path.name):
        translate(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.txt", "red car")
    with pytest.raises(DragomanError, match=path.name):
        translate(path)
