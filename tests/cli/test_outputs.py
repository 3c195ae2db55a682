"""What `translate` does about the files that are already there, and about formats that it cannot read."""

import gzip
from pathlib import Path

import pytest
from toy import Mirror, Rewriting

import dragoman
from dragoman import DragomanError
from dragoman.documents import files

HEADER = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["page.html", "notes.txt"])
def test_our_own_output_is_replaced_until_somebody_edits_it(cli, phrase_model, name):
    for text, translation in (("Yes", "Ja"), ("Stop", "Halt")):
        Path(name).write_text(text)
        assert cli("translate", phrase_model, name, "-o", "out").status == 0
        assert Path("out").read_text().strip() == translation
    Path("out").write_text("Anhalten")
    outcome = cli("translate", phrase_model, name, "-o", "out")
    assert outcome.status == 2 and "--force" in outcome.err and Path("out").read_text() == "Anhalten"
    assert cli("translate", phrase_model, name, "-o", "out", "--force").status == 0
    assert Path("out").read_text().strip() == "Halt"


def test_a_folder_keeps_its_reviewed_catalogue_even_with_force():
    for name, text in {
        "in/app.pot": f'{HEADER}msgid "Red car"\nmsgstr ""\n\nmsgid "Good day"\nmsgstr ""\n',
        "in/page.md": "Red car\n",
        "out/app.po": f'{HEADER}# Checked\nmsgid "Red car"\nmsgstr "Rotes Auto"\n',
        "out/page.md": "Rotes Auto\n",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    with pytest.raises(DragomanError, match=r"page\.md exists"):
        dragoman.translate_file(Mirror(), "in", "out")
    assert "Good day" not in Path("out/app.po").read_text()
    dragoman.translate_file(Mirror(), "in", "out", force=True)
    catalogue = Path("out/app.po").read_text()
    assert '# Checked\nmsgid "Red car"\nmsgstr "Rotes Auto"' in catalogue and '"DAY GOOD"' in catalogue
    assert Path("out/page.md").read_text() == "CAR RED\n"


@pytest.mark.parametrize(("source", "output"), [("a.md", "b.md"), ("a.md", "a.md"), ("a.pot", "de.po")])
def test_a_file_that_is_saved_during_the_translation_is_kept(source, output):
    def save_meanwhile(text):
        Path(output).write_text("# Saved meanwhile")
        return text.upper()

    Path(source).write_text(f'{HEADER}msgid "Yes"\nmsgstr ""\n')
    Path("de.po").write_text(HEADER)
    with pytest.raises(DragomanError):
        dragoman.translate_file(Rewriting(save_meanwhile), source, output, overwrite_input=source == output)
    assert Path(output).read_text() == "# Saved meanwhile"


def test_a_file_with_half_a_surrogate_pair_is_named_and_the_rest_are_done(cli, phrase_model):
    Path("in").mkdir()
    Path("in/a.json").write_text(r'{"greeting": "Hi \udc00"}')
    Path("in/b.json").write_text('{"greeting": "Hi"}')
    outcome = cli("translate", phrase_model, "in", "-o", "out")
    assert outcome.status == 2 and "a.json" in outcome.err
    assert Path("out/b.json").read_text() == '{"greeting": "Hallo"}'


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("Main.STORYBOARD", b"<document>Open</document>", "XML"),
        ("app.rc", b'IDS_OPEN "Open"', "Windows"),
        ("deck.odp", b"PK\x03\x04\xff", "slide"),
        ("paper.pdf", b"%PDF-1.7\n\xff", "PDF"),
        ("resources.en", b'\xef\xbb\xbf<?xml version="1.0"?><a>Open</a>', "XML"),
        ("page.html.gz", gzip.compress(b"<p>Open</p>"), "compressed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_structured_format_without_a_reader_is_refused_by_name(cli, phrase_model, name, content, kind):
    Path(name).write_bytes(content)
    outcome = cli("translate", phrase_model, name, "-o", "out")
    assert outcome.status == 2 and kind in outcome.err and "--plain" in outcome.err and not Path("out").exists()
    with pytest.raises(DragomanError, match=kind):
        dragoman.translate_file(Mirror(), name, "out")
    if b"\xff" not in content:
        assert cli("translate", phrase_model, name, "--plain").status == 0


@pytest.mark.parametrize("name", ["a.docx", "a.XLSX", "a.epub"])
def test_an_archive_is_not_printed(cli, phrase_model, name):
    Path(name).write_bytes(b"PK")
    assert "not text to print" in cli("translate", phrase_model, name).err


def test_a_text_that_is_named_for_its_language_is_still_prose(cli, phrase_model):
    for name in ("test.pl", "test.cs", "letter"):
        Path(name).write_text("Yes\n")
        assert cli("translate", phrase_model, name).out == "Ja\n"


@pytest.mark.parametrize(
    ("limit", "under", "over"), [("MAX_TEXT_LINES", "a\n" * 8, "a\n" * 9), ("MAX_DOCUMENT_SIZE", "a" * 8, "a" * 9)]
)
def test_the_limits_on_a_text_file_are_exact(through, monkeypatch, limit, under, over):
    monkeypatch.setattr(files, limit, 8)
    assert through("a.txt", under) == under.upper()
    with pytest.raises(DragomanError, match="limit"):
        through("a.txt", over)
