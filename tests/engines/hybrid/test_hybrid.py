"""Hybrids and `--arch auto`, from the command line to the folder."""

import json
import logging
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from toy import LEXICON, TINY, TINY_FLAGS, lines_of, make_pairs, reference, run_cli, train_tiny, write_sides

import dragoman
from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.data.dataset import Dataset
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.hybrid import planning
from dragoman.engines.hybrid.features.aligned_corpus import read_corpus
from dragoman.engines.hybrid.features.expected_bleu import SparseReorderingSpec
from dragoman.engines.hybrid.features.folds import decode_folds
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.loader import open_hybrid
from dragoman.engines.hybrid.selection import choose_system
from dragoman.engines.hybrid.settings import HybridSettings
from dragoman.engines.hybrid.tuning import fit_pool_weights
from dragoman.engines.phrase.translator import resolve_placeholders
from dragoman.engines.registry import KINDS
from dragoman.lattice.nbest import NBest
from dragoman.phrase.features import Phrases, Sources, score_whole_translations
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.machine import Machine
from dragoman.store.manifest import FORMAT_VERSION, Run
from dragoman.training.progress import read_log
from dragoman.tuning.reranking import one_best_counts
from dragoman.workflows.auto import revise_plan

WEIGHT_NAMES = {setting: spec.weight_name for setting, spec in FEATURES.items()}
SMALL = {"feature_width": 12, "training_nbest": 10, "folds": 2, "tuning_nbest": 10, "tuning_rounds": 2, "restarts": 0}
EVERYTHING = {
    **dict.fromkeys(("rnn", "class_ngram", "unit_ngram", "sparse_reordering"), "decoder"),
    **dict.fromkeys(("joint_window", "unit_bag"), "lattice"),
    **dict.fromkeys(("joint_sentence", "joint_mapped", "unit_rnn", "bleu_rnn", "forward", "reverse"), "nbest"),
    "split_by_order": True,
    "pooled": 3,
    "rescored": 5,
    "fold_tuning": True,
}
TEXTS = ["The shop is closed. Come back at 9!", "", "THE DOOR IS OPEN", "Pay 417 euros, Ωμέγα zebra %s.", "Yes."]


def train_hybrid(corpus, output, settings, arch="hybrid", steps=3, **options):
    options = {"dev": write_sides(corpus.with_name("dev"), make_pairs(60, seed=9)), "arch": arch, **options}
    return dragoman.train(
        corpus, source="en", target="de", output=output, settings=SMALL | settings, steps=steps, **options
    )


@pytest.fixture(scope="module")
def full(tmp_path_factory, model):
    """The folder of a hybrid that has every feature."""
    folder = tmp_path_factory.mktemp("full")
    corpus = write_sides(folder / "train", make_pairs(400))
    train_hybrid(corpus, folder / "model", TINY | EVERYTHING | {"forward_model": str(model)})
    return folder / "model"


@pytest.fixture(scope="module")
def full_translator(full):
    return dragoman.load(full)


def assert_weighted_sums(translator, weights):
    for candidates in translator.nbest(TEXTS, 4):
        scores = [candidate.score for candidate in candidates]
        assert scores == sorted(scores, reverse=True)
        assert len({candidate.text for candidate in candidates}) == len(candidates)
        for candidate in candidates:
            assert list(candidate.features) == list(weights)
            weighted_sum = sum(np.dot(weights[name], values) for name, values in candidate.features.items())
            assert weighted_sum == pytest.approx(candidate.score, abs=1e-3)


def test_every_feature_is_stored_and_counts_in_the_pass_that_its_setting_names(full, full_translator, cli, tmp_path):
    facts = json.loads(cli("info", full, "--json").out)
    assert (facts["architecture"], facts["chosen"], facts["format"]) == ("hybrid", "hybrid", FORMAT_VERSION)
    for setting, name in (WEIGHT_NAMES | {"rnn": "ByOrder0"}).items():
        assert name in facts["weights"][EVERYTHING[setting]]
        assert (full / setting / "weights.safetensors").exists()
    assert_weighted_sums(full_translator, facts["weights"]["nbest"])
    sources, references = zip(*make_pairs(40, seed=5), strict=True)
    translations = full_translator.translate(sources)
    assert np.mean(np.equal(translations, references)) > 0.9
    moved = dragoman.load(shutil.copytree(full, tmp_path / "moved"), threads=1, batch_size=1)
    assert moved.translate(sources) == translations


