"""The import of Moses systems, and the export of models as such."""

import gzip
import json
import re

import pytest
from toy import make_pairs, train_phrases, write_sides

import dragoman
from dragoman.formats.lines import read_lines

INI = """[input-factors]
0
[mapping]
0 T 0
[distortion-limit]
6
[feature]
UnknownWordPenalty
WordPenalty
PhraseDictionaryMemory name=TM num-features=1 path=table input-factor=0 output-factor=0
LexicalReordering num-features=3 type=wbe-msd-backward-f-allff path=reordering
Distortion
[weight]
WordPenalty0= 0
TM= 1
LexicalReordering0= 1 1 1
Distortion0= 0.5
"""
TABLE = "red ||| rot ||| 0.5 ||| 0-0\nred ||| rotes ||| 0.25\ncar ||| Auto ||| 1 ||| 0-0 ||| 1 1 1 ||| |||\n"
FILES = {"moses.ini": INI, "table": TABLE, "reordering": "car ||| 0.5 0.25 0.25\n", "text": "red car 7\n\n"}


def write_system(folder, change=lambda text: text):
    for name, text in FILES.items():
        (folder / name).write_bytes(change(text).encode(errors="surrogateescape"))
    return folder / "moses.ini"


def parse_nbest(lines):
    """Return the features' names and values, and the total, by line number and text."""
    rows = ([field.strip() for field in line.split("|||")] for line in lines)
    return {
        (int(number), text): ([word if word.endswith("=") else float(word) for word in features.split()], float(total))
        for number, text, features, total in rows
    }


def test_scores_and_features_equal_those_of_moses(cli, shared):
    oracle = shared("oracles/moses")
    best = cli("translate", oracle / "moses.ini", oracle / "input.en", "--json").out.splitlines()
    expected = [float(line.split("\t")[1]) for line in read_lines(oracle / "1best.scores.tsv")]
    assert [json.loads(line)["score"] for line in best] == pytest.approx(expected, abs=0.002)

    actual = parse_nbest(cli("translate", oracle / "moses.ini", oracle / "input.en", "--nbest", 30).out.splitlines())
    moses = parse_nbest(read_lines(oracle / "nbest10.txt.gz"))
    matching = [key for key in moses if key in actual and abs(actual[key][1] - moses[key][1]) < 0.002]
    assert len(matching) > 0.97 * len(moses)
    # Two derivations of one text can tie.
    mismatches = sum(actual[key][0] != pytest.approx(moses[key][0], abs=0.002) for key in matching)
    assert mismatches < 0.01 * len(matching)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", " \r\n").replace(" ||| ", "\t|||  "),
        lambda text: text.replace("[feature]", "\n# a comment\n[FEATURE]").replace("path=", "path=/where/it/was/"),
    ],
)
def test_a_small_system_scores_as_worked_out_by_hand(cli, tmp_path, change):
    lines = cli("translate", write_system(tmp_path, change), tmp_path / "text", "--json", "--nbest", 2).out.splitlines()
    first, blank = map(json.loads, lines)
    assert [(entry["translation"], entry["score"]) for entry in first["nbest"]] == [
        ("rot Auto 7", pytest.approx(-100 - 2 * 0.693147, abs=1e-5)),
        ("rotes Auto 7", pytest.approx(-100 - 3 * 0.693147, abs=1e-5)),
    ]
    assert first["alignment"] == [[0, 0], [1, 1], [2, 2]]
    assert (blank["translation"], blank["features"]["TM"]) == ("", [0])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Distortion\n", "OpSequenceModel name=OSM path=osm\n", "line 12: the feature OpSequenceModel is not"),
        ("PhraseDictionaryMemory", "PhraseDictionaryCompact", "PhraseDictionaryCompact is not supported"),
        ("Distortion\n", "PhraseDictionaryMemory path=table\n", "a second PhraseDictionaryMemory"),
        ("output-factor=0", "output-factor=0,1", "output-factor=0,1 is not supported"),
        ("0 T 0", "0 T 0\n0 G 0", "[mapping] 0 G 0 is not supported"),
        ("[mapping]", "[xml-input]", "[xml-input] is not supported"),
        ("allff", "collapseff", "collapseff is not supported"),
        ("TM= 1", "TM= 1 1", "TM needs 1 number"),
        ("TM= 1", "TM= nan", "TM needs 1 number"),
        ("TM= 1", "", "TM has no weights"),
        ("TM= 1", "TM= 1\nwt_red= 1", "no feature wt_red"),
        ("\n6\n", "\nsix\n", "expected a whole number"),
        ("path=table", "path=absent", "no file absent"),
        ("||| 0.25\n", "||| 0.25 0.5\n", "table, line 2"),
        ("||| 0.25\n", "||| -1.4\n", "not logs"),
        ("0.5 ||| 0-0", "0.5 ||| 0-1", "table, line 1: expected links"),
        ("0.25 0.25", "0.25", "reordering, line 1"),
        ("car ||| 0.5", "bus ||| 0.5", "reordering has none of the phrases"),
        ("rotes", "r\udcf6tlich", "table, line 2: not UTF-8 text. Convert it"),
        ("red |||", "\0 |||", "binary format"),
    ],
)
def test_what_is_unsupported_or_broken_is_refused_by_name(cli, tmp_path, old, new, cause):
    outcome = cli("translate", write_system(tmp_path, lambda text: text.replace(old, new)), tmp_path / "text")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_an_export_scores_as_its_model_does_and_holds_no_mark_that_moses_reads(cli, tmp_path):
    marks = [(text, f"so {text}") for text in ("yes ||| no | &#124;", "a <s> [X]", "</s> <unk>")]
    train_phrases(write_sides(tmp_path / "train", [*make_pairs(300), *marks]), tmp_path / "m", pretokenized=True)
    assert cli("export", tmp_path / "m", "--format", "moses").status == 0
    moses = (tmp_path / "m-moses").rename(tmp_path / "moved")
    for line in gzip.decompress((moses / "phrase-table.gz").read_bytes()).decode().splitlines():
        assert not re.search(r"[|\[\]]|</?s>|<unk>", "".join(line.split(" ||| ")[:2]))
    cli("export", moses / "moses.ini", "--format", "dragoman", "-o", tmp_path / "back")
    texts = [source for source, _ in make_pairs(40, seed=1) if not re.search(r"\d", source)]
    original, *copies = (dragoman.load(model).nbest(texts, 1) for model in (tmp_path / "m", moses, tmp_path / "back"))
    expected = [nbest[0].score for nbest in original]
    for nbest_lists in copies:
        assert [nbest[0].score for nbest in nbest_lists] == pytest.approx(expected, abs=1e-4)


