"""Crashes, interruptions, divergence, full disks and damaged models."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from toy import STORED_MODELS, TINY_FLAGS, make_pairs, train_phrases, train_tiny, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.store.locks import claim
from dragoman.training.optimizer import Optimizer

SIGNAL_IN_STEP_18 = """
import os, sys
from dragoman.cli.app import main
from dragoman.training.optimizer import Optimizer

number, original = int(sys.argv.pop(1)), Optimizer.step
def step(self, terms, rate, step):
    original(self, terms, rate, step)
    if step == 18:
        os.kill(os.getpid(), number)
Optimizer.step = step
main()
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def logged_losses(folder):
    records = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [(record["event"], record["step"], record.get("dev_loss")) for record in records]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["kill-9", "ctrl-c"])
def test_the_same_command_resumes_to_the_weights_of_an_unbroken_run(cli, corpus, tmp_path, signal_number):
    command = ["train", str(corpus), "--from=en", "--to=de", "--steps=40", "--threads=2", "--device=cpu"]
    command += [*TINY_FLAGS, "--set=dropout=0.2", "--set=subword_dropout=0.1", "--set=checkpoint_seconds=0", "-o"]
    broken = tmp_path / "broken"
    straight = tmp_path / "straight"
    script = [sys.executable, "-c", SIGNAL_IN_STEP_18, str(int(signal_number))]
    first = subprocess.run([*script, *command, broken], capture_output=True, text=True)
    if signal_number == signal.SIGINT:
        assert first.returncode == 130
        assert "Traceback" not in first.stderr
        assert dragoman.load(broken).translate(["Yes."])[0]

    assert f"Resuming from step {18 if signal_number == signal.SIGINT else 17}." in cli(*command, broken).err
    cli(*command, straight)
    for name in ("weights.safetensors", "checkpoint.safetensors"):
        torch.testing.assert_close(load_file(broken / name), load_file(straight / name), atol=0, rtol=0)
    assert logged_losses(broken) == logged_losses(straight)


def test_a_finished_run_is_left_alone_and_more_steps_extend_it(cli, corpus, tmp_path):
    train_tiny(corpus, tmp_path / "m")
    before = contents(tmp_path / "m")
    train_tiny(corpus, tmp_path / "m")
    assert contents(tmp_path / "m") == before
    train_tiny(corpus, tmp_path / "m", steps=30)
    assert json.loads(cli("info", tmp_path / "m", "--json").out)["training"]["step"] == 30


def test_another_run_does_not_overwrite_a_model(corpus, tmp_path):
    train_tiny(corpus, tmp_path / "m")
    before = contents(tmp_path / "m")
    with pytest.raises(DragomanError, match="differs in: seed, corpus"):
        train_tiny(write_sides(tmp_path / "other", make_pairs(99)), tmp_path / "m", seed=2)
    with claim(tmp_path / "m"), pytest.raises(DragomanError, match="Another process"):
        train_tiny(corpus, tmp_path / "m", steps=9)
    assert contents(tmp_path / "m") == before


@pytest.mark.parametrize("steps", [1, 40])
def test_a_huge_learning_rate_is_a_clear_stop(corpus, tmp_path, steps):
    with pytest.raises(DragomanError, match=r"diverged.*learning_rate"):
        train_tiny(corpus, tmp_path / "m", {"learning_rate": 1e9}, steps=steps)
    assert not (tmp_path / "m" / "weights.safetensors").exists()
    assert train_tiny(corpus, tmp_path / "m").translate(["Yes."])[0]  # the remedy works in the same folder


def test_divergence_does_not_replace_a_good_model(corpus, tmp_path, monkeypatch):
    settings = {"checkpoint_seconds": 0}
    train_tiny(corpus, tmp_path / "m", settings, steps=10)
    good = (tmp_path / "m" / "weights.safetensors").read_bytes()
    original = Optimizer.step
    with monkeypatch.context() as patch, pytest.raises(DragomanError, match="diverged"):
        patch.setattr(Optimizer, "step", lambda self, terms, _, step: original(self, terms, torch.nan, step))
        train_tiny(corpus, tmp_path / "m", settings, steps=20)
    assert (tmp_path / "m" / "weights.safetensors").read_bytes() == good
    assert train_tiny(corpus, tmp_path / "m", settings, steps=20).translate(["Yes."])[0]


