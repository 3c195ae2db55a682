"""Awkward corpora, through training."""

import gzip
import json
import logging
import math
import unicodedata
from functools import partial

import numpy as np
import pytest
from toy import TINY_FLAGS, corpus_of, make_pairs, train_phrases, train_tiny, write_sides

import dragoman
from dragoman.core.ragged import Ragged
from dragoman.data.dataset import prepare_dataset
from dragoman.data.settings import CleaningSettings
from dragoman.engines.neural.augmentation import AugmentationSettings, Augmenter
from dragoman.formats.languages import Direction
from dragoman.text.bpe_pipeline import BpePipeline, PipelineSettings
from dragoman.text.rules import TextRules
from dragoman.text.subwords.vocabulary import PLACEHOLDER_IDS
from dragoman.training.batches import BatchStream

EN_DE = ["--from", "en", "--to", "de"]


@pytest.mark.parametrize("train", [train_tiny, train_phrases])
def test_how_a_file_was_saved_does_not_change_the_model(corpus, tmp_path, train):
    for language in ("en", "de"):
        text = corpus.with_suffix(f".{language}").read_text(encoding="utf-8")
        saved = unicodedata.normalize("NFD", text).rstrip("\n").replace("\n", "\r\n").encode("utf-8-sig")
        (tmp_path / f"saved.{language}.gz").write_bytes(gzip.compress(saved))
    train(corpus, tmp_path / "a")
    train(tmp_path / "saved", tmp_path / "b")
    for name in ("model.json", "text.json", "bpe.codes" if train is train_tiny else "phrases.safetensors"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    first, second = (dragoman.load(tmp_path / name).score(["Yes door."], ["Ja Tür."]) for name in "ab")
    assert first == second


def test_bad_pairs_are_counted_by_reason_and_figures_stay_finite(cli, tmp_path):
    bad = [("", "Ja"), ("Yes", "\u00a0"), ("car " * 500, "Auto " * 500), ("Yes", "ja gut " * 40)]
    corpus = write_sides(tmp_path / "train", [*make_pairs(50), *bad])
    outcome = cli("train", corpus, *EN_DE, "-o", tmp_path / "m", "--steps", 20, *TINY_FLAGS)
    for report in ("kept 50 pairs", "2 skipped: an empty side", "line 51", "1 skipped: too long"):
        assert report in outcome.err
    assert "1 skipped: very different lengths" in outcome.err
    records = [json.loads(line) for line in (tmp_path / "m" / "log.jsonl").read_text().splitlines()]
    assert {record.pop("event") for record in records} == {"train", "validation"}
    assert all(math.isfinite(value) for record in records for value in record.values())


@pytest.mark.parametrize("pretokenized", [False, True])
@pytest.mark.parametrize("arch", ["transformer", "phrase"])
def test_other_tools_marks_are_ordinary_text(tmp_path, arch, pretokenized):
    texts = ["yes ||| no | maybe", "a <s> b", "c </s> d", "e <unk> f", "ab@@ cd", "low▁bar", "x</w> y"]
    pairs = [(text, f"so {text}") for text in texts]
    corpus = write_sides(tmp_path / "train", pairs * 20)
    plain = {"dropout": 0, "token_dropout": 0, "subword_dropout": 0, "slot_lessons": 0}
    train = train_phrases if arch == "phrase" else partial(train_tiny, settings=plain, steps=150)
    train(corpus, tmp_path / "m", pretokenized=pretokenized)
    assert dragoman.load(tmp_path / "m").translate(texts) == [target for _, target in pairs]


@pytest.mark.parametrize("flags", [[], ["--arch=phrase"]], ids=["default", "phrase"])
@pytest.mark.parametrize("pairs", [make_pairs(3), make_pairs(1) * 200], ids=["three", "repeated"])
def test_too_little_data_trains_without_flags_and_warns(cli, tmp_path, monkeypatch, pairs, flags):
    # The usual stopping rule, on a tenth of the scale. At full scale it takes some 900 steps, even for three pairs.
    monkeypatch.setattr("dragoman.training.schedule._MIN_OPEN_ENDED_INTERVAL", 10)
    monkeypatch.setattr("dragoman.training.schedule._ASSUMED_STEPS", 400)
    outcome = cli("train", write_sides(tmp_path / "train", pairs), *EN_DE, "-o", tmp_path / "m", *flags)
    assert outcome.status == 0 and "Warning: Too little data" in outcome.err
    assert dragoman.load(tmp_path / "m").translate([pairs[0][0]]) == [pairs[0][1]]


@pytest.mark.parametrize("train", [train_tiny, train_phrases])
def test_development_pairs_seen_in_training_are_counted(corpus, tmp_path, caplog, train):
    dev = write_sides(tmp_path / "dev", [*make_pairs(4), ("A new one", "Ein neues")])
    with caplog.at_level(logging.INFO):
        train(corpus, tmp_path / "m", dev=dev)
    assert "4 skipped: also in the development data" in caplog.text


def test_a_held_out_slice_shares_no_source_with_training():
    pairs = [*make_pairs(500), *make_pairs(500), *((source, "Anders") for source, _ in make_pairs(250))]
    data = prepare_dataset([corpus_of(pairs)], [], CleaningSettings())
    assert data.development
    assert not dict(data.development).keys() & dict(data.training).keys()


def test_an_epoch_holds_each_example_once_within_the_size_of_a_batch():
    rng = np.random.default_rng(0)
    column = Ragged.from_rows([[row] * rng.integers(1, 30) for row in range(2000)])
    stream = BatchStream(lambda *_: (column, column), tokens=1200, parts=2, seed=0)
    parts = [part for _ in range(stream.epoch_length) for part, _ in next(stream)]
    assert sorted(row[0] for part in parts for row in part) == list(range(2000))
    assert max(part.padded(0, end=0).size for part in parts) <= 600


def test_noise_respells_without_changing_the_text_and_teaches_slots_on_true_translations():
    pairs = [(source.lower(), target.lower()) for source, target in make_pairs(1000) if source.isascii()]
    pairs = [pair for pair in pairs if not any(map(str.isdigit, pair[0]))]
    pipeline = BpePipeline.learn({"de": pairs}, PipelineSettings(merges=120), TextRules(Direction("en", "de")))
    clean = [Ragged.from_rows(side) for side in zip(*(pipeline.encode_pair(*pair) for pair in pairs), strict=True)]
    subwords, rng = pipeline.subwords, np.random.default_rng(0)

    respelt, _ = Augmenter(*clean, subwords, AugmentationSettings(subword_dropout=0.5, slot_lessons=0))(*clean, rng)
    assert len(respelt.values) > len(clean[0].values)
    assert [subwords.decode(row) for row in respelt] == [subwords.decode(row) for row in clean[0]]

    lessons = Augmenter(*clean, subwords, AugmentationSettings(slot_lessons=1))(*clean, rng)
    slots = [[[token for token in row if token in PLACEHOLDER_IDS] for row in side] for side in lessons]
    assert slots[0] == slots[1]  # the toy language keeps the order of words
    assert sum(map(bool, slots[0])) > len(pairs) / 4
