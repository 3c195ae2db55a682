"""Neural language models, through the command line."""

import json
import math
import random

import numpy as np
import pytest
from toy import make_pairs, run_cli

import dragoman
from dragoman.core.budget import Budget
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.engines.lm.mixture import InterpolatedModel
from dragoman.engines.lm.ngram import NgramLanguageModel
from dragoman.engines.lm.recipe import choose_units
from dragoman.engines.lm.training import _cut_passages
from dragoman.text.subwords.lexicon import Lexicon
from dragoman.text.subwords.vocabulary import Subwords
from dragoman.text.words import split_words

SMALL = ["--set=width=16", "--set=layers=1", "--set=batch_tokens=300", "--set=dropout=0", "--set=precision=fp32"]
ARCHITECTURES = ["conv", "rnn", "transformer", "xl", "dynconv"]
# A line is one free choice of eight, and then four tokens that follow from it, its end among them.
BEST_PERPLEXITY = 8 ** (1 / 5)


def write_text(path, count, seed):
    rng = random.Random(seed)
    path.write_text("".join(f"a{n} and b{n} c{n}\n" for n in rng.choices(range(8), k=count)))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    for name, count in (("train", 600), ("dev", 40), ("test", 50)):
        write_text(folder / name, count, name)
    flags = [folder / "train", "--pretokenized", "--dev", folder / "dev"]
    run_cli("lm", "train", *flags, "-o", folder / "ngram", "--order=2")
    for arch in ARCHITECTURES:
        options = ["--arch", arch, "--steps=100", "--set=learning_rate=0.05", *SMALL]
        run_cli("lm", "train", *flags, "-o", folder / arch, *options)
    return folder


def measure_perplexity(cli, *arguments):
    return json.loads(cli("lm", "perplexity", *arguments, "--json").out)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_architecture_learns_what_bigrams_cannot_and_no_more_than_there_is(cli, folder, arch):
    neural = measure_perplexity(cli, folder / arch, folder / "test")
    bigrams = measure_perplexity(cli, folder / "ngram", folder / "test")
    assert neural["tokens"] == bigrams["tokens"] == 250
    assert 0.97 * BEST_PERPLEXITY < neural["perplexity"] < 0.85 * bigrams["perplexity"]
    assert json.loads(cli("info", folder / arch, "--json").out)["mixer"] == arch


@pytest.mark.parametrize("arch", [*ARCHITECTURES, "ngram"])
def test_samples_are_of_the_language_and_follow_the_seed(cli, folder, arch):
    first, again, other = (cli("lm", "sample", folder / arch, "-n70", "--top-p=0.8", f"--seed={n}").out for n in "112")
    assert first == again != other
    assert [line.split()[1] for line in first.splitlines()] == ["and"] * 70


def test_only_xl_reads_a_sentence_in_the_light_of_those_before(folder):
    sentences = [line.split() for line in (folder / "test").read_text().splitlines()]
    for arch in ("xl", "rnn"):
        model = dragoman.load_language_model(folder / arch)
        whole = model.make_scorer()(sentences).log_probabilities
        read = model.make_scorer()
        in_parts = np.concatenate([read(part).log_probabilities for part in (sentences[:3], sentences[3:])])
        assert in_parts == pytest.approx(whole, abs=1e-4)
        assert np.allclose(model.make_scorer()(sentences[1:2]).log_probabilities, whole[5:10], atol=1e-4) == (
            arch == "rnn"
        )


def test_the_fitted_weight_is_the_best_on_the_development_text(cli, folder, tmp_path):
    dev = tmp_path / "dev"
    dev.write_text((folder / "dev").read_text() + "a1 and b2 c2\n" * 9)
    fitted = measure_perplexity(cli, folder / "conv", dev, "--with", folder / "ngram", "--dev", dev)
    members = [dragoman.load_language_model(folder / name) for name in ("conv", "ngram")]
    lines = dev.read_text().splitlines()
    weights = np.linspace(0.01, 0.99, 50)
    mixtures = [InterpolatedModel(members, np.array([weight, 1 - weight]), True) for weight in weights]
    grid = [mixture.perplexity(lines, "")["perplexity"] for mixture in mixtures]
    assert min(grid) - 0.01 < fitted["perplexity"] <= min(grid) + 1e-6 < min(grid[0], grid[-1])
    assert fitted["weights"][0] == pytest.approx(weights[np.argmin(grid)], abs=0.02)