@pytest.mark.parametrize("mode", ["decoder", "lattice", "nbest"])
def test_tuning_a_copy_changes_the_integration_mode_of_the_features(full, mode, cli, tmp_path):
    changes = dict.fromkeys(WEIGHT_NAMES, "off") | dict.fromkeys(("rnn", "forward", "reverse"), mode)
    changes |= {"pooled": 0, "feature_beam": 2, "phrase_probabilities": False}
    before = (full / "weights.json").read_bytes()
    flags = [f"--set={name}={value}" for name, value in changes.items()]
    assert cli("tune", full, full.with_name("dev"), "-o", tmp_path / "copy", "--steps=2", *flags).status == 0
    weights = json.loads(cli("info", tmp_path / "copy", "--json").out)["weights"]
    assert {"ByOrder0", "Forward0", "Reverse0"} <= {*weights[mode]}
    assert weights["decoder"]["TranslationModel0"] == [0] * 4
    assert_weighted_sums(dragoman.load(tmp_path / "copy"), weights[mode])
    assert (full / "weights.json").read_bytes() == before
    assert cli("plot", "weights", tmp_path / "copy", "-o", tmp_path / "orders.png").status == 0
    assert (tmp_path / "orders.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["forward", "reverse"])
def test_a_translator_scores_phrase_by_phrase_what_it_scores_the_text(full, name):
    hybrid = open_hybrid(full, "fp32")
    feature = hybrid.features[name]
    texts = ["Bring 2 bags, pay 30 euros zebra.", "Good night"]
    sources = Sources.of([hybrid.phrases.pipeline.whole(text) for text in texts])
    derivations = hybrid.phrases.decoder().search(sources, 10, 5)
    pipeline = hybrid.phrases.pipeline
    words = resolve_placeholders(pipeline, sources, derivations.as_single_phrases()).to_lists()
    rows = derivations.sentences.tolist()
    pairs = [(texts[row], pipeline.render(sources.sentences[row], ids)) for row, ids in zip(rows, words, strict=True)]
    sides = list(zip(*pairs, strict=True))
    expected = dragoman.load(full / name, precision="fp32").score(*(sides if name == "forward" else sides[::-1]))
    assert derivations.force(feature)[:, 0] == pytest.approx(expected, abs=1e-3)
    whole = Phrases.whole(sources, derivations.sentences, derivations.words, derivations.links, sides[1])
    assert score_whole_translations(feature, sources, whole)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_the_networks_candidates_win_where_the_phrases_know_too_little(model, tmp_path):
    withheld_words = {"door", "open", "red", "car", "the"}
    pairs = [
        (source, target)
        for source, target in make_pairs(600)
        if withheld_words.isdisjoint(source.lower().strip(".!").replace(",", "").split())
    ]
    settings = {"forward": "nbest", "pooled": 2, "forward_model": str(model)}
    translator = train_hybrid(write_sides(tmp_path / "train", pairs), tmp_path / "model", settings, arch="phrase")
    sources = ["The door is open", "THE RED CAR 12"]
    assert dragoman.load(tmp_path / "model/phrases").translate(sources)[0] == "The door ist open"
    (first,), (second,) = translator.nbest(sources, 1)
    assert (first.text, first.features["Origin0"], second.text) == ("Das Tür ist offen", (0, 1), "DAS ROT AUTO 12")
    assert (2, 2) in first.alignment and (3, 3) in second.alignment


def test_a_hybrid_rescores_another_systems_lists_with_its_features(full, model, cli, tmp_path):
    source = tmp_path / "source"
    source.write_text("\n".join([*TEXTS, ""]), encoding="utf-8")
    assert cli("translate", model, source, "--nbest=3", "-o", tmp_path / "nbest").status == 0
    lines = cli("rescore", full, source, tmp_path / "nbest", "--nbest=1").out.splitlines()
    chosen = [line.split(" ||| ")[:2] for line in lines]
    listed = [line.split(" ||| ")[:2] for line in lines_of(tmp_path / "nbest")]
    assert [int(number) for number, _ in chosen] == list(range(len(TEXTS)))
    assert all(candidate in listed for candidate in chosen)
    assert chosen[1][1] == ""
    assert chosen[2][1].startswith("DAS TÜR IST OFFEN")
    assert all(f"{name}=" in lines[0] for setting, name in WEIGHT_NAMES.items() if setting != "sparse_reordering")


@pytest.mark.parametrize("network_quality", [1, 10])
def test_a_networks_own_candidates_are_left_out_only_if_they_are_bad(network_quality):
    """The network tells the decoder's good candidates from its bad ones, and gives its own the highest score of all."""
    decoder_quality = np.random.default_rng(0).integers(2, 10, (100, 5))
    quality = np.column_stack([decoder_quality, np.full(100, network_quality)]).ravel()
    from_network = np.arange(600) % 6 == 5
    values = np.column_stack([~from_network, from_network, np.where(from_network, 500, quality)])
    counts = np.column_stack([*[quality] * 4, *[np.full(600, 10)] * 5])
    lists = NBest.of(np.arange(600) // 6, values, counts)
    weights, _ = fit_pool_weights(lists, {"Origin0": [0, 0], "Forward0": [0]}, 1)
    assert one_best_counts(lists, weights)[:, 0].tolist() == quality.reshape(100, 6).max(axis=1).tolist()


def training_context(folder, corpus=None, **settings):
    hybrid = open_hybrid(folder, None)
    machine = Machine(torch.device("cpu"), 2, "fp32", 1e10)
    stored, mono = read_corpus(folder)
    job = TrainingJob(folder, None, hybrid.phrases.manifest.run, Dataset([], []), Budget(), Hardware(1))
    context = TrainingContext(job, HybridSettings(**settings), machine)
    context._texts = (corpus or stored, mono)
    return context


def test_a_sentence_is_decoded_without_what_only_it_taught(full):
    """Each pair comes twice, and has words of its own: only a system that had seen it could match any of them."""
    offsets = np.arange(0, 41, 2)
    sources = Ragged(np.arange(40, 80, dtype=np.int32), offsets)
    targets = Ragged(np.arange(80, 120, dtype=np.int32), offsets)
    links = Ragged(np.tile([[0, 0], [1, 1]], (20, 1)).astype(np.int16), offsets)
    corpus = AlignedCorpus(sources, targets, links).take(np.arange(40) % 20)
    batches = decode_folds(training_context(full, corpus, folds=3), Budget())
    assert sorted(np.concatenate([batch.references.values for batch in batches])) == sorted([*range(80, 120)] * 2)
    assert not np.concatenate([batch.sentence_bleu for batch in batches]).any()


def pairs_with_swaps(count, seed):
    """Whether two words change places depends on the one before them, which no phrase pair of two words can see."""
    rng = random.Random(seed)
    words = list(LEXICON)
    pairs = []
    for _ in range(count):
        first = rng.choice(words[:2])
        rest = rng.sample(words[2:], 4)
        reordered = [first, rest[1], rest[0], *rest[2:]] if first == words[0] else [first, *rest]
        pairs.append((" ".join([first, *rest]), " ".join(map(LEXICON.get, reordered))))
    return pairs


@pytest.mark.parametrize("objective", ["bleu", "likelihood"])
def test_sparse_reordering_learns_what_the_dense_model_cannot(objective, tmp_path):
    settings = {"phrase_length": 1, "order": 1, "reordering": "none", "training_nbest": 40, "tuning_rounds": 0}
    settings |= {"sparse_reordering": "decoder", "reordering_objective": objective}
    corpus = write_sides(tmp_path / "train", pairs_with_swaps(1500, 0) + list(LEXICON.items()) * 5)
    dev = write_sides(tmp_path / "swapped", pairs_with_swaps(60, 1))
    translator = train_hybrid(corpus, tmp_path / "model", settings, "phrase", None, dev=dev, pretokenized=True)
    log = read_log(tmp_path / "model/sparse_reordering", ["expected_bleu", "dev_expected_bleu"])
    assert log[-1]["expected_bleu"] > log[0]["expected_bleu"] + 10 < log[-1]["dev_expected_bleu"]
    sources, references = zip(*pairs_with_swaps(50, 2), strict=True)
    assert np.mean(np.equal(dragoman.load(tmp_path / "model/phrases").translate(sources), references)) < 0.7
    assert np.mean(np.equal(translator.translate(sources), references)) > 0.9


def pairs_with_articles(count, seed):
    """The article depends on its noun, which a model of single words cannot see."""
    rng = random.Random(seed)
    nouns = list(LEXICON)[1:9]
    articles = {noun: ("der", "die")[index % 2] for index, noun in enumerate(nouns)}
    pairs = []
    for _ in range(count):
        drawn = rng.sample(nouns, 2)
        source = " ".join(f"the {noun}" for noun in drawn)
        target = " ".join(f"{articles[noun]} {LEXICON[noun]}" for noun in drawn)
        pairs.append((source, target))
    return pairs


def test_an_rnn_that_is_trained_for_bleu_learns_what_the_decoder_gets_wrong(tmp_path):
    settings = {"phrase_length": 1, "order": 1, "reordering": "none", "distortion_limit": 0}
    settings |= {"bleu_rnn": "nbest", "feature_width": 96}
    corpus = write_sides(tmp_path / "train", pairs_with_articles(600, 0))
    translator = train_hybrid(corpus, tmp_path / "model", settings, "phrase", 300, dev=None, pretokenized=True)
    sources, references = zip(*pairs_with_articles(50, 1), strict=True)
    assert np.mean(np.equal(dragoman.load(tmp_path / "model/phrases").translate(sources), references)) < 0.5
    assert np.mean(np.equal(translator.translate(sources), references)) > 0.9


def test_minimum_risk_raises_the_expected_bleu_of_a_translator(corpus, tmp_path):
    larger = write_sides(tmp_path / "larger", make_pairs(2000))
    train_tiny(larger, tmp_path / "weak", {"dropout": 0, "token_dropout": 0}, steps=150)
    settings = {"risk_samples": 6, "learning_rate": 0.003, "embedding_learning_rate": 0.003}
    dragoman.train(
        larger, source="en", target="de", output=tmp_path / "risk", init=tmp_path / "weak", steps=90, settings=settings
    )
    log = read_log(tmp_path / "risk", ["dev_loss"])
    assert 0 < log[-1]["dev_loss"] < log[0]["dev_loss"] - 0.015 < 1
    weak_score = dragoman.load(tmp_path / "weak").score(["Yes"], ["Ja"])
    assert dragoman.load(tmp_path / "risk").score(["Yes"], ["Ja"]) != weak_score
    with pytest.raises(DragomanError, match="`init`"):
        train_tiny(corpus, tmp_path / "none", {"risk_samples": 4})


@pytest.fixture(scope="module")
def auto(tmp_path_factory):
    """The folder that `--arch auto` makes in a few seconds, when it is allowed to try a hybrid in so few."""
    folder = tmp_path_factory.mktemp("auto")
    corpus = write_sides(folder / "train", make_pairs(300))
    dev = write_sides(folder / "dev", make_pairs(80, seed=9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dragoman.workflows.auto._MIN_SECONDS_FOR_BOTH", 0)
        run_cli("train", corpus, "--dev", dev, "--from=en", "--to=de", "-o", folder / "model", "--minutes=0.1")
    return folder / "model"


def test_auto_keeps_the_single_engine_that_the_hybrid_cannot_beat_and_says_so(auto, cli):
    facts = json.loads(cli("info", auto, "--json").out)
    assert facts["chosen"] == "phrase" and {*facts["dev_bleu"]} == {"phrase", "transformer", "hybrid"}
    assert facts["dev_bleu"]["phrase"] == max(facts["dev_bleu"].values()) and facts["parameters"]
    assert dragoman.load(auto).inner.nbest(TEXTS, 2) == dragoman.load(auto / "phrases").inner.nbest(TEXTS, 2)
    data = [auto.with_name("train"), "--dev", auto.with_name("dev")]
    again = cli("train", *data, "--from=en", "--to=de", "-o", auto, "--minutes=0.1")
    assert again.status == 0 and "already complete" in again.err


def test_what_needs_a_network_works_on_the_model_that_auto_made(auto, cli, tmp_path):
    text = tmp_path / "text"
    text.write_text("Good night.\n")
    sampled = cli("translate", auto, text, "--search=sample")
    assert sampled.out == cli("translate", auto / "forward", text, "--search=sample").out
    assert "without phrases" in sampled.err
    common = [auto.with_name("train"), "--from=en", "--to=de", "--steps=1"]
    for command in (
        ("translate", auto / "forward", text, "--with", auto, "--length-penalty=0"),
        ("train", *common, "--arch=transformer", "--init", auto, "-o", tmp_path / "child"),
        ("train", *common, *TINY_FLAGS, f"--set=vocabulary={auto}", "-o", tmp_path / "sibling"),
        ("export", auto / "forward", "--format=ctranslate2", "-o", tmp_path / "exported"),
        ("export", auto, "--format=moses", "-o", tmp_path / "moses"),
        ("tokenize", auto, text),
        ("plot", "attention", auto, "Good night.", "-o", tmp_path / "attention.svg"),
        ("plot", "curves", auto, "-o", tmp_path / "curves.svg"),
    ):
        assert cli(*command).status == 0, command
    weaker = cli("translate", auto, text, "--length-penalty=0")  # the phrases were chosen
    assert weaker.status == 2 and "forward" in weaker.err


@pytest.mark.parametrize("flags", [["--steps=2"], ["--minutes=0.01"], ["--set=width=32", "--minutes=0.01"]])
def test_auto_trains_a_transformer_alone_for_steps_or_a_moment(corpus, flags, cli, tmp_path):
    assert cli("train", corpus, "--from=en", "--to=de", "-o", tmp_path / "model", *flags).status == 0
    assert json.loads((tmp_path / "model/model.json").read_text())["architecture"] == "transformer"


def test_a_gain_must_be_more_than_luck_and_few_pairs_are_not_trusted(caplog):
    def counts(matches):
        return np.column_stack([*[matches] * 4, *[np.full(len(matches), 10)] * 5])

    caplog.set_level(logging.INFO, "dragoman")
    even = np.tile([3, 7], 50)
    lucky = np.append(np.tile([7, 3], 49), [7, 4])
    engines = {"phrase": counts(even - 2), "transformer": counts(even)}
    chosen, scores = choose_system(engines | {"hybrid": counts(even + 1)}, enough_pairs=True)
    assert chosen == "hybrid"
    assert scores == {"phrase": 30, "transformer": 50, "hybrid": 60}
    assert (
        "phrase, BLEU 30.0; transformer, BLEU 50.0; hybrid, BLEU 60.0" in caplog.text and "Chose hybrid" in caplog.text
    )
    assert choose_system(engines | {"hybrid": counts(lucky)}, enough_pairs=True)[0] == "transformer"
    assert choose_system(engines | {"hybrid": counts(even + 1)}, enough_pairs=False)[0] == "phrase"


def test_the_stages_share_all_the_time_and_none_takes_more_than_it_needs():
    stages = planning.list_stages(HybridSettings(**EVERYTHING))
    assert stages.index("folds") < stages.index("bleu_rnn") < stages.index("decoder")
    assert stages[-2:] == ["forward", "nbest"]
    needs = {"rnn": 5, "unit_bag": 500, "nbest": 20}
    shares = [FEATURES[name].share if name in FEATURES else 2 for name in stages]
    taken = dict(zip(stages, Budget(600).split(shares, [needs.get(name, np.inf) for name in stages]), strict=True))
    assert sum(taken.values()) == pytest.approx(600, abs=0.1)
    assert (taken["rnn"], taken["nbest"]) == (5, 20)
    assert taken["forward"] == max(taken.values()) and taken["unit_bag"] < 100
    huge = Dataset([("word " * 1000, "Wort " * 1000)] * 4000, [])
    run = Run(source="en", target="de", pretokenized=False)
    job = TrainingJob(Path("unwritten"), TrainingPlan(KINDS["guided"], "auto"), run, huge, Budget(), Hardware(1))
    assert revise_plan(job).kind.architecture == "transformer"


def test_after_a_crash_the_folder_translates_and_the_same_command_ends_as_an_unbroken_run(
    corpus, tmp_path, monkeypatch
):
    settings = {"rnn": "decoder", "sparse_reordering": "decoder", "unit_bag": "nbest"}
    train_hybrid(corpus, tmp_path / "unbroken", settings, "phrase")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SparseReorderingSpec, "train", lambda *_: 1 / 0)
        train_hybrid(corpus, tmp_path / "model", settings, "phrase")
    assert dragoman.load(tmp_path / "model").translate(["Good night"]) == [reference("Good night")]
    trained = (tmp_path / "model/rnn/weights.safetensors").stat().st_mtime_ns
    train_hybrid(corpus, tmp_path / "model", settings, "phrase")
    assert (tmp_path / "model/rnn/weights.safetensors").stat().st_mtime_ns == trained
    assert open_hybrid(tmp_path / "model").weights == open_hybrid(tmp_path / "unbroken").weights


def test_three_pairs_make_a_hybrid_with_every_feature(tmp_path):
    corpus = write_sides(tmp_path / "train", [("Good night", "Gute Nacht"), ("Good day", "Guten Tag"), ("Yes", "Ja")])
    translator = train_hybrid(corpus, tmp_path / "model", TINY | EVERYTHING, dev=None)
    assert translator.translate(["Good night"]) == ["Gute Nacht"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arch=phrase", "--set=rnn=yes"], "'nbest', 'lattice' or 'decoder'"),
        (["--arch=phrase", "--set=split_by_order=true"], "Set that too"),
        (["--arch=hybrid", "--set=reverse=nbest", "--set=reverse_model={model}"], "needs de"),
        (["--arch=hybrid", "--set=forward_model={model}", "--pretokenized"], "splits text differently"),
        (["--arch=phrase", "--set=forward_model={model}"], "such as forward=nbest"),
        (["--arch=hybrid", "--init={model}"], "--init is for neural models"),
        (["--arch=transformer", "--set=rnn=decoder"], "no setting `rnn`"),
    ],
)
def test_a_mistake_is_named_before_any_training(corpus, model, flags, message, cli, tmp_path):
    flags = [flag.format(model=model) for flag in flags]
    outcome = cli("train", corpus, "--from=en", "--to=de", "-o", tmp_path / "model", *flags)
    assert outcome.status == 2
    assert message in " ".join(outcome.err.split())
    assert not (tmp_path / "model").exists()


def test_a_damaged_file_of_a_hybrid_is_named(full, tmp_path):
    copy = shutil.copytree(full, tmp_path / "copy")
    names = ["weights.json", "rnn/feature.json", "unit_bag/tokens.safetensors", "unit_ngram/tokens.safetensors"]
    names += [f"{feature}/weights.safetensors" for feature in ("rnn", "unit_ngram", "sparse_reordering")]
    for name in names:
        intact = (copy / name).read_bytes()
        (copy / name).write_bytes(intact[: len(intact) // 2])
        with pytest.raises(DragomanError, match=name):
            open_hybrid(copy, None)
        (copy / name).write_bytes(intact)
