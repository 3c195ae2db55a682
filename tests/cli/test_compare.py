"""Paired tests between systems."""

import json
import random
import re
import subprocess
import sys
import unicodedata

import pytest
from toy import make_pairs, write_sides

PAIRS = make_pairs(80, seed=9)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A test set, and translations of it in which a share of the words is wrong."""
    monkeypatch.chdir(tmp_path)
    write_sides(tmp_path / "test", PAIRS)
    for name, share in (("base", 0.3), ("alike", 0.3), ("better", 0.05)):
        rng = random.Random(name)
        lines = (" ".join("x" if rng.random() < share else word for word in target.split()) for _, target in PAIRS)
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return tmp_path


def compare(cli, *arguments):
    return json.loads(cli("compare", *arguments, "--corpus=test", "--json").out)["systems"]


@pytest.mark.parametrize(("method", "flag"), [("bootstrap", "--paired-bs"), ("randomization", "--paired-ar")])
def test_the_figures_are_those_of_the_sacrebleu_command(cli, folder, method, flag):
    ours = compare(cli, "base", "alike", "better", "--from=en", "--to=de", f"--method={method}")
    arguments = f"-m sacrebleu test.de -i base alike better -m bleu chrf -f text -w 4 {flag}".split()
    table = subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout.decode()
    estimates = [system[name] for system in ours for name in ("bleu", "chrf")]
    assert all(f"{estimate['score']:.4f}" in table for estimate in estimates)
    if method == "bootstrap":  # the command gives no intervals with the other
        assert re.findall(r"± ([\d.]+)\)", table) == [f"{estimate['margin']:.4f}" for estimate in estimates]
    assert re.findall(r"\(p = ([\d.]+)", table) == [f"{estimate['p_value']:.4f}" for estimate in estimates[2:]]
    assert ours[2]["bleu"]["p_value"] < 0.01 < ours[1]["bleu"]["p_value"]


def test_a_model_does_not_differ_from_its_own_translations(cli, folder, any_model):
    cli("translate", any_model, "test.en", "-o", "own")
    written, translated = compare(cli, "own", any_model)
    assert translated["bleu"] == written["bleu"] | {"p_value": 1, "margin": pytest.approx(written["bleu"]["margin"])}
    assert written["bleu"]["score"] == json.loads(cli("evaluate", any_model, "test", "--json").out)["bleu"]
    _, first, second, _ = cli("compare", "base", any_model, "--pair", "test.en", "test.de").out.splitlines()
    assert first.endswith(" base") and second.split()[3] == "0.0010"


def test_decomposed_accents_and_blank_lines_at_the_end_change_nothing(cli, folder):
    text = unicodedata.normalize("NFD", (folder / "better").read_text(encoding="utf-8"))
    (folder / "saved").write_text(f"{text}\n \n", encoding="utf-8-sig", newline="\r\n")
    clean, saved = compare(cli, "better", "saved", "--from=en", "--to=de")
    assert saved["chrf"]["score"] == clean["chrf"]["score"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("base --corpus test --from en --to de", "at least one other system"),
        ("base better --from en --to de", "Name the test set"),
        ("base better --corpus test", "--from and --to"),
        ("base short --corpus test --from en --to de", "short has 1 lines, and the corpus 80 pairs"),
        ("base ./missing --corpus test --from en --to de", "missing is not a folder"),
        ("base better --pair long long --from en --to de", "the limit is 20,000"),
    ],
)
def test_a_mistaken_comparison_is_refused_with_its_cause(cli, folder, arguments, message):
    (folder / "short").write_text("one\n")
    (folder / "long").write_text("one\n" * 20_001)
    outcome = cli("compare", *arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in " ".join(outcome.err.split())
