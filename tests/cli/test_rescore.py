"""`dragoman rescore`, on lists of our own and of Moses."""

import gzip
import json
import random

import pytest
from toy import make_pairs, run_cli, write_sides

import dragoman


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    """The right translation is the last of each list, after the same words in other orders."""
    folder = tmp_path_factory.mktemp("lists")
    rng = random.Random(0)
    pairs = [pair for pair in make_pairs(120, seed=4) if pair[0].count(" ") > 2][:60]
    lines = []
    for number, (_, target) in enumerate(pairs):
        texts = [*(" ".join(rng.sample(target.split(), len(target.split()))) for _ in range(3)), target]
        lines += [f"{number} ||| {text}  ||| LM0= -1 TM0= 2 3 ||| {-rank / 100}\n" for rank, text in enumerate(texts)]
    write_sides(folder / "text", pairs)
    (folder / "nbest").write_text("".join(lines), encoding="utf-8")
    return folder


def share_right(output, lists):
    references = (lists / "text.de").read_text().splitlines()
    return sum(map(str.__eq__, output.splitlines(), references)) / len(references)


def test_a_translator_finds_the_right_candidate_and_its_value_is_its_score(model, lists, cli):
    assert share_right(cli("rescore", model, lists / "text.en", lists / "nbest").out, lists) > 0.9
    first, second, third, *_ = cli("rescore", model, lists / "text.en", lists / "nbest", "--nbest=2").out.splitlines()
    number, text, features, total = first.split(" ||| ")
    assert (number, third[:2]) == ("0", "1 ") and float(total) > float(second.split(" ||| ")[-1])
    assert features.startswith("LM0= -1 TM0= 2 3 FirstPass0= -0.03 WordPenalty1= ")
    expected = dragoman.load(model).score((lists / "text.en").read_text().splitlines()[:1], [text])
    assert [float(features.split("Forward0= ")[1])] == pytest.approx(expected, abs=1e-3)


def test_the_languages_say_when_a_translator_scores_in_reverse(model, lists, cli, tmp_path):
    source = tmp_path / "source"
    source.write_text("Das Tür ist offen\n")
    nbest = tmp_path / "nbest"
    nbest.write_text("0 ||| The car is open ||| ||| 0\n0 ||| The door is open ||| ||| -0.01\n")
    best = cli("rescore", model, source, nbest, "--from=de", "--to=en", "--nbest=1").out
    assert "The door is open" in best and "Reverse0=" in best
    assert "--from fr does not fit" in cli("rescore", model, source, nbest, "--from=fr").err


def test_weights_are_tuned_stored_and_used_again(model, phrase_model, lists, cli, tmp_path):
    run_cli("lm", "train", lists / "text.de", "-o", tmp_path / "lm")
    command = "rescore", phrase_model, lists / "text.en", lists / "nbest", "--weights", tmp_path / "weights.json"
    tuned = cli(*command, "--with", tmp_path / "lm", "--with", model, "--reference", lists / "text.de")
    assert share_right(tuned.out, lists) == 1 and "by cross-validation" in tuned.err
    names = ["FirstPass0", "WordPenalty1", "LM1", "Lexical0", "PhraseCover0", "Language0", "Forward0"]
    assert list(json.loads((tmp_path / "weights.json").read_text())) == names
    assert cli(*command, "--with", model, "--with", tmp_path / "lm").out == tuned.out
    assert "Name the models that it was tuned with" in " ".join(cli(*command).err.split())


def test_our_own_lists_go_through_with_blank_lines_and_bars(model, phrase_model, cli, tmp_path):
    source = tmp_path / "source"
    source.write_text("Good night.\n\nYes ||| yes\n \n")
    assert cli("translate", phrase_model, source, "--nbest=3", "-o", tmp_path / "nbest").status == 0
    for rescorer in (model, phrase_model):
        first, second, third, fourth = cli("rescore", rescorer, source, tmp_path / "nbest").out.splitlines()
        assert (first, second, third.count("|"), fourth.strip()) == ("Gut Nacht.", "", 3, "")


def test_a_list_saved_otherwise_gives_the_same(model, lists, cli, tmp_path):
    lines = (lists / "nbest").read_text().splitlines()
    content = "\ufeff" + "\r\n\r\n".join(f"{line} ||| 0-0 1-1" for line in lines)
    (tmp_path / "nbest.gz").write_bytes(gzip.compress(content.encode()))
    clean, other = (
        cli("rescore", model, lists / "text.en", path).out for path in (lists / "nbest", tmp_path / "nbest.gz")
    )
    assert clean == other != ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 ||| Ja ||| 1\n", "line 1 is not an entry"),
        ("0 ||| Ja ||| ||| 1\nfirst ||| Ja ||| ||| 1\n", "line 2 is not an entry"),
        ("0 ||| Ja ||| ||| nan\n", "line 1 is not an entry"),
        ("1 ||| Ja ||| ||| 1\n0 ||| Ja ||| ||| 1\n", "line 2: sentence 0 comes after 1"),
        ("1 ||| Ja ||| ||| 1\n2 ||| Ja ||| ||| 1\n", "no sentence 2 in a source of 2 lines"),
        ("\n", "no candidate"),
        ("0 ||| Ja ||| ||| 1\n" * 10_001, "10,000 candidates"),
        (f"1 ||| {'Ja ' * 301}||| ||| 1\n", "Sentence 1 or a candidate of it has over 300 words"),
    ],
    ids=range(8),
)
def test_a_faulty_list_is_named_and_nothing_is_written(phrase_model, content, message, cli, tmp_path):
    source = tmp_path / "source"
    source.write_text("Yes\nYes\n")
    (tmp_path / "nbest").write_text(content)
    outcome = cli("rescore", phrase_model, source, tmp_path / "nbest", "-o", tmp_path / "out")
    assert outcome.status == 2 and message in " ".join(outcome.err.split()) and not (tmp_path / "out").exists()


def test_a_list_that_moses_wrote_is_read(shared, cli, tmp_path):
    folder = shared("oracles/moses")
    run_cli(
        "lm", "train", shared("data/multi30k/tok/train.de.gz"), "--pretokenized", "--order=3", "-o", tmp_path / "lm"
    )
    references = gzip.decompress(shared("data/multi30k/tok/val.de.gz").read_bytes()).splitlines(keepends=True)[:100]
    (tmp_path / "reference").write_bytes(b"".join(references))
    flags = "--reference", tmp_path / "reference", "--weights", tmp_path / "weights.json"
    outcome = cli("rescore", tmp_path / "lm", folder / "input.en", folder / "nbest10.txt.gz", *flags)
    listed = {
        tuple(line.split(" ||| ")[:2])
        for line in gzip.decompress((folder / "nbest10.txt.gz").read_bytes()).decode().splitlines()
    }
    assert [(str(number), f"{line} ") in listed for number, line in enumerate(outcome.out.splitlines())] == [True] * 100
    assert json.loads((tmp_path / "weights.json").read_text())["Language0"][0] > 0
