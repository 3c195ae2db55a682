"""Learning from corrections with every kind of translator, and what a translator says of its own work."""

import json
import random
import shutil

import numpy as np
import pytest
from toy import make_pairs, train_phrases, write_sides

import dragoman
from dragoman.translators.confidence import estimate_confidence, fit_confidence, gather_signals

CORRECTION = "The door is open.", "Das Pforte ist offen."


@pytest.fixture
def own_phrases(phrase_model, tmp_path):
    return shutil.copytree(phrase_model, tmp_path / "phrases")


def test_a_correction_comes_back_carries_over_is_stored_and_can_be_taken_back(any_model, tmp_path):
    folder = shutil.copytree(any_model, tmp_path / "m")
    translator = dragoman.load(folder)
    texts = [CORRECTION[0], "He said the red door is late", "You have plates"]
    before = translator.translate(texts)
    assert "Tür" in before[1]
    translator.learn([CORRECTION])
    expected = [CORRECTION[1], before[1].replace("Tür", "Pforte"), before[2]]
    assert translator.translate(texts) == dragoman.load(folder).translate(texts) == expected
    translator.learn([("Stop at the door!", "Halt um das Luke!")])
    assert "Luke" in translator.translate(texts)[1]
    assert translator.forget([CORRECTION, ("Stop at the door!", "Halt um das Luke!"), ("Never", "Nie")]) == 2
    assert translator.translate(texts) == before


def test_a_word_that_is_new_on_both_sides_carries_over_but_a_glossary_goes_first(own_phrases, tmp_path):
    translator = dragoman.load(own_phrases)
    ((unknown,),) = translator.nbest(["You have the gadget"], 1)
    assert unknown.warnings == ["unknown word copied: gadget"]
    translator.learn([("The gadget is red.", "Das Gerät ist rot.")])
    ((known,),) = translator.nbest(["You have the gadget"], 1)
    assert (known.text, known.warnings) == ("Du hast das Gerät", [])
    (tmp_path / "terms.csv").write_text("en,de\ngadget,Dings\n")
    assert dragoman.load(own_phrases, glossary=tmp_path / "terms.csv").translate(["You have the gadget"]) == [
        "Du hast das Dings"
    ]


def test_the_command_learns_what_cleaning_would_drop_and_exports_it(cli, own_phrases, tmp_path):
    reviewed = 'msgctxt "verb"\nmsgid "Open"\nmsgstr "Mach <b>auf</b>"\n\n#, fuzzy\nmsgid "Yes"\nmsgstr "Nein"\n\n'
    reviewed += f'msgid "The shop"\nmsgstr "The shop"\n\nmsgid "Hi <i>you</i>"\nmsgstr "<i>Du</i>{" da" * 300}"\n'
    (tmp_path / "de.po").write_text(reviewed)
    outcome = cli("learn", own_phrases, tmp_path / "de.po", "-o", tmp_path / "copy")
    assert "learnt 3 pairs" in outcome.err and "1 skipped: fuzzy" in outcome.err
    assert not (own_phrases / "learnt.sqlite").exists() and dragoman.describe(tmp_path / "copy")["learnt_pairs"] == 3
    assert cli("export", tmp_path / "copy", "--format=tmx", "-o", tmp_path / "learnt.tmx").status == 0
    texts = ["Open", "The shop", "Hi <i>you</i>", "Yes"]
    expected = ["Mach <b>auf</b>", "The shop", f"<i>Du</i>{' da' * 300}", "Ja"]
    assert dragoman.load(tmp_path / "copy").translate(texts) == expected
    assert dragoman.load(own_phrases, memory=tmp_path / "learnt.tmx").translate(texts) == expected
    assert "forgotten 3 pairs" in cli("learn", tmp_path / "copy", tmp_path / "learnt.tmx", "--forget").err
    assert dragoman.load(tmp_path / "copy").translate(texts[:2]) == ["Offen", "Das Laden"]


