"""Fine-tuning with `train --init`, from a model of ours and from a pretrained one."""

import json
import logging
import shutil

import pytest
import torch
from safetensors.torch import load_file
from toy import make_pairs, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.engines.neural.examples import as_examples, encode_pairs
from dragoman.engines.neural.model import build_model, read_neural_model
from dragoman.engines.neural.pretrained.conversion import convert, open_family
from dragoman.formats.languages import Direction

QUICK = {"batch_tokens": 200, "precision": "fp32"}


def fine_tune(corpus, init, output, steps, settings=None, **options):
    options = {"source": "en", "target": "de", "threads": 2, "device": "cpu", "arch": "transformer", **options}
    return dragoman.train(corpus, init=init, output=output, steps=steps, settings=QUICK | (settings or {}), **options)


def test_our_model_learns_a_new_term_and_keeps_the_rest(model, tmp_path):
    before = {path.name: path.read_bytes() for path in model.iterdir()}
    pairs = [(source, target.replace("Auto", "Kuchen")) for source, target in make_pairs(1000, seed=6)]
    tuned = fine_tune(write_sides(tmp_path / "new", pairs), model, tmp_path / "m", 120)
    assert tuned.translate(["The red car is ready."]) == ["Das rot Kuchen ist fertig."]
    assert {path.name: path.read_bytes() for path in model.iterdir()} == before


@pytest.mark.parametrize("kind", ["t5-1.1", "marian-two-vocabularies"])
def test_a_pretrained_model_becomes_an_ordinary_folder(cli, pretrained, corpus, tmp_path, kind):
    parent = shutil.copytree(pretrained(kind), tmp_path / "parent")
    sides = list(zip(*make_pairs(30, 7), strict=True))
    before = sum(dragoman.load(parent, source="en", target="de").score(*sides))
    trained = fine_tune(corpus, parent, tmp_path / "m", 40, {"learning_rate": 0.03})
    shutil.rmtree(parent)
    moved = dragoman.load((tmp_path / "m").rename(tmp_path / "moved"), threads=2)
    assert moved.score(*sides) == trained.score(*sides)
    assert sum(moved.score(*sides)) > 0.97 * before
    facts = json.loads(cli("info", tmp_path / "moved", "--json").out)
    assert (facts["family"], facts["init"], facts["training"]["step"]) == (kind.split("-")[0], "parent", 40)

    fine_tune(corpus, tmp_path / "moved", tmp_path / "again", 2, {"lora_rank": 0})
    first, second = (load_file(tmp_path / name / "weights.safetensors") for name in ("moved", "again"))
    assert first["embedding.weight"].equal(second["embedding.weight"])
    assert not first["decoder.mixers.0.output.weight"].equal(second["decoder.mixers.0.output.weight"])


@pytest.mark.parametrize("kind", ["t5", "m2m100"])
def test_low_rank_updates_learn_and_leave_the_base_whole(pretrained, corpus, tmp_path, kind):
    sides = list(zip(*make_pairs(30, 7), strict=True))
    base = dragoman.load(pretrained(kind), source="en", target="de")
    tuned = fine_tune(corpus, pretrained(kind), tmp_path / "m", 20)
    assert sum(tuned.score(*sides)) > 0.99 * sum(base.score(*sides))
    original = build_model(convert(open_family(pretrained(kind)), Direction("en", "de"))).network.state_dict()
    torch.testing.assert_close(read_neural_model(tmp_path / "m", adapted=False).network.state_dict(), original)
    # What is read with its updates merged is the network that was validated.
    facts = dragoman.describe(tmp_path / "m")
    merged = read_neural_model(tmp_path / "m")
    examples = as_examples(merged.pipeline, encode_pairs(merged.pipeline, make_pairs(200, 7)))
    loss = -merged.network.eval().score_labels(*merged.network(*examples))[0].mean().item()
    assert facts["settings"]["lora_rank"] and loss == pytest.approx(facts["training"]["dev_loss"], rel=0.05)


@pytest.mark.parametrize("kind", ["t5", "t5-1.1", "marian-two-vocabularies"])
def test_a_character_that_the_base_lacks_becomes_a_subword(pretrained, tmp_path, kind):
    pairs = [(source, target.replace("ü", "Ű").replace("!", "{")) for source, target in make_pairs(300)]
    tuned = fine_tune(write_sides(tmp_path / "new", pairs), pretrained(kind), tmp_path / "m", 1).inner
    (sentence,) = tuned.pipeline.segment("The door", 100)
    assert tuned.pipeline.render(sentence, tuned.pipeline.spell_term("Das TŰr")) == "Das TŰr"
    assert not tuned.pipeline.spell_term("{")
    assert not read_neural_model(tmp_path / "m", adapted=False).pipeline.spell_term("TŰr")


def test_fine_tuning_resumes_without_its_parent(pretrained, corpus, tmp_path, monkeypatch):
    parent = shutil.copytree(pretrained("t5"), tmp_path / "parent")
    settings = {"checkpoint_seconds": 0}
    fine_tune(corpus, parent, tmp_path / "straight", 8, settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("dragoman.training.trainer._Trainer.report", lambda self, *_: 1 / (self.state.step - 5))
        fine_tune(corpus, parent, tmp_path / "broken", 8, settings)
    shutil.rmtree(parent)
    fine_tune(corpus, parent, tmp_path / "broken", 8, settings)
    resumed, expected = (load_file(tmp_path / name / "weights.safetensors") for name in ("broken", "straight"))
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)
    with pytest.raises(DragomanError, match="differs in: init"):
        fine_tune(corpus, pretrained("marian"), tmp_path / "broken", 9, settings)


def test_another_language_and_unknown_letters_are_warned_of(model, tmp_path, caplog):
    (tmp_path / "new.tsv").write_text(
        "".join(f"{source}\tжук {target}\n" for source, target in make_pairs(50)), "utf-8"
    )
    with caplog.at_level(logging.WARNING, "dragoman"):
        fine_tune(tmp_path / "new.tsv", model, tmp_path / "m", 1, target="ru")
    assert "does not translate en to ru" in caplog.text
    assert "100% of the targets have characters" in caplog.text
