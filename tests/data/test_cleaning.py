"""Dirty corpora: what is dropped, what is realigned, what is refused, and what is left alone."""

import json
import random
import re
from itertools import pairwise

import pytest
from bitexts import make_bitext, make_sentences
from toy import corpus_of, lines_of, make_pairs, train_phrases, write_languages, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.data.dataset import prepare_bitext, prepare_dataset
from dragoman.data.settings import CleaningSettings
from dragoman.formats.languages import Direction

UNKNOWN = Direction("bzd", "shp")
EN_DE = Direction("en", "de")
CLEAN = make_bitext(1500)
ENGLISH_GERMAN = list(zip(make_sentences("en", 600), make_sentences("de", 600), strict=True))


def filtered(pairs, direction=UNKNOWN, **settings):
    """Return the pairs that are kept, and the lines that are dropped by reason."""
    corpus = corpus_of(pairs)
    prepare_bitext([corpus], [], direction, CleaningSettings(**settings), pretokenized=False)
    return list(corpus.pairs), {reason: [line for line, _ in lines] for reason, lines in corpus.skipped.items()}


def shuffled(*groups):
    pairs = [pair for group in groups for pair in group]
    random.Random(0).shuffle(pairs)
    return pairs


def test_a_clean_corpus_is_left_as_it_is_with_its_rare_pairs():
    rare = [(f"Qu{first}x{second}", f"Jh{second}c{first}") for first in "abcdefghij" for second in "klmnopqrst"]
    assert filtered(CLEAN + rare) == (CLEAN + rare, {})


def test_untranslated_pairs_are_dropped_but_names_and_code_stay():
    copies = [(source, source) for source, _ in make_bitext(700, seed=1)]
    same = [(text, text) for text in ["Acme Studio", "git rebase --onto", "x = f(y);", "2024", "PDF"]]
    kept, dropped = filtered(shuffled(CLEAN, copies, same))
    assert set(kept) == {*CLEAN, *same} and len(dropped["untranslated"]) == 700