def test_a_pretrained_model_and_a_moses_system_learn_in_a_folder_of_their_own(cli, pretrained, phrase_model, tmp_path):
    corrections = write_sides(tmp_path / "fixed", [CORRECTION])
    moses = dragoman.export(phrase_model, "moses", tmp_path / "moses")
    for name, model in (("t5", pretrained("t5")), ("from-moses", moses)):
        assert "Give -o a new folder" in cli("learn", model, corrections, "--from=en", "--to=de").err
        assert cli("learn", model, corrections, "--from=en", "--to=de", "-o", tmp_path / name).status == 0
        original = dragoman.load(model, source="en", target="de", precision="fp32")
        copy = dragoman.load(tmp_path / name, precision="fp32")
        assert (
            copy.translate(CORRECTION[:1]) == [CORRECTION[1]]
            and dragoman.describe(tmp_path / name)["learnt_pairs"] == 1
        )
        original.learn([CORRECTION])
        assert copy.translate(["the red door"]) == original.translate(["the red door"])


def test_learnt_pairs_join_the_next_training_and_can_still_be_taken_back(model, corpus, tmp_path, caplog):
    parent = shutil.copytree(model, tmp_path / "parent")
    dragoman.load(parent).learn([CORRECTION])
    child = dragoman.train(
        corpus, output=tmp_path / "child", source="en", target="de", arch="transformer", init=parent, steps=3
    )
    dragoman.load(parent).learn([("Yes", "Jawohl")])  # which must not keep the child from resuming
    dragoman.train(
        corpus, output=tmp_path / "child", source="en", target="de", arch="transformer", init=parent, steps=4
    )
    assert child.translate(CORRECTION[:1]) == [CORRECTION[1]] and child.forget([CORRECTION]) == 1
    phrases = train_phrases([corpus, parent], tmp_path / "phrases", dev=write_sides(tmp_path / "dev", make_pairs(5, 1)))
    assert "Pforte" in phrases.translate(CORRECTION[:1])[0]


def test_json_has_the_assessment_and_a_file_ends_with_a_summary(cli, own_phrases, tmp_path):
    dragoman.load(own_phrases).learn([("He said the door is open.", "Er meinte, die Tür sei offen.")])
    (tmp_path / "in.txt").write_text("He said the door is open.\nHe said the shop is open.\nFrobnicate quuxes\n42\n")
    stored, near, strange, number = map(
        json.loads, cli("translate", own_phrases, tmp_path / "in.txt", "--json").out.splitlines()
    )
    assert (stored["origin"], stored["confidence"], stored["match"]["similarity"]) == ("memory", 100, 100)
    assert near["origin"] == "machine" and near["match"] == {**stored["match"], "similarity": 85}
    assert strange["match"] is None and strange["warnings"] == ["unknown word copied: Frobnicate, quuxes"]
    assert strange["confidence"] <= near["confidence"] < number["confidence"]
    summary = cli("translate", own_phrases, tmp_path / "in.txt", "-o", tmp_path / "out.txt").err
    assert "15 words" in summary and "100%: 6, 85-99%: 6, no match: 3" in summary


def test_confidence_is_fitted_to_what_the_held_out_pairs_show(phrase_model):
    assert "en:de" in json.loads((phrase_model / "confidence.json").read_text())
    rng = random.Random(0)
    samples = [
        gather_signals("a b c", "x y z", None, {"telling": rng.random(), "idle": rng.random()}, 0) for _ in range(900)
    ]
    scores = [20 + 60 * signals["telling"] + rng.gauss(0, 5) for signals in samples]
    fitted = fit_confidence(samples[:600], scores[:600])
    assert (
        np.mean(
            [
                abs(estimate_confidence(signals, fitted) - score)
                for signals, score in zip(samples[600:], scores[600:], strict=True)
            ]
        )
        < 5
    )
    assert fit_confidence(samples[:5], scores[:5]) is None
