"""Corpora that do not fit in memory, tried at a small size; duplicates; and the report of cleaning."""

import json
import random
import tracemalloc
from collections import Counter

import pytest
from toy import TINY_FLAGS, corpus_of, lines_of, make_pairs, train_tiny, write_sides

from dragoman import DragomanError
from dragoman.core import spool
from dragoman.core.spool import Spool, concatenated, sample
from dragoman.data import dataset as data
from dragoman.data.cleaning.basic import clean
from dragoman.data.settings import CleaningSettings
from dragoman.engines.neural import examples
from dragoman.engines.neural.examples import Mixture
from dragoman.engines.neural.model import read_neural_model
from dragoman.formats import tables
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(examples, "PAIRS_AT_ONCE", 100)
    monkeypatch.setattr(data, "_MAX_PAIRS_IN_MEMORY", 100)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(spool, "_BYTES_PER_WRITE", 1000)


def test_a_spool_and_its_views_act_as_lists(little_memory):
    rng = random.Random(0)
    items = []
    spooled = Spool()
    for _ in range(700):
        items.append(("".join(rng.choices("a\n\t\0ü😀\udc80", k=rng.randrange(20))), "b"))
        spooled.append(items[-1])
        index = rng.randrange(-len(items), len(items))
        assert spooled[index] == items[index]
    assert list(spooled) == items and list(spooled[650:5:-7][2:]) == items[650:5:-7][2:]
    assert list(concatenated([spooled[:3], [], items[:2], spooled])) == items[:3] + items[:2] + items
    assert list(sample(spooled, 50)) == list(sample(items, 50))


def test_duplicates_go_but_the_usual_translation_keeps_its_lead():
    rng = random.Random(0)
    pairs = [(f"source {rng.randrange(60)}", f"target {int(rng.expovariate(2))}") for _ in range(300)]
    counts = Counter(pairs)
    corpus = corpus_of(pairs)
    kept = list(clean([corpus], CleaningSettings()).pairs)
    for (source, target), count in counts.items():
        rival_counts = [rival_count for (other, _), rival_count in counts.items() if other == source]
        is_usual = count == max(rival_counts) > min(rival_counts)
        assert kept.count((source, target)) == (2 if is_usual else 1)
    assert list(dict.fromkeys(kept)) == list(counts) and len(counts) < len(kept)
    assert len(corpus.skipped["a duplicate"]) == len(pairs) - len(kept)
    assert list(clean([corpus_of(pairs)], CleaningSettings(keep_duplicates=True)).pairs) == pairs


def test_the_folder_lists_what_cleaning_dropped(cli, tmp_path):
    pairs = list(dict.fromkeys(make_pairs(60)))
    first = write_sides(tmp_path / "a", [*pairs, ("", "leer")])
    second = write_sides(tmp_path / "b", [("Hi", "Hallo " * 30), (f" {pairs[3][0]}", pairs[3][1])])
    outcome = cli("train", first, second, "--from=en", "--to=de", "--steps=1", *TINY_FLAGS, "-o", tmp_path / "m")
    assert "1 skipped: a duplicate" in outcome.err
    dropped = [json.loads(line) for line in lines_of(tmp_path / "m" / "dropped.jsonl")]
    assert [(entry["corpus"][-4:], entry["line"], entry["reason"], entry["source"]) for entry in dropped] == [
        ("a.de", len(pairs) + 1, "an empty side", ""),
        ("b.de", 1, "very different lengths", "Hi"),
        ("b.de", 2, "a duplicate", pairs[3][0]),
    ]


def test_a_large_corpus_is_encoded_once_and_an_epoch_has_each_pair_once(little_memory, tmp_path, monkeypatch):
    pairs = list(dict.fromkeys(make_pairs(500)))[:450]
    corpus = write_sides(tmp_path / "train", pairs)
    dev = write_sides(tmp_path / "dev", make_pairs(9, seed=1))
    settings = {"slot_lessons": 0, "subword_dropout": 0, "batch_tokens": 5000}
    slices = []
    make_slice = Mixture.__call__

    def record_slice(*arguments):
        slices.append(make_slice(*arguments))
        return slices[-1]

    monkeypatch.setattr(Mixture, "__call__", record_slice)
    train_tiny(corpus, tmp_path / "m", settings, dev=dev, steps=10)
    pipeline = read_neural_model(tmp_path / "m").pipeline
    seen = []
    for sources, targets in slices[:5]:
        seen += zip(sources.to_lists(), targets.to_lists(), strict=True)
    assert sorted(seen) == sorted(pipeline.encode_pair(*pair) for pair in pairs)
    assert [len(sources) for sources, _ in slices[:5]] == [90] * 5

    first, *others = sorted((tmp_path / "m" / "encoded").iterdir())
    written = first.read_bytes()
    times = [path.stat().st_mtime_ns for path in others]
    first.write_bytes(written[:-9])
    with pytest.raises(DragomanError, match="Delete the folder encoded"):
        train_tiny(corpus, tmp_path / "m", settings, dev=dev, steps=12)
    first.unlink()
    train_tiny(corpus, tmp_path / "m", settings, dev=dev, steps=12)
    assert first.read_bytes() == written and [path.stat().st_mtime_ns for path in others] == times and len(times) == 4


@pytest.mark.parametrize("form", ["sides", "table"])
def test_the_text_of_a_corpus_is_not_held_in_memory(little_memory, tmp_path, monkeypatch, form):
    monkeypatch.setattr(tables, "_CHARACTERS_A_BLOCK", 10_000)
    pairs = [(f"{number} {'word ' * 150}", f"{number} {'Wort ' * 150}") for number in range(4000)]
    path = write_sides(tmp_path / "train", pairs)
    if form == "table":
        path = tmp_path / "train.tsv"
        path.write_text("en\tde\n" + "".join(f"{en}\t{de}\n" for en, de in pairs))
    read_corpora([path], Direction("en", "de"))  # which loads the names of languages
    tracemalloc.start()
    try:
        prepared = data.prepare_dataset(read_corpora([path], Direction("en", "de")), [], CleaningSettings())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(prepared.training) + len(prepared.development) == 4000 and peak < 4000 * 1500 / 2