@pytest.mark.parametrize(
    "options", [["units=subwords", "merges=30"], ["units=words", "class_factored=true", "tied_embeddings=false"]]
)
def test_scores_are_for_the_words_that_an_ngram_model_has_whatever_the_units(cli, tmp_path, options):
    text = tmp_path / "text"
    text.write_text("\n".join(source for source, _ in make_pairs(200) * 2), encoding="utf-8")
    test = tmp_path / "test"
    test.write_text("It’s late, stop!\n\nThe жук car\n", encoding="utf-8")
    cli("lm", "train", text, "-o", tmp_path / "ngram")
    settings = [f"--set={option}" for option in options]
    cli("lm", "train", text, "-o", tmp_path / "m", "--arch=conv", "--steps=2", *SMALL, *settings)
    neural = measure_perplexity(cli, tmp_path / "m", test)
    ngrams = measure_perplexity(cli, tmp_path / "ngram", test)
    assert (neural["tokens"], neural["unknown"], neural["sentences"]) == (ngrams["tokens"], 1, 2)
    first, _, last = map(json.loads, cli("lm", "score", tmp_path / "m", test, "--json").out.splitlines())
    assert len(first["log_probabilities"]) == len(first["words"]) + 1
    total = first["log_probability"] + last["log_probability"]
    assert neural["perplexity"] == pytest.approx(math.exp(-total / neural["tokens"]), rel=1e-4)


def test_an_unknown_word_gets_only_its_share_of_the_probability(folder):
    model = dragoman.load_language_model(folder / "conv")
    before = model.make_scorer()([["a1", "new"]]).log_probabilities
    model.lexicon.unknown_words *= 10
    assert before - model.make_scorer()([["a1", "new"]]).log_probabilities == pytest.approx(
        [0, math.log(10), 0], abs=1e-5
    )


def test_a_translators_tokens_are_put_with_the_words_that_they_begin_in():
    counts = {"l'homme": 20, "dort": 20}
    lexicon = Lexicon.of_translator(Subwords.learn(counts, {"de": counts}, 100, 1), counts, pretokenized=False)
    ids, word_positions = lexicon.encode(split_words("l'homme dort", pretokenized=False))
    assert (lexicon.decode(ids), word_positions) == (["l'homme", "dort"], [0, 2])


def test_an_ngram_model_knows_the_words_that_it_has_split_at_an_apostrophe():
    model = NgramLanguageModel.train(["l'homme dort", "it’s l'eau, 'no'"], "", 3, Budget(), pretokenized=False)
    joined = {word: ids for ids, word in model.tokenizer_words() if len(ids) > 1}
    expected = ("l'homme", "it’s", "l'eau")
    assert joined == {word: tuple(model.vocabulary.encode(model.split(word))) for word in expected}


def test_passages_are_the_whole_text_cut_between_sentences():
    rng = np.random.default_rng(0)
    texts = Ragged.from_rows([rng.integers(4, 9, length) for length in rng.integers(1, 30, 80)])
    (first,), (second,) = (_cut_passages(texts, rng, 20) for _ in range(2))
    assert first.to_stream(EOS).tolist() == second.to_stream(EOS).tolist() == texts.to_stream(EOS).tolist()
    assert first.offsets.tolist() != second.offsets.tolist()
    assert 20 < first.lengths.mean() < 60


def test_words_are_the_units_only_where_new_ones_are_rare():
    assert choose_units({"a": 900, "b": 99, "c": 1}) == "words"
    assert choose_units({"a": 50, "b": 1, "c": 1}) == "subwords"


def test_training_resumes_and_refuses_another_request(cli, folder, tmp_path):
    command = ["lm", "train", folder / "test", "-o", tmp_path / "m", *SMALL]
    assert cli(*command, "--arch=xl", "--steps=2").status == 0
    assert "Resuming from step 2" in cli(*command, "--arch=xl", "--steps=3").err
    assert "holds a model of --arch xl" in cli(*command, "--arch=conv", "--steps=4").err
    assert "differs in: seed" in cli(*command, "--arch=xl", "--steps=4", "--seed=5").err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lm train train -o new --arch rnn --order 3", "--order and ARPA files are for --arch ngram"),
        ("lm train train -o new.arpa --arch rnn", "is a folder"),
        ("lm train train -o new --steps 5", "are for networks"),
        ("lm train train -o new --arch conv --set cell=gru", "no setting `cell` for this architecture"),
        ("lm train train -o new --arch xl --set width=30 --set heads=4", "must divide"),
        ("lm train blank -o new --arch conv", "There is no text in blank"),
        ("lm train long -o new --arch conv --steps 1", "over the limit of 2048 tokens"),
        ("lm train train -o ngram --arch conv", "holds an n-gram language model"),
        ("lm perplexity conv long", "over the limit of 2048 tokens"),
        ("lm perplexity conv test --with ngram", "--with and --dev go together"),
        ("lm sample conv --top-p 0", "--top-p must be"),
        ("translate conv test", "is a language model"),
        ("export conv --format arpa", "no other engine loads"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(cli, folder, monkeypatch, command, message):
    monkeypatch.chdir(folder)
    (folder / "blank").write_text(" \n\n")
    (folder / "long").write_text("and " * 3000)
    outcome = cli(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in " ".join(outcome.err.split())
    assert not list(folder.glob("new*"))
