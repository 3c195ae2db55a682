"""The recipe for scarce languages: back-off, the scores of word forms, and the metric."""

import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inflected import STEMS, inflected_pairs, write_inflected
from toy import LEXICON, STORED_MODELS, make_pairs, train_phrases, write_sides

import dragoman
from dragoman.core.budget import Budget
from dragoman.core.ragged import Ragged
from dragoman.data.dataset import Dataset
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.hybrid.planning import choose_features
from dragoman.engines.hybrid.settings import HybridSettings
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.engines.phrase.scarcity import SCARCE_SETTINGS, is_scarce
from dragoman.engines.registry import KINDS
from dragoman.phrase.estimation import TableSettings, estimate_table
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.similar_words import SimilarWords
from dragoman.phrase.word_forms import WORD_FORM_WEIGHTS, score_word_forms
from dragoman.runtime.hardware import Hardware
from dragoman.store.manifest import Run
from dragoman.workflows.auto import revise_plan

SETTINGS = SCARCE_SETTINGS | {"tuning_rounds": 4, "tuning_nbest": 10}


@pytest.fixture(scope="module")
def scarce(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scarce")
    corpus, dev = write_inflected(folder)
    train_phrases(corpus, folder / "model", dev=dev, settings=SETTINGS)
    return folder / "model"


@pytest.fixture(scope="module")
def scarce_translator(scarce):
    return dragoman.load(scarce)


def accuracy(translator):
    sources, references = zip(*inflected_pairs(100, seed=2), strict=True)
    return np.mean(np.equal(translator.translate(sources), references))


def test_unseen_forms_of_a_word_get_the_translation_of_its_other_forms(scarce, scarce_translator, tmp_path):
    plain = train_phrases(scarce.with_name("train"), tmp_path / "plain", settings={"tuning_rounds": 0})
    assert accuracy(plain) < 0.35
    assert accuracy(scarce_translator) > 0.75


def test_a_guess_is_reported_and_a_name_is_copied(scarce_translator):
    (first, first_target), (second, second_target), *_ = STEMS.items()
    ((best,),) = scarce_translator.nbest([f"{first}mente {second.capitalize()}sen 12 el {second}s."], 1)
    assert best.text == f"{first_target} {second.capitalize()}sen 12 {second_target}."
    assert any(warning.startswith(f"unknown word guessed: {first}mente") for warning in best.warnings)
    assert scarce_translator.translate(["el el el"])[0].strip()


def test_a_glossary_and_a_correction_go_before_a_guess(scarce, tmp_path):
    (first, _), (second, second_target), *_ = STEMS.items()
    (tmp_path / "terms.tsv").write_text(f"en\tde\n{first}mente\t{second_target}\n", encoding="utf-8")
    with_terms = dragoman.load(scarce, glossary=tmp_path / "terms.tsv")
    assert with_terms.translate([f"el {first}mente."]) == [f"{second_target}."]
    pairs = write_sides(tmp_path / "new", [(f"{second} {first}mente.", f"{second_target} xuxa.")])
    dragoman.learn(scarce, pairs, output=tmp_path / "learnt")
    assert dragoman.load(tmp_path / "learnt").translate([f"{first}mente {second}s."]) == [f"xuxa {second_target}."]


def test_weights_times_features_is_the_score_whatever_is_left_out_or_guessed(scarce):
    model = read_phrase_model(scarce)
    translator = dragoman.load(scarce).inner
    candidates = [
        best for nbest in translator.nbest((source for source, _ in inflected_pairs(20, 3)), 8) for best in nbest
    ]
    for candidate in candidates:
        total = sum(np.dot(weights, candidate.features[name]) for name, weights in model.state.weights.items())
        assert total == pytest.approx(candidate.score, abs=1e-3)
    assert np.any([candidate.features["Backoff0"] for candidate in candidates], axis=0)[[0, 4, 8]].all()


def test_features_in_every_pass_take_words_that_are_left_out(scarce, tmp_path):
    settings = SETTINGS | {"feature_width": 12, "training_nbest": 10, "folds": 2, "fold_tuning": True}
    settings |= dict.fromkeys(("sparse_reordering", "unit_ngram", "joint_window"), "decoder")
    settings |= {"unit_bag": "lattice", "joint_mapped": "nbest"}
    options = {"dev": scarce.with_name("dev"), "settings": settings, "steps": 2}
    assert accuracy(train_phrases(scarce.with_name("train"), tmp_path / "model", **options)) > 0.7


def test_tuning_by_risk_resumes_to_the_weights_of_an_unbroken_run(scarce, tmp_path):
    for steps in (2, 4):
        train_phrases(
            scarce.with_name("train"), tmp_path / "m", dev=scarce.with_name("dev"), settings=SETTINGS, steps=steps
        )
    resumed, straight = (read_phrase_model(folder).state.tried for folder in (tmp_path / "m", scarce))
    assert len(straight) == 4
    assert np.allclose(resumed, straight, atol=1e-4)


def test_the_metric_is_a_flag_of_train_and_tune(scarce, cli, tmp_path):
    dev = scarce.with_name("dev")
    tuned = cli("tune", scarce, dev, "--metric=bleu", "--steps=1", "-o", tmp_path / "copy")
    assert tuned.status == 0 and "chrF" not in tuned.err
    command = [
        "train",
        scarce.with_name("train"),
        "--dev",
        dev,
        "--from=en",
        "--to=de",
        "-o",
        tmp_path / "m",
        "--steps=2",
    ]
    for flags, message in ((["--arch=transformer", "--metric=chrf"], "has none"), (["--metric=ter"], "chrf")):
        refused = cli(*command, *flags)
        assert refused.status == 2 and message in " ".join(refused.err.split())
    assert "at chrF++" in cli(*command, "--arch=phrase", "--metric=chrf").err
    assert json.loads(cli("evaluate", scarce, dev, "--json").out)["length_ratio"] == pytest.approx(1, abs=0.05)


def test_an_export_to_moses_has_every_score_and_says_what_it_lacks(scarce, cli, tmp_path):
    assert "no back-off" in cli("export", scarce, "--format=moses", "-o", tmp_path / "moses").err
    source, target = inflected_pairs(1)[0]
    tokens = dragoman.load(tmp_path / "moses/moses.ini").translate([source.removesuffix(".")])
    assert tokens == [target.removesuffix(".")]


def test_auto_takes_the_recipe_only_where_many_words_will_be_unknown():
    rare = Dataset(inflected_pairs(700), inflected_pairs(400, seed=1))
    assert not is_scarce(make_pairs(700))
    assert not is_scarce([("東京" * 9, "京都 " * 9), ("京東" * 9, "都京 " * 9)])
    run = Run(source="en", target="de", pretokenized=False)
    job = TrainingJob(Path("unwritten"), TrainingPlan(KINDS["guided"], "auto"), run, rare, Budget(), Hardware(1))
    assert revise_plan(job).kind.architecture == "hybrid"
    chosen = choose_features(HybridSettings(metric="bleu"), rare, Budget(), None, chooses=True)
    assert (chosen.backoff, chosen.metric, chosen.fold_tuning) == (True, "bleu", False)
    assert choose_features(HybridSettings(), replace(rare, is_held_out=True), Budget(), None, chooses=True).fold_tuning


def test_the_scores_of_word_forms_equal_their_definitions():
    rng = random.Random(0)
    spellings = ["", "", "", "", ",", ".", "ab", "abab", "ba", "Cab", "bacca", "c"]
    rows = [[[rng.randrange(4, 12) for _ in range(3)] for _ in range(30)] for _ in range(2)]
    links = Ragged(np.tile([[0, 1], [1, 0], [2, 2]], (30, 1)).astype(np.int16), np.arange(0, 91, 3))
    corpus = AlignedCorpus(*map(Ragged.from_rows, rows), links)
    table = estimate_table(corpus, Lexicon.count(corpus), TableSettings(), 1)
    scores = score_word_forms(table, corpus, spellings)

    def share(ngram, source=None):
        targets = [target for words, target in zip(*rows, strict=True) if source is None or source in words]
        return np.mean([any(ngram in f" {spellings[word].lower()} " for word in target) for target in targets]), len(
            targets
        )

    def gain(source, ngram):
        given, count = share(ngram, source)
        return (given - share(ngram)[0]) * count / (count + 4)

    def ngrams(word):
        spelling = spellings[word].lower()
        return [spelling[start:end] for end in range(len(spelling) + 1) for start in range(end)]

    for entry in range(0, table.size, 3):
        (source,) = table.sources.sequences(table.source_nodes(np.array([entry]))).to_lists()
        target = table.targets[entry].tolist()
        linked = [(source[first], target[second]) for first, second in table.links(np.array([entry]))[0]]
        marks = [Counter(word for word in side if word < 6) for side in (source, target)]
        ngram_gain = sum(max(sum(gain(first, ngram) for ngram in ngrams(second)), 0) / 6 for first, second in linked)
        expected = {
            "characters": sum(len(spellings[word]) for word in target),
            "punctuation": ((marks[0] - marks[1]) + (marks[1] - marks[0])).total(),
            "usual_ngrams": sum(share(ngram)[0] for word in target for ngram in ngrams(word)) / 6,
            "target_ngrams": ngram_gain,
            "source_ngrams": ngram_gain,
            "target_words": sum(max(gain(first, f" {spellings[second].lower()} "), 0) for first, second in linked),
        }
        found = dict(zip(WORD_FORM_WEIGHTS, scores[entry], strict=True))
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_a_stem_counts_for_more_than_a_common_affix_at_either_end():
    words = [f"{stem}ando" for stem in STEMS] + [f"nidu{stem}" for stem in STEMS] + ["trabajo"]
    index = SimilarWords(words)
    assert [words[index.find(word, 1)[0][0]] for word in ("trabajando", "nidutrabajo", "TRABÁJO")] == ["trabajo"] * 3
    assert index.find("zzz", 3) == SimilarWords([]).find("trabajo", 3) == []


def test_the_distortion_limit_grows_with_the_corpus_s_jumps_unless_it_is_set(tmp_path):
    rng = random.Random(0)
    sentences = [rng.sample(list(LEXICON), 10) for _ in range(400)]
    pairs = [(" ".join(words), " ".join(map(LEXICON.get, [*words[5:], *words[:5]]))) for words in sentences]
    turned = [(" ".join(words[:9]), " ".join(map(LEXICON.get, [words[8], *words[:8]]))) for words in sentences]
    corpus = write_sides(tmp_path / "train", pairs + turned)
    limits = []
    for name, settings in (("chosen", {}), ("set", {"distortion_limit": 3})):
        train_phrases(corpus, tmp_path / name, settings=settings)
        limits.append(read_phrase_model(tmp_path / name).manifest.settings.distortion_limit)
    assert limits[0] >= 16 and limits[1] == 3


def test_the_phrases_stored_in_format_9_keep_their_letters_and_their_back_off():
    expected = json.loads((STORED_MODELS / "format-9" / "expected.json").read_text())["phrases"]
    assert dragoman.load(STORED_MODELS / "format-9" / "phrases").translate(expected) == list(expected.values())
