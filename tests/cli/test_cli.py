"""The command line as a whole: help, pipes, terminals, reports, and what a mistake gets."""

import itertools
import json
import os
import pty
import select
import subprocess
import sys
from contextlib import suppress

import pytest
from huggingface_hub import constants as hub_constants
from toy import TINY_FLAGS, make_pairs, start, write_sides

from dragoman.formats.batching import in_batches

EN_DE = ["--from", "en", "--to", "de"]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "dragoman", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "minutes" in result.stdout
    assert "typer" in result.stderr
    assert "torch" not in result.stderr


@pytest.mark.parametrize("pretokenized", [False, True])
def test_evaluate_equals_the_sacrebleu_command(cli, model, corpus, tmp_path, pretokenized):
    if pretokenized:
        model = tmp_path / "m"
        cli("train", corpus, *EN_DE, "-o", model, "--steps", 100, "--pretokenized", *TINY_FLAGS)
    pairs = [(source, target.replace("Tag", "Tage")) for source, target in make_pairs(60)]
    test = write_sides(tmp_path / "test", [*pairs, ("", "Leer"), ("Yes.", "")])
    ours = json.loads(cli("evaluate", model, test, "--json").out)

    cli("translate", model, f"{test}.en", "-o", tmp_path / "out")
    command = [sys.executable, "-m", "sacrebleu", f"{test}.de", "-i", tmp_path / "out", "-m", "bleu", "chrf"]
    command += ["--width", "6", "--format", "json", "--tokenize", "none" if pretokenized else "13a"]
    bleu, chrf = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert 0 < ours["bleu"] < 100
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-5)
    assert ours["signature"] == bleu["signature"]


def test_a_pipe_is_answered_at_once_and_may_close_early(any_model):
    with start("translate", any_model) as process:
        process.stdin.write(b"Good morning.\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 120)[0], "no answer while the input is still open"
        assert process.stdout.readline() == b"Gut Morgen.\n"
        process.stdout.close()
        process.stdin.write(b"Good night.\n")
        process.stdin.flush()
        process.wait(120)
        assert process.stderr.read() == b""


def test_a_terminal_shows_progress_and_the_output_stays_clean(model, tmp_path):
    (tmp_path / "text").write_text("Good morning.\n" * 1500)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "dragoman", "translate", model, tmp_path / "text"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError):  # how a terminal ends
            while block := os.read(screen, 4096):
                drawn += block
        assert process.stdout.read() == b"Gut Morgen.\n" * 1500
    os.close(screen)
    assert b"1500/1500" in drawn


def test_only_a_window_of_an_endless_input_is_read_ahead():
    numbers = itertools.count()
    batches = in_batches(map(str, numbers))
    taken = [line for batch in itertools.islice(batches, 5) for line in batch]
    assert taken == list(map(str, range(len(taken))))
    assert len(taken) <= 5 * 1024
    assert next(numbers) < len(taken) + 100


def test_json_nbest_and_score_agree(cli, model, tmp_path):
    test = write_sides(tmp_path / "test", [("Good night.", "Gut Nacht."), ("Red car", "Rot Auto")])
    objects = list(map(json.loads, cli("translate", model, f"{test}.en", "--json").out.splitlines()))
    assert [translation["translation"] for translation in objects] == ["Gut Nacht.", "Rot Auto"]

    scores = list(map(float, cli("score", model, "--pair", f"{test}.en", f"{test}.de").out.split()))
    assert scores == pytest.approx([translation["log_probability"] for translation in objects], abs=1e-4)

    rows = [line.split(" ||| ") for line in cli("translate", model, f"{test}.en", "--nbest", 2).out.splitlines()]
    assert [row[0] for row in rows] == ["0", "0", "1", "1"]
    assert (rows[2][1], float(rows[2][3])) == ("Rot Auto", pytest.approx(objects[1]["score"]))


