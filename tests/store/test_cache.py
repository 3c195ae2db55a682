"""The cache of packed weights follows its files, and is never needed."""

import numpy as np
import pytest
from toy import STORED_MODELS

import dragoman
from dragoman.store import cache
from dragoman.store.cache import CACHE_VARIABLE, with_cached_arrays


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MIN_FILE_BYTES", 0)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def read(path, recipe=""):
    """Return a file's first byte, and whether it had to be read."""
    was_read = []

    def derive():
        was_read.append(path)
        return {"content": np.frombuffer(path.read_bytes(), np.uint8)}

    return with_cached_arrays([path], recipe, derive, lambda arrays: int(arrays["content"][0])), bool(was_read)


def test_an_entry_is_private_and_lasts_as_long_as_its_file_is_unchanged(folder, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(b"\1")
    second.write_bytes(b"\7")
    assert [read(first), read(first), read(first, "other")] == [(1, True), (1, False), (1, True)]
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    first.write_bytes(b"\2\2")
    assert [read(first), read(second), read(first)] == [(2, True), (7, True), (2, False)]
    first.unlink()
    assert read(second) == (7, False)
    assert len(list(folder.iterdir())) == 1


def test_the_entry_that_was_unused_for_longest_makes_room(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_CACHE_BYTES", 15_000)
    paths = [tmp_path / name for name in "ab"]
    for path in paths:
        path.write_bytes(bytes(10_000))
    assert [read(path)[1] for path in [*paths, *reversed(paths)]] == [True, True, False, True]


@pytest.mark.parametrize("fault", ["truncated", "unwritable", "off"])
def test_a_model_translates_the_same_whatever_is_wrong_with_the_cache(folder, monkeypatch, fault):
    def translate():
        return dragoman.load(STORED_MODELS / "format-9" / "model").nbest(["The door is open."], 2)

    expected = translate()
    (entry,) = folder.iterdir()
    assert translate() == expected
    entry.write_bytes(entry.read_bytes()[:-5000])
    if fault != "truncated":
        monkeypatch.setenv(CACHE_VARIABLE, "off" if fault == "off" else str(entry / "beneath a file"))
    assert translate() == expected