def test_a_full_disk_loses_nothing(cli, corpus, tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train_tiny(corpus, tmp_path / "m")
    (tmp_path / "out").write_text("earlier")
    before = contents(tmp_path / "m")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(DragomanError, match="No space left"):
        train_tiny(corpus, tmp_path / "m", steps=6)
    after = contents(tmp_path / "m")
    assert after.pop("log.jsonl").startswith(before.pop("log.jsonl"))
    assert after == before
    assert cli("translate", tmp_path / "m", f"{corpus}.en", "-o", tmp_path / "out").status == 2
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.parametrize("files_written", range(7))
def test_phrase_training_goes_on_wherever_the_disk_filled(tmp_path, monkeypatch, files_written):
    def replace(source, target):
        if Path(target).is_relative_to(tmp_path) and next(room) >= files_written:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        original(source, target)

    def train(folder):
        train_phrases(STORED_MODELS / "format-3" / "train", folder, dev=STORED_MODELS / "format-3" / "dev", steps=2)
        stored = contents(folder)
        return json.loads(stored.pop("weights.json"))["tried"], stored.pop("log.jsonl").count(b"\n"), stored

    room = itertools.count()
    original = os.replace
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        with pytest.raises(DragomanError, match="No space left"):
            train(tmp_path / "broken")
    assert train(tmp_path / "broken") == train(tmp_path / "straight")


@pytest.mark.parametrize("train", [train_tiny, train_phrases])
@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_a_folder_that_holds_something_else_is_refused(corpus, tmp_path, name, train):
    (tmp_path / "m").mkdir()
    (tmp_path / "m" / name).write_text("{}")
    with pytest.raises(DragomanError, match="something other than a dragoman model"):
        train(corpus, tmp_path / "m")
    assert contents(tmp_path / "m") == {name: b"{}"}


@pytest.mark.parametrize("name", ["model.json", "text.json", "bpe.codes", "weights.safetensors"])
def test_a_truncated_model_is_named(model, tmp_path, name):
    path = shutil.copytree(model, tmp_path / "m") / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DragomanError, match=f"{name} is missing, truncated or damaged"):
        dragoman.load(tmp_path / "m")


def test_the_shortlist_is_used_in_int8_unless_told_otherwise():
    def total(**options):
        translator = dragoman.load(STORED_MODELS / "format-2" / "model", device="cpu", **options)
        return translator.nbest(["Closed!"], 1)[0][0].log_probability

    assert total(precision="int8") == total(precision="int8", shortlist=True) > total(precision="int8", shortlist=False)
    assert total(precision="fp32") == total(precision="fp32", shortlist=False) < total(precision="fp32", shortlist=True)


def test_a_shortlist_that_does_not_fit_is_named(tmp_path):
    path = shutil.copytree(STORED_MODELS / "format-2" / "model", tmp_path / "m") / "shortlist.safetensors"
    assert dragoman.load(tmp_path / "m", shortlist=True).translate(["Yes."])[0]
    arrays = load_file(path)
    save_file({**arrays, "by_frequency": arrays["by_frequency"] + 1}, path)
    with pytest.raises(DragomanError, match=r"shortlist\.safetensors is missing, truncated or damaged"):
        dragoman.load(tmp_path / "m")


def test_a_newer_format_is_named(model, tmp_path):
    (shutil.copytree(model, tmp_path / "m") / "model.json").write_text('{"dragoman_format": 99}')
    with pytest.raises(DragomanError, match=r"format 99.*Upgrade"):
        dragoman.load(tmp_path / "m")


def test_a_saved_and_moved_model_equals_the_trained_one(corpus, tmp_path):
    trained = train_tiny(corpus, tmp_path / "m")
    texts = ["The red car.", "Pay 3 euros"]
    moved = dragoman.load((tmp_path / "m").rename(tmp_path / "elsewhere"), device="cpu", threads=2)
    assert moved.nbest(texts, 3) == trained.nbest(texts, 3)


@pytest.mark.parametrize("version", [1, 2, 4, 5, 6, 7, 8, 9])
def test_a_model_stored_in_each_format_opens_and_its_checkpoint_resumes(tmp_path, version):
    """Each folder was written by the first code to have its format. None is ever to be regenerated."""
    stored = shutil.copytree(STORED_MODELS / f"format-{version}", tmp_path / "stored")
    expected = json.loads((stored / "expected.json").read_text())
    translator = dragoman.load(stored / "model")
    sources = expected["sources"]
    targets = expected["translations"]
    assert translator.translate(sources) == targets
    assert translator.score(sources, targets) == pytest.approx(expected["scores"], abs=1e-3)
    options = {
        "source": "en",
        "target": "de",
        "steps": 305,
        "settings": expected["settings"],
        "init": expected.get("init"),
        "arch": expected.get("arch", "auto"),
        "directions": expected.get("directions", ()),
        "protect": expected.get("protect", ()),
    }
    assert dragoman.train(stored / "train", output=stored / "model", **options).translate(sources) == targets
    assert logged_losses(stored / "model")[-1][:2] == ("validation", 305)


def test_the_guided_network_stored_in_format_8_opens_with_its_memory_and_its_training_goes_on(tmp_path):
    stored = shutil.copytree(STORED_MODELS / "format-8", tmp_path / "stored")
    expected = json.loads((stored / "expected.json").read_text())["guided"]
    translations = expected["translations"]
    translator = dragoman.load(stored / "guided", precision="fp32")
    bests = [best for (best,) in translator.nbest(translations, 1)]
    assert [best.text for best in bests] == list(translations.values())
    assert [best.log_probability for best in bests] == pytest.approx(expected["scores"], abs=1e-3)
    options = {"init": "model", "steps": 12, "settings": expected["settings"]}
    resumed = dragoman.train(stored / "small", source="en", target="de", output=stored / "guided", **options)
    assert resumed.translate(translations) == list(translations.values())
    assert logged_losses(stored / "guided" / "forward")[-1][:2] == ("validation", 12)


