"""Multilingual models, zero-shot directions, and translating through a pivot language."""

import json
import shutil

import numpy as np
import pytest
from toy import TINY_FLAGS, backwards, lines_of, make_pairs, train_phrases, train_tiny, write_languages

import dragoman
from dragoman import DragomanError
from dragoman.data.corpora import CorpusPaths
from dragoman.data.dataset import Dataset
from dragoman.data.settings import CleaningSettings
from dragoman.engines.neural.mixture import plan_parts
from dragoman.engines.neural.model import read_neural_model
from dragoman.formats.languages import Direction
from dragoman.store.manifest import Run

FOUR_DIRECTIONS = "en:de,de:en,en:fr,fr:en"
PLAIN = {"dropout": 0, "token_dropout": 0, "subword_dropout": 0, "slot_lessons": 0, "precision": "fp32"}


def texts(count, seed):
    """Return parallel lines by language. They are short, so that they are soon learnt."""
    pairs = [
        pair
        for pair in make_pairs(8 * count, seed)
        if 0 < pair[0].count(" ") < 3 and not any(map(str.isdigit, pair[0]))
    ]
    english, german = map(list, zip(*pairs[:count], strict=True))
    return {"en": english, "de": german, "fr": list(map(backwards, english))}


def write(prefix, languages, count=200, seed=0):
    return write_languages(prefix, **{name: lines for name, lines in texts(count, seed).items() if name in languages})


TEST = texts(40, 9)


def accuracy(translator):
    return np.mean(np.array(translator.translate(TEST[translator.source])) == TEST[translator.target])


@pytest.fixture(scope="module", params=["source", "target"])
def multilingual(request, tmp_path_factory):
    language_tag = request.param
    folder = tmp_path_factory.mktemp("multilingual")
    corpora = [write(folder / "a", "en de", 2000, 1), write(folder / "b", "en fr", 2000, 2)]
    settings = {"width": 64, "feed_forward": 64, "batch_tokens": 500, "language_tag": language_tag, **PLAIN}
    train_tiny(corpora, folder / "m", settings, source=None, target=None, directions=FOUR_DIRECTIONS, steps=400)
    return folder / "m"


@pytest.mark.parametrize("direction", [*FOUR_DIRECTIONS.split(","), "de:fr", "fr:de"])
def test_each_direction_is_translated_and_those_without_a_corpus_too(multilingual, direction):
    source, target = direction.split(":")
    translator = dragoman.load(multilingual, source=source.upper(), target=f"{target}-CH")
    assert (translator.source, translator.target) == (source, target) and accuracy(translator) >= 0.7
    translations = [best for (best,) in translator.nbest(TEST[source][:5], 1, details=True)]
    scores = translator.score(TEST[source][:5], [best.text for best in translations])
    assert scores == pytest.approx([best.log_probability for best in translations], abs=1e-3)
    assert all(best.alignment for best in translations)


def test_each_direction_is_scored_with_its_share_in_the_wrong_language(multilingual, cli, tmp_path):
    test = write_languages(tmp_path / "test", **TEST)
    report = json.loads(cli("evaluate", multilingual, test, "--json").out)
    by_direction = report["directions"]
    assert list(by_direction) == [*FOUR_DIRECTIONS.split(","), "de:fr", "fr:de"]
    assert report["chrf"] == pytest.approx(np.mean([scores["chrf"] for scores in by_direction.values()]))
    alone = json.loads(cli("evaluate", multilingual, test, "--json", "--from=de", "--to=fr").out)
    assert alone == by_direction["de:fr"]
    assert [line[:5] for line in cli("evaluate", multilingual, test, "--to=fr").out.splitlines()] == ["en:fr", "de:fr"]
    assert by_direction["de:fr"]["off_target"] == 0
    count_off_target = dragoman.load(multilingual, target="fr").count_off_target
    assert count_off_target(TEST["fr"]) == 0
    assert count_off_target(TEST["en"]) == len(TEST["en"])
    assert count_off_target(TEST["de"]) == len(TEST["de"])
    assert count_off_target(["305", ""]) == 0
    assert json.loads(cli("info", multilingual, "--json").out)["zero_shot"] == ["de:fr", "fr:de"]
    with pytest.raises(DragomanError, match="translates en:de, de:en"):
        dragoman.load(multilingual, target="ru")


def test_even_an_untrained_model_writes_only_the_subwords_of_its_target(tmp_path):
    cyrillic = [f"{'яю' * (n % 5)}ж щ{'и' * (n % 7)}" for n in range(200)]
    corpus = write_languages(tmp_path / "train", **texts(200, 0) | {"fr": cyrillic})
    train_tiny(corpus, tmp_path / "m", {"bridge_share": 0}, directions="en:de,de:en,en:fr", steps=1)
    for target, is_ascii in (("fr", False), ("en", True)):
        translations = dragoman.load(tmp_path / "m", source="de", target=target).translate(TEST["de"])
        letters = filter(str.isalpha, "".join(translations))
        assert {letter.isascii() for letter in letters} == {is_ascii}
    assert not (tmp_path / "m" / "synthetic").exists()