@pytest.mark.parametrize(("pairs", "direction"), [(ENGLISH_GERMAN, EN_DE), (CLEAN, UNKNOWN)], ids=["known", "unknown"])
@pytest.mark.parametrize("side", [0, 1])
def test_another_language_is_dropped_whether_or_not_the_detector_knows_the_right_one(pairs, direction, side):
    french = zip(pairs, make_sentences("fr", len(pairs) // 2), strict=False)
    foreign = [(text, pair[1]) if side == 0 else (pair[0], text) for pair, text in french]
    kept, dropped = filtered(shuffled(pairs, foreign), direction)
    assert set(kept) == set(pairs) and len(dropped["another language"]) == len(foreign)


@pytest.mark.parametrize(("start", "end", "offset"), [(500, 1000, 1), (300, 900, -2), (0, 1500, 1)])
def test_slipped_lines_are_realigned_and_named(caplog, start, end, offset):
    targets = [CLEAN[(row + offset) % 1500 if start <= row < end else row][1] for row in range(1500)]
    kept, _ = filtered([(source, target) for (source, _), target in zip(CLEAN, targets, strict=True)])
    assert set(kept) <= set(CLEAN) and len(kept) >= 1500 - 2 * abs(offset)
    first, last = map(int, re.search(r"in lines (\d+) to (\d+)", caplog.text).groups())
    assert abs(first - start) <= 3 and abs(last - end) <= 3


def test_single_pairs_that_are_no_translations_are_dropped():
    others = make_bitext(1400, seed=2)
    strays = [(first[0], second[1]) for first, second in zip(others[::2], others[1::2], strict=True)]
    kept, dropped = filtered(shuffled(CLEAN, strays))
    assert len(set(kept) & set(strays)) < 0.1 * len(strays) and len(set(kept) & set(CLEAN)) > 0.98 * len(CLEAN)
    assert set(dropped) == {"not a translation"}


def test_targets_that_fit_nothing_draw_a_warning(caplog):
    pairs = [(source, target) for (source, _), (_, target) in zip(CLEAN, make_bitext(1500, seed=3), strict=True)]
    assert filtered(pairs) == (pairs, {}) and "fit their sources no better" in caplog.text


def test_swapped_sides_are_refused_before_anything_is_written(tmp_path):
    corpus = write_sides(tmp_path / "train", [pair[::-1] for pair in ENGLISH_GERMAN])
    with pytest.raises(DragomanError, match=r"train\.en.*swapped: its sources are in de"):
        train_phrases(corpus, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_swapped_sides_are_told_by_one_known_language():
    pairs = list(zip(make_sentences("en", 300), (target for _, target in CLEAN), strict=False))
    with pytest.raises(DragomanError, match="swapped"):
        filtered(pairs, Direction("shp", "en"))


def test_long_paragraphs_are_split_into_sentence_pairs():
    paragraphs = [tuple(map(" ".join, zip(*CLEAN[row : row + 30], strict=True))) for row in range(0, 1500, 30)]
    kept, _ = filtered(paragraphs)
    assert len(set(kept) & set(CLEAN)) > 0.97 * len(CLEAN)


@pytest.mark.parametrize("case", ["regional", "dialogue", "turned off"])
def test_what_is_no_translation_between_two_languages_is_left_alone(case):
    sentences = [source for source, _ in CLEAN]
    copies = list(zip(sentences, sentences, strict=True))
    pairs, direction, settings = {
        "regional": (copies[:1000] + CLEAN[1000:], Direction("en-US", "en-GB"), {}),
        "dialogue": (
            list(pairwise(sentences)) + copies[:50],
            Direction("context", "reply"),
            {},
        ),
        "turned off": (CLEAN + copies[:500], UNKNOWN, {"filter_pairs": False}),
    }[case]
    assert filtered(pairs, direction, **settings) == (pairs, {})


def test_development_pairs_are_taken_out_of_training():
    data = prepare_dataset([corpus_of(CLEAN)], [corpus_of(CLEAN[:100])], CleaningSettings())
    assert data.development == CLEAN[:100] and list(data.training) == CLEAN[100:]
    data = prepare_dataset([corpus_of(CLEAN)], [corpus_of(CLEAN)], CleaningSettings())
    assert data.development and not set(data.development) & set(data.training)


def test_training_reports_what_it_dropped_and_writes_it_all_with_its_lines(cli, tmp_path):
    copies = [(source, source) for source, _ in make_bitext(1100, seed=1)]
    sources, targets = zip(*CLEAN, *copies, strict=True)
    corpus = write_languages(tmp_path / "train", bzd=sources, shp=targets)
    flags = ["--from", "bzd", "--to", "shp", "--arch", "phrase", "--set", "tuning_rounds=0"]
    assert "1,100 skipped: untranslated" in cli("train", corpus, *flags, "-o", tmp_path / "m").err
    records = list(map(json.loads, lines_of(tmp_path / "m" / "dropped.jsonl")))
    assert [(record["line"], record["source"]) for record in records] == list(enumerate(sources[1500:], 1501))


def test_each_monolingual_text_has_a_language_model_that_tuning_weighs(tmp_path):
    """Two spellings of one word are equally frequent in the corpus, and each text has one of them."""
    pairs = make_pairs(800)
    pairs = [
        (source, target.replace("Tür", "Tor") if row % 2 else target) for row, (source, target) in enumerate(pairs)
    ]
    texts = [target for _, target in make_pairs(6000, seed=2)]
    write_languages(tmp_path / "mono", near=texts[:1000], far=[text.replace("Tür", "Tor") for text in texts])
    dev = write_sides(tmp_path / "dev", [pair for pair in make_pairs(1500, seed=3) if "door" in pair[0]])
    mono = [tmp_path / "mono.near", tmp_path / "mono.far"]
    translator = train_phrases(write_sides(tmp_path / "train", pairs), tmp_path / "m", dev=dev, mono=mono, steps=3)
    assert {"LM0", "LM1", "LM2"} <= dragoman.describe(tmp_path / "m")["weights"].keys()
    assert translator.translate(["The door is open."]) == ["Das Tür ist offen."]