def test_info_and_a_timed_run(cli, corpus, tmp_path):
    outcome = cli("train", corpus, *EN_DE, "-o", tmp_path / "m", "--minutes", 0.05, *TINY_FLAGS)
    assert (outcome.status, outcome.out) == (0, "")
    facts = json.loads(cli("info", tmp_path / "m", "--json").out)
    assert (facts["source"], facts["target"], facts["settings"]["width"]) == ("en", "de", 32)
    assert "architecture: transformer" in cli("info", tmp_path / "m").out


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("train absent --from en --to de -o m", "absent.en"),
        ("train train --from en --to fr -o m", "There is only train.de, train.en"),
        ("train train --from en --to de -o m --set dropout=2", "`dropout` cannot be"),
        ("train train --from en --to de -o m --set dropout", "KEY=VALUE"),
        ("train train --from en --to de -o m --config train.en", "not TOML"),
        ("train train --from en --to de -o m --minutes 0", "above zero"),
        ("train train --from en --to de -o m --minutes 1 --steps 1", "not both"),
        ("train train --from en --to de -o m --device tpu", "Choose from: cpu"),
        ("train train --from en --to de -o m --encoding hex", "--encoding hex"),
        ("train train --from en --to de -o train.en/m", "Cannot write"),
        ("train --pair train.en train.de --pair a b --from en --to de -o m", "once"),
        ("translate absent train.en", "not a folder"),
        ("translate MODEL absent", "Cannot read absent"),
        ("translate MODEL train.en --to fr", "translates en to de"),
        ("translate MODEL train.en --beam 0", "from 1 to"),
        ("translate MODEL train.en -o train.en", "would be overwritten"),
        ("translate MODEL train.en --shortlist", "has no shortlist"),
        ("translate ./train.en/absent train.en", "not a folder"),
        ("train train --from en --to de -o m --init MODEL --set width=8", "fixed by the model"),
        ("train train --from en --to de -o m --init MODEL --pretokenized", "was not trained with --pretokenized"),
        ("train train --from en --to de -o m --init absent", "not a folder"),
        ("export MODEL --format ctranslate2 -o .", "already holds something"),
        ("detokenize MODEL train.en /dev/null", "too few lines"),
        ("detokenize MODEL train.en train.en", "not a token of this model"),
        ("train train --from en --to de -o m --arch phrase --set dropout=0", "no setting `dropout`"),
        ("train train --from en --to de -o m --arch phrase --init MODEL", "--init is for neural"),
        ("train train --from en --to de -o MODEL --arch phrase", "holds a Transformer"),
        ("train train --from en --to de -o PHRASES", "holds a phrase-based model"),
        ("train train --from en --to de -o m --init PHRASES", "holds a phrase-based model"),
        ("translate PHRASES train.en --to fr", "translates en to de"),
        ("translate PHRASES train.en --lattices train.en", "would be overwritten"),
        ("translate MODEL train.en --lattices m", "needs a phrase-based"),
        ("translate absent/moses.ini train.en", "Cannot read absent/moses.ini"),
        ("export PHRASES --format ctranslate2", "Give --format moses"),
        ("tune MODEL train", "holds a Transformer"),
        ("tune PHRASES train --set order=3", "no setting `order`"),
        ("lm train /dev/null -o m", "no text"),
        ("lm train train.en -o m --order 0", "from 1 to"),
        ("lm train train.en -o m --dev /dev/null", "no text"),
        ("lm train train.en -o .", "already holds something"),
        ("lm perplexity PHRASES train.en", "not an n-gram language model"),
        ("align train --from en --to fr", "There is only train.de, train.en"),
        ("bpe apply train.en train.de", "a merge is two symbols"),
    ],
)
def test_a_mistake_gets_status_2_and_a_remedy(cli, model, phrase_model, corpus, monkeypatch, command, remedy):
    monkeypatch.chdir(corpus.parent)
    outcome = cli(*({"MODEL": model, "PHRASES": phrase_model}.get(word, word) for word in command.split()))
    assert (outcome.status, outcome.out) == (2, "")
    assert remedy in outcome.err.partition("Error: ")[2]
    assert not (corpus.parent / "m").exists()


@pytest.mark.parametrize(
    "command",
    [
        "translate NAME train.en",
        "translate MODEL train.en --with NAME",
        "translate MODEL train.en --then NAME",
        "evaluate NAME train",
        "compare train.de NAME --corpus train",
        "info NAME",
        "serve NAME --port 0",
        "export NAME --format ctranslate2",
        "rescore NAME train.en train.de",
        "tune MODEL train --with NAME",
        "backtranslate NAME train.en -o m",
        "plot attention NAME Yes -o m.svg",
        "train train --from en --to de -o m --init NAME",
    ],
)
def test_a_name_that_begins_with_a_dot_and_a_slash_is_never_one_on_the_hub(cli, model, corpus, monkeypatch, command):
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(corpus.parent / "hub"))
    monkeypatch.chdir(corpus.parent)
    outcome = cli(*({"MODEL": model, "NAME": "./someone/translator"}.get(word, word) for word in command.split()))
    assert outcome.status == 2
    assert f"{corpus.parent / 'someone/translator'} is not a folder" in outcome.err