def test_fine_tuning_on_one_pair_begins_from_that_direction(multilingual, tmp_path):
    options = {"source": "de", "target": "fr", "init": multilingual, "steps": 5}
    tuned = dragoman.train(write(tmp_path / "own", "de fr"), output=tmp_path / "m", **options)
    assert accuracy(tuned) >= 0.7
    assert dragoman.load(tmp_path / "m").translate(TEST["de"]) == tuned.translate(TEST["de"])
    write_languages(tmp_path / "own", ru=lines_of(tmp_path / "own.fr"))
    with pytest.raises(DragomanError, match="no tag for ru"):
        dragoman.train(tmp_path / "own", output=tmp_path / "other", **options | {"target": "ru"})


def test_a_direction_is_exported_with_its_tag(multilingual, cli, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    flags = ["--from=de", "--to=fr"]
    cli("export", multilingual, *flags, "--format=ctranslate2", "-o", tmp_path / "ct2")
    write_languages(tmp_path / "test", **TEST)
    tokens = [line.split(" ") for line in cli("tokenize", multilingual, tmp_path / "test.de", *flags).out.splitlines()]
    results = ctranslate2.Translator(str(tmp_path / "ct2")).translate_batch(tokens, beam_size=1)
    write_languages(tmp_path / "test", out=[" ".join(result.hypotheses[0]) for result in results])
    translations = cli("detokenize", multilingual, tmp_path / "test.de", tmp_path / "test.out", *flags).out.splitlines()
    assert np.mean(np.array(translations) == TEST["fr"]) >= 0.7


def test_a_crash_in_online_back_translation_changes_nothing(tmp_path, monkeypatch):
    corpus = write(tmp_path / "train", "en de fr")
    options = {"directions": "en:de,de:en,en:fr", "steps": 8}
    straight = train_tiny(corpus, tmp_path / "straight", **options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("dragoman.stages.zero_shot.write_sample", lambda *_: 1 / 0)
        train_tiny(corpus, tmp_path / "m", **options)
    resumed = train_tiny(corpus, tmp_path / "m", **options)
    assert resumed.score(TEST["en"], TEST["de"]) == straight.score(TEST["en"], TEST["de"])
    assert set(lines_of(tmp_path / "m/synthetic/de-to-fr/text.fr")) <= set(lines_of(tmp_path / "train.fr"))


@pytest.mark.parametrize(("temperature", "ratio"), [(1, 32), (5, 2), (1e9, 1)])
def test_temperature_evens_out_the_directions(temperature, ratio):
    run = Run(source="en", target="de", pretokenized=True, overrides={"direction_temperature": temperature})
    data = Dataset([("a", "b")] * 3200, [], others={Direction("en", "fr"): Dataset([("a", "c")] * 100, [])})
    large, small = (part.epoch_size for part in plan_parts(run, data))
    assert (large / small, large + small) == pytest.approx((ratio, 3300))


def prepare_data(*paths, unnamed=None, directions=FOUR_DIRECTIONS):
    run = Run(source="en", target="de", pretokenized=False, directions=directions.split(","))
    return CorpusPaths(paths, [], [], [], [], None, unnamed).read(run).prepare(run, CleaningSettings())


def test_corpora_are_sorted_by_the_languages_that_they_name(tmp_path):
    by_language = texts(100, 0)
    expected = prepare_data(write_languages(tmp_path / "all", **by_language))
    assert expected.others[Direction("de", "en")].development == [pair[::-1] for pair in expected.development] != []

    def table(name, *columns, header=None):
        rows = [header, *zip(*map(by_language.get, columns), strict=True)]
        (tmp_path / name).write_text("".join("\t".join(row) + "\n" for row in rows if row), encoding="utf-8")
        return tmp_path / name

    french = table("french.tsv", "fr", "en", header=["French", "EN"])
    assert prepare_data(table("all.tsv", "fr", "en", "de", header=["fr", "en", "de"])).digest() == expected.digest()
    for unnamed in (
        table("a.tsv", "en", "de"),
        table("b.tsv", "en", "de", header=["Source", "Target"]),
        (tmp_path / "all.en", tmp_path / "all.de"),
    ):
        assert prepare_data(unnamed, french, unnamed=Direction("en", "de")).digest() == expected.digest()
        with pytest.raises(DragomanError, match="does not say which languages"):
            prepare_data(unnamed, french)
    with pytest.raises(DragomanError, match="No corpus holds both en and de"):
        prepare_data(french)


def test_a_catalogue_is_not_taken_for_a_language_that_it_lacks(tmp_path):
    (tmp_path / "de.po").write_text('msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "Open it"\nmsgstr "Mach auf"\n')
    data = prepare_data(tmp_path / "de.po", write(tmp_path / "other", "fr de"), directions="en:de,fr:de")
    assert data.training == [("Open it", "Mach auf")]
    assert "Open it" not in dict(data.others[Direction("fr", "de")].training)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "both --from and --to"),
        (["--directions=en-de"], "is not a direction"),
        (["--directions=en:de,en:EN"], "is not a direction"),
        (["--directions=en:de,de:en", "--from=en", "--to=fr"], "lacks en:fr"),
        (["--directions=en:de,de:en", "--arch=phrase"], "has one direction"),
        (["--directions=en:de,en:ru"], "No corpus holds both en and ru"),
        (["--directions=en:de,en:../fr"], "fit for a file"),
        (["--from=en", "--to=de", "--via=EN"], "a third language"),
    ],
)
def test_mistakes_are_refused(cli, corpus, tmp_path, flags, message):
    outcome = cli("train", corpus, "--steps=1", "-o", tmp_path / "m", *flags)
    assert outcome.status == 2 and message in outcome.err


