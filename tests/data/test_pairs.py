"""Sentence alignment of documents and folders, by `dragoman pairs` and by `train --pair`."""

import json
import random

import docx
import pytest
from bitexts import make_bitext, make_sentences
from toy import write_languages

import dragoman
from dragoman import DragomanError
from dragoman.api.arguments import read_pairs

PAIRS = make_bitext(600)
LANGUAGES = {"source": "bzd", "target": "shp"}
FLAGS = ["--from", "bzd", "--to", "shp"]


def write_document(path, paragraphs):
    """Write paragraphs in the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".docx":
        document = docx.Document()
        for paragraph in paragraphs:
            document.add_paragraph(paragraph)
        document.save(path)
        return path
    templates = {
        ".html": "<p class=x><b>{text}</b></p>\n",
        ".md": "{text}\n\n",
        ".txt": "{text}\n",
        ".srt": "{number}\n00:00:01,000 --> 00:00:02,000\n{text}\n\n",
    }
    blocks = (templates[path.suffix].format(text=text, number=number) for number, text in enumerate(paragraphs, 1))
    path.write_text("".join(blocks), "utf-8")
    return path


def write_both(folder, pairs, suffix, name="manual"):
    sides = zip(("bzd", "shp"), zip(*pairs, strict=True), strict=True)
    return [write_document(folder / language / f"{name}{suffix}", texts) for language, texts in sides]


@pytest.mark.parametrize("suffix", [".html", ".md", ".txt", ".srt", ".docx"])
def test_documents_of_each_format_give_their_sentences(tmp_path, suffix):
    assert dragoman.pairs(*write_both(tmp_path, PAIRS[:60], suffix), **LANGUAGES) == PAIRS[:60]


@pytest.mark.parametrize("seed", range(3))
def test_deleted_sentences_and_other_paragraphs_do_not_mislead(tmp_path, seed):
    rng = random.Random(seed)
    documents = []
    kept_rows = []
    for side in (0, 1):
        rows = [row for row in range(len(PAIRS)) if rng.random() > 0.08]
        text = "".join(PAIRS[row][side] + rng.choice("  \n") for row in rows)
        documents.append(write_document(tmp_path / f"{side}.md", text.splitlines()))
        kept_rows.append(set(rows))
    expected = {PAIRS[row] for row in kept_rows[0] & kept_rows[1]}
    pairs = dragoman.pairs(*documents, **LANGUAGES)
    assert len(expected.intersection(pairs)) >= max(0.97 * len(pairs), 0.95 * len(expected))


def test_a_sentence_that_became_two_is_one_pair(tmp_path):
    pairs = PAIRS.copy()
    pairs[300] = (PAIRS[0][0].replace(".", ", ") + PAIRS[1][0].lower(), f"{PAIRS[0][1]} {PAIRS[1][1]}")
    assert pairs[300] in dragoman.pairs(*write_both(tmp_path, pairs, ".md"), **LANGUAGES)


def test_a_missing_chapter_is_passed_over(tmp_path):
    pairs = make_bitext(3000)
    source = write_document(tmp_path / "source.txt", [source for source, _ in pairs])
    target = write_document(tmp_path / "target.txt", [target for _, target in pairs[:500] + pairs[1200:]])
    aligned = dragoman.pairs(source, target, **LANGUAGES)
    assert len(set(aligned) & set(pairs)) >= max(0.99 * len(aligned), 2250)


def test_folders_are_matched_by_name_whatever_the_language_code_or_the_format(tmp_path, caplog):
    for number, (source, target) in enumerate(
        [("a.html", "a.html"), ("sub/b.bzd.md", "sub/b.shp.md"), ("c.md", "c.docx")]
    ):
        sources, targets = zip(*PAIRS[20 * number : 20 * number + 20], strict=True)
        write_document(tmp_path / "docs" / source, sources)
        write_document(tmp_path / "docs" / "translated" / target, targets)
    write_document(tmp_path / "docs" / "new.md", [PAIRS[99][0]])
    assert set(dragoman.pairs(tmp_path / "docs", tmp_path / "docs" / "translated", **LANGUAGES)) == set(PAIRS[:60])
    assert "new.md" in caplog.text


def test_messages_are_paired_by_their_keys(tmp_path):
    for side, order in enumerate([range(30), range(39, 9, -1)]):
        (tmp_path / f"{side}.json").write_text(json.dumps({"menu": {f"k{row}": PAIRS[row][side] for row in order}}))
    assert dragoman.pairs(tmp_path / "0.json", tmp_path / "1.json", **LANGUAGES) == PAIRS[10:30]


@pytest.mark.parametrize("name", ["pairs.tsv", "pairs.TMX"])
def test_the_output_is_a_corpus_that_gives_the_same_pairs(cli, tmp_path, name):
    pairs = [*PAIRS[:20], ('"Tupa <i> & kama" sulu, nama.', '"Bedo <i> & gezo" vory, wedo.'), *PAIRS[20:40]]
    documents = write_both(tmp_path, pairs, ".txt")
    assert cli("pairs", *documents, *FLAGS, "-o", tmp_path / name).status == 0
    assert read_pairs(tmp_path / name, "bzd", "shp") == pairs
    (tmp_path / name).write_text("edited")
    assert cli("pairs", *documents, *FLAGS, "-o", tmp_path / name).status == 2
    assert (tmp_path / name).read_text() == "edited"
    assert cli("pairs", *documents, *FLAGS).out.splitlines()[:2] == ["bzd\tshp", "\t".join(PAIRS[0])]


def test_mistakes_are_named(tmp_path):
    english, german = (write_document(tmp_path / f"{code}.md", make_sentences(code, 60)) for code in ("en", "de"))
    empty = write_document(tmp_path / "empty.md", [])
    for arguments, options, message in [
        ((english, tmp_path / "none.md"), {}, "There is no"),
        ((english, tmp_path), {}, "Only one of"),
        ((english, english), {}, "its own translation"),
        ((english, empty), {}, "No sentence"),
        ((german, english), {}, "swapped"),
        ((english, german), {"output": tmp_path / "pairs.xlsx"}, r"\.tsv or \.tmx"),
    ]:
        with pytest.raises(DragomanError, match=message):
            dragoman.pairs(*arguments, source="en", target="de", **options)


def test_training_on_two_documents_learns_their_sentences_and_not_their_markup(cli, tmp_path):
    source, target = write_both(tmp_path, PAIRS, ".html")
    write_document(target, [text for _, text in PAIRS[:200] + PAIRS[203:]])
    flags = [*FLAGS, "--arch", "phrase", "--set", "tuning_rounds=0"]
    assert cli("train", "--pair", source, target, *flags, "-o", tmp_path / "m").status == 0
    translator = dragoman.load(tmp_path / "m")
    assert translator.translate([PAIRS[400][0]]) == [PAIRS[400][1]]
    assert dragoman.describe(tmp_path / "m")["training"]["pairs"] > 550


def test_plain_files_of_unequal_length_are_refused_with_a_pointer(cli, tmp_path):
    write_languages(tmp_path / "text", bzd=["A.", "B."], shp=["C."])
    outcome = cli("train", "--pair", tmp_path / "text.bzd", tmp_path / "text.shp", *FLAGS, "-o", tmp_path / "m")
    assert outcome.status == 2 and "dragoman pairs" in outcome.err
