"""Learning from text in one language."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from toy import TINY, TINY_FLAGS, lines_of, make_pairs, train_phrases, train_tiny, write_languages, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.core.budget import Budget
from dragoman.core.vocabulary import EOS
from dragoman.engines.neural.examples import Mixture
from dragoman.engines.neural.mixture import draw_rows
from dragoman.engines.neural.model import read_neural_model
from dragoman.stages import backtranslation
from dragoman.text.subwords.vocabulary import SYNTHETIC_TAG
from dragoman.translators.memory import WithMemory

EN_DE = ["--from", "en", "--to", "de"]
UNSEEN = [pair for pair in dict.fromkeys(make_pairs(1500, seed=5)) if pair[0].count(" ") > 2][:600]


@pytest.fixture
def mono(tmp_path):
    write_sides(tmp_path / "mono", UNSEEN)
    return tmp_path / "mono.de"


@pytest.fixture
def epochs(monkeypatch):
    """Record the examples of each epoch that training makes."""
    recorded = []
    make_epoch = Mixture.__call__

    def record_epoch(*arguments):
        recorded.append(make_epoch(*arguments))
        return recorded[-1]

    monkeypatch.setattr(Mixture, "__call__", record_epoch)
    return recorded


@pytest.mark.parametrize(("size", "drawn"), [(100, 30), (30, 100), (7, 7)])
def test_no_row_is_drawn_again_before_all_have_been(size, drawn):
    counts = Counter()
    for epoch in range(20):
        rows = draw_rows(size, epoch * drawn, (epoch + 1) * drawn, [1])
        counts.update(rows.tolist())
        assert len(rows) == drawn
        assert max(counts.values()) - min(counts[row] for row in range(size)) <= 1


@pytest.mark.parametrize("copies", [False, True])
def test_each_epoch_has_the_real_pairs_and_as_many_fresh_synthetic_ones(corpus, mono, tmp_path, epochs, copies):
    settings = {
        "tag_synthetic": True,
        "copy_mono": copies,
        "slot_lessons": 0,
        "subword_dropout": 0,
        "batch_tokens": 5000,
    }
    train_tiny(corpus, tmp_path / "m", settings, mono=mono, steps=6)
    model = read_neural_model(tmp_path / "m")
    (tag,) = model.pipeline.source_vocabulary.encode([SYNTHETIC_TAG])
    real = model.manifest.training_pairs
    seen = []
    for sources, targets in epochs[:2]:
        pairs = [(tuple(source), tuple(target)) for source, target in zip(sources, targets, strict=True)]
        tagged = [(source[1:], target) for source, target in pairs if source[0] == tag]
        assert (len(pairs), len(tagged)) == ((2 + copies) * real, (1 + copies) * real)
        decode = model.pipeline.subwords.decode
        assert sum(decode(source) == decode(target) for source, target in tagged) == copies * real
        seen.append(({pair for pair in pairs if pair[0][0] != tag}, set(tagged)))
    assert seen[0][0] == seen[1][0] and len(seen[0][1] & seen[1][1]) < real / 20
    written = dict(zip(*(lines_of(tmp_path / f"m/synthetic/round1/text.{side}") for side in ("de", "en")), strict=True))
    assert np.mean([written.get(german) == english for english, german in UNSEEN]) > 0.7


def test_a_crash_in_the_translating_costs_one_block_and_changes_nothing(corpus, mono, tmp_path, monkeypatch):
    def translate(self, texts, **options):
        if len(block_sizes) == 2 and crashes:
            raise crashes.pop()
        texts = list(texts)
        block_sizes.append(len(texts))
        return original(self, texts, **options)

    block_sizes = []
    crashes = [MemoryError]
    original = WithMemory.translate
    train_tiny(corpus, tmp_path / "straight", mono=mono)
    monkeypatch.setattr(WithMemory, "translate", translate)
    with pytest.raises(MemoryError):
        train_tiny(corpus, tmp_path / "m", mono=mono)
    with (tmp_path / "m/synthetic/round1/text.en.unfinished").open("ab") as journal:
        journal.write('["half a blö'.encode()[:-1])
    with pytest.raises(DragomanError, match="trained otherwise"):
        train_tiny(corpus, tmp_path / "m", mono=tmp_path / "mono.en")
    train_tiny(corpus, tmp_path / "m", mono=mono)
    assert sum(block_sizes) == len(lines_of(tmp_path / "m/synthetic/round1/text.en"))
    for name in ("synthetic/round1/text.en", "synthetic/round1/text.de", "bpe.codes"):
        assert (tmp_path / "m" / name).read_bytes() == (tmp_path / "straight" / name).read_bytes()
    scores = [dragoman.load(tmp_path / name).score(["Yes."], ["Ja."]) for name in ("m", "straight")]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("has_source_text", [False, True])
def test_a_further_round_learns_from_the_one_before(corpus, mono, tmp_path, epochs, has_source_text):
    source_mono = tmp_path / "mono.en" if has_source_text else None
    train_tiny(
        corpus,
        tmp_path / "m",
        {"synthetic_rounds": 2, "synthetic_search": "sample"},
        mono=mono,
        source_mono=source_mono,
    )
    corpora = sorted(path.parent.name for path in (tmp_path / "m").glob("synthetic/*/text.en"))
    assert corpora == (["round1", "round2", "round2-forward"] if has_source_text else ["round1", "round2"])
    first, *later = (len(sources) for sources, _ in epochs)
    assert later == [2 * first] * (2 + has_source_text)


def test_the_stages_share_the_minutes(corpus, mono, tmp_path, monkeypatch):
    from dragoman.engines.neural import training as neural_training

    budgets = []
    original = neural_training.fit_network

    def fit_network(job, *rest):
        budgets.append(job.budget)
        return original(replace(job, budget=Budget(steps=2)), *rest)

    monkeypatch.setattr(neural_training, "fit_network", fit_network)
    for _ in range(2):
        options = {"arch": "transformer", "mono": mono, "steps": None, "minutes": 2}
        train_tiny(corpus, tmp_path / "m", {"synthetic_arch": "transformer"}, **options)
    spent = json.loads((tmp_path / "m/synthetic/stages.json").read_text())["seconds"]
    reverse, forward, resumed = (budget.seconds for budget in budgets)
    assert reverse < 60 and forward == resumed == pytest.approx(120 - sum(spent.values()))


def test_the_step_by_itself_makes_a_corpus_for_training(cli, model, corpus, mono, tmp_path, epochs):
    text = tmp_path / "mono.en"
    with text.open("a") as file:
        file.write(f"\n \n{UNSEEN[0][0]}\n")
    outcome = cli("backtranslate", model, text, "-o", tmp_path / "made", "--search=greedy")
    assert "2 skipped: an empty side" in outcome.err and "1 skipped: a duplicate" in outcome.err
    assert lines_of(tmp_path / "made.en") == [english for english, _ in UNSEEN]
    assert lines_of(tmp_path / "made.de") == dragoman.load(model).translate(lines_of(tmp_path / "made.en"), beam=1)

    for prefix in ("made", "mono", "train"):
        outcome = cli("backtranslate", model, text, "-o", tmp_path / prefix)
        assert outcome.status == 2 and "would be overwritten" in outcome.err
    flags = ["--from=de", "--to=en", "--synthetic", tmp_path / "made", "--steps=2", "--set=synthetic_ratio=3"]
    assert cli("train", corpus, *flags, *TINY_FLAGS, "-o", tmp_path / "m").status == 0
    assert len(epochs[0][0]) == 4 * read_neural_model(tmp_path / "m").manifest.training_pairs


def test_a_journal_of_other_text_is_not_taken_up(cli, phrase_model, mono, tmp_path, monkeypatch):
    write_languages(tmp_path / "other", en=["Yes."])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(backtranslation, "write_lines", lambda *_: 1 / 0)
        cli("backtranslate", phrase_model, tmp_path / "mono.en", "-o", tmp_path / "made")
    cli("backtranslate", phrase_model, tmp_path / "other.en", "-o", tmp_path / "made")
    assert lines_of(tmp_path / "made.de") == ["Ja."]


def test_the_language_model_of_phrases_reads_the_text(tmp_path):
    """Only the text shows which translation of `bank` goes with which neighbour."""
    pairs = [("bank", "Ufer"), ("bank", "Kasse"), ("green", "grün"), ("rich", "reich"), *make_pairs(40)]
    corpus = write_sides(tmp_path / "train", pairs)
    for number, expected in enumerate((["grün Ufer", "reich Kasse"], ["grün Kasse", "reich Ufer"])):
        write_languages(tmp_path / "text", de=[f"{text} {end}" for text in expected for end in ("", "ja", "ist", "zu")])
        translator = train_phrases(corpus, tmp_path / f"m{number}", mono=tmp_path / "text.de", pretokenized=True)
        assert translator.translate(["green bank", "rich bank"]) == expected


def test_a_hybrid_gives_the_text_to_its_language_models_and_its_network(corpus, mono, tmp_path, epochs):
    from dragoman.engines.hybrid.loader import open_hybrid

    with mono.open("a") as file:
        file.writelines(f"Zebra {german}\n" for _, german in UNSEEN[:100])
    features = {"rnn": "nbest", "class_ngram": "decoder", "forward": "nbest", "feature_width": 16, "folds": 2}
    features |= dict.fromkeys(("sparse_reordering", "joint_window", "unit_bag", "reverse"), "off")
    options = {"arch": "hybrid", "steps": 2, "settings": TINY | features, "mono": mono}
    assert dragoman.train(corpus, source="en", target="de", output=tmp_path / "m", **options).translate(["Yes."])[0]
    hybrid = open_hybrid(tmp_path / "m", None)
    (zebra,) = hybrid.phrases.pipeline.vocabulary.encode(["Zebra"])
    tokens = hybrid.features["rnn"]._encoder.token_map.tokens
    assert zebra > EOS and np.count_nonzero(tokens == tokens[zebra]) == 1
    assert len(epochs[0][0]) == 2 * read_neural_model(tmp_path / "m" / "forward").manifest.training_pairs
    shutil.rmtree(tmp_path / "m" / "synthetic")
    assert dragoman.load(tmp_path / "m").translate(["Yes."])[0]


def test_development_targets_are_taken_out_of_the_text(cli, corpus, mono, tmp_path):
    dev = write_sides(tmp_path / "dev", UNSEEN[:9])
    outcome = cli("train", corpus, *EN_DE, "--dev", dev, "--mono", mono, "--arch=phrase", "-o", tmp_path / "m")
    assert "9 more skipped: in the development data" in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mono=missing.de"], "Cannot read missing.de"),
        (["--mono=empty.de"], "no usable line in empty.de"),
        (["--mono=memory.tmx"], "holds translations"),
        (["--set=copy_mono=true"], "Add --mono"),
        (["--mono=mono.de", "--source-mono=mono.en"], "synthetic_rounds=2"),
        (["--synthetic=mono", "--arch=phrase"], "is for networks"),
    ],
)
def test_mistakes_are_refused_before_any_training(cli, corpus, mono, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.de").write_text("\n\n")
    outcome = cli("train", corpus, *EN_DE, "--steps=1", "-o", "m", *flags)
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "m").exists()