@pytest.fixture(scope="module")
def german_french(tmp_path_factory):
    folder = tmp_path_factory.mktemp("de-fr")
    dragoman.train(write(folder / "train", "de fr", 800), source="de", target="fr", arch="phrase", output=folder / "m")
    return folder / "m"


def test_then_passes_the_translation_on_across_engines(any_model, german_french, cli, tmp_path):
    first = dragoman.load(any_model)
    second = dragoman.load(german_french)
    lines = [*TEST["en"], "", "Pay 417 euros."]
    write_languages(tmp_path / "test", en=lines, fr=list(map(backwards, lines)))
    outcome = cli("translate", any_model, tmp_path / "test.en", "--then", german_french)
    assert outcome.out.splitlines() == second.translate(first.translate(lines))
    assert json.loads(cli("evaluate", any_model, tmp_path / "test", "--then", german_french, "--json").out)["chrf"] > 90

    chain = dragoman.load(any_model, then=[german_french])
    ((pivot,),) = first.nbest(["Red car."], 1)
    ((best, *others),) = chain.nbest(["Red car."], 3, details=True)
    assert best.score == pytest.approx(pivot.score + second.nbest([pivot.text], 1)[0][0].score) and others
    assert (chain.source, chain.target) == ("en", "fr") and best.alignment == ((0, 0), (1, 1))
    with pytest.raises(DragomanError, match="do not join up"):
        dragoman.load(german_french, then=[any_model])


def test_a_model_of_several_directions_pivots_by_those_that_it_was_trained_for(multilingual, phrase_model):
    def load(source, target, **options):
        return dragoman.load(multilingual, source=source, target=target, **options)

    by_hand = load("en", "fr").nbest(load("de", "en").translate(TEST["de"]), 1)
    for via in ([], ["en"]):
        assert load("de", "fr", then=[multilingual], via=via).translate(TEST["de"]) == [
            best.text for (best,) in by_hand
        ]
    assert accuracy(load("fr", None, then=[phrase_model])) >= 0.7
    with pytest.raises(DragomanError, match="do not join up"):
        load("fr", None, then=[phrase_model], via=["de"])


@pytest.mark.parametrize("direct", [0, 3])
def test_pairs_are_made_through_a_pivot(tmp_path, direct):
    corpora = [write(tmp_path / "a", "en fr", 600, 1), write(tmp_path / "b", "fr de", 600, 2)]
    if direct:
        corpora.append(write(tmp_path / "c", "en de", direct))
    assert accuracy(train_phrases(corpora, tmp_path / "m", via="fr")) >= 0.9
    synthetic = zip(*(lines_of(tmp_path / f"m/synthetic/pivot/text.{side}") for side in ("en", "de")), strict=True)
    real = texts(600, 2)
    assert len(set(synthetic) & set(zip(real["en"], real["de"], strict=True))) > 500
    shutil.rmtree(tmp_path / "m" / "synthetic")
    assert accuracy(dragoman.load(tmp_path / "m")) >= 0.9


def test_with_transliteration_the_pivot_is_a_target_too(cli, tmp_path):
    corpora = [
        write(tmp_path / "a", "en fr"),
        write(tmp_path / "b", "fr de", seed=2),
        write(tmp_path / "c", "en de", 50, 3),
    ]
    flags = ["--from=en", "--to=de", "--via=fr", "--set=transliteration=gujarati", "--steps=2", *TINY_FLAGS]
    assert cli("train", *corpora, *flags, "-o", tmp_path / "m").status == 0
    manifest = read_neural_model(tmp_path / "m").manifest
    assert manifest.run.directions == ["en:de", "en:fr"] and 400 < manifest.training_pairs <= 450
