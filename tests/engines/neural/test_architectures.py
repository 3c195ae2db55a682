"""Recurrent and convolutional translators, models of whole words, and what can be joined or drawn."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from toy import LEXICON, make_pairs, run_cli, train_tiny, write_sides

import dragoman
from dragoman import DragomanError, Exact, Sampling
from dragoman.core.translator import Attention
from dragoman.engines.neural.attention import align_by_attention, word_attention
from dragoman.text.characters import PLACEHOLDERS
from dragoman.text.placeholders import Masked

SOURCES, TARGETS = map(list, zip(*make_pairs(40, seed=5), strict=True))
SMALL_WITHOUT_DROPOUT = {"width": 32, "encoder_layers": 1, "decoder_layers": 1, "batch_tokens": 400, "dropout": 0}
SMALL_WITHOUT_DROPOUT |= {
    "token_dropout": 0,
    "subword_dropout": 0,
    "precision": "fp32",
    "embedding_learning_rate": 0.02,
}


def train(corpus, output, arch, steps, **settings):
    options = {"arch": arch, "steps": steps, "threads": 1, "settings": SMALL_WITHOUT_DROPOUT | settings}
    return dragoman.train(corpus, source="en", target="de", output=output, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    """Models that share the vocabulary of `model`."""
    folder = tmp_path_factory.mktemp("members")
    corpus = write_sides(folder / "train", make_pairs(3000))
    for arch in ("rnn", "dynconv"):
        train(corpus, folder / arch, arch, 250, vocabulary=str(model))
    run_cli("lm", "train", folder / "train.de", "-o", folder / "ngram", "--order=3")
    flags = ["--arch=conv", "--steps=3", "--set=width=16", "--set=layers=1"]
    run_cli("lm", "train", folder / "train.de", "-o", folder / "lm", *flags, f"--set=vocabulary={model}")
    run_cli(
        "lm", "train", folder / "train.de", "-o", folder / "own-lm", *flags, "--set=units=subwords", "--set=merges=20"
    )
    return folder


def accuracy(translations):
    return np.mean([translation == target for translation, target in zip(translations, TARGETS, strict=True)])


@pytest.mark.parametrize("precision", ["auto", "bf16", "int8"])
@pytest.mark.parametrize("arch", ["rnn", "dynconv"])
def test_each_architecture_learns_to_translate(folder, arch, precision):
    translator = dragoman.load(folder / arch, precision=precision)
    translations = [best for (best,) in translator.nbest(SOURCES, 1)]
    assert accuracy(translation.text for translation in translations) > 0.6
    correct = [row for row, translation in enumerate(translations) if translation.text == TARGETS[row]]
    forced = translator.score([SOURCES[row] for row in correct], [TARGETS[row] for row in correct])
    assert np.median(np.abs(np.array(forced) - [translations[row].log_probability for row in correct])) < 0.01


@pytest.mark.parametrize("arch", ["rnn", "dynconv", "transformer"])
def test_words_are_linked_to_their_translations(cli, folder, model, tmp_path, arch):
    texts = ["The red car is closed.  Pay 12 euros by day! 😀", "Hi, come back at night", "", "42"]
    (tmp_path / "text").write_text("\n".join(texts), encoding="utf-8")
    lines = cli("translate", model if arch == "transformer" else folder / arch, tmp_path / "text", "--json").out
    is_correct = []
    for text, result in zip(texts, map(json.loads, lines.splitlines()), strict=True):
        sources = [word.strip(".,!").lower() for word in text.split()]
        targets = [word.strip(".,!").lower() for word in result["translation"].split()]
        assert sorted(target for _, target in result["alignment"]) == list(range(len(targets)))
        for source, target in result["alignment"]:
            is_correct.append(LEXICON.get(sources[source], sources[source]).lower() == targets[target])
    assert np.mean(is_correct) > 0.7


def test_attention_is_summed_over_a_words_tokens_and_a_placeholder_is_linked_to_itself():
    weights = np.array([[0.3, 0.3, 0.4, 0], [0.1, 0.1, 0.8, 0], [1, 0, 0, 0], [0.25] * 4])
    source = Masked(["LOWEST car ", ""], ["%s"])
    source_tokens = ["▁lo", "west", "▁car", PLACEHOLDERS[0]]
    target_tokens = ["tief", "ste", PLACEHOLDERS[0], "wagen"]
    attention = word_attention(source, "TIEFSTE %s WAGEN", source_tokens, target_tokens, weights)
    assert attention.weights == pytest.approx(np.array([[0.4, 0.6, 0], [0, 0, 1], [0.5, 0.25, 0.25]]))
    assert align_by_attention(attention) == ((0, 2), (1, 0), (2, 1))


def test_a_word_that_draws_attention_from_everywhere_does_not_take_every_link():
    weights = np.array([[0.9, 0.05, 0.05], [0.5, 0.4, 0.1], [0.6, 0.05, 0.35]])
    assert align_by_attention(Attention(list("abc"), list("xyz"), weights)) == ((0, 0), (1, 1), (2, 2))
    assert align_by_attention(Attention(list("abc"), ["x"], np.array([[0.1, 0.8, 0.1]]))) == ((1, 0),)


def test_an_ensemble_scores_the_weighted_sum_of_what_each_member_gives_alone(folder, model):
    others = [folder / name for name in ("rnn", "dynconv", "ngram", "lm")]
    ensemble = dragoman.load(model, with_models=others)
    assert accuracy(ensemble.translate(SOURCES)) > 0.9
    ((best, *rest),) = ensemble.nbest(["the red car"], 3, details=True)
    assert list(best.features) == ["Neural0", "Neural1", "Neural2", "LM0", "LM1"]
    weights = [1 / 3] * 3 + [0.05] * 2
    for candidate in (best, *rest):
        weighted_sum = np.dot(weights, list(candidate.features.values()))
        assert weighted_sum == pytest.approx([candidate.log_probability], abs=1e-3)
    alone = [dragoman.load(member).score(["the red car"], [best.text])[0] for member in (model, *others[:2])]
    alone += [
        dragoman.load_language_model(member).perplexity([best.text], "")["log_probability"] for member in others[2:]
    ]
    assert [value for (value,) in best.features.values()] == pytest.approx(alone, abs=1e-3)
    assert ensemble.score(["the red car"], [best.text]) == pytest.approx([best.log_probability], abs=1e-3)


def test_tuning_finds_the_better_member_and_is_remembered_for_just_that_set(cli, folder, model, tmp_path):
    dev = write_sides(tmp_path / "dev", make_pairs(60, seed=6))
    wrong = [(source, " ".join(target.split()[::-1])) for source, target in make_pairs(1000)]
    train(write_sides(tmp_path / "wrong", wrong), tmp_path / "bad", "rnn", 60, vocabulary=str(model))
    members = [tmp_path / "bad", tmp_path / "bad", folder / "dynconv"]
    before = dragoman.load(members[0], with_models=members[1:])
    flags = [f"--with={member}" for member in members[1:]]
    assert cli("tune", members[0], dev, *flags, "-o", tmp_path / "tuned", "--steps=3").status == 0
    assert not (tmp_path / "bad" / "ensembles.json").exists()
    moved = shutil.copytree(folder / "dynconv", tmp_path / "moved")
    after = dragoman.load(tmp_path / "tuned", with_models=[moved, members[1]])
    assert min(after.inner.weights) > 0 and after.inner.weights[1] > 0.5
    assert accuracy(after.translate(SOURCES)) > accuracy(before.translate(SOURCES))
    assert dragoman.load(tmp_path / "tuned", with_models=[moved]).inner.weights == [0.5, 0.5]


def test_models_that_cannot_be_joined_are_told_why(folder, model, phrase_model, corpus, tmp_path):
    train_tiny(corpus, tmp_path / "own")
    (tmp_path / "french").write_text("le chat dort\n")
    run_cli("lm", "train", tmp_path / "french", "-o", tmp_path / "fr.arpa")
    run_cli("lm", "train", folder / "train.de", "-o", tmp_path / "spaces", "--pretokenized")
    for other, message in [
        (tmp_path / "own", "another vocabulary.*`settings` vocabulary="),
        (folder / "own-lm", "another vocabulary.*`settings` vocabulary="),
        (tmp_path / "fr.arpa", "lacks most of the vocabulary"),
        (tmp_path / "spaces", "split text differently"),
        (phrase_model, "holds a phrase-based model"),
    ]:
        with pytest.raises(DragomanError, match=message):
            dragoman.load(model, with_models=[other])
    with pytest.raises(DragomanError, match="`with_models` is for neural translators"):
        dragoman.load(phrase_model, with_models=[model])


def test_init_takes_the_architecture_of_its_model(folder, corpus, tmp_path):
    options = {"source": "en", "target": "de", "steps": 2, "init": folder / "rnn"}
    dragoman.train(corpus, output=tmp_path / "child", **options)
    assert accuracy(dragoman.load(folder / "rnn", with_models=[tmp_path / "child"]).translate(SOURCES)) > 0.6
    with pytest.raises(DragomanError, match="is of `arch` rnn"):
        dragoman.train(corpus, output=tmp_path / "other", arch="dynconv", **options)


def test_sampling_varies_with_the_line_and_the_seed_but_not_with_the_batches(model, translator):
    texts = ["the red car is closed"] * 12
    method = Sampling(temperature=2)
    whole, parts = (dragoman.load(model, search=method) for _ in range(2))
    drawn = whole.translate(texts)
    assert len(set(drawn)) > 6
    assert drawn == parts.translate(texts[:5]) + parts.translate(texts[5:])
    assert drawn != dragoman.load(model, search=Sampling(temperature=2, seed=2)).translate(texts)
    assert dragoman.load(model, search=Sampling(top_k=1)).translate(SOURCES) == translator.translate(SOURCES, beam=1)


def test_exact_search_says_whether_it_finished(cli, model, translator, tmp_path):
    exact_lists = dragoman.load(model, search=Exact(), length_penalty=0).nbest(SOURCES[:8], 2)
    beam_lists = dragoman.load(model, length_penalty=0).nbest(SOURCES[:8], 2)
    for exact, beam in zip(exact_lists, beam_lists, strict=True):
        assert exact[0].exact and exact[0].score >= beam[0].score - 1e-4 and beam[0].exact is None
    (tmp_path / "text").write_text("42\nthe red car\n")
    outcome = cli("translate", model, tmp_path / "text", "--search=exact", "--nodes=2", "--json")
    first, second = map(json.loads, outcome.out.splitlines())
    assert (first["exact"], second["exact"]) == (True, False)
    assert [second["translation"]] == translator.translate(["the red car"])
    assert "ran out of --nodes on line 2" in outcome.err and "line 1" not in outcome.err


def test_a_model_of_whole_words_replaces_unknown_ones(cli, tmp_path):
    rng = np.random.default_rng(0)
    rare = {}
    pairs = [(source.lower(), target.lower()) for source, target in make_pairs(2500)]
    for row in range(0, len(pairs), 3):
        name = "".join(rng.choice(list("abcdeilmnorst"), 9))
        rare[name] = name[::-1]
        source, target = (side.split() for side in pairs[row])
        position = rng.integers(len(source))
        source.insert(position, name)
        target.insert(position, rare[name])
        pairs[row] = " ".join(source), " ".join(target)
    train(write_sides(tmp_path / "train", pairs), tmp_path / "m", "rnn", 300, units="words")
    names = list(rare)[:20]
    for unknown, replace in [(None, rare.get), ("copy", str), ("mark", lambda _: "<unk>")]:
        translator = dragoman.load(tmp_path / "m", unknown=unknown)
        translations = translator.translate(f"the {name} is closed" for name in names)
        expected = [f"das {replace(name)} ist zu" for name in names]
        assert np.mean(np.equal(translations, expected)) > 0.6
    assert dragoman.load(tmp_path / "m").translate(["the carmelite is red"]) == ["das carmelite ist rot"]
    assert "no other engine loads" in cli("export", tmp_path / "m", "--format=ctranslate2").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--temperature 2", "Add --search sample"),
        ("--search sample --temperature 0", "--temperature must be"),
        ("--search sample --temperature nan", "--temperature must be"),
        ("--search sample --top-k 0", "--top-k must be"),
        ("--search sample --beam 3", "has no beam"),
        ("--nodes 5", "Add --search exact"),
        ("--search exact --nodes 0", "--nodes must be"),
        ("--length-penalty -1", "--length-penalty must be"),
        ("--unknown copy", "has subwords"),
        ("--with /no/such/model", "is not a folder"),
    ],
)
def test_a_mistaken_search_is_named(cli, model, corpus, flags, message):
    outcome = cli("translate", model, f"{corpus}.en", *flags.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_pictures_are_drawn_in_the_format_that_their_name_has(cli, folder, phrase_model, tmp_path):
    from matplotlib.image import imread

    assert cli("plot", "attention", folder / "rnn", "Pay $3^$ <b>. Stop!", "-o", tmp_path / "a.SVG").status == 0
    assert ElementTree.parse(tmp_path / "a.SVG").getroot().tag.endswith("svg")
    assert cli("plot", "curves", folder / "rnn", folder / "lm", phrase_model, "-o", tmp_path / "c.png").status == 0
    height, width, _ = imread(tmp_path / "c.png").shape
    assert width > 3 * height  # a panel each for loss, accuracy and tuning
    assert ".png or .svg" in cli("plot", "curves", folder / "rnn", "-o", tmp_path / "c.gif").err
    assert "has no log.jsonl" in cli("plot", "curves", folder / "ngram", "-o", tmp_path / "d.png").err
    assert "has no attention" in cli("plot", "attention", phrase_model, "hi", "-o", tmp_path / "d.png").err
    assert "1 to 150 words" in cli("plot", "attention", folder / "rnn", " ", "-o", tmp_path / "d.png").err


def test_cyrillic_and_devanagari_have_glyphs_and_letters_are_joined(tmp_path, caplog):
    from dragoman.plots.heat_map import draw_attention

    def count_glyphs(word):
        draw_attention([([word], ["ж"], np.ones((1, 1)))], tmp_path / "map.svg")
        return (tmp_path / "map.svg").read_text().count('href="#FiraGO') - 1

    assert count_glyphs("щука") == 4
    assert count_glyphs("क्ष") == 1  # three characters, and one conjunct
    assert not caplog.records
    count_glyphs("\U00016fe4")
    assert "No installed font has" in caplog.text
