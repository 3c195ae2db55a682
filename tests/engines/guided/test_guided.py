"""Guided networks and the memory in a model, from training to translation."""

import json
import logging
import shutil

import pytest
from toy import TINY, make_pairs, reference, train_tiny, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.engines.guided.translator import GuidedTranslator

QUICK = {"tuning_nbest": 5, "restarts": 0, "batch_tokens": 200, "precision": "fp32"}
TEXTS = [source for source, _ in make_pairs(60, seed=77) if source.count(" ") > 4]


def train(corpus, output, settings=None, **options):
    options = {"source": "en", "target": "de", "steps": 2, "threads": 2, "device": "cpu", **options}
    return dragoman.train(corpus, output=output, settings=QUICK | (settings or {}), **options)


def count_right(translator, texts=TEXTS):
    return sum(
        translation == reference(text) for text, translation in zip(texts, translator.translate(texts), strict=True)
    )


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    """A network that has only begun to learn, with guides that know the toy language."""
    folder = tmp_path_factory.mktemp("weak-guided")
    corpus = write_sides(folder / "train", make_pairs(2000))
    dev = write_sides(folder / "dev", make_pairs(260, seed=5))
    train(corpus, folder / "model", TINY | {"tuning_rounds": 1}, dev=dev, arch="guided", steps=25)
    return folder / "model"


def test_guidance_mends_a_weak_network_and_each_kind_of_guide_can_be_left_out(weak, tmp_path):
    assert count_right(dragoman.load(weak / "forward")) < 0.1 * len(TEXTS)
    assert count_right(dragoman.load(weak)) > 0.9 * len(TEXTS)
    dev = write_sides(tmp_path / "dev", make_pairs(60, seed=5))
    dragoman.tune(weak, dev, output=tmp_path / "copy", settings={"phrase_guides": 0, "ngram_guide": False})
    facts = dragoman.describe(tmp_path / "copy")
    assert facts["settings"]["phrase_guides"] == 0 and not any(facts["weights"]["guidance"]["Ngrams"])
    assert count_right(dragoman.load(tmp_path / "copy")) < 0.3 * len(TEXTS)


def test_a_batch_equals_its_sentences_and_lists_descend(weak):
    translator = dragoman.load(weak)
    together = translator.nbest(TEXTS[:6], 3, details=True)
    for text, candidates in zip(TEXTS, together, strict=False):
        (alone,) = translator.nbest([text], 3)
        assert [candidate.text for candidate in alone] == [candidate.text for candidate in candidates]
        assert sorted(candidates, key=lambda candidate: -candidate.score) == candidates and candidates[0].alignment


def test_a_near_match_in_a_given_memory_guides_search(weak, tmp_path):
    dev = write_sides(tmp_path / "dev", make_pairs(60, seed=5))
    dragoman.tune(weak, dev, output=tmp_path / "copy", settings={"phrase_guides": 0})
    near = write_sides(tmp_path / "near", [(f"{text} 7", f"{reference(text)} 7") for text in TEXTS])
    assert (
        count_right(dragoman.load(tmp_path / "copy", memory=near)) > count_right(dragoman.load(tmp_path / "copy")) + 3
    )


def test_parts_are_used_where_the_whole_has_no_meaning(weak, cli, tmp_path):
    text = tmp_path / "text"
    text.write_text("The red car is ready.\n")
    assert (
        cli("translate", weak, text, "--search=sample").out
        == cli("translate", weak / "forward", text, "--search=sample").out
    )
    assert json.loads(cli("translate", weak, text, "--json", f"--lattices={tmp_path / 'arcs'}").out)
    assert cli("translate", weak, text, "--with", weak / "forward", "--beam=1").out == "Das rot Auto ist fertig.\n"
    assert "forward" in cli("export", weak, "--format=ctranslate2", "-o", tmp_path / "out").err
    assert dragoman.load(weak).attention("The red car is ready.")[0].targets[:2] == ["Das", "rot"]


@pytest.mark.parametrize(
    "name", ["memory.safetensors", "ngrams.safetensors", "source_tokens.safetensors", "weights.json"]
)
def test_a_truncated_file_is_named(weak, tmp_path, name):
    path = shutil.copytree(weak, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DragomanError, match=name):
        dragoman.load(tmp_path / "copy")


