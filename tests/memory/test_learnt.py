"""The store of learnt pairs, against a dictionary, and shared by several writers and readers."""

import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from toy import Mirror

from dragoman import DragomanError
from dragoman.core.corpus import Context, Unit
from dragoman.core.translator import Query
from dragoman.formats.languages import Direction
from dragoman.memory.learnt import LearntPairs
from dragoman.translators.memory import WithMemory

EN_DE = Direction("en", "de")
WRITER = """
import sys
from pathlib import Path
from dragoman.core.corpus import Unit
from dragoman.formats.languages import Direction
from dragoman.memory.learnt import LearntPairs

learnt = LearntPairs(Path(sys.argv[1]), Direction("en", "de"))
for number in range(10**6):
    learnt.add([Unit(f"{sys.argv[2]} {side}{number}", f"Ziel {number}") for side in "ab"])
    print(number, flush=True)
"""


def learner(path):
    return WithMemory(Mirror(), learnt=LearntPairs(path, EN_DE))


def test_after_any_learning_and_forgetting_the_latest_correction_that_is_left_wins(tmp_path, monkeypatch):
    monkeypatch.setattr("dragoman.memory.learnt._MAX_RECENT_RECORDS", 5)
    rng = random.Random(0)
    writer, reader = (learner(tmp_path / "learnt") for _ in range(2))
    sources = [f"source {letter}" for letter in "abcdef"]
    history = []
    for _ in range(60):
        pairs = [(rng.choice(sources), f"Ziel {rng.choice('xyz')}") for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.7:
            writer.learn(pairs)
            history += pairs
        else:
            assert writer.forget(pairs) == len(set(pairs) & set(history))
            history = [pair for pair in history if pair not in pairs]
        expected = [dict(history).get(source, Mirror().mirror(source).text) for source in sources]
        assert reader.translate(sources) == expected
        assert dict(unit[:2] for unit in reader.learnt.units()) == dict(history)


def test_a_correction_under_a_key_is_for_that_key_and_one_without_is_for_all():
    translator = learner(None)

    def recall_all():
        return [
            translator.open_memory()(Query("Open", Context(key))).translation.text for key in ("verb", "state", None)
        ]

    translator.learnt.add([Unit("Open", "Öffnen", Context("verb"))])
    translator.learnt.add([Unit("Open", "Offen", Context("state"))])
    assert recall_all() == ["Öffnen", "Offen", "Offen"]
    translator.learn([("Open", "Auf")])
    assert recall_all() == ["Auf"] * 3


def test_writers_that_are_killed_lose_nothing_and_a_reader_never_sees_half_a_batch(tmp_path):
    path = tmp_path / "learnt"
    reader = LearntPairs(path, EN_DE)
    names = "first", "second"
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name], stdout=subprocess.PIPE) for name in names]

    def kill_after_some(writer):
        with writer:
            lines = [writer.stdout.readline() for _ in range(20)]
            writer.kill()
            return len([line for line in [*lines, *writer.stdout] if line.strip()])

    with ThreadPoolExecutor() as threads:
        killing = [threads.submit(kill_after_some, writer) for writer in writers]
        while not all(future.done() for future in killing):
            assert sum(map(len, reader.memories())) % 2 == 0
            wait(killing, timeout=0.01)
    stored = {unit.source for memory in reader.memories() for unit in memory.units()}
    for name, future in zip(names, killing, strict=True):
        assert future.result() >= 20
        assert stored >= {f"{name} {side}{number}" for number in range(future.result()) for side in "ab"}


def test_a_forgotten_pair_leaves_no_trace_and_a_replaced_file_is_read_anew(tmp_path):
    translator = learner(tmp_path / "learnt")
    translator.learn([("The secret plan", "Der Geheimplan"), ("Yes", "Jawohl")])
    translator.forget([(" The  secret plan", "Der Geheimplan")])
    assert b"Geheimplan" not in (tmp_path / "learnt").read_bytes()
    assert translator.translate(["Yes"]) == ["Jawohl"]
    learner(tmp_path / "other").learn([("No", "Nein")])
    (tmp_path / "other").replace(tmp_path / "learnt")
    assert translator.translate(["Yes", "No"]) == ["YES", "Nein"]


def test_bad_pairs_and_bad_files_are_refused(tmp_path):
    translator = learner(tmp_path / "learnt")
    for pairs in (("Yes", "Ja"), [("Yes", None)], {"Yes": "Ja"}):
        with pytest.raises(TypeError, match="no pair of texts"):
            translator.learn(pairs)
    with pytest.raises(DragomanError, match="Pair 2 has an empty side"):
        translator.learn([("Yes", "Ja"), ("No", " ")])
    assert not (tmp_path / "learnt").exists()
    with pytest.raises(DragomanError, match="Cannot write"):
        learner(tmp_path / "missing" / "learnt").learn([("Yes", "Ja")])
    with closing(sqlite3.connect(tmp_path / "learnt")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(DragomanError, match="newer dragoman"):
        translator.translate(["Yes"])
    (tmp_path / "learnt").write_text("no database" * 20)
    with pytest.raises(DragomanError, match="learnt is missing, truncated or damaged"):
        translator.translate(["Yes"])