def test_tokenize_and_detokenize_go_around_an_export_of_raw_text(cli, phrase_model, tmp_path):
    text = tmp_path / "text"
    text.write_text("It’s late. Pay 417 euros by day 28.\n\nThe red bicycle is ready!\n", encoding="utf-8")
    cli("export", phrase_model, "--format", "moses", "-o", tmp_path / "moses")
    cli("tokenize", phrase_model, text, "-o", tmp_path / "tokens")
    cli("translate", tmp_path / "moses", tmp_path / "tokens", "-o", tmp_path / "translated")
    expected = "Es spät. Zahl 417 Euro bis Tag 28.\n\nDas rot bicycle ist fertig!\n"
    assert cli("detokenize", phrase_model, text, tmp_path / "translated").out == expected
    assert cli("translate", phrase_model, text).out == expected


def test_a_moses_system_with_two_language_models_is_tuned_into_a_folder(cli, tmp_path):
    features = "KENLM path=one.arpa\nKENLM path=two.arpa\n[weight]\nKENLM0= 0\nKENLM1= 0.01"
    config = write_system(tmp_path, lambda text: text.replace("[weight]", features))
    dev = write_sides(tmp_path / "dev", [("red car red car", "rotes Auto rotes Auto")])
    for name, side in (("one", "en"), ("two", "de")):
        cli("lm", "train", f"{dev}.{side}", "-o", tmp_path / f"{name}.arpa", "--pretokenized")
    assert dragoman.load(config).translate(["red car"]) == ["rot Auto"]
    assert "Give -o" in cli("tune", config, dev, "--from=en", "--to=de").err
    assert cli("tune", config, dev, "--from=en", "--to=de", "-o", tmp_path / "tuned").status == 0
    assert dragoman.load(tmp_path / "tuned").translate(["red car red car"]) == ["rotes Auto rotes Auto"]