def test_a_stored_source_gets_its_translation_unless_something_outranks_it(tmp_path):
    odd = [("The red car", "Der Flitzer"), ("Stop at %s", "Halt"), ("See the shop", "Sieh das Geschäft")]
    pairs = dict([*make_pairs(200), *odd])
    corpus = write_sides(tmp_path / "train", pairs.items())
    trained = train_tiny(corpus, tmp_path / "m", {"filter_pairs": False}, arch="auto")
    del pairs["Stop at %s"]
    assert trained.translate(pairs) == list(pairs.values())  # those that were held out too
    assert "%s" in trained.translate(["Stop at %s"])[0]

    def translate(text, **options):
        return dragoman.load(tmp_path / "m", **options).translate([text])[0]

    (tmp_path / "terms.csv").write_text("en,de\ncar,Auto\nshop,geschäft\n", "utf-8")
    assert translate("The red car", memory=write_sides(tmp_path / "given", [("The red car", "Der Rote")])) == "Der Rote"
    assert "Auto" in translate("The red car", glossary=tmp_path / "terms.csv")
    assert translate("See the shop", glossary=tmp_path / "terms.csv") == "Sieh das Geschäft"
    assert "red car" in translate("The red car", protect="red car")
    assert translate("The red car", search=dragoman.Sampling()) != "Der Flitzer"


@pytest.mark.parametrize(("arch", "settings"), [("auto", {"keep_memory": False}), ("transformer", {})])
def test_a_model_may_keep_no_pairs(corpus, tmp_path, arch, settings):
    train_tiny(corpus, tmp_path / "m", settings, arch=arch)
    assert not (tmp_path / "m" / "memory.safetensors").exists()


def test_the_pairs_given_for_development_are_neither_stored_nor_matched(weak):
    source, target = next(pair for pair in make_pairs(260, seed=5) if pair[0].count(" ") > 6)
    translator = dragoman.load(weak)
    ((best,),) = translator.nbest([source], 1)
    assert (best.origin, best.text) == ("machine", target)


def test_held_out_pairs_are_no_matches_in_tuning(model, tmp_path, monkeypatch):
    similarities = []
    guide = GuidedTranslator.guide

    def note_matches(self, sentences):
        suggestions, guidance = guide(self, sentences)
        for sentence, suggested in zip(sentences, suggestions, strict=True):
            similarities.extend(match.score for match in suggested.matches if len(sentence.ids) > 6)
        return suggestions, guidance

    monkeypatch.setattr(GuidedTranslator, "guide", note_matches)
    train(write_sides(tmp_path / "train", make_pairs(500)), tmp_path / "m", init=model)
    assert similarities and max(similarities) < 1


def test_a_child_inherits_its_parents_pairs_and_a_new_translation_wins(guided_model, tmp_path):
    (old, kept), (changed, _) = [pair for pair in make_pairs(1500) if pair[0].count(" ") > 6][:2]
    new = write_sides(tmp_path / "new", [(changed, "Ganz neu und ganz anders als zuvor"), *make_pairs(20, seed=3)])
    child = train(new, tmp_path / "m", init=guided_model)
    assert child.translate([old, changed]) == [kept, "Ganz neu und ganz anders als zuvor"]
    assert dragoman.describe(tmp_path / "m" / "phrases")["training"]["pairs"] > 1000


def test_a_sentence_of_another_domain_goes_to_the_base(pretrained, tmp_path):
    pairs = [pair for pair in make_pairs(3000) if not set(pair[0].lower()) & set("wfv123456789")]
    guided = train(
        write_sides(tmp_path / "train", pairs[:300]), tmp_path / "m", init=pretrained("marian"), arch="guided", steps=8
    )
    base = dragoman.load(pretrained("marian"))
    texts = ["We have 4 files, we have 5 wives, we wove 6 waves", "The red car is open"]
    same = [
        ours.score == pytest.approx(its.score)
        for (ours,), (its,) in zip(guided.nbest(texts, 1), base.nbest(texts, 1), strict=True)
    ]
    assert same == [True, False]


def test_an_interrupted_run_is_usable_and_resumes(pretrained, corpus, tmp_path, monkeypatch, caplog):
    options = {"init": pretrained("t5"), "steps": 6, "settings": {"checkpoint_seconds": 0}}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("dragoman.training.trainer._Trainer.report", lambda self, *_: 1 / (self.state.step - 4))
        train(corpus, tmp_path / "m", **options)
    assert dragoman.describe(tmp_path / "m")["chosen"] == "transformer"
    assert dragoman.load(tmp_path / "m").translate(["The red door is late"])[0]
    with caplog.at_level(logging.INFO, "dragoman"):
        for _ in range(2):
            train(corpus, tmp_path / "m", **options)
    assert "Resuming from step 3" in caplog.text and caplog.text.count("already complete") == 1
    assert dragoman.describe(tmp_path / "m")["chosen"] == "guided"


def test_groups_that_overlap_give_what_one_group_does(weak, monkeypatch):
    expected = dragoman.load(weak, threads=1).translate(TEXTS)
    monkeypatch.setattr("dragoman.engines.guided.translator._TOKENS_PER_GROUP", 40)
    shares = []
    assert dragoman.load(weak, threads=3).translate(TEXTS, progress=shares.append) == expected
    assert min(shares) < 0.5 and max(shares) == pytest.approx(1)