def test_the_pairs_learnt_in_format_8_and_its_confidence_open_and_learning_goes_on(tmp_path):
    folder = shutil.copytree(STORED_MODELS / "format-8" / "model", tmp_path / "m")
    shutil.copytree(STORED_MODELS / "format-8" / "learnt", folder, dirs_exist_ok=True)
    translator = dragoman.load(folder)
    learnt = {"The door is open.": "Die Pforte ist offen.", "Hi <b>you</b>. Good night!": "<b>Du</b> da. Schlaf gut!"}
    assert translator.translate(learnt) == list(learnt.values())
    assert [unit.context.key for unit in translator.learnt.units()] == [None, None, "verb"]
    ((forgotten,),) = translator.nbest(["Stop"], 1)
    assert (forgotten.origin, forgotten.confidence) == ("machine", 42)
    assert translator.forget(list(learnt.items())[:1]) == 1
    assert translator.translate(["The door is open."]) == ["Das Tor ist offen."]


def test_the_phrases_stored_in_format_7_keep_their_conventions_and_language_models():
    expected = json.loads((STORED_MODELS / "format-7" / "expected.json").read_text())["phrases"]
    assert dragoman.load(STORED_MODELS / "format-7" / "phrases").translate(expected) == list(expected.values())


def test_a_model_of_format_6_keeps_its_text_processing_and_its_cleaning(tmp_path):
    stored = shutil.copytree(STORED_MODELS / "format-6", tmp_path / "stored")
    translator = dragoman.load(stored / "model")
    assert "1,500" in translator.translate(["Pay 1,500 euros"])[0]
    assert translator.inner.pipeline.rules.conventions is None
    expected = json.loads((stored / "expected.json").read_text())
    options = {"source": "en", "target": "de", "settings": expected["settings"], "directions": expected["directions"]}
    for steps in (302, 304):
        resumed = dragoman.train(stored / "train", output=stored / "model", steps=steps, **options)
        assert resumed.inner.pipeline.rules.conventions is None


def test_the_language_model_stored_in_format_4_opens_and_its_checkpoint_resumes(cli, tmp_path):
    stored = shutil.copytree(STORED_MODELS / "format-4", tmp_path / "stored")
    expected = json.loads((stored / "expected.json").read_text())
    text = tmp_path / "text"
    text.write_text("\n".join(expected["translations"]), encoding="utf-8")
    measured = json.loads(cli("lm", "perplexity", stored / "lm", text, "--json").out)
    assert measured["perplexity"] == pytest.approx(expected["perplexity"], rel=1e-4)
    outcome = cli("lm", "train", stored / "train.de", "-o", stored / "lm", "--steps=22", *expected["lm_flags"])
    assert outcome.status == 0 and "Resuming from step 20" in outcome.err


def test_the_hybrid_stored_in_format_5_opens_and_its_training_goes_on(tmp_path):
    stored = shutil.copytree(STORED_MODELS / "format-5", tmp_path / "stored")
    expected = json.loads((stored / "expected.json").read_text())
    translator = dragoman.load(stored / "hybrid", precision="fp32")
    translations = [best for (best,) in translator.nbest(expected["sources"], 1)]
    assert [best.text for best in translations] == expected["translations"]
    for best, features in zip(translations, expected["hybrid_features"], strict=True):
        assert best.features == {name: pytest.approx(values, abs=1e-2) for name, values in features.items()}
    options = {"dev": stored / "dev", "arch": "hybrid", "steps": 22, "settings": expected["hybrid_settings"]}
    resumed = dragoman.train(stored / "small", source="en", target="de", output=stored / "hybrid", **options)
    assert resumed.translate(expected["sources"]) == expected["translations"]
    assert logged_losses(stored / "hybrid" / "forward")[-1][:2] == ("validation", 22)


def test_the_models_stored_in_format_3_open_and_tuning_resumes(cli, tmp_path):
    stored = shutil.copytree(STORED_MODELS / "format-3", tmp_path / "stored")
    expected = json.loads((stored / "expected.json").read_text())
    translator = dragoman.load(stored / "model")
    sources = expected["sources"]
    targets = expected["translations"]
    assert translator.translate(sources) == targets
    assert [best.score for (best,) in translator.nbest(sources, 1)] == pytest.approx(expected["totals"], abs=1e-3)
    assert translator.score(sources, targets) == pytest.approx(expected["scores"], abs=1e-3)
    measured = json.loads(cli("lm", "perplexity", stored / "lm", stored / "dev.de", "--json").out)
    assert measured["perplexity"] == pytest.approx(expected["perplexity"], abs=1e-3)

    before = json.loads((stored / "model" / "weights.json").read_text())["tried"]
    train_phrases(stored / "train", stored / "model", dev=stored / "dev", steps=3, settings=expected["settings"])
    assert json.loads((stored / "model" / "weights.json").read_text())["tried"][:-1] == before
